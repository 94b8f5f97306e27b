"""Fetching files from the depot, a window at a time, from wherever the last attempt stopped."""

import time
from collections import Counter
from collections.abc import Sequence

from trapline_edge.device.updates.objects import Objects, Ref
from trapline_edge.device.updates.orders import RefusedError
from trapline_edge.device.updates.protocol import CHUNK_HEADER, MOST_PIECES, Chunk, Fetch
from trapline_edge.telemetry.courier import Parcel, cost_of

_LARGEST_PIECE = 16_384
_WINDOW = 512 * 1024
_FIRST_WAIT, _LONGEST_WAIT = 10.0, 3600.0
_TRIES = 2
"""A power cut can damage half a file, so one mismatch is not yet tampering."""


class Download:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._asked: tuple[Ref, int] | None = None
        """A file, and the offset at which the window ends."""
        self._heard, self._wait = 0.0, _FIRST_WAIT
        self._mismatches: Counter[Ref] = Counter()

    @property
    def is_expecting(self) -> bool:
        return bool(self._asked) and time.monotonic() - self._heard < self._wait

    def start_afresh(self) -> None:
        self._asked, self._wait = None, _FIRST_WAIT

    def missing(self, wanted: Sequence[Ref]) -> list[Ref]:
        """Raises RefusedError for a file that keeps coming wrong."""
        if any(self._mismatches.pop(ref, 0) for ref in wanted if self._mismatches[ref] >= _TRIES):
            raise RefusedError("a file does not match its signed digest")
        if any(not ref.size for ref in wanted):
            self._objects.add(b"")
        return [ref for ref in dict.fromkeys(wanted) if not self._objects.has(ref)]

    def ask(self, ref: Ref, room: float, largest: int) -> Fetch | None:
        """None if `room` does not hold the request and one piece of its answer."""
        piece = min(largest - CHUNK_HEADER, _LARGEST_PIECE, ref.size)
        each = cost_of([Parcel("", bytes(piece + CHUNK_HEADER))], largest)
        if (pieces := int(min(room / each - 1, MOST_PIECES, _WINDOW / piece))) < 1:
            return None
        if self._asked:  # the depot did not answer, and each request costs bytes
            self._wait = min(2 * self._wait, _LONGEST_WAIT)
        offset = self._objects.fetched(ref)
        self._asked, self._heard = (ref, min(offset + piece * pieces, ref.size)), time.monotonic()
        return Fetch(ref.digest, offset, piece, pieces)

    def take(self, chunk: Chunk) -> None:
        if not (self._asked and self._asked[0].digest.startswith(chunk.prefix)):
            return
        ref, end = self._asked
        if chunk.offset == self._objects.fetched(ref):
            self._heard, self._wait = time.monotonic(), _FIRST_WAIT
            # An empty chunk says that the depot's copy ends early.
            data = chunk.data[: ref.size - chunk.offset] or bytes(ref.size - chunk.offset)
            self._mismatches[ref] += not self._objects.append(ref, data)
            if chunk.offset + len(data) >= end:
                self._asked = None
