"""Storing events once, whichever way and however often they come."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, bindparam, select

from trapline_edge.telemetry.messages import Report
from trapline_edge.telemetry.records import EVENT
from trapline_edge.values import Event
from trapline_station.database.store import insert
from trapline_station.database.tables import cameras, events
from trapline_station.records.naming import Names
from trapline_station.records.observations import Stored, derive, rederive
from trapline_station.records.seconds import now, on_clock

_SAME_BURST = 60
_LONGEST_BURST = 6 * 3600

Said = tuple[str, Report]
"""By a camera."""


@dataclass
class Recorded:
    ids: list[int] = field(default_factory=list)
    """For each event that was given, the row that now stands for it."""
    new: dict[int, Said] = field(default_factory=dict)
    observed: list[dict[str, Any]] = field(default_factory=list)
    """Of the new ones."""
    clashes: list[Said] = field(default_factory=list)
    """Whose number another event has."""


def record_events(
    connection: Connection,
    said: Sequence[Said],
    locked: Mapping[str, Any],
    names: Names,
    from_card: bool = False,
    matched: set[int] | None = None,
) -> Recorded:
    """`matched` holds rows that other events of the same card have been matched to."""
    rows = [_row(camera, report, from_card) for camera, report in said]
    keys = [(row["camera"], row["epoch"], row["sequence"]) for row in rows]
    found: dict[tuple[str, int, int], int] = {}
    matched = set() if matched is None else matched
    for key, row, (camera, report) in zip(keys, rows, said, strict=True):
        if (from_card or locked[camera].has_cards) and key not in found:
            if known := _by_identity(connection, key):
                matched.add(known.id)
            elif twin := _twin(connection, camera, report, from_card, matched):
                matched.add(found.setdefault(key, twin))
                if not from_card:  # the camera's own number and answer, so that receipts count it
                    connection.execute(events.update().filter_by(id=twin), row)
                    rederive(connection, events.c.id == twin, names)
    fresh = [row for key, row in zip(keys, rows, strict=True) if key not in found]
    added = {}
    if fresh:
        statement = insert(connection, events).on_conflict_do_nothing()
        returned = events.c["camera", "epoch", "sequence", "id"]
        added = {
            row[:3]: row.id for row in connection.execute(statement.returning(*returned), fresh)
        }

    recorded = Recorded()
    for key, each in zip(keys, said, strict=True):
        if key in added:
            recorded.new[found.setdefault(key, added.pop(key))] = each
        else:
            known = _by_identity(connection, key)
            if (
                known
                and not from_card
                and not _is_repeat(EVENT.validate_json(known.record), each[1].event)
            ):
                recorded.clashes += [] if known.from_card else [each]
            found[key] = known.id if known else found[key]
        recorded.ids.append(found[key])
    received = rows[0]["received"] if rows else 0
    stored = [Stored(i, who, received, from_card, r.event) for i, (who, r) in recorded.new.items()]
    recorded.observed = derive(connection, stored, names) if stored else []
    _count(connection, Counter(each.camera for each in stored))
    return recorded


def _row(camera: str, report: Report, from_card: bool) -> dict[str, Any]:
    return {
        "camera": camera,
        "epoch": report.epoch,
        "sequence": report.sequence,
        "received": now(),
        "from_card": from_card,
        "camera_time": on_clock(report.event.time) if report.event.time else None,
        "record": EVENT.dump_json(report.event).decode(),
    }


_BY_IDENTITY = select(events.c.id, events.c.from_card, events.c.record).where(
    *(events.c[name] == bindparam(name) for name in ("camera", "epoch", "sequence"))
)


def _by_identity(connection: Connection, key: tuple[str, int, int]) -> Any:
    camera, epoch, sequence = key
    values = {"camera": camera, "epoch": epoch, "sequence": sequence}
    return connection.execute(_BY_IDENTITY, values).first()


def _is_repeat(first: Event, second: Event) -> bool:
    """By what binary and JSON both carry exactly."""

    def essence(event: Event) -> object:
        seen = [(each.kind, each.taxon, each.count) for each in event.sightings]
        return event.time and on_clock(event.time), event.frames, seen

    return essence(first) == essence(second)


def _twin(
    connection: Connection, camera: str, report: Report, from_card: bool, taken: Collection[int]
) -> int | None:
    """The same burst under another journal's number, as when a card is also read on a laptop."""
    event = report.event
    query = select(events.c.id, events.c.camera_time, events.c.record).where(
        events.c.camera == camera, events.c.epoch != report.epoch
    )
    query = query if from_card else query.where(events.c.from_card)
    if not event.time:
        alike = events.c.record.contains(f'"frames":{event.frames},')
        rows = connection.execute(query.where(events.c.camera_time.is_(None), alike))
        free = (row for row in rows if row.id not in taken)
        return next((r.id for r in free if _looks_like(EVENT.validate_json(r.record), event)), None)
    start = on_clock(event.time)
    near = events.c.camera_time.between(
        start - _LONGEST_BURST, start + event.duration + _SAME_BURST
    )
    candidates = [
        (abs(row.camera_time - start), row.id)
        for row in connection.execute(query.where(near))
        if row.id not in taken
        and start <= row.camera_time + EVENT.validate_json(row.record).duration + _SAME_BURST
    ]
    return int(min(candidates)[1]) if candidates else None


def _looks_like(first: Event, second: Event) -> bool:
    """With no time, only the same box says that two events are one."""
    boxes = [event.sightings[0].boxes[:1] for event in (first, second)]
    return all(boxes) and all(abs(a - b) < 0.01 for a, b in zip(*boxes[0], *boxes[1], strict=True))


def _count(connection: Connection, added: Mapping[str, int]) -> None:
    if added:
        changed = cameras.update().where(cameras.c.name == bindparam("camera"))
        values = {"events": cameras.c.events + bindparam("added"), "version": cameras.c.version + 1}
        rows = [{"camera": camera, "added": count} for camera, count in added.items()]
        connection.execute(changed.values(values), rows)
