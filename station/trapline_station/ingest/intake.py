"""A batch of messages, stored in one transaction."""

import hashlib
import logging
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from sqlalchemy import Connection, select
from sqlalchemy.exc import InterfaceError, OperationalError

from trapline_edge.taxonomy import Name
from trapline_edge.telemetry import messages, topics, wire
from trapline_edge.telemetry.documents import EventDocument, describe_event
from trapline_edge.telemetry.wire.fields import WireError
from trapline_station.alerts.rules import Rules
from trapline_station.database.store import Store, insert, lock_cameras
from trapline_station.database.tables import cameras, events, observations, rejects
from trapline_station.ingest import upkeep
from trapline_station.ingest.letters import Letter, address_of, open_letter
from trapline_station.ingest.recording import Said, record_events
from trapline_station.records.naming import Key, Names
from trapline_station.records.observations import rederive
from trapline_station.records.seconds import now
from trapline_station.settings import StationSettings

_log = logging.getLogger(__name__)

OUTAGES = (OperationalError, InterfaceError)
"""The database's trouble, and not a message's."""


@dataclass
class Taken:
    """What is to be said once the batch is safe."""

    heartbeats: dict[str, messages.Heartbeat] = field(default_factory=dict)
    documents: list[EventDocument] = field(default_factory=list)


class Intake:
    def __init__(self, store: Store, settings: StationSettings) -> None:
        self._store, self._republish = store, settings.republish
        self._rules, self._names = Rules(settings.alerts), Names()

    def take(self, letters: Sequence[Letter]) -> Taken:
        """Raises one of OUTAGES if nothing could be stored."""
        try:
            with self._store.write() as connection:
                return self._take(connection, letters)
        except Exception as error:
            self._names.forget()
            if isinstance(error, OUTAGES):
                raise
            if len(letters) == 1:  # it would come back for ever, and hold up every camera
                _log.warning("Cannot store a message on %r: %r.", letters[0].topic, type(error))
                with self._store.write() as connection:
                    _set_aside(
                        connection, letters[0], f"it cannot be stored ({type(error).__name__})"
                    )
                return Taken()
        first, second = (
            self.take(h) for h in (letters[: len(letters) // 2], letters[len(letters) // 2 :])
        )
        return Taken(first.heartbeats | second.heartbeats, first.documents + second.documents)

    def _take(self, connection: Connection, letters: Sequence[Letter]) -> Taken:
        senders, heard = set(), set()
        for letter in letters:
            with suppress(WireError):
                senders.add(address_of(letter.topic)[0])
        locked = lock_cameras(connection, senders)
        said: list[Said] = []
        named: dict[Key, Name] = {}
        others: list[tuple[Letter, str, messages.Message]] = []
        unopened = deque(letters)
        while unopened:
            letter = unopened.popleft()
            try:
                camera = address_of(letter.topic)[0]
                for message in open_letter(letter):
                    if isinstance(message, messages.Report):
                        said.append((camera, message))
                    elif isinstance(message, messages.Naming):
                        named[camera, message.bundle, message.taxon] = message.name
                    elif not isinstance(message, messages.Part):
                        others.append((letter, camera, message))
                    elif whole := upkeep.note_part(connection, camera, message):
                        unopened.appendleft(Letter(letter.topic, whole))
                heard |= set() if letter.retained else {camera}
            except WireError as error:
                _set_aside(connection, letter, str(error))

        self._learn(connection, named)
        taken = Taken()
        for _, camera, message in others:  # before their events, which they are previews of
            if isinstance(message, messages.Alert):
                self._rules.on_preview(connection, camera, message)
        taken.documents = self._record(connection, said, locked)
        for letter, camera, message in others:
            try:
                self._note(connection, locked[camera], message, taken)
            except WireError as error:
                _set_aside(connection, letter, str(error))
        if stale := [name for name in heard if locked[name].last_heard != now()]:
            connection.execute(
                cameras.update().where(cameras.c.name.in_(stale)), {"last_heard": now()}
            )
        return taken

    def _learn(self, connection: Connection, named: dict[Key, Name]) -> None:
        if learned := self._names.learn(connection, named):
            waiting = observations.c.awaits_name, observations.c.camera.in_(learned)
            which = events.c.id.in_(select(observations.c.event).where(*waiting))
            named_now = [row for row in rederive(connection, which, self._names) if row["species"]]
            self._rules.on_observations(connection, named_now, {})

    def _record(
        self, connection: Connection, said: list[Said], locked: dict[str, Any]
    ) -> list[EventDocument]:
        recorded = record_events(connection, said, locked, self._names)
        sequences = {number: report.sequence for number, (_, report) in recorded.new.items()}
        self._rules.on_observations(connection, recorded.observed, sequences)
        for camera, report in recorded.clashes:
            cause = "another event has its number: do two cameras share a name and a state folder?"
            _set_aside(connection, Letter(topics.events(camera), wire.encode(report)), cause)
        return [
            describe_event(camera, report, partial(self._names.get, camera))
            for camera, report in (recorded.new.values() if self._republish else ())
        ]

    def _note(
        self, connection: Connection, camera: Any, message: messages.Message, taken: Taken
    ) -> None:
        match message:
            case messages.Heartbeat():
                if camera.name in taken.heartbeats:  # its row has changed since it was locked
                    camera = lock_cameras(connection, [camera.name])[camera.name]
                if camera.heartbeat != wire.encode(message):  # a retained one comes again
                    taken.heartbeats[camera.name] = message
                    upkeep.note_heartbeat(connection, camera, message)
                    self._rules.on_health(connection, camera, message.health)
            case messages.Effort():
                upkeep.note_effort(connection, camera.name, message)
            case messages.Gone():
                upkeep.note_gone(connection, camera.name, message)
            case messages.Photo():
                upkeep.note_photo(connection, camera.name, message, self._names)
            case messages.Study():
                upkeep.note_study(connection, camera.name, message, self._names)


def _set_aside(connection: Connection, letter: Letter, cause: str) -> None:
    topic = letter.topic.replace("\0", "?")[:300]
    row = {
        "digest": hashlib.sha256(topic.encode() + b"\0" + letter.payload).hexdigest(),
        "topic": topic,
        "received": now(),
        "cause": cause.replace("\0", "?")[:500],
        "payload": letter.payload[: wire.MAX_PAYLOAD],
    }
    statement = insert(connection, rejects).on_conflict_do_nothing().returning(rejects.c.id)
    if connection.execute(statement, row).first() or not letter.retained:
        counted = cameras.update().filter_by(name=topics.device_of(topic))
        connection.execute(counted.values(rejected=cameras.c.rejected + 1))
