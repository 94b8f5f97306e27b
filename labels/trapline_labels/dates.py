"""Dates as people and spreadsheets write them. One that could be read two ways is never guessed."""

import re
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from dateutil import parser

_YEAR_FIRST = re.compile(r"\d{4}\D|\d{8}(\D|$)")
_NUMBERS = re.compile(r"(\d\d?)([/.-]) ?(\d\d?)\2 ?\d{2,4}")
_SERIAL = re.compile(r"[2-6]\d{4}([.,]\d+)?")
_SERIAL_ZERO = datetime(1899, 12, 30)


class Moment(NamedTuple):
    time: datetime
    has_clock: bool
    """False for a bare date, whose time is its midnight."""


def day_comes_first(texts: Iterable[str]) -> bool | None:
    """As a table's dates show, such as 25/03/2026 does; None if none shows it, or they disagree."""
    orders = set()
    for found in filter(None, (_NUMBERS.match(text.strip()) for text in texts)):
        orders |= {True} if int(found[1]) > 12 or found[2] == "." else set()
        orders |= {False} if int(found[3]) > 12 else set()
    return orders.pop() if len(orders) == 1 else None


def parse_moment(text: str, day_first: bool | None = None) -> Moment:
    """Raises ValueError, whose message completes "the date …"."""
    text = re.sub(r"^(\d{4}):(\d\d):(\d\d)", r"\1-\2-\3", text.strip())  # as EXIF writes it
    if _SERIAL.fullmatch(text):
        days = float(text.replace(",", "."))
        return Moment(_SERIAL_ZERO + timedelta(seconds=round(days * 86400)), not days.is_integer())
    if (found := _NUMBERS.match(text)) and day_first is None:
        day_first = day_comes_first([text])
        if day_first is None and int(found[1]) != int(found[3]):
            raise ValueError(f"{text!r} could be day/month or month/day: write it as YYYY-MM-DD")
    first = bool(day_first) and not _YEAR_FIRST.match(text)
    try:
        # With two defaults, whatever the text leaves out shows as a difference.
        one, other = (
            parser.parse(text, default=default, dayfirst=first, tzinfos=_known_zone)
            for default in (datetime(2001, 1, 1), datetime(2004, 3, 2, 1))
        )
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r} is not a date such as 2026-05-01 or 2026-05-01 14:30") from None
    if one.date() != other.date() or not 1970 <= one.year < 2106:
        raise ValueError(f"{text!r} needs a day, a month and a year from 1970 to 2105")
    return Moment(one, one.hour == other.hour)


def _known_zone(name: str | None, offset: int | None) -> int | None:
    if name and offset is None:  # such as IST, which three countries use
        raise ValueError(name)
    return offset
