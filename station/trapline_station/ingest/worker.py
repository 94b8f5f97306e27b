"""One connection to the broker: store, then acknowledge, then answer."""

import logging
import threading
import time
import zlib
from dataclasses import replace
from typing import cast

from sqlalchemy import select

from trapline_edge.telemetry import topics, wire
from trapline_edge.telemetry.link import Accepted, Link, LinkDownError, Published, Received, Session
from trapline_edge.telemetry.messages import Heartbeat, gaps
from trapline_edge.telemetry.profiles import PROFILES
from trapline_station.database.store import Store, lock_cameras, pages
from trapline_station.database.tables import cameras
from trapline_station.ingest.answers import receipt_for, request_for
from trapline_station.ingest.intake import OUTAGES, Intake
from trapline_station.ingest.letters import CHANNELS, Letter
from trapline_station.records.hearing import PULSE, note_listening
from trapline_station.settings import StationSettings

_log = logging.getLogger(__name__)

_BATCH = 2000
_RUSH = 100
_RETAINED = ("names", "heartbeat")
_OTHERS_CATCH_UP = 2.0
_NEAR = replace(PROFILES["wifi"], longest_delay=5)
"""A station's link costs nothing, and each second without it fills the broker's queue."""


class Worker:
    """The broker shares out events, but not retained topics: for those each camera has an owner."""

    def __init__(self, store: Store, settings: StationSettings, index: int = 0) -> None:
        self._store, self._settings, self._index = store, settings, index
        self._intake = Intake(store, settings)
        # The count is in the group's name, or a worker that is gone for good would keep its share.
        self._group = f"trapline-{store.identity}-of-{settings.workers}"
        self._link = Link(settings.broker, f"{self._group}-{index}", None, _NEAR, durable=True)
        self._unanswered: dict[str, tuple[float, Heartbeat]] = {}
        self._trouble: str | None = None
        self._wishes_due = self._pulse_due = 0.0
        self.ready = threading.Event()

    def run(self) -> None:
        self._link.run(self._serve, self._note_outage)

    def stop(self) -> None:
        self._link.stop()

    def _note_outage(self, cause: str) -> bool:
        if cause != self._trouble:
            _log.warning(
                "Not listening to %s (%s). Trying again.", self._settings.broker.url, cause
            )
        self._trouble = cause
        return True

    def _serve(self, session: Session) -> None:
        share = f"$share/{self._group}/" if self._settings.workers > 1 else ""
        shared = (f"{share}trapline/+/{name}" for name in CHANNELS if name not in _RETAINED)
        session.subscribe(topics.heartbeat("+"), topics.name("+", "+", "+"), *shared)
        try:
            self._begin()
            rush = 0
            while True:
                self._take(session, batch := self._collect(session))
                # A full queue drops heartbeats too, but subscribing brings the retained ones.
                if not batch and rush >= _RUSH:
                    session.subscribe(topics.heartbeat("+"))
                rush = rush + sum(not each.retained for each in batch) if batch else 0
                self._answer(session)
                self._send_wishes(session)
                self._pulse()
        except OUTAGES as error:  # what was not acknowledged comes again
            raise LinkDownError(
                f"the database failed: {str(error.orig).splitlines()[0]}"
            ) from error

    def _begin(self) -> None:
        """The broker may have lost what it retained, so all of it is said again."""
        with self._store.write() as connection:
            rows = connection.execute(select(cameras.c.name, cameras.c.heartbeat)).all()
            heard = {name: last for name, last in rows if last and self._owns(name)}
            lock_cameras(connection, heard)
            for page in pages(heard, 5000):
                connection.execute(
                    cameras.update().where(cameras.c.name.in_(page)), {"wishes_changed": True}
                )
        due = time.monotonic() + _OTHERS_CATCH_UP  # after the queue that waited for us
        self._unanswered = {
            n: (due, cast(Heartbeat, wire.decode(last))) for n, last in heard.items()
        }
        self._pulse(anew=True)

    def _collect(self, session: Session) -> list[Received]:
        batch: list[Received] = []
        while len(batch) < _BATCH and (notice := session.wait(0 if batch else 0.25)):
            if isinstance(notice, Received):
                batch.append(notice)
            elif isinstance(notice, Accepted):
                if notice.refusal:
                    raise LinkDownError(f"the broker refused the subscription: {notice.refusal}")
                self._trouble = None
                self.ready.set()
            elif (
                isinstance(notice, Published) and notice.refusal != self._trouble and notice.refusal
            ):
                _log.warning("The broker refused an answer to a camera: %s.", notice.refusal)
                self._trouble = notice.refusal
        return batch

    def _take(self, session: Session, batch: list[Received]) -> None:
        letters = [
            Letter(each.topic, each.payload, each.retained)
            for each in batch
            if not each.topic.split("/")[2].startswith(_RETAINED)
            or (each.payload and self._owns(topics.device_of(each.topic)))
        ]
        if letters:
            taken = self._intake.take(letters)
            for document in taken.documents:
                session.publish(
                    topics.decoded(document.device), document.model_dump_json().encode()
                )
            self._unanswered |= {name: (0, beat) for name, beat in taken.heartbeats.items()}
        for each in batch:
            session.acknowledge(each)

    def _answer(self, session: Session) -> None:
        due = [name for name, (when, _) in self._unanswered.items() if when <= time.monotonic()]
        if due := due[:200]:
            with self._store.write() as connection:
                lock_cameras(connection, due)
                receipts = {n: receipt_for(connection, n, self._unanswered[n][1]) for n in due}
            for name, receipt in receipts.items():
                postponed, heartbeat = self._unanswered.pop(name)
                lacking = gaps(receipt.stored, heartbeat.highest)
                if lacking and self._settings.workers > 1 and not postponed:
                    self._unanswered[name] = time.monotonic() + _OTHERS_CATCH_UP, heartbeat
                else:
                    session.publish(topics.receipt(name), wire.encode(receipt), retain=True)

    def _send_wishes(self, session: Session) -> None:
        if time.monotonic() < self._wishes_due:
            return
        self._wishes_due = time.monotonic() + 0.5
        with self._store.read() as connection:
            changed = connection.scalars(select(cameras.c.name).filter_by(wishes_changed=True))
            names = list(filter(self._owns, changed))[:1000]
        if names:
            with self._store.write() as connection:
                locked = lock_cameras(connection, names)
                requests = {name: request_for(connection, row) for name, row in locked.items()}
                connection.execute(
                    cameras.update().where(cameras.c.name.in_(names)), {"wishes_changed": False}
                )
            for name, request in requests.items():
                session.publish(topics.request(name), request, retain=True)

    def _pulse(self, anew: bool = False) -> None:
        if anew or time.monotonic() >= self._pulse_due:
            self._pulse_due = time.monotonic() + PULSE
            with self._store.write() as connection:
                note_listening(connection, anew)

    def _owns(self, camera: str) -> bool:
        return zlib.crc32(camera.encode()) % self._settings.workers == self._index
