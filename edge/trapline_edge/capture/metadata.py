"""A picture's header: its size, which way is up, and when it was taken."""

import re
import struct
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from typing import Any

from PIL import ExifTags, Image

_TAG = ExifTags.Base
_TIME = re.compile(r"\s*(\d{4})\D(\d\d?)\D(\d\d?)\D+(\d\d?)\D(\d\d?)\D(\d\d?)")
_OFFSET = re.compile(r"([+-])(0\d|1[0-4]):?(00|15|30|45)")
_YEARS = range(1970, 2106)
"""What the wire's 32 bits of seconds hold."""
_HYPERFIRE_NOTE = struct.Struct("<H20x6H")
_HYPERFIRE_VERSION = 0xF101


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
        _parse(tags.get(_TAG.DateTimeOriginal))
        or _parse(tags.get(_TAG.DateTimeDigitized))
        or _hyperfire_time(tags.get(_TAG.MakerNote))
        or (_parse(tags.get(_TAG.DateTime)) if from_camera else None)
    )
    if time and (offset := _OFFSET.match(str(tags.get(_TAG.OffsetTimeOriginal)))):
        shift = timedelta(hours=int(offset[2]), minutes=int(offset[3]))
        return time.replace(tzinfo=timezone(-shift if offset[1] == "-" else shift))
    return time


def _parse(text: object) -> datetime | None:
    match = _TIME.match(text) if isinstance(text, str) else None
    return _real_time(*map(int, match.groups())) if match else None


def _hyperfire_time(note: object) -> datetime | None:
    """Older Reconyx cameras keep the time in their maker note alone."""
    if not isinstance(note, bytes) or len(note) < _HYPERFIRE_NOTE.size:
        return None
    version, second, minute, hour, month, day, year = _HYPERFIRE_NOTE.unpack_from(note)
    if version != _HYPERFIRE_VERSION:
        return None
    return _real_time(year, month, day, hour, minute, second)


def _real_time(
    year: int, month: int, day: int, hour: int, minute: int, second: int
) -> datetime | None:
    try:
        return datetime(year, month, day, hour, minute, second) if year in _YEARS else None
    except ValueError:
        return None
