"""Logging in and out."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from trapline_station.records import accounts
from trapline_station.web.access import COOKIE, Station
from trapline_station.web.rendering import render

router = APIRouter(include_in_schema=False)

Field = Annotated[str, Form(max_length=2000)]
_OWN_PAGE = re.compile(r"/(?![/\\])[!-~]*")


@router.get("/login")
def login_page(request: Request, to: str = "/") -> Response:
    return render(request, None, "login", to=to, complaint=None)


@router.post("/login")
def log_in(request: Request, name: Field, password: Field, to: Field = "/") -> Response:
    station: Station = request.app.state.station
    address = request.client.host if request.client else ""
    with station.lockout.one_at_a_time, station.store.read() as connection:
        if not station.lockout.allows(address, name):
            complaint = "Too many wrong tries. Wait ten minutes."
            return render(request, None, "login", 429, to=to, complaint=complaint)
        if not accounts.password_is_right(connection, name, password):
            return render(request, None, "login", 401, to=to, complaint="Wrong name or password.")
        station.lockout.forgive(address, name)
    with station.store.write() as connection:
        token = accounts.log_in(connection, name)
    response = RedirectResponse(to if _OWN_PAGE.fullmatch(to) else "/", 303)
    secure = request.url.scheme == "https"
    response.set_cookie(COOKIE, token, accounts.LOGIN_LIFE, secure=secure, httponly=True)
    return response


@router.post("/logout")
def log_out(request: Request) -> Response:
    with request.app.state.station.store.write() as connection:
        accounts.log_out(connection, request.cookies.get(COOKIE, ""))
    response = RedirectResponse("/login", 303)
    response.delete_cookie(COOKIE)
    return response
