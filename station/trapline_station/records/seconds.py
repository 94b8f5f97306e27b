"""Between the database's whole seconds and datetimes."""

import time
from datetime import datetime, timedelta, timezone, tzinfo

_ZERO = datetime(1970, 1, 1)


def now() -> int:
    return int(time.time())


def on_clock(moment: datetime) -> int:
    """What its clock shows, whatever its zone."""
    return int((moment.replace(tzinfo=None) - _ZERO).total_seconds())


def from_clock(seconds: int, offset: int | None = None) -> datetime:
    moment = _ZERO + timedelta(seconds=seconds)
    return moment if offset is None else moment.replace(tzinfo=timezone(timedelta(seconds=offset)))


def in_zone(instant: int, zone: tzinfo = timezone.utc) -> datetime:
    return from_clock(instant, 0).astimezone(zone)


def offset_of(moment: datetime) -> int | None:
    return None if (offset := moment.utcoffset()) is None else int(offset.total_seconds())
