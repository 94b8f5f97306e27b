"""What a camera and its fleet's depot say to each other, as docs/fleet.md specifies."""

import struct
from enum import IntEnum
from typing import Any, NamedTuple

from trapline_edge.device.updates.objects import Ref
from trapline_edge.telemetry.wire.fields import WireError

VERSION = 1
MOST_PIECES = 128
_ANNOUNCEMENT = struct.Struct(">B32sI")
_FETCH = struct.Struct(">B32sIHB")
_CHUNK = struct.Struct(">B4sI")
_PROGRESS = struct.Struct(">BI8sBB")
CHUNK_HEADER = _CHUNK.size


def topic(camera: str, channel: str) -> str:
    """`order` and `chunk` come from the depot, and `fetch` and `progress` from the camera."""
    return f"trapline/{camera}/update/{channel}"


def announce(order: Ref | None) -> bytes:
    """With None, that there is nothing to do."""
    digest, size = order or ("", 0)
    return _ANNOUNCEMENT.pack(VERSION, bytes.fromhex(digest), size)


def read_announcement(payload: bytes) -> Ref | None:
    digest, size = _unpack(_ANNOUNCEMENT, payload)
    return Ref(digest.hex(), size) if size else None


class Fetch(NamedTuple):
    digest: str
    offset: int
    piece: int
    """Bytes of the file in each chunk."""
    pieces: int

    def encode(self) -> bytes:
        return _FETCH.pack(VERSION, bytes.fromhex(self.digest), *self[1:])

    @classmethod
    def decode(cls, payload: bytes) -> "Fetch":
        digest, offset, piece, pieces = _unpack(_FETCH, payload)
        return cls(digest.hex(), offset, piece, min(pieces, MOST_PIECES))


class Chunk(NamedTuple):
    prefix: str
    """The first four bytes of its file's digest."""
    offset: int
    data: bytes

    def encode(self) -> bytes:
        return _CHUNK.pack(VERSION, bytes.fromhex(self.prefix), self.offset) + self.data

    @classmethod
    def decode(cls, payload: bytes) -> "Chunk":
        prefix, offset = _unpack(_CHUNK, payload)
        return cls(prefix.hex(), offset, payload[_CHUNK.size :])


class Stage(IntEnum):
    RUNNING = 0
    FETCHING = 1
    WAITING = 2
    PREPARING = 3
    ON_TRIAL = 4
    FAILED = 5
    REFUSED = 6


class Progress(NamedTuple):
    running: int
    """The serial number of the order that has proved itself."""
    order: str
    """The first eight bytes of the digest of the order that the rest is about."""
    stage: Stage
    percent: int = 0
    cause: str = ""

    def encode(self, largest: int) -> bytes:
        head = _PROGRESS.pack(VERSION, self.running, bytes.fromhex(self.order), *self[2:4])
        return (head + self.cause.encode(errors="replace"))[: min(largest, 300)]

    @classmethod
    def decode(cls, payload: bytes) -> "Progress":
        running, order, stage, percent = _unpack(_PROGRESS, payload)
        if stage >= len(Stage):
            raise WireError(f"it has the unknown stage {stage}")
        cause = payload[_PROGRESS.size : 300].decode(errors="ignore")
        return cls(running, order.hex(), Stage(stage), percent, cause)


def _unpack(layout: struct.Struct, payload: bytes) -> tuple[Any, ...]:
    if len(payload) < layout.size or payload[0] != VERSION:
        raise WireError("it is cut short, or of an unknown version")
    return layout.unpack_from(payload)[1:]
