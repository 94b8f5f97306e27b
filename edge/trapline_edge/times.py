"""Time zones and hours of the day, as people write them."""

import re
from datetime import datetime, time, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

_OFFSET = re.compile(r"(?:UTC|GMT)? ?([+-])(0?\d|1[0-4])(?::?(00|15|30|45))?", re.IGNORECASE)
_HOURS = re.compile(r"\s*(\d\d?):([0-5]\d)\s*[-–]\s*(\d\d?):([0-5]\d)\s*")


def parse_offset(text: str) -> timezone | None:
    if not (offset := _OFFSET.fullmatch(text.strip("\0 ").replace("−", "-"))):
        return None
    shift = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
    return timezone(-shift if offset[1] == "-" else shift)


def parse_zone(text: str) -> tzinfo:
    """Raises ValueError."""
    try:
        return parse_offset(text) or ZoneInfo(text.strip())
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"{text!r} is not a zone such as 'Africa/Nairobi' or '+03:00'") from None


def zoned(moment: datetime, zone: tzinfo | None) -> datetime:
    """With the offset that `zone` had then, unless it has one of its own."""
    if moment.tzinfo or not zone:
        return moment
    return moment.replace(tzinfo=timezone(zone.utcoffset(moment) or timedelta()))


def parse_hours(text: str) -> tuple[time, time]:
    """Such as "18:00-06:00". Raises ValueError."""
    if not (found := _HOURS.fullmatch(text)) or max(int(found[1]), int(found[3])) > 24:
        raise ValueError(f"{text!r} is not of the form '18:00-06:00'")
    return time(int(found[1]) % 24, int(found[2])), time(int(found[3]) % 24, int(found[4]))
