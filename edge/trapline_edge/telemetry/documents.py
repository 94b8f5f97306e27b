"""Events and alerts as JSON: what `listen` prints, and the optional JSON payload."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field, PositiveInt, ValidationError

from trapline_edge.errors import explain
from trapline_edge.taxonomy import LookUp, Name
from trapline_edge.telemetry.messages import Alert, Heartbeat, Report, event_id
from trapline_edge.telemetry.wire.fields import WireError
from trapline_edge.values import Event, Sighting
from trapline_edge.viewpoints import Viewpoint

_Share = Annotated[float, Field(ge=0, le=1)]
_Box = Annotated[list[_Share], Field(min_length=4, max_length=4)]


class _Subject(BaseModel):
    kind: str
    species: str | None
    count: PositiveInt
    confidence: _Share


class SightingDocument(_Subject):
    taxon: int
    scientific_name: str | None
    rank: str | None
    species_confidence: _Share | None
    boxes: list[_Box]
    viewpoint: Viewpoint | None = None


class EventDocument(_Subject):
    """The most urgent sighting is repeated at the top, where a template can reach it."""

    box: _Box | None
    viewpoint: Viewpoint | None = None
    event_id: str
    device: str
    time: datetime | None
    time_trusted: bool = True
    duration: int
    frames: PositiveInt
    bundle: str
    sightings: Annotated[list[SightingDocument], Field(min_length=1)]
    format_version: Literal[1]


class AlertDocument(_Subject):
    alert_for: int
    device: str
    time: datetime | None
    taxon: int


class HealthDocument(BaseModel):
    device: str
    highest_event: int
    next_contact: int | None
    runtime: str
    faults: list[str]
    bundle: str
    battery: int | None
    temperature: int | None
    free_megabytes: int
    backlog: int
    frames_seen: int
    frames_failed: int
    frames_dropped: int
    pictures_lost: int
    events_lost: int


def describe_health(device: str, heartbeat: Heartbeat) -> HealthDocument:
    health = heartbeat.health
    return HealthDocument.model_validate(
        vars(health)
        | {
            "device": device,
            "highest_event": heartbeat.highest,
            "next_contact": heartbeat.next_contact or None,
            "runtime": health.runtime.name.lower(),
            "faults": health.faults.words,
        }
    )


def describe_event(device: str, report: Report, look_up: LookUp) -> EventDocument:
    event = report.event
    sightings = describe_sightings(event, look_up)
    lead = sightings[0]
    return EventDocument(
        kind=lead.kind,
        species=lead.species,
        count=lead.count,
        confidence=lead.confidence,
        box=lead.boxes[0] if lead.boxes else None,
        viewpoint=lead.viewpoint,
        event_id=event_id(device, report.epoch, report.sequence),
        device=device,
        time=event.time,
        time_trusted=event.time_trusted,
        duration=event.duration,
        frames=event.frames,
        bundle=event.bundle,
        sightings=sightings,
        format_version=1,
    )


def describe_sightings(event: Event, look_up: LookUp) -> list[SightingDocument]:
    return [_describe(each, look_up(event.bundle, each.taxon)) for each in event.sightings]


def describe_alert(device: str, alert: Alert, name: Name | None) -> AlertDocument:
    return AlertDocument(
        kind=alert.kind.word,
        species=name.name if name else None,
        count=alert.count,
        confidence=round(alert.confidence, 2),
        alert_for=alert.sequence,
        device=device,
        time=alert.time,
        taxon=alert.taxon,
    )


def parse_event(payload: bytes) -> EventDocument:
    try:
        return EventDocument.model_validate_json(payload)
    except ValidationError as error:
        raise WireError(f"it is not an event in JSON: {explain(error)}") from error


def _describe(sighting: Sighting, name: Name | None) -> SightingDocument:
    return SightingDocument(
        kind=sighting.kind.word,
        species=name.name if name else None,
        count=sighting.count,
        confidence=round(sighting.confidence, 2),
        taxon=sighting.taxon,
        scientific_name=name.scientific_name or None if name else None,
        rank=name.rank if name else None,
        species_confidence=round(sighting.taxon_confidence, 2) if sighting.taxon else None,
        boxes=[box.rounded(3) for box in sighting.boxes],
        viewpoint=sighting.viewpoint,
    )
