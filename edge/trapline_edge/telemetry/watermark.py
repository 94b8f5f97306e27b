"""The highest numbers that have left the camera, kept apart from the journal.

A journal that is damaged, or restored from a copy, forgets its last events. If it then used their
numbers again, the station would drop the new events as repeats.
"""

import os
import struct
import zlib
from pathlib import Path
from typing import NamedTuple

_FILE_NAME = "journal.mark"
_VERSION = 1
_LAYOUT = struct.Struct(">BIQQ")


class Watermark(NamedTuple):
    epoch: int
    events: int
    stints: int


def read_watermark(folder: Path) -> Watermark | None:
    try:
        data = (folder / _FILE_NAME).read_bytes()
    except FileNotFoundError:
        return None
    body = data[: _LAYOUT.size]
    if len(body) < _LAYOUT.size or data != _sealed(body):
        return None
    return Watermark(*_LAYOUT.unpack(body)[1:])


def write_watermark(folder: Path, mark: Watermark) -> None:
    """In place, so that it needs no space on a full disk."""
    descriptor = os.open(folder / _FILE_NAME, os.O_WRONLY | os.O_CREAT, 0o644)
    try:
        os.ftruncate(descriptor, os.write(descriptor, _sealed(_LAYOUT.pack(_VERSION, *mark))))
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _sealed(body: bytes) -> bytes:
    return body + zlib.crc32(body).to_bytes(4, "big")
