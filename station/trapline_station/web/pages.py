"""The pages."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any
from urllib.parse import quote, urlencode

from fastapi import APIRouter, Query, Request, Response
from fastapi.encoders import jsonable_encoder
from fastapi.responses import RedirectResponse
from pydantic import Field
from sqlalchemy import select

from trapline_edge.viewpoints import VIEWPOINTS
from trapline_station.database.tables import cameras
from trapline_station.ecology.survey import Scope
from trapline_station.records import listings
from trapline_station.records.feed import Filters, cursor_after, search
from trapline_station.records.hearing import listening_since
from trapline_station.records.naming import list_taxa
from trapline_station.web import api
from trapline_station.web.access import Admin, Reader, Visit
from trapline_station.web.chart import draw_chart
from trapline_station.web.rendering import render

router = APIRouter(include_in_schema=False)

_ROWS = 100
Page = Annotated[int, Field(ge=1, le=10**6)]


class EcologyQuery(Scope):
    page: Page = 1


@router.get("/")
def fleet(request: Request, visit: Reader, page: Annotated[Page, Query()] = 1) -> Response:
    listed = api.cameras(visit)
    return render(
        request,
        visit,
        "fleet",
        **paged("cameras", listed, page),
        states=Counter(each.state for each in listed),
        events=sum(each.events for each in listed),
        chart=draw_chart(listed),
        alerts=api.alerts(visit, 6),
        listening=bool(listening_since(visit.connection)),
        broker=visit.station.settings.broker.url,
    )


@router.get("/cameras/{name}")
def camera(request: Request, visit: Reader, name: str) -> Response:
    return render(
        request,
        visit,
        "camera",
        camera=api.camera(visit, name),
        deployments=listings.list_placed(visit.connection, visit.disclosure, name),
        corrections=api.corrections(visit, name),
        events=api.events(visit, Filters(camera=name, limit=8)).events,
        zone=visit.station.settings.project.zone,
    )


@router.get("/events")
def feed(request: Request, visit: Reader, filters: Annotated[Filters, Query()]) -> Response:
    found = api.events(visit, filters)
    return render(request, visit, "feed", found=found, filters=filters, **_choices(visit))


@router.get("/review")
def next_to_review(
    request: Request, visit: Admin, filters: Annotated[Filters, Query()]
) -> Response:
    """The newest event that is unreviewed, after any that were skipped."""
    numbers, _ = search(
        visit.connection, filters.model_copy(update={"review": "unreviewed", "limit": 1})
    )
    kept = {key: value for key, value in request.query_params.items() if value and key != "before"}
    if not numbers:
        return render(request, visit, "reviewed", skipped=bool(filters.before))
    [view] = visit.viewer().views(numbers)
    return RedirectResponse(f"/events/{quote(view.event_id)}?{urlencode(kept | {'queue': 1})}", 303)


@router.get("/events/{event_id}")
def event(request: Request, visit: Reader, event_id: str) -> Response:
    viewer = visit.viewer()
    [view] = viewer.views([number := viewer.find(event_id)])
    return render(
        request,
        visit,
        "event",
        event=view,
        data=jsonable_encoder(view),
        after_this=cursor_after(number, view.time),
        reviews=listings.list_reviews(visit.connection, number),
        wishes=listings.list_wishes(visit.connection, number),
        species=list(viewer.taxa),
        viewpoints=VIEWPOINTS,
        studies=api.studies(visit, event_id),
    )


@router.get("/ecology")
def ecology(request: Request, visit: Reader, scope: Annotated[EcologyQuery, Query()]) -> Response:
    survey = api.ecology(visit, scope)
    return render(
        request,
        visit,
        "ecology",
        survey=survey,
        **paged("sites", survey.sites, scope.page),
        scope=scope,
        **_choices(visit),
    )


@router.get("/ecology/histories")
def histories(
    request: Request, visit: Reader, scope: Annotated[api.HistoryScope, Query()]
) -> Response:
    found = api.detection_histories(visit, scope)
    return render(request, visit, "histories", histories=found, scope=scope, **_choices(visit))


@router.get("/deployments")
def deployments(request: Request, visit: Reader, page: Annotated[Page, Query()] = 1) -> Response:
    listed = api.deployments(visit)
    return render(
        request,
        visit,
        "deployments",
        **paged("deployments", listed, page),
        zone=visit.station.settings.project.zone,
        **_choices(visit),
    )


@router.get("/alerts")
def alerts(request: Request, visit: Reader) -> Response:
    settings = visit.station.settings.alerts
    return render(
        request,
        visit,
        "alerts",
        alerts=api.alerts(visit, 200),
        rejects=api.rejects(visit, 50) if visit.user.is_admin else [],
        destinations=len(settings.apprise) + len(settings.webhooks),
    )


@router.get("/exports")
def exports(request: Request, visit: Reader) -> Response:
    grid = visit.station.settings.project.coarse_degrees
    return render(request, visit, "exports", grid=grid, paths=request.app.openapi()["paths"])


def paged(name: str, rows: Sequence[object], page: int) -> dict[str, Any]:
    pages = -(-len(rows) // _ROWS)
    return {name: rows[(page - 1) * _ROWS : page * _ROWS], "paging": (page, pages)}


def _choices(visit: Visit) -> dict[str, Any]:
    names = visit.connection.scalars(select(cameras.c.name).order_by(cameras.c.name))
    return {"camera_names": list(names), "species": list(list_taxa(visit.connection))}
