"""Deployments as people write them, in a form or a spreadsheet."""

import re
from datetime import timedelta

from trapline_edge.config import check_device_name
from trapline_edge.errors import TraplineError
from trapline_edge.times import parse_zone, zoned
from trapline_labels.dates import Moment, day_comes_first, parse_moment
from trapline_labels.tables import Row, parse_table
from trapline_station.records.deployments import Deployment

_CAMERA = ("camera", "cameraid", "camera id", "camera name", "device")
_PLACE = ("place", "locationname", "location name", "location", "site", "station", "locationid")
_LATITUDE, _LONGITUDE = ("latitude", "lat"), ("longitude", "lon", "long", "lng")
_ZONE = ("zone", "timezone", "time zone", "tz")
_START = ("start", "deploymentstart", "start date", "setup date", "from")
_END = ("end", "deploymentend", "end date", "retrieval date", "to")
_NUMBER = r"\d+(?:\.\d+)?(?:E[+-]\d\d?)?"
_DEGREES = re.compile(
    rf"([+-]?)({_NUMBER})(?:°\s*(?:({_NUMBER})['′’]\s*(?:({_NUMBER})[\"″”])?)?)?\s*([NSEW]?)"
)
_LONGEST_PLACE = 200


def read_sheet(text: str, name: str, default_zone: str | None) -> list[tuple[str, Deployment]]:
    """Each with its file and line, for a complaint."""
    rows = parse_table(text, name, _CAMERA)
    if not rows:
        raise TraplineError(f"{name} has no deployments under its header")
    dates = (date for row in rows for column in (_START, _END) if (date := row.text(*column)))
    day_first = day_comes_first(dates)
    return [(row.place, read_row(row, default_zone, day_first)) for row in rows]


def read_row(row: Row, default_zone: str | None, day_first: bool | None = None) -> Deployment:
    def needed(headings: tuple[str, ...]) -> str:
        if not (text := row.text(*headings)):
            raise ValueError(f"it has no {headings[0]}")
        return text

    def moment(what: str, text: str) -> Moment:
        try:
            return parse_moment(text, day_first)
        except ValueError as error:
            raise ValueError(f"the {what} {error}") from None

    try:
        camera, start = check_device_name(needed(_CAMERA)), moment("start", needed(_START)).time
        zone = row.text(*_ZONE) or (f"{start:%z}" if start.tzinfo else default_zone)
        if not zone:
            raise ValueError("it has no zone, such as Africa/Nairobi or +03:00")
        zone = zone.removeprefix("'")  # how a spreadsheet is told that +03:00 is text
        first, last = int(zoned(start, parse_zone(zone)).timestamp()), None
        if text := row.text(*_END):
            end = moment("end", text)
            through = end.time + timedelta(days=not end.has_clock)  # a bare date is the last day
            last = int(zoned(through, parse_zone(zone)).timestamp())
            if last <= first:
                raise ValueError("it ends before it starts")
        place = " ".join((row.text(*_PLACE) or camera).replace("\0", " ").split())
        if len(place) > _LONGEST_PLACE:
            raise ValueError(f"its place is longer than {_LONGEST_PLACE} letters")
        latitude = _degrees("latitude", needed(_LATITUDE), "NS", 90)
        longitude = _degrees("longitude", needed(_LONGITUDE), "EW", 180)
    except ValueError as error:
        raise TraplineError(f"{row.place}: {error}") from None
    return Deployment(camera, place, latitude, longitude, zone, first, last)


def _degrees(what: str, text: str, hemispheres: str, limit: int) -> float:
    found = _DEGREES.fullmatch(text.upper().replace(",", ".").replace("−", "-"))
    if found and found[5] in hemispheres and not (found[1] and found[5]):
        value = sum(float(found[2 + i] or 0) / 60**i for i in range(3))
        if value <= limit:
            return -value if found[1] == "-" or found[5] == hemispheres[1] else value
    raise ValueError(f"the {what} {text!r} is not a number of degrees from -{limit} to {limit}")
