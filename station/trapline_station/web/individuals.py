"""The API for individuals, their sightings and the census."""

from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Response
from pydantic import BaseModel, Field, model_validator
from sqlalchemy import ColumnElement, select

from trapline_edge.errors import TraplineError
from trapline_edge.reports.wording import printable
from trapline_edge.taxonomy import tidy
from trapline_station.census.sightings import parse_occasions
from trapline_station.census.tally import Census, take_census
from trapline_station.database.tables import pictures, sightings
from trapline_station.identity.curation import Decision
from trapline_station.identity.matching import match
from trapline_station.identity.subjects import Tags
from trapline_station.identity.verifier import Verdict
from trapline_station.individuals import listings
from trapline_station.individuals.listings import DecisionView, IndividualView, SightingView
from trapline_station.individuals.rows import read_subject
from trapline_station.records.changes import NotFoundError
from trapline_station.records.feed import BLANK_IS_NONE
from trapline_station.records.pictures import crop_name
from trapline_station.web import api
from trapline_station.web.access import Admin, Reader, Visit
from trapline_station.web.api import Clock, Limit, Number
from trapline_station.web.downloads import uploaded

router = APIRouter(prefix="/api")

_Id = Annotated[int, Field(ge=1, lt=2**63)]
_MOST_LINES = 40


class PhotographForm(BaseModel):
    name: Annotated[str, Field(min_length=1, max_length=255)] = "photograph"
    species: Annotated[Annotated[str, Field(max_length=100)] | None, BLANK_IS_NONE] = None
    flank: Annotated[Literal["left", "right"] | None, BLANK_IS_NONE] = None
    crop: Annotated[bool | None, BLANK_IS_NONE] = None
    """Whether it is one animal, already cut out. By default its shape tells."""
    no_people: bool = False
    """An admin's word for it, so that viewers see its crops whatever the localizer suspects."""
    time: Annotated[Clock | None, BLANK_IS_NONE] = None
    latitude: Annotated[Annotated[float, Field(ge=-90, le=90)] | None, BLANK_IS_NONE] = None
    longitude: Annotated[Annotated[float, Field(ge=-180, le=180)] | None, BLANK_IS_NONE] = None

    @model_validator(mode="after")
    def _check(self) -> "PhotographForm":
        if (self.latitude is None) != (self.longitude is None):
            raise ValueError("latitude and longitude go together")
        return self


class Answer(BaseModel):
    first: _Id
    second: _Id
    verdict: Verdict


class Merge(BaseModel):
    other: _Id


class Chosen(BaseModel):
    sightings: Annotated[list[_Id], Field(max_length=10_000)] = []


class Naming(BaseModel):
    name: Annotated[str, Field(max_length=100)]


@dataclass(frozen=True)
class PairView:
    first: SightingView
    second: SightingView
    shapes: list[float]
    """Each crop's width over its height."""
    marks: list[list[float]]
    """The best that match: x and y in the first, and in the second, as shares."""


@router.get("/individuals")
def individuals(visit: Reader) -> list[IndividualView]:
    """Every individual."""
    return listings.list_individuals(visit.connection)


@router.get("/individuals/{number}/sightings")
def sightings_of(visit: Reader, number: Number) -> list[SightingView]:
    """An individual's sightings, by time."""
    if not (found := _sightings(visit, sightings.c.individual == number)):
        raise NotFoundError(f"there is no individual {number}")
    return sorted(found, key=lambda each: (each.time or datetime.max, each.id))


@router.put("/individuals/{number}", status_code=204)
def name(visit: Admin, number: Number, naming: Naming) -> None:
    """Give an individual a name, beside its number."""
    with visit.station.registry.keeper() as keeper:
        keeper.name(number, printable(naming.name).strip() or None)


@router.post("/individuals/{number}/merge")
def merge(visit: Admin, number: Number, merging: Merge) -> dict[str, int]:
    """Rule that another individual is this one."""
    with visit.station.registry.keeper() as keeper:
        sides = keeper.members(number), keeper.members(merging.other)
        return {"id": keeper.decide(Decision("same", *sides, firm=True), visit.user.name)}


@router.post("/individuals/{number}/split")
def split(visit: Admin, number: Number, splitting: Chosen) -> dict[str, int]:
    """Rule that some of its sightings are not this individual."""
    with visit.station.registry.keeper() as keeper:
        members, chosen = set(keeper.members(number)), set(splitting.sightings)
        if not (chosen and chosen < members):
            raise TraplineError("choose some of this individual's sightings, and not all")
        sides = tuple(sorted(chosen)), tuple(sorted(members - chosen))
        return {"id": keeper.decide(Decision("different", *sides, firm=True), visit.user.name)}


