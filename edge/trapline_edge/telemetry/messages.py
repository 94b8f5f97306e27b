"""What cameras and stations say to each other. docs/wire-format.md gives the bytes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import IntEnum

from trapline_edge.taxonomy import Name
from trapline_edge.values import (
    NO_FAULT,
    UNNAMED,
    Box,
    Detection,
    Duty,
    Event,
    Fault,
    Kind,
    RuntimeState,
    Sighting,
)
from trapline_edge.viewpoints import Viewpoint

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
    """The number that the event has, or is expected to take, modulo `ALERT_SEQUENCES`."""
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

    @classmethod
    def early(
        cls, sequence: int, time: datetime | None, bundle: str, found: Sequence[Detection]
    ) -> "Alert":
        """Of one frame's people or vehicles, before their burst has ended."""
        sighting = Sighting(found[0].kind, UNNAMED, len(found), found[0].confidence, 0.0, ())
        return cls.of(Report(0, sequence, Event(time, 0, 1, bundle, (sighting,))))


@dataclass(frozen=True)
class Naming:
    """What one of a bundle's taxon numbers means."""

    bundle: str
    taxon: int
    name: Name


@dataclass(frozen=True)
class Health:
    """Counts run from the start of the journal."""

    runtime: RuntimeState = RuntimeState.CPU
    faults: Fault = NO_FAULT
    bundle: str = "00000000"
    battery: int | None = None
    """Percent."""
    temperature: int | None = None
    """Celsius."""
    free_megabytes: int = 0
    backlog: int = 0
    frames_seen: int = 0
    frames_failed: int = 0
    frames_dropped: int = 0
    pictures_lost: int = 0
    events_lost: int = 0


@dataclass(frozen=True)
class Heartbeat:
    epoch: int
    beat: int
    """Rises with each heartbeat, so that an answer can be told from an older one."""
    highest: int
    health: Health = Health()
    next_contact: int = 0
    """Seconds within which the next heartbeat is promised; 0 promises none."""
    largest_payload: int = 0
    """That the link carries, or 0 for 16,384 bytes and more."""


@dataclass(frozen=True)
class Receipt:
    """A station's answer: of events 1 to `through`, it holds `stored` and no others."""

    epoch: int
    beat: int
    through: int
    stored: Spans
    stints: int = 0
    """It also holds every finished stint up to this number."""


@dataclass(frozen=True)
class Gone:
    """Events that were asked for and that the camera no longer has."""

    epoch: int
    spans: Spans


@dataclass(frozen=True)
class Backlog:
    """Several events in one message."""

    reports: tuple[Report, ...]


@dataclass(frozen=True)
class Stint:
    """A stretch of time in one duty."""

    number: int
    duty: Duty
    start: int
    """Seconds since 1970, in UTC."""
    seconds: int
    time_trusted: bool = True
    finished: bool = True


@dataclass(frozen=True)
class Effort:
    """Every stint that the camera has after number `after`, up to the last one listed."""

    epoch: int
    after: int
    stints: tuple[Stint, ...]


class Form(IntEnum):
    THUMBNAIL = 0
    CROP = 1


@dataclass(frozen=True)
class Wish:
    """For one picture. A camera answers each ticket once."""

    ticket: int
    sequence: int
    form: Form
    people: bool = False
    """Whether whoever asks has allowed a picture that may show a person."""


@dataclass(frozen=True)
class Request:
    epoch: int
    wishes: tuple[Wish, ...]


class Outcome(IntEnum):
    SENT = 0
    GONE = 1
    MAY_SHOW_PERSON = 2
    FORBIDDEN = 3
    TOO_COSTLY = 4


@dataclass(frozen=True)
class Mark:
    """What was found in a picture."""

    kind: Kind
    taxon: int
    box: Box


@dataclass(frozen=True)
class Photo:
    """The answer to a wish."""

    epoch: int
    sequence: int
    form: Form
    outcome: Outcome
    may_show_person: bool = False
    marks: tuple[Mark, ...] = ()
    jpeg: bytes = b""


@dataclass(frozen=True)
class Study:
    """The best view of one animal, to identify it by: a crop, or else an embedding."""

    epoch: int
    sequence: int
    track: int
    mark: Mark
    viewpoint: Viewpoint | None
    may_show_person: bool = False
    jpeg: bytes = b""
    embedding: bytes = b""
    beside: tuple[int, ...] = ()
    """The tracks of this event's earlier studies that shared a frame with it."""


@dataclass(frozen=True)
class Part:
    """A piece of a message that is larger than the link carries."""

    checksum: int
    """The whole message's CRC-32."""
    index: int
    count: int
    data: bytes


Message = (
    Report
    | Alert
    | Naming
    | Heartbeat
    | Receipt
    | Gone
    | Backlog
    | Effort
    | Request
    | Photo
    | Part
    | Study
)


def event_id(device: str, epoch: int, sequence: int) -> str:
    return f"{device}-{epoch:06x}-{sequence}"


def parse_event_id(text: str) -> tuple[str, int, int] | None:
    """Device, epoch and sequence."""
    found = re.fullmatch(r"(.+)-([0-9a-f]{6})-([1-9][0-9]{0,16})", text)
    return (found[1], int(found[2], 16), int(found[3])) if found else None


def gaps(spans: Spans, through: int) -> Spans:
    """The numbers from 1 to `through` that `spans` leaves out."""
    starts = [1, *(last + 1 for _, last in spans)]
    ends = [*(min(first - 1, through) for first, _ in spans), through]
    return tuple((first, last) for first, last in zip(starts, ends, strict=True) if first <= last)
