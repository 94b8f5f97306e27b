"""A picture's header: its size, which way is up, and when it was taken."""

import re
import struct
from contextlib import suppress
from datetime import datetime
from typing import Any

from PIL import ExifTags, Image

from trapline_edge.times import parse_offset

_TAG = ExifTags.Base
_CLOCK = r"(\d\d?)\D(\d\d?)(?:\D(\d\d?))?(?:\.\d+)?\s*([AP]M)?"
_YEAR_FIRST = re.compile(rf"(\d{{4}})\D\s?(\d\d?)\D\s?(\d\d?)\D+{_CLOCK}", re.IGNORECASE)
_YEAR_LAST = re.compile(rf"(\d\d?)\D(\d\d?)\D(\d{{4}})\D+{_CLOCK}", re.IGNORECASE)
_OTHER_SPELLINGS = ("%a %b %d %H:%M:%S %Y", "%Y%m%d%H%M%S", "%Y%m%d %H%M%S", "%Y%m%dT%H%M%S")
YEARS = range(1970, 2106)
"""What the wire's 32 bits of seconds hold."""
_RECONYX_NOTES = {
    b"\x01\xf1": (struct.Struct("<22x6H"), (5, 3, 4, 2, 1, 0)),  # HyperFire
    b"RECONYXUF\0": (struct.Struct("<59x5BH"), (5, 4, 3, 2, 1, 0)),  # UltraFire
    b"RECONYXH2\0": (struct.Struct("<62x6H"), (5, 4, 3, 2, 1, 0)),  # HyperFire 2
}
"""By how each begins: its time's fields, and their places from the year down to the second."""


def read_tags(image: Image.Image) -> dict[int, Any]:
    """EXIF tags. Damaged ones are no reason to lose the picture."""
    tags: dict[int, Any] = {}
    with suppress(Exception):  # Pillow raises all sorts on a damaged directory
        exif = Image.Image.getexif(image)  # PNG's own method would decode the pixels first
        tags.update(exif)
        tags.update(exif.get_ifd(ExifTags.IFD.Exif))
    return tags


def orientation_of(tags: dict[int, Any]) -> int:
    value = tags.get(_TAG.Orientation)
    return value if isinstance(value, int) and 1 <= value <= 8 else 1


def capture_time(tags: dict[int, Any]) -> datetime | None:
    # Editors write the plain DateTime too, so it counts only in a file that names its camera.
    from_camera = _TAG.Make in tags or _TAG.Model in tags
    time = (
        parse_time(tags.get(_TAG.DateTimeOriginal))
        or parse_time(tags.get(_TAG.DateTimeDigitized))
        or _reconyx_time(tags.get(_TAG.MakerNote))
        or (parse_time(tags.get(_TAG.DateTime)) if from_camera else None)
    )
    return time and time.replace(tzinfo=parse_offset(str(tags.get(_TAG.OffsetTimeOriginal))))


def parse_time(text: object) -> datetime | None:
    """None for a zeroed date, and for one whose day and month could be either way round."""
    if isinstance(text, bytes):
        text = text.decode("latin-1")
    if not isinstance(text, str):
        return None
    text = text.strip("\0\r\n ")
    if found := _YEAR_FIRST.match(text):
        year, month, day = map(int, found.groups()[:3])
    elif found := _YEAR_LAST.match(text):
        month, day = sorted(map(int, found.groups()[:2]))
        year = int(found[3]) if day > 12 or day == month else 0
    else:
        for pattern in _OTHER_SPELLINGS:
            with suppress(ValueError):
                return _real_time(*datetime.strptime(text, pattern).timetuple()[:6])
        return None
    hour = int(found[4])
    if found[7] and hour <= 12:
        hour = hour % 12 + 12 * (found[7].upper() == "PM")
    return _real_time(year, month, day, hour, int(found[5]), int(found[6] or 0))


def _reconyx_time(note: object) -> datetime | None:
    """Some Reconyx cameras keep the time in their maker note alone."""
    for start, (layout, places) in _RECONYX_NOTES.items():
        if isinstance(note, bytes) and note.startswith(start) and len(note) >= layout.size:
            values = layout.unpack_from(note)
            return _real_time(*(values[place] for place in places))
    return None


def _real_time(
    year: int, month: int, day: int, hour: int, minute: int, second: int
) -> datetime | None:
    try:
        return datetime(year, month, day, hour, minute, second) if year in YEARS else None
    except ValueError:
        return None
