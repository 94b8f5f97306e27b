"""The bytes of events, alerts and names."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from typing import get_args

from pydantic import ValidationError

from trapline_edge.errors import explain
from trapline_edge.taxonomy import MAX_TAXA, Name, Rank
from trapline_edge.telemetry.messages import Alert, Backlog, Naming, Report
from trapline_edge.telemetry.wire import fields
from trapline_edge.telemetry.wire.fields import Reader, WireError, fixed, percent, share_of, varint
from trapline_edge.values import Event, Sighting

SMALL_PAYLOAD = 51
"""LoRaWAN's smallest payload in Europe. An event gives up boxes, and nothing else, to fit it."""

_HAS_TIME, _HAS_ZONE, _UNTRUSTED, _MORE_VIEWPOINTS = 1, 2, 4, 8
_ZONE_STEP = timedelta(minutes=15)
_MOST_ZONE_STEPS = 60
_MOST_BOXES = 7
_RANKS: tuple[Rank, ...] = get_args(Rank)


def write_report(report: Report) -> bytes:
    event = report.event
    flags, when = 0, b""
    if event.time:
        flags, when = _HAS_TIME | _UNTRUSTED * (not event.time_trusted), fields.clock(event.time)
        if (offset := event.time.utcoffset()) is not None:
            flags |= _HAS_ZONE
            when += (offset // _ZONE_STEP).to_bytes(1, "big", signed=True)
        when += varint(event.duration)
    first, *others = (fields.viewpoint_number(each.viewpoint) for each in event.sightings)
    tail = bytes(others) if any(others) else b""
    flags |= first << 4 | _MORE_VIEWPOINTS * bool(tail)
    head = bytes([flags]) + fixed(report.epoch, 3) + varint(report.sequence)
    head += bytes.fromhex(event.bundle) + when + varint(event.frames)
    bare = len(tail) + sum(
        len(_write_sighting(sighting, 0, last=False)) for sighting in event.sightings
    )
    allowed = _share_boxes(event.sightings, (SMALL_PAYLOAD - 1 - len(head) - bare) // 4)
    body = b"".join(
        _write_sighting(sighting, boxes, last=number == len(allowed))
        for number, (sighting, boxes) in enumerate(zip(event.sightings, allowed, strict=True), 1)
    )
    return head + body + tail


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
    encoded = fields.subject(sighting.kind, sighting.taxon) + varint(sighting.count << 3 | boxes)
    # Marking the last one lets a message that was cut between two sightings be refused.
    encoded += bytes([last << 7 | percent(sighting.confidence)])
    encoded += bytes([percent(sighting.taxon_confidence)] if sighting.taxon else [])
    return encoded + b"".join(map(fields.box, sighting.boxes[:boxes]))


def read_report(reader: Reader) -> Report:
    flags, epoch, sequence = reader.fixed(1), reader.fixed(3), reader.varint()
    if flags & (_HAS_ZONE | _UNTRUSTED) and not flags & _HAS_TIME:
        raise WireError(f"it has the unknown flags {flags:#04x}")
    bundle = reader.take(4).hex()
    time = _read_time(reader, flags)
    duration = reader.varint() if time else 0
    frames = reader.varint()
    sightings, last = [], False
    while not last:
        sighting, last = _read_sighting(reader)
        sightings.append(sighting)
    others = reader.take(len(sightings) - 1) if flags & _MORE_VIEWPOINTS else b""
    if flags & _MORE_VIEWPOINTS and not any(others):
        raise WireError("it promises more viewpoints, and has none")
    for place, number in enumerate([flags >> 4, *others]):
        if number:
            sightings[place] = replace(sightings[place], viewpoint=fields.viewpoint_of(number))
    if not sequence or not frames:
        raise WireError("an event has no number or no frames")
    event = Event(time, duration, frames, bundle, tuple(sightings), not flags & _UNTRUSTED)
    return Report(epoch, sequence, event)


def write_backlog(backlog: Backlog) -> bytes:
    return b"".join(map(write_report, backlog.reports))


def read_backlog(reader: Reader) -> Backlog:
    reports = [read_report(reader)]
    while reader.remaining:
        reports.append(read_report(reader))
    return Backlog(tuple(reports))


def _read_time(reader: Reader, flags: int) -> datetime | None:
    time = reader.clock() if flags & _HAS_TIME else None
    if time and flags & _HAS_ZONE:
        steps = int.from_bytes(reader.take(1), "big", signed=True)
        if abs(steps) > _MOST_ZONE_STEPS:
            raise WireError("its time zone is more than 15 hours from UTC")
        return time.replace(tzinfo=timezone(steps * _ZONE_STEP))
    return time


def _read_sighting(reader: Reader) -> tuple[Sighting, bool]:
    kind, taxon = reader.subject()
    count, box_count = divmod(reader.varint(), 8)
    last, level = divmod(reader.fixed(1), 128)
    confidence = share_of(level)
    taxon_confidence = share_of(reader.fixed(1)) if taxon else 0.0
    if not count or box_count > count:
        raise WireError("a sighting has no count, or more boxes than animals")
    boxes = tuple(reader.box() for _ in range(box_count))
    return Sighting(kind, taxon, count, confidence, taxon_confidence, boxes), bool(last)


def write_alert(alert: Alert) -> bytes:
    bits = alert.sequence << 20 | alert.taxon << 8 | alert.kind << 6 | bool(alert.time) << 5
    when = fields.clock(alert.time) if alert.time else bytes(4)
    head = fixed(bits | round(alert.confidence * 31), 4)
    return head + bytes([alert.count]) + bytes.fromhex(alert.bundle_prefix) + when


def read_alert(reader: Reader) -> Alert:
    bits, count, prefix, time = reader.fixed(4), reader.fixed(1), reader.take(1), reader.clock()
    taxon = bits >> 8 & 0xFFF
    if not count:
        raise WireError("an alert has no count")
    return Alert(
        sequence=bits >> 20,
        time=time if bits & 0x20 else None,
        bundle_prefix=prefix.hex(),
        kind=fields.checked_kind(bits >> 6 & 3, taxon),
        taxon=taxon,
        count=count,
        confidence=(bits & 0x1F) / 31,
    )


def write_naming(naming: Naming) -> bytes:
    name = naming.name
    head = bytes.fromhex(naming.bundle) + varint(naming.taxon) + bytes([_RANKS.index(name.rank)])
    return head + f"{name.name}\t{name.scientific_name}".encode()


def read_naming(reader: Reader) -> Naming:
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
