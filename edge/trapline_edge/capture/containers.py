"""What OpenCV does not tell of a video file: when it was taken, and whether it is all there."""

import os
import re
import struct
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import BinaryIO, NamedTuple

from trapline_edge.capture.metadata import YEARS, parse_time

QUICKTIME_BOXES = (b"ftyp", b"moov", b"mdat", b"wide", b"free", b"skip")
"""Those that an MP4 or MOV file can begin with."""

_HEAD = 65536
_SLACK = 16
"""Some cameras count a chunk's own header in its length."""
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_AVI_DATE = re.compile(rb"(?:IDIT|ICRD).{4}([ -~]{10,40})", re.DOTALL)
_EXIF_DATE = re.compile(rb"\d{4}:\d\d:\d\d \d\d:\d\d:\d\d")
_MOST_BOXES = 100_000


class Container(NamedTuple):
    time: datetime | None
    """By the camera's own clock: trail cameras write local time even where UTC is specified."""
    cut_short: bool


def read_container(file: BinaryIO) -> Container:
    length = file.seek(0, os.SEEK_END)
    file.seek(0)
    head = file.read(_HEAD)
    if head[:4] == b"RIFF":
        promised = int.from_bytes(head[4:8], "little") + 8
        return Container(_avi_time(head.partition(b"movi")[0]), promised > length + _SLACK)
    if head[4:8] in QUICKTIME_BOXES:
        return _quicktime(file, length)
    if 0 < (start := head.find(_ASF_PROPERTIES)) < len(head) - 56:
        promised, ticks = struct.unpack_from("<QQ", head, start + 40)
        return Container(_since(1601, ticks // 10**7), promised > length + _SLACK)
    return Container(None, False)


def _avi_time(head: bytes) -> datetime | None:
    texts = _AVI_DATE.findall(head) + _EXIF_DATE.findall(head)
    return next(filter(None, (parse_time(text.decode()) for text in texts)), None)


def _quicktime(file: BinaryIO, length: int) -> Container:
    time, cut_short = None, False
    for name, start, end in _boxes(file, 0, length):
        cut_short |= name in (b"mdat", b"moov", b"moof") and end > length + _SLACK
        for inner, position, _ in _boxes(file, start, end) if name == b"moov" else ():
            if inner == b"mvhd":
                file.seek(position)
                wide = file.read(4)[:1] == b"\1"
                time = _since(1904, int.from_bytes(file.read(8 if wide else 4), "big"))
    return Container(time, cut_short)


def _boxes(file: BinaryIO, start: int, limit: int) -> Iterator[tuple[bytes, int, int]]:
    """Each box's name, and where its content starts and ends."""
    for _ in range(_MOST_BOXES):
        if start + 8 > limit:
            return
        file.seek(start)
        head = file.read(16)
        size, header = int.from_bytes(head[:4], "big"), 8
        if size == 1:
            size, header = int.from_bytes(head[8:], "big"), 16
        if size < header:  # zero runs to the end of the file
            return
        yield head[4:8], start + header, start + size
        start += size


def _since(year: int, seconds: int) -> datetime | None:
    """An unset field is zero, or the start of 1970 if it was converted from one."""
    origin = datetime(year, 1, 1)
    first, last = (
        (datetime(each, 1, 1) - origin).total_seconds() for each in (YEARS[0], YEARS[-1])
    )
    return origin + timedelta(seconds=seconds) if first < seconds < last else None
