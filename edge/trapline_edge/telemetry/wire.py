"""Messages to bytes and back, as docs/wire-format.md specifies."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta, timezone
from typing import get_args

from pydantic import ValidationError

from trapline_edge.errors import explain
from trapline_edge.taxonomy import MAX_TAXA, Name, Rank
from trapline_edge.telemetry import fields
from trapline_edge.telemetry.fields import Reader, WireError, fixed, percent, share_of, varint
from trapline_edge.telemetry.messages import (
    Alert,
    Gone,
    Heartbeat,
    Message,
    Naming,
    Receipt,
    Report,
)
from trapline_edge.values import UNNAMED, Event, Kind, RuntimeState, Sighting

VERSION = 1
SMALL_PAYLOAD = 51
"""LoRaWAN's smallest payload in Europe. An event gives up boxes, and nothing else, to fit it."""
MAX_PAYLOAD = 65536

_HAS_TIME, _HAS_ZONE = 1, 2
_ZONE_STEP = timedelta(minutes=15)
_MOST_ZONE_STEPS = 60
_MOST_BOXES = 7
_RANKS: tuple[Rank, ...] = get_args(Rank)


def encode(message: Message) -> bytes:
    header = bytes([VERSION << 4 | list(_READERS).index(type(message))])
    match message:
        case Report():
            return _write_report(header, message)
        case Alert():
            return header + _write_alert(message)
        case Naming(bundle, taxon, name):
            rank = bytes([_RANKS.index(name.rank)])
            text = f"{name.name}\t{name.scientific_name}".encode()
            return header + bytes.fromhex(bundle) + varint(taxon) + rank + text
        case Heartbeat(epoch, beat, highest, runtime):
            return header + fixed(epoch, 3) + varint(beat) + varint(highest) + bytes([runtime])
        case Receipt(epoch, beat, through, stored):
            return header + fixed(epoch, 3) + varint(beat) + varint(through) + fields.spans(stored)
        case Gone(epoch, spans):
            return header + fixed(epoch, 3) + fields.spans(spans)


def decode(payload: bytes) -> Message:
    """Raises WireError, and nothing else, on bytes that are not a message."""
    if len(payload) > MAX_PAYLOAD:
        raise WireError(f"it is longer than {MAX_PAYLOAD} bytes")
    reader = Reader(payload)
    version, kind = divmod(reader.fixed(1), 16)
    if version != VERSION:
        raise WireError(f"it has wire version {version}, and this Trapline reads {VERSION}")
    if kind >= len(_READERS):
        raise WireError(f"it has the unknown message type {kind}")
    message = list(_READERS.values())[kind](reader)
    if reader.remaining:
        raise WireError(f"it has {reader.remaining} bytes too many")
    return message


