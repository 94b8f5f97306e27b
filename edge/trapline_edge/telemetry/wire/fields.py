"""The wire format's fields: integers, varints, shares, boxes, times and spans."""

from datetime import datetime, timedelta
from enum import IntEnum
from typing import TypeVar

from trapline_edge.errors import TraplineError
from trapline_edge.taxonomy import MAX_TAXA
from trapline_edge.telemetry.messages import Spans
from trapline_edge.values import UNNAMED, Box, Kind
from trapline_edge.viewpoints import VIEWPOINTS, Viewpoint

_TIME_ZERO = datetime(1970, 1, 1)
_VARINT_BYTES = 8
_Choice = TypeVar("_Choice", bound=IntEnum)


class WireError(TraplineError):
    """A payload that is not a message."""


def fixed(value: int, length: int) -> bytes:
    return value.to_bytes(length, "big")


def varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])


def saturated(value: int, length: int) -> bytes:
    """A varint of at most `length` bytes: a larger value is sent as the largest that fits."""
    return varint(min(value, (1 << 7 * length) - 1))


def percent(share: float) -> int:
    return round(share * 100)


def share_of(percent: int) -> float:
    if percent > 100:
        raise WireError(f"a confidence is {percent}%")
    return percent / 100


def box(value: Box) -> bytes:
    """Left, top, right and bottom in 255ths, at least one step apart."""
    left, top = min(round(value.x * 255), 254), min(round(value.y * 255), 254)
    right = min(max(round((value.x + value.width) * 255), left + 1), 255)
    bottom = min(max(round((value.y + value.height) * 255), top + 1), 255)
    return bytes([left, top, right, bottom])


def viewpoint_number(viewpoint: Viewpoint | None) -> int:
    return VIEWPOINTS.index(viewpoint) + 1 if viewpoint else 0


def viewpoint_of(number: int) -> Viewpoint | None:
    if number > len(VIEWPOINTS):
        raise WireError(f"it has the unknown viewpoint {number}")
    return VIEWPOINTS[number - 1] if number else None


def clock(time: datetime) -> bytes:
    return fixed(int((time.replace(tzinfo=None) - _TIME_ZERO).total_seconds()), 4)


def spans(runs: Spans) -> bytes:
    """For each run, how many numbers lie before it since the last, then its length."""
    encoded, reached = b"", 0
    for first, last in runs:
        encoded += varint(first - reached - 1) + varint(last - first + 1)
        reached = last
    return encoded


def subject(kind: Kind, taxon: int) -> bytes:
    return varint(taxon << 2 | kind)


def checked_kind(number: int, taxon: int) -> Kind:
    if not number:
        raise WireError("a sighting has no kind")
    if taxon >= MAX_TAXA or (number != Kind.ANIMAL and taxon != UNNAMED):
        raise WireError(f"a sighting of kind {number} cannot have taxon {taxon}")
    return Kind(number)


class Reader:
    def __init__(self, payload: bytes) -> None:
        self._payload = payload
        self._position = 0

    @property
    def remaining(self) -> int:
        return len(self._payload) - self._position

    def take(self, length: int) -> bytes:
        if length > self.remaining:
            raise WireError(f"it is cut short at {len(self._payload)} bytes")
        self._position += length
        return self._payload[self._position - length : self._position]

    def fixed(self, length: int) -> int:
        return int.from_bytes(self.take(length), "big")

    def varint(self) -> int:
        value = 0
        for index in range(_VARINT_BYTES):
            byte = self.fixed(1)
            value |= (byte & 0x7F) << (7 * index)
            if byte < 0x80:
                return value
        raise WireError(f"a number runs past {_VARINT_BYTES} bytes")

    def choice(self, choices: type[_Choice], number: int | None = None) -> _Choice:
        """The next byte, or `number`, as one of an enumeration."""
        number = self.fixed(1) if number is None else number
        try:
            return choices(number)
        except ValueError:
            raise WireError(f"it has the unknown {choices.__name__} {number}") from None

    def subject(self) -> tuple[Kind, int]:
        taxon, kind = divmod(self.varint(), 4)
        return checked_kind(kind, taxon), taxon

    def box(self) -> Box:
        left, top, right, bottom = self.take(4)
        if right <= left or bottom <= top:
            raise WireError("a box has no area")
        return Box(left / 255, top / 255, (right - left) / 255, (bottom - top) / 255)

    def clock(self) -> datetime:
        return _TIME_ZERO + timedelta(seconds=self.fixed(4))

    def spans(self) -> Spans:
        """To the end of the message."""
        runs, reached = [], 0
        while self.remaining:
            first = reached + self.varint() + 1
            reached = first + self.varint() - 1
            if reached < first:
                raise WireError("a run of events is empty")
            runs.append((first, reached))
        return tuple(runs)
