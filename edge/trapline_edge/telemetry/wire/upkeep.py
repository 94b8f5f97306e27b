"""The bytes of heartbeats, receipts, losses and effort."""

from trapline_edge.telemetry.messages import Effort, Gone, Health, Heartbeat, Receipt, Stint
from trapline_edge.telemetry.wire import fields
from trapline_edge.telemetry.wire.fields import Reader, WireError, fixed, saturated, varint
from trapline_edge.values import Duty, Fault, RuntimeState

_NO_READING = 255
_COLDEST = -100
_COUNTS = {
    "free_megabytes": 4,
    "backlog": 3,
    "frames_seen": 4,
    "frames_failed": 3,
    "frames_dropped": 4,
    "pictures_lost": 3,
    "events_lost": 3,
}
"""The most bytes that each may take, which holds a heartbeat to 51."""
_UNLIMITED = 1 << 14
_UNTRUSTED, _UNFINISHED = 4, 8


def write_heartbeat(heartbeat: Heartbeat) -> bytes:
    health = heartbeat.health
    battery = _NO_READING if health.battery is None else health.battery
    warmth = _NO_READING
    if health.temperature is not None:
        warmth = min(max(health.temperature - _COLDEST, 0), _NO_READING - 1)
    return b"".join(
        [
            fixed(heartbeat.epoch, 3),
            varint(heartbeat.beat),
            varint(heartbeat.highest),
            saturated(heartbeat.next_contact, 3),
            varint(heartbeat.largest_payload if heartbeat.largest_payload < _UNLIMITED else 0),
            fixed(health.faults << 2 | health.runtime, 2),
            bytes.fromhex(health.bundle),
            bytes([battery, warmth]),
            *(saturated(getattr(health, name), most) for name, most in _COUNTS.items()),
        ]
    )


def read_heartbeat(reader: Reader) -> Heartbeat:
    epoch = reader.fixed(3)
    beat, highest, next_contact, largest_payload = (reader.varint() for _ in range(4))
    faults, runtime = divmod(reader.fixed(2), 4)
    bundle, (battery, warmth) = reader.take(4).hex(), reader.take(2)
    if 100 < battery < _NO_READING:
        raise WireError(f"a battery is at {battery}%")
    health = Health(
        runtime=reader.choice(RuntimeState, runtime),
        faults=Fault(faults & sum(Fault)),  # a newer camera's faults must not cost its receipt
        bundle=bundle,
        battery=None if battery == _NO_READING else battery,
        temperature=None if warmth == _NO_READING else warmth + _COLDEST,
        **{name: reader.varint() for name in _COUNTS},
    )
    return Heartbeat(epoch, beat, highest, health, next_contact, largest_payload)


def write_receipt(receipt: Receipt) -> bytes:
    numbers = b"".join(map(varint, (receipt.beat, receipt.through, receipt.stints)))
    return fixed(receipt.epoch, 3) + numbers + fields.spans(receipt.stored)


def read_receipt(reader: Reader) -> Receipt:
    epoch = reader.fixed(3)
    beat, through, stints = (reader.varint() for _ in range(3))
    stored = reader.spans()
    if stored and stored[-1][1] > through:
        raise WireError("a receipt lists events beyond those that it answers for")
    return Receipt(epoch, beat, through, stored, stints)


def write_gone(gone: Gone) -> bytes:
    return fixed(gone.epoch, 3) + fields.spans(gone.spans)


def read_gone(reader: Reader) -> Gone:
    return Gone(reader.fixed(3), reader.spans())


def write_effort(effort: Effort) -> bytes:
    encoded, reached = fixed(effort.epoch, 3) + varint(effort.after), effort.after
    for stint in effort.stints:
        flags = _UNTRUSTED * (not stint.time_trusted) | _UNFINISHED * (not stint.finished)
        encoded += varint((stint.number - reached - 1) << 4 | flags | stint.duty)
        encoded += fixed(stint.start, 4) + saturated(stint.seconds, 4)
        reached = stint.number
    return encoded


def read_effort(reader: Reader) -> Effort:
    epoch, after = reader.fixed(3), reader.varint()
    stints, reached = [], after
    while reader.remaining:
        skipped, bits = divmod(reader.varint(), 16)
        reached += skipped + 1
        start, seconds = reader.fixed(4), reader.varint()
        if seconds >> 28:
            raise WireError("a stint lasts over eight years")
        trusted, finished = not bits & _UNTRUSTED, not bits & _UNFINISHED
        stints.append(Stint(reached, Duty(bits & 3), start, seconds, trusted, finished))
    return Effort(epoch, after, tuple(stints))
