"""The fleet's service: it announces orders, hands out their files, and moves a rollout on."""

import logging
import time
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from trapline_deploy.folder import Fleet
from trapline_deploy.ledger import LEDGER, LOG_BOOK, Issued, save
from trapline_deploy.rollouts import advance
from trapline_edge.config import load_settings
from trapline_edge.device.updates import protocol
from trapline_edge.device.updates.objects import Ref
from trapline_edge.device.updates.protocol import Chunk, Fetch, Progress
from trapline_edge.device.watchdog import Watchdog
from trapline_edge.telemetry import topics, wire
from trapline_edge.telemetry.link import Link, Received, Session
from trapline_edge.telemetry.messages import Heartbeat
from trapline_edge.telemetry.profiles import PROFILES
from trapline_edge.telemetry.wire.fields import WireError

_log = logging.getLogger(__name__)

PULSE = 5.0
_TICK = 0.2
_MOST_BYTES = 1 << 20
"""For one request."""


class Depot:
    """It holds no signing key, so whoever takes it over can only delay a release."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet, self._ledger, self._book = fleet, fleet.ledger(), fleet.log_book()
        settings = load_settings(fleet.server / "broker.toml", {}).broker
        self._link = Link(settings, "~depot", profile=replace(PROFILES["wifi"], longest_delay=5))
        self._files_of = lru_cache(maxsize=256)(self._list_files)
        self._stamp: tuple[int, int] | None = None
        self._saved, self._trouble = "", ""

    def run(self) -> None:
        Watchdog().ready()
        self._link.run(self._serve, self._note_outage)

    def _note_outage(self, cause: str) -> bool:
        if cause != self._trouble:
            _log.warning("No link to the broker (%s). Trying again.", cause)
        self._trouble = cause
        return True

    def _serve(self, session: Session) -> None:
        wanted = (protocol.topic("+", channel) for channel in ("progress", "fetch"))
        session.subscribe(*wanted, topics.heartbeat("+"))
        announced: dict[str, Ref | None] = {}  # a broker may have lost what it retained
        began = due = time.monotonic() + 2 * _TICK  # once what it retained has come
        self._trouble = ""
        while True:
            if isinstance(notice := session.wait(_TICK), Received):
                with suppress(WireError):
                    self._receive(session, notice)
            if time.monotonic() >= due:
                due = time.monotonic() + _TICK
                self._tick(time.monotonic() - began)
                for camera in self._ledger.certificates:
                    order = issued.order if (issued := self._assigned(camera)) else None
                    if camera not in announced or announced[camera] != order:
                        announced[camera] = order
                        session.publish(
                            protocol.topic(camera, "order"), protocol.announce(order), True
                        )

    def _tick(self, listening_for: float) -> None:
        status = (
            (self._fleet.depot / LEDGER).stat() if (self._fleet.depot / LEDGER).exists() else None
        )
        if (stamp := status and (status.st_ino, status.st_mtime_ns)) != self._stamp:
            self._ledger, self._stamp = self._fleet.ledger(), stamp
        book, halted = self._book, self._book.halted
        advance(self._ledger, book, time.time(), listening_for)
        if book.halted and book.halted != halted:
            _log.warning("The rollout has halted at %r.", book.halted)
        if abs(time.time() - book.alive) >= PULSE:
            book.alive = time.time()
        if (text := book.model_dump_json()) != self._saved:  # before any camera is told
            save(book, self._fleet.depot / LOG_BOOK)
            self._saved = text

    def _receive(self, session: Session, received: Received) -> None:
        if (camera := topics.device_of(received.topic)) not in self._ledger.certificates:
            return
        word, is_new = self._book.of(camera), not received.retained
        if received.topic == protocol.topic(camera, "fetch"):
            self._send(session, camera, Fetch.decode(received.payload))
        elif received.topic == protocol.topic(camera, "progress"):
            word.progress = Progress.decode(received.payload)
        elif isinstance(heartbeat := wire.decode(received.payload), Heartbeat):
            is_new |= word.heartbeat != received.payload.hex()
            word.heartbeat, word.next_contact = received.payload.hex(), heartbeat.next_contact
        if is_new:
            word.heard = time.time()

    def _send(self, session: Session, camera: str, fetch: Fetch) -> None:
        """Only files of the camera's own order, since another's settings may hold a password."""
        issued = self._assigned(camera)
        ref = issued and self._files_of(issued.order, *issued.parts.values()).get(fetch.digest)
        if not (ref and fetch.piece):
            return
        with suppress(OSError), self._fleet.objects.path(ref).open("rb") as file:
            end = min(fetch.offset + min(fetch.piece * fetch.pieces, _MOST_BYTES), ref.size)
            for offset in range(file.seek(fetch.offset), end, fetch.piece):
                chunk = Chunk(ref.digest[:8], offset, file.read(fetch.piece))
                session.publish(protocol.topic(camera, "chunk"), chunk.encode())

    def _list_files(self, order: Ref, *listings: Ref) -> dict[str, Ref]:
        refs = [order, *listings]
        for each in listings:
            with suppress(OSError, ValueError, TypeError):  # the camera will find it damaged
                refs += self._fleet.objects.listing(each).values()
        return {ref.digest: ref for ref in refs}

    def _assigned(self, camera: str) -> Issued | None:
        serial = self._book.of(camera).assigned or 0
        return (
            self._ledger.issued(camera, serial)
            if serial > self._ledger.provisioned(camera)
            else None
        )
