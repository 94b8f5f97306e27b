"""What cameras and stations say to each other. docs/wire-format.md gives the bytes."""

from dataclasses import dataclass
from datetime import datetime

from trapline_edge.taxonomy import Name
from trapline_edge.values import Event, Kind, RuntimeState

Spans = tuple[tuple[int, int], ...]
"""Rising runs of sequence numbers, each as first and last."""

ALERT_SEQUENCES = 1 << 12
ALERT_MOST = 255


@dataclass(frozen=True)
class Report:
    """An event under its number in a journal."""

    epoch: int
    sequence: int
    event: Event


@dataclass(frozen=True)
class Alert:
    """A preview of an event's most urgent sighting."""

    sequence: int
    """The event's number, modulo `ALERT_SEQUENCES`."""
    time: datetime | None
    bundle_prefix: str
    kind: Kind
    taxon: int
    count: int
    """`ALERT_MOST` stands for that many or more."""
    confidence: float

    @classmethod
    def of(cls, report: Report) -> "Alert":
        event, lead = report.event, report.event.sightings[0]
        return cls(
            sequence=report.sequence % ALERT_SEQUENCES,
            time=event.time and event.time.replace(tzinfo=None),
            bundle_prefix=event.bundle[:2],
            kind=lead.kind,
            taxon=lead.taxon,
            count=min(lead.count, ALERT_MOST),
            confidence=lead.confidence,
        )


@dataclass(frozen=True)
class Naming:
    """What one of a bundle's taxon numbers means."""

    bundle: str
    taxon: int
    name: Name


@dataclass(frozen=True)
class Heartbeat:
    epoch: int
    beat: int
    """Rises with each heartbeat, so that an answer can be told from an older one."""
    highest: int
    runtime: RuntimeState


@dataclass(frozen=True)
class Receipt:
    """A station's answer: of events 1 to `through`, it holds `stored` and no others."""

    epoch: int
    beat: int
    through: int
    stored: Spans


@dataclass(frozen=True)
class Gone:
    """Events that were asked for and that the camera no longer has."""

    epoch: int
    spans: Spans


Message = Report | Alert | Naming | Heartbeat | Receipt | Gone


def event_id(device: str, epoch: int, sequence: int) -> str:
    return f"{device}-{epoch:06x}-{sequence}"


def gaps(spans: Spans, through: int) -> Spans:
    """The numbers from 1 to `through` that `spans` leaves out."""
    starts = [1, *(last + 1 for _, last in spans)]
    ends = [*(min(first - 1, through) for first, _ in spans), through]
    return tuple((first, last) for first, last in zip(starts, ends, strict=True) if first <= last)
