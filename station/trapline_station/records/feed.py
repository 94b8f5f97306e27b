"""Finding events, newest first."""

from datetime import date, datetime, time, timedelta
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field
from sqlalchemy import Connection, select, tuple_

from trapline_edge.taxonomy import tidy
from trapline_edge.values import Kind
from trapline_station.database.tables import observations
from trapline_station.records.observations import DISCARDED
from trapline_station.records.seconds import on_clock

BLANK_IS_NONE = BeforeValidator(lambda value: value or None)
"""A form sends the fields that were left empty too."""
Words = Annotated[
    Annotated[str, Field(max_length=200, pattern=r"^[^\x00]*$")] | None, BLANK_IS_NONE
]
Day = Annotated[
    Annotated[date, Field(ge=date(1900, 1, 1), le=date(2200, 1, 1))] | None, BLANK_IS_NONE
]
_Cursor = Annotated[str, Field(pattern=r"^-?\d{1,18}_\d{1,18}$")]


class Filters(BaseModel):
    camera: Words = None
    kind: Annotated[Literal["animal", "person", "vehicle"] | None, BLANK_IS_NONE] = None
    species: Words = None
    review: Annotated[Literal["unreviewed", "kept", "discarded"] | None, BLANK_IS_NONE] = None
    first_day: Day = None
    last_day: Day = None
    before: Annotated[_Cursor | None, BLANK_IS_NONE] = None
    """The `next` of the page before."""
    limit: Annotated[int, Field(ge=1, le=1000)] = 50


def day_span(first: date | None, last: date | None) -> tuple[int | None, int | None]:
    """On a local clock, from the start of one day to the end of the other."""
    days = (first, last and last + timedelta(days=1))
    start, end = (on_clock(datetime.combine(day, time())) if day else None for day in days)
    return start, end


def cursor_after(event: int, time: datetime | None) -> str:
    """For `before`, whichever order the search has."""
    return f"{on_clock(time) if time else 0}_{event}"


def search(connection: Connection, filters: Filters) -> tuple[list[int], str | None]:
    """Events' numbers, and where the next page begins. By arrival, or within days by time."""
    columns = observations.c
    start, end = day_span(filters.first_day, filters.last_day)
    by_time = start is not None or end is not None
    key = columns.local_time if by_time else columns.event
    query = select(key.label("key"), columns.event)
    if filters.camera:
        query = query.where(columns.camera == filters.camera)
    if filters.species:
        query = query.where(columns.species == tidy(filters.species))
    if filters.kind:
        query = query.where(columns.kind == int(Kind[filters.kind.upper()]))
    if filters.review == "discarded":
        query = query.where(columns.kind == DISCARDED)
    elif filters.review:
        query = query.where(
            columns.reviewed == (filters.review == "kept"), columns.kind != DISCARDED
        )
    if start is not None:
        query = query.where(key >= start)
    if end is not None:
        query = query.where(key < end)
    if filters.before:
        reached, event = map(int, filters.before.split("_"))
        query = query.where(
            tuple_(key, columns.event) < (reached, event) if by_time else key < event
        )
    order = [key.desc(), columns.event.desc()][: 1 + by_time]
    rows = connection.execute(query.distinct().order_by(*order).limit(filters.limit + 1)).all()
    page = rows[: filters.limit]
    following = f"{page[-1].key}_{page[-1].event}" if len(rows) > len(page) else None
    return [row.event for row in page], following
