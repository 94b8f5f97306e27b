"""Storing all that a camera says besides its events."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Connection, case, select

from trapline_edge.capture.picture import UnreadableError
from trapline_edge.telemetry import wire
from trapline_edge.telemetry.messages import (
    Effort,
    Form,
    Gone,
    Heartbeat,
    Mark,
    Outcome,
    Part,
    Photo,
    Stint,
    Study,
)
from trapline_edge.telemetry.packing import join
from trapline_edge.telemetry.wire.fields import WireError
from trapline_station.database.store import insert, touch_cameras
from trapline_station.database.tables import (
    cameras,
    events,
    journals,
    losses,
    parts,
    stints,
    studies,
    wishes,
)
from trapline_station.records.changes import ticket
from trapline_station.records.naming import Names
from trapline_station.records.observations import read_events
from trapline_station.records.pictures import NamedMark, add_picture, crop_name
from trapline_station.records.seconds import now

_UNANSWERED = 3
"""Heartbeats, after which a picture is asked for again."""
_LONGEST_PROMISE = 366 * 86400


def note_heartbeat(connection: Connection, camera: Any, heartbeat: Heartbeat) -> None:
    # One that stops and promises nothing is still missed, unless its deployment has ended.
    every = min(heartbeat.next_contact, _LONGEST_PROMISE) or camera.contact_every
    changed = camera.wishes_changed or camera.epoch != heartbeat.epoch
    pending = wishes.c.camera == camera.name, wishes.c.outcome.is_(None)
    for wish in connection.execute(select(wishes).where(*pending)).all():
        again = wish.heartbeats + 1 >= _UNANSWERED
        values = (
            {"ticket": ticket(), "heartbeats": 0} if again else {"heartbeats": wish.heartbeats + 1}
        )
        connection.execute(wishes.update().filter_by(id=wish.id), values)
        changed |= again
    values = {
        "heartbeat": wire.encode(heartbeat),
        "epoch": heartbeat.epoch,
        "contact_every": every,
        "due": every and now() + every,
        "last_heard": now(),
        "silent": False,
        "wishes_changed": changed,
    }
    connection.execute(cameras.update().filter_by(name=camera.name), values)


def note_effort(connection: Connection, camera: str, effort: Effort) -> None:
    add_stints(connection, camera, effort.epoch, effort.stints)
    journal = open_journal(connection, camera, effort.epoch)
    finished = max((each.number for each in effort.stints if each.finished), default=0)
    if effort.after <= journal.stints < finished:
        changed = journals.update().filter_by(camera=camera, epoch=effort.epoch)
        connection.execute(changed.values(stints=finished))


def add_stints(connection: Connection, camera: str, epoch: int, given: Iterable[Stint]) -> None:
    columns = ("number", "duty", "start", "seconds", "time_trusted")
    rows = [
        {"camera": camera, "epoch": epoch} | {name: getattr(stint, name) for name in columns}
        for stint in given
    ]
    if rows:
        statement = insert(connection, stints)
        said, known = statement.excluded.seconds, stints.c.seconds
        longer = {"seconds": case((said > known, said), else_=known)}  # messages can come late
        keys = list(stints.primary_key)
        connection.execute(statement.on_conflict_do_update(index_elements=keys, set_=longer), rows)
        touch_cameras(connection, [camera])


def note_gone(connection: Connection, camera: str, gone: Gone) -> None:
    key = {"camera": camera, "epoch": gone.epoch}
    known = connection.execute(select(losses.c.first, losses.c.last).filter_by(**key)).all()
    rows = [key | {"first": a, "last": b} for a, b in merged([*map(tuple, known), *gone.spans])]
    connection.execute(losses.delete().filter_by(**key))
    if rows:
        connection.execute(losses.insert(), rows)


def note_study(connection: Connection, camera: str, study: Study, names: Names) -> None:
    if study.track >= 2**31:
        raise WireError("it has an impossible track")
    event, marks = _event_shown(connection, camera, study, [study.mark], names)
    if study.jpeg:
        _keep_picture(connection, event, crop_name(study.track), study, marks, is_crop=True)
    row = {"event": event, "track": study.track, "label": marks[0].label}
    row["beside"] = json.dumps(study.beside)
    said = {"viewpoint": study.viewpoint, "embedding": study.embedding or None}
    connection.execute(insert(connection, studies).on_conflict_do_nothing(), row | said)


def _event_shown(
    connection: Connection, camera: str, shown: Photo | Study, marks: Sequence[Mark], names: Names
) -> tuple[int, list[NamedMark]]:
    key = {"camera": camera, "epoch": shown.epoch, "sequence": shown.sequence}
    if not (event := connection.scalar(select(events.c.id).filter_by(**key))):
        raise WireError("it is a picture of an event that has not come")
    bundle = read_events(connection, [event])[0].event.bundle
    names.load(connection, [(camera, bundle, mark.taxon) for mark in marks])
    return event, [NamedMark.of(mark, names.get(camera, bundle, mark.taxon)) for mark in marks]


def _keep_picture(
    connection: Connection,
    event: int,
    name: str,
    shown: Photo | Study,
    marks: list[NamedMark],
    is_crop: bool,
) -> None:
    try:
        add_picture(connection, event, name, shown.jpeg, marks, shown.may_show_person, is_crop)
    except UnreadableError as error:
        raise WireError(f"its picture is {error}") from error


def note_photo(connection: Connection, camera: str, photo: Photo, names: Names) -> None:
    event, marks = _event_shown(connection, camera, photo, photo.marks, names)
    if photo.outcome is Outcome.SENT:
        name = photo.form.name.lower()
        _keep_picture(connection, event, name, photo, marks, photo.form is Form.CROP)
    asked = wishes.update().filter_by(event=event, form=int(photo.form), outcome=None)
    if connection.execute(asked.values(outcome=int(photo.outcome))).rowcount:
        connection.execute(cameras.update().filter_by(name=camera).values(wishes_changed=True))


def note_part(connection: Connection, camera: str, part: Part) -> bytes | None:
    """The whole message, once this completes it. Any worker may have taken the other parts."""
    key = {"camera": camera, "checksum": part.checksum}
    row = key | {"number": part.index, "received": now(), "data": part.data}
    connection.execute(insert(connection, parts).on_conflict_do_nothing(), row)
    pieces = connection.execute(select(parts.c.number, parts.c.data).filter_by(**key)).all()
    if len(pieces) < part.count:
        return None
    connection.execute(parts.delete().filter_by(**key))
    return join(part, {number: bytes(data) for number, data in pieces})


def open_journal(connection: Connection, camera: str, epoch: int) -> Any:
    key = {"camera": camera, "epoch": epoch}
    if not (row := connection.execute(select(journals).filter_by(**key)).first()):
        row = connection.execute(journals.insert().returning(*journals.c), key).one()
    return row


def merged(spans: Iterable[tuple[int, ...]]) -> list[tuple[int, int]]:
    """Rising runs, with those that touch as one."""
    runs: list[tuple[int, int]] = []
    for first, last in sorted(spans):
        if runs and first <= runs[-1][1] + 1:
            runs[-1] = runs[-1][0], max(last, runs[-1][1])
        else:
            runs.append((first, last))
    return runs
