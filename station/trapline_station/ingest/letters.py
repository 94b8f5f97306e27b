"""What a camera's message says, checked before any of it is stored."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from pydantic import ValidationError

from trapline_edge.config import check_device_name
from trapline_edge.taxonomy import MAX_TAXA, Name
from trapline_edge.telemetry import messages, wire
from trapline_edge.telemetry.documents import EventDocument, parse_event
from trapline_edge.telemetry.messages import Backlog, Message, Naming, Part, Report, parse_event_id
from trapline_edge.telemetry.wire.fields import WireError
from trapline_edge.values import Box, Event, Kind, Sighting

CHANNELS: dict[str, tuple[type, ...]] = {
    "events": (Report, Backlog, Part),
    "alerts": (messages.Alert,),
    "effort": (messages.Effort,),
    "gone": (messages.Gone, Part),
    "pictures": (messages.Photo, messages.Study, Part),
    "heartbeat": (messages.Heartbeat,),
    "names": (Naming,),
}
_MOST = 10**9
_LONGEST = 366 * 86400


class Letter(NamedTuple):
    topic: str
    payload: bytes
    retained: bool = False


@lru_cache(maxsize=100_000)
def address_of(topic: str) -> tuple[str, str]:
    """The camera and the channel. Raises WireError."""
    _, camera, channel, *_ = topic.split("/")
    try:
        return check_device_name(camera), channel
    except ValueError as error:
        raise WireError(f"its camera's name {error}") from None


def open_letter(letter: Letter) -> list[Message]:
    """With a backlog as its events. Raises WireError."""
    camera, channel = address_of(letter.topic)
    opened: list[Message]
    if channel == "events" and letter.payload.startswith(b"{"):
        opened = _from_document(camera, parse_event(letter.payload[: wire.MAX_PAYLOAD]))
    elif not isinstance(message := wire.decode(letter.payload), CHANNELS[channel]):
        raise WireError(f"a {type(message).__name__.lower()} does not belong on this topic")
    else:
        opened = list(message.reports) if isinstance(message, Backlog) else [message]
    for each in opened:
        if isinstance(each, Report):
            check_event(each.event)
    return opened


def check_event(event: Event) -> None:
    """The wire allows numbers that no camera makes, and that no calendar holds."""
    counts = [event.frames, *(sighting.count for sighting in event.sightings)]
    if max(counts) > _MOST or not 0 <= event.duration <= _LONGEST:
        raise WireError("an event has an impossible count or duration")
    if event.time and not 1970 <= event.time.year <= 2106:
        raise WireError("an event has an impossible time")


def _from_document(camera: str, document: EventDocument) -> list[Message]:
    identity = parse_event_id(document.event_id)
    if not identity or identity[0] != camera or document.device != camera:
        raise WireError(f"it claims to be {document.event_id!r} from {document.device!r}")
    namings: list[Message] = []
    sightings = []
    try:
        bundle = bytes.fromhex(document.bundle)[:4].hex()
        for each in document.sightings:
            range(MAX_TAXA).index(each.taxon)
            boxes = tuple(Box(*box) for box in each.boxes)
            scores = each.confidence, each.species_confidence or 0.0
            sightings.append(
                Sighting(
                    Kind[each.kind.upper()], each.taxon, each.count, *scores, boxes, each.viewpoint
                )
            )
            if each.species:
                latin, rank = each.scientific_name or "", each.rank or "other"
                name = Name.model_validate(
                    {"name": each.species, "scientific_name": latin, "rank": rank}
                )
                namings.append(Naming(bundle, each.taxon, name))
    except (KeyError, ValueError, ValidationError):
        raise WireError("it has an unknown kind, rank, taxon or bundle") from None
    event = Event(document.time, document.duration, document.frames, bundle, tuple(sightings))
    return [*namings, Report(*identity[1:], replace(event, time_trusted=document.time_trusted))]
