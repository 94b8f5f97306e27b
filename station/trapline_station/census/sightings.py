"""Sightings of individuals, and the occasions that they fall in."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cache
from itertools import pairwise
from pathlib import Path

from trapline_edge.errors import TraplineError
from trapline_edge.taxonomy import tidy
from trapline_edge.viewpoints import side_of
from trapline_labels.dates import day_comes_first, parse_moment
from trapline_labels.frames import viewpoint_of
from trapline_labels.tables import Row, read_table

_INDIVIDUAL = ("individual", "individual id", "individualid", "animal id")
_TIME = ("date", "datetime", "date time", "timestamp", "time")
_SPECIES = ("species", "common name", "scientific name")
_FLANK = ("flank", "side", "viewpoint")
_CAMERA = ("camera", "camera id", "cameraid", "device")
_HOUR = re.compile(r"\d\d?:\d\d")
_NOBODY = ("unknown", "unidentified", "none", "?")


@dataclass(frozen=True)
class Sighting:
    individual: str | None
    species: str
    flank: str | None
    time: datetime | None
    """As its clock showed it, so that a day is the day in the field."""
    camera: str | None = None


@dataclass(frozen=True, order=True)
class Occasion:
    first: date
    last: date

    def __str__(self) -> str:
        return str(self.first) if self.first == self.last else f"{self.first}..{self.last}"

    @property
    def span(self) -> tuple[datetime, datetime]:
        """From its first moment to the first after it."""
        midnight = datetime.min.time()
        days = self.first, self.last + timedelta(days=1)
        return datetime.combine(days[0], midnight), datetime.combine(days[1], midnight)


def parse_occasions(texts: Sequence[str]) -> list[Occasion]:
    """Each a date, or two around "..". They come back in order."""
    day_first = day_comes_first(end for text in texts for end in text.split(".."))
    occasions = []
    for text in texts:
        try:
            ends = [parse_moment(end, day_first) for end in text.split("..", 1)]
        except ValueError as error:
            raise TraplineError(f"the occasion {error}") from None
        if any(end.has_clock for end in ends) or ends[0] > ends[-1]:
            raise TraplineError(
                f"the occasion {text!r} must be a day, or FIRST..LAST in whole days"
            )
        occasions.append(Occasion(ends[0].time.date(), ends[-1].time.date()))
    if len(occasions) < 2:
        raise TraplineError("a census needs two occasions or more: give --occasion for each")
    for earlier, later in pairwise(occasions := sorted(occasions)):
        if later.first <= earlier.last:
            raise TraplineError(f"the occasions {earlier} and {later} overlap")
    return occasions


def read_sightings(path: Path) -> list[Sighting]:
    rows = read_table(path, _INDIVIDUAL)
    # One column for all rows: beside a date, a column called time is only the hour.
    if not (column := next((c for c in _TIME if any(c in row.cells for row in rows)), None)):
        raise TraplineError(f"{path} has no sighting with a time or a date")
    day_first = day_comes_first(row.cells[column] for row in rows if column in row.cells)

    @cache
    def moment(text: str, hour: str) -> datetime:
        found = parse_moment(text, day_first)
        if not found.has_clock and _HOUR.match(hour):
            found = parse_moment(f"{found.time.date()} {hour}")
        return found.time.replace(tzinfo=None)

    def sighting(row: Row) -> Sighting:
        name, text = " ".join((row.text(*_INDIVIDUAL) or "").split()), row.text(column)
        try:
            return Sighting(
                name if name and name.lower() not in _NOBODY else None,
                tidy(row.text(*_SPECIES) or "animal"),
                side_of(viewpoint_of(row.text(*_FLANK))),
                moment(text, row.text("time") or "") if text else None,
                row.text(*_CAMERA),
            )
        except ValueError as error:
            raise TraplineError(f"{row.place}: the time {error}") from None
        except TraplineError as error:
            raise TraplineError(f"{row.place}: {error}") from None

    return list(map(sighting, rows))