@router.get("/sightings/unidentified")
def unidentified(visit: Reader, limit: Limit = 100) -> list[SightingView]:
    """The latest sightings that could not be identified, each with its cause."""
    where = sightings.c.flaw.is_not(None)
    return listings.list_sightings(visit.connection, visit.disclosure, where, limit=limit)


@router.get("/sightings/{number}/crop", response_class=Response)
def crop(visit: Reader, number: Number) -> Response:
    """A JPEG. One that may show a person is for admins alone."""
    query = select(*sightings.c["event", "track", "jpeg", "near_person"]).filter_by(id=number)
    row = visit.connection.execute(query).first()
    if row and row.jpeg and (visit.user.is_admin or not row.near_person):
        return Response(bytes(row.jpeg), media_type="image/jpeg")
    if row and row.event:
        key = {"event": row.event, "name": crop_name(int(row.track.rpartition("/")[2]))}
        if picture := visit.connection.scalar(select(pictures.c.id).filter_by(**key)):
            return api.picture(visit, picture)
    raise NotFoundError(f"sighting {number} has no crop for you")


@router.post("/photographs")
def add_photograph(
    visit: Admin,
    path: Annotated[Path, Depends(uploaded(""))],
    form: Annotated[PhotographForm, Query()],
) -> list[SightingView]:
    """Identify the animals in the picture that is the request's body. Only their crops are kept."""
    from trapline_station.individuals.arrivals import Upload

    known = Tags(tidy(printable(form.species or "")) or None, form.flank)
    north, east = form.latitude, form.longitude
    position = None if north is None or east is None else (north, east)
    said = known, form.crop, form.time, position, form.no_people
    upload = Upload(printable(form.name), visit.user.name, *said)
    number = visit.station.registry.add_photograph(path, upload)
    with visit.station.store.read() as connection:
        return listings.list_sightings(
            connection, visit.disclosure, sightings.c.photograph == number
        )


@router.post("/sightings/withdrawals")
def withdraw(visit: Admin, chosen: Chosen) -> dict[str, int]:
    """Take sightings out of the catalogue and the census, as showing no usable animal."""
    with visit.station.registry.keeper() as keeper:
        return {"id": keeper.withdraw(chosen.sightings, visit.user.name)}


@router.get("/questions")
def questions(visit: Admin, limit: Limit = 100) -> list[tuple[int, int]]:
    """The pairs of sightings that a person should judge, the most useful first."""
    with visit.station.registry.keeper() as keeper:
        return list(islice(keeper.questions(), limit))


@router.get("/pairs/{first}/{second}")
def pair(visit: Admin, first: Number, second: Number) -> PairView:
    """Two sightings, and the marks that match between them."""
    ours, theirs = (read_subject(visit.connection, each).marks for each in (first, second))
    views = [_sightings(visit, sightings.c.id == each)[0] for each in (first, second)]
    if not (ours and theirs):
        return PairView(views[0], views[1], [1.0, 1.0], [])
    found = match(theirs, theirs.poses(), ours)
    best = found.worth.argsort()[::-1][:_MOST_LINES]
    ends = ours.shares()[found.theirs[best]].tolist(), theirs.shares()[found.ours[best]].tolist()
    lines = [[round(each, 4) for each in (*a, *b)] for a, b in zip(*ends, strict=True)]
    return PairView(views[0], views[1], [ours.shape, theirs.shape], lines)


@router.get("/decisions")
def decisions(visit: Reader, limit: Limit = 100) -> list[DecisionView]:
    """People's latest answers, merges, splits and withdrawals, undone ones too."""
    return listings.list_decisions(visit.connection, limit)


@router.post("/decisions")
def answer(visit: Admin, answer: Answer) -> dict[str, int]:
    """Say whether two sightings are one animal."""
    with visit.station.registry.keeper() as keeper:
        decision = Decision(answer.verdict, (answer.first,), (answer.second,))
        return {"id": keeper.decide(decision, visit.user.name)}


@router.delete("/decisions/{number}", status_code=204)
def undo(visit: Admin, number: Number) -> None:
    """Undo a decision. Its record stays."""
    with visit.station.registry.keeper() as keeper:
        keeper.undo(number, visit.user.name)


@router.get("/census")
def census(visit: Reader, occasion: Annotated[list[str], Query(max_length=1000)]) -> Census:
    """Population estimates. Each occasion is a day, or FIRST..LAST."""
    return take_census(listings.census_sightings(visit.connection), parse_occasions(occasion))[0]


def _sightings(visit: Visit, where: ColumnElement[bool]) -> list[SightingView]:
    return listings.list_sightings(visit.connection, visit.disclosure, where)
