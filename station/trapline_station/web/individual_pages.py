"""The pages for individuals, for judging pairs, and for the census."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from trapline_edge.errors import TraplineError
from trapline_station.individuals import listings
from trapline_station.records.changes import NotFoundError
from trapline_station.records.naming import list_taxa
from trapline_station.records.privacy import Position
from trapline_station.web import individuals
from trapline_station.web.access import Admin, Reader
from trapline_station.web.api import Number
from trapline_station.web.chart import draw_chart
from trapline_station.web.pages import Page, paged
from trapline_station.web.rendering import render

router = APIRouter(include_in_schema=False)

_RECENT = 12
_Page = Annotated[Page, Query()]


@dataclass(frozen=True)
class _Place:
    name: str
    position: Position | None
    state: str = "well"


@router.get("/individuals")
def catalogue(request: Request, visit: Reader, page: _Page = 1) -> Response:
    return render(
        request,
        visit,
        "individuals",
        **paged("individuals", listed := individuals.individuals(visit), page),
        count=len(listed),
        unidentified=individuals.unidentified(visit, _RECENT),
        species=list(list_taxa(visit.connection)),
    )


@router.get("/individuals/{number}")
def individual(request: Request, visit: Reader, number: Number, page: _Page = 1) -> Response:
    try:
        [found] = listings.list_individuals(visit.connection, number)
    except NotFoundError:
        if not (merged := listings.successor(visit.connection, number)):
            raise
        return RedirectResponse(f"/individuals/{merged}", 303)
    seen = individuals.sightings_of(visit, number)
    places = dict.fromkeys(_Place(each.camera or "photograph", each.position) for each in seen)
    return render(
        request,
        visit,
        "individual",
        individual=found,
        **paged("sightings", seen, page),
        chart=draw_chart(list(places)),
        decisions=listings.list_decisions(visit.connection, 100, {each.id for each in seen}),
    )


@router.get("/pairs")
def next_pair(
    request: Request, visit: Admin, skip: Annotated[int, Query(ge=0, lt=1000)] = 0
) -> Response:
    waiting = individuals.questions(visit, 1000)
    # The catalogue may be ahead of the moment that this request began to read at.
    visit.connection.rollback()
    return render(
        request,
        visit,
        "pair",
        pair=individuals.pair(visit, *waiting[skip]) if skip < len(waiting) else None,
        waiting=len(waiting),
        skip=skip,
        decisions=individuals.decisions(visit, _RECENT),
    )


@router.get("/census")
def census(
    request: Request, visit: Reader, occasions: Annotated[str, Query(max_length=5000)] = ""
) -> Response:
    found, refusal = None, None
    try:
        if given := occasions.replace(",", " ").split():
            found = individuals.census(visit, given)
    except TraplineError as error:
        refusal = str(error)
    return render(request, visit, "census", census=found, occasions=occasions, refusal=refusal)
