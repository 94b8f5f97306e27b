"""The web application, and how it words a refusal."""

from importlib.metadata import version
from pathlib import Path
from urllib.parse import urlencode

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from sqlalchemy.exc import OperationalError
from starlette.exceptions import HTTPException
from starlette.middleware.gzip import GZipMiddleware

from trapline_edge.errors import TraplineError
from trapline_station.individuals.registry import BusyError
from trapline_station.records.changes import NotFoundError
from trapline_station.web import api, clips, individual_pages, individuals, logins, pages
from trapline_station.web.access import Gate, Station
from trapline_station.web.rendering import render


def create_app(station: Station) -> FastAPI:
    app = FastAPI(
        title="Trapline station",
        version=version("trapline"),
        openapi_url="/api/openapi.json",
        docs_url=None,  # FastAPI's own pages load their scripts from the internet
        redoc_url=None,
    )
    app.state.station = station
    for module in (api, pages, clips, individuals, individual_pages, logins):
        app.include_router(module.router)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    app.add_middleware(GZipMiddleware, compresslevel=1)
    app.add_middleware(Gate, public_url=station.settings.web.public_url)
    for kind in (TraplineError, HTTPException, RequestValidationError, OperationalError):
        app.add_exception_handler(kind, _refuse)
    return app


def _refuse(request: Request, error: Exception) -> Response:
    status, cause, headers = 404 if isinstance(error, NotFoundError) else 422, str(error), None
    if isinstance(error, HTTPException):
        status, cause, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, BusyError):
        status = 503
    elif isinstance(error, OperationalError):
        status, cause = 503, "the database cannot be reached just now"
    elif isinstance(error, RequestValidationError):
        cause = "; ".join(
            f"{'.'.join(map(str, each['loc'][1:])) or each['loc'][0]}: "
            + each["msg"].removeprefix("Value error, ")
            for each in error.errors()[:3]
        )
    cause = cause.encode(errors="replace").decode()
    if request.url.path.startswith("/api/"):
        return JSONResponse({"detail": cause}, status, headers)
    if status == 401:
        page = request.scope["raw_path"].decode("latin-1") + f"?{request.url.query}".rstrip("?")
        return RedirectResponse(f"/login?{urlencode({'to': page})}", 303)
    return render(request, None, "refusal", status, cause=cause)