def _write_report(header: bytes, report: Report) -> bytes:
    event = report.event
    flags, when = 0, b""
    if event.time:
        flags, when = _HAS_TIME, fields.clock(event.time)
        if (offset := event.time.utcoffset()) is not None:
            flags |= _HAS_ZONE
            when += (offset // _ZONE_STEP).to_bytes(1, "big", signed=True)
        when += varint(event.duration)
    head = header + bytes([flags]) + fixed(report.epoch, 3) + varint(report.sequence)
    head += bytes.fromhex(event.bundle) + when + varint(event.frames)
    bare = sum(len(_write_sighting(sighting, 0, last=False)) for sighting in event.sightings)
    allowed = _share_boxes(event.sightings, (SMALL_PAYLOAD - len(head) - bare) // 4)
    return head + b"".join(
        _write_sighting(sighting, boxes, last=number == len(allowed))
        for number, (sighting, boxes) in enumerate(zip(event.sightings, allowed, strict=True), 1)
    )


def _share_boxes(sightings: Sequence[Sighting], room: int) -> list[int]:
    """Every sighting gets its first box before any gets a second."""
    allowed = [0] * len(sightings)
    for turn in range(_MOST_BOXES):
        for index, sighting in enumerate(sightings):
            if room > 0 and turn < len(sighting.boxes):
                allowed[index] += 1
                room -= 1
    return allowed


def _write_sighting(sighting: Sighting, boxes: int, last: bool) -> bytes:
    encoded = varint(sighting.taxon << 2 | sighting.kind) + varint(sighting.count << 3 | boxes)
    # Marking the last one lets a message that was cut between two sightings be refused.
    encoded += bytes([last << 7 | percent(sighting.confidence)])
    encoded += bytes([percent(sighting.taxon_confidence)] if sighting.taxon else [])
    return encoded + b"".join(map(fields.box, sighting.boxes[:boxes]))


def _read_report(reader: Reader) -> Report:
    flags, epoch, sequence = reader.fixed(1), reader.fixed(3), reader.varint()
    if flags not in (0, _HAS_TIME, _HAS_TIME | _HAS_ZONE):
        raise WireError(f"it has the unknown flags {flags:#04x}")
    bundle = reader.take(4).hex()
    time = _read_time(reader, flags)
    duration = reader.varint() if time else 0
    frames = reader.varint()
    sightings, last = [], False
    while not last:
        sighting, last = _read_sighting(reader)
        sightings.append(sighting)
    if not sequence or not frames:
        raise WireError("an event has no number or no frames")
    return Report(epoch, sequence, Event(time, duration, frames, bundle, tuple(sightings)))


def _read_time(reader: Reader, flags: int) -> datetime | None:
    time = reader.clock() if flags & _HAS_TIME else None
    if time and flags & _HAS_ZONE:
        steps = int.from_bytes(reader.take(1), "big", signed=True)
        if abs(steps) > _MOST_ZONE_STEPS:
            raise WireError("its time zone is more than 15 hours from UTC")
        return time.replace(tzinfo=timezone(steps * _ZONE_STEP))
    return time


def _read_sighting(reader: Reader) -> tuple[Sighting, bool]:
    taxon, kind_number = divmod(reader.varint(), 4)
    count, box_count = divmod(reader.varint(), 8)
    kind = _checked_kind(kind_number, taxon, count)
    last, level = divmod(reader.fixed(1), 128)
    confidence = share_of(level)
    taxon_confidence = share_of(reader.fixed(1)) if taxon else 0.0
    if box_count > count:
        raise WireError("a sighting has more boxes than animals")
    boxes = tuple(reader.box() for _ in range(box_count))
    return Sighting(kind, taxon, count, confidence, taxon_confidence, boxes), bool(last)


def _checked_kind(number: int, taxon: int, count: int) -> Kind:
    if not number or not count:
        raise WireError("a sighting has no kind or no count")
    if taxon >= MAX_TAXA or (number != Kind.ANIMAL and taxon != UNNAMED):
        raise WireError(f"a sighting of kind {number} cannot have taxon {taxon}")
    return Kind(number)


def _write_alert(alert: Alert) -> bytes:
    bits = alert.sequence << 20 | alert.taxon << 8 | alert.kind << 6 | bool(alert.time) << 5
    when = fields.clock(alert.time) if alert.time else bytes(4)
    head = fixed(bits | round(alert.confidence * 31), 4)
    return head + bytes([alert.count]) + bytes.fromhex(alert.bundle_prefix) + when


def _read_alert(reader: Reader) -> Alert:
    bits, count, prefix, time = reader.fixed(4), reader.fixed(1), reader.take(1), reader.clock()
    taxon = bits >> 8 & 0xFFF
    return Alert(
        sequence=bits >> 20,
        time=time if bits & 0x20 else None,
        bundle_prefix=prefix.hex(),
        kind=_checked_kind(bits >> 6 & 3, taxon, count),
        taxon=taxon,
        count=count,
        confidence=(bits & 0x1F) / 31,
    )


def _read_naming(reader: Reader) -> Naming:
    bundle, taxon, rank = reader.take(4).hex(), reader.varint(), reader.fixed(1)
    if rank >= len(_RANKS) or taxon >= MAX_TAXA:
        raise WireError("a name has an unknown rank or too high a taxon")
    try:
        name, scientific_name = reader.take(reader.remaining).decode().split("\t")
        named = Name(name=name, scientific_name=scientific_name, rank=_RANKS[rank])
    except ValidationError as error:
        raise WireError(explain(error)) from error
    except ValueError as error:
        raise WireError("a name is not two UTF-8 texts around a tab") from error
    return Naming(bundle, taxon, named)


def _read_heartbeat(reader: Reader) -> Heartbeat:
    epoch, beat, highest, runtime = (
        reader.fixed(3),
        reader.varint(),
        reader.varint(),
        reader.fixed(1),
    )
    if runtime >= len(RuntimeState):
        raise WireError(f"a heartbeat has the unknown runtime {runtime}")
    return Heartbeat(epoch, beat, highest, RuntimeState(runtime))


def _read_receipt(reader: Reader) -> Receipt:
    receipt = Receipt(reader.fixed(3), reader.varint(), reader.varint(), reader.spans())
    if receipt.stored and receipt.stored[-1][1] > receipt.through:
        raise WireError("a receipt lists events beyond those that it answers for")
    return receipt


# In the order of their type numbers.
_READERS: dict[type, Callable[[Reader], Message]] = {
    Report: _read_report,
    Alert: _read_alert,
    Naming: _read_naming,
    Heartbeat: _read_heartbeat,
    Receipt: _read_receipt,
    Gone: lambda reader: Gone(reader.fixed(3), reader.spans()),
}
