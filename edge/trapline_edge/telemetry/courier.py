"""Publishing on one connection, and journalling what the broker has taken."""

import logging
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from typing import NamedTuple

from trapline_edge.telemetry.journal import Journal
from trapline_edge.telemetry.link import LinkDownError, Published, Received, Session
from trapline_edge.telemetry.packing import split

_log = logging.getLogger(__name__)

_ACKNOWLEDGEMENT_TIMEOUT = 120.0
_AROUND_A_MESSAGE = 330
"""Its topic, MQTT's header and acknowledgement, TLS records and up to four packets' headers."""
_SEGMENT = 1200


@dataclass
class Traffic:
    events: int = 0
    event_bytes: int = 0
    payload_bytes: int = 0
    """Of every message that the broker took, events included."""
    link_bytes: int = 0
    """All that crossed the link, both ways."""
    trouble: str | None = None
    """Why the last connection failed, unless a later one worked."""

    def __add__(self, earlier: "Traffic | None") -> "Traffic":
        counts = zip(astuple(self)[:-1], astuple(earlier or Traffic()), strict=False)
        events, event_bytes, payload_bytes, link_bytes = map(sum, counts)
        return Traffic(events, event_bytes, payload_bytes, link_bytes, self.trouble)


@dataclass(frozen=True)
class Parcel:
    topic: str
    payload: bytes
    retain: bool = False
    sequences: Sequence[int] = ()
    """The events that it carries."""


def cost_of(parcels: Sequence[Parcel], largest: int) -> int:
    """At most what sending them takes on a link that loses nothing."""
    sizes = [len(piece) for parcel in parcels for piece in split(parcel.payload, largest)]
    return sum(size + _AROUND_A_MESSAGE * (1 + size // _SEGMENT) for size in sizes)


class _Outgoing(NamedTuple):
    parcel: Parcel
    size: int
    is_last: bool


class Courier:
    def __init__(
        self,
        session: Session,
        journal: Journal,
        traffic: Traffic,
        largest: int,
        on_progress: Callable[[], None],
    ) -> None:
        self._session, self._journal, self._traffic = session, journal, traffic
        self._largest, self._on_progress = largest, on_progress
        self.inbox: deque[Received] = deque()

    def deliver(self, *parcels: Parcel) -> None:
        """Waits until the broker has taken them all, and journals that in one write."""
        unacknowledged = {}
        for parcel in parcels:
            pieces = split(parcel.payload, self._largest)
            for number, piece in enumerate(pieces, 1):
                ticket = self._session.publish(parcel.topic, piece, parcel.retain)
                unacknowledged[ticket] = _Outgoing(parcel, len(piece), number == len(pieces))
        sent: list[int] = []
        heard = time.monotonic()
        try:
            while unacknowledged:
                notice = self._session.wait(_ACKNOWLEDGEMENT_TIMEOUT)
                if isinstance(notice, Received):
                    self.inbox.append(notice)
                elif isinstance(notice, Published):
                    heard = time.monotonic()
                    self._on_progress()
                    sent += self._account(unacknowledged.pop(notice.ticket), notice.refusal)
                elif time.monotonic() - heard >= _ACKNOWLEDGEMENT_TIMEOUT:
                    raise LinkDownError("the broker stopped answering")
        finally:
            self._journal.mark_sent(sent)

    def listen(self, timeout: float) -> None:
        if isinstance(notice := self._session.wait(timeout), Received):
            self.inbox.append(notice)

    def _account(self, message: _Outgoing, refusal: str | None) -> Sequence[int]:
        """Counts a message that the broker has answered for, and returns its events."""
        parcel = message.parcel
        if refusal:
            cause = f"the broker refused {parcel.topic}: {refusal}"
            if parcel.sequences:
                raise LinkDownError(cause)
            _log.warning("Events go on, but %s.", cause)
            return ()
        self._traffic.payload_bytes += message.size
        self._traffic.event_bytes += message.size * bool(parcel.sequences)
        sent = parcel.sequences if message.is_last else ()
        self._traffic.events += len(sent)
        return sent
