"""Sends the journal's waiting events, and sends again what a station says that it lacks."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from trapline_edge.config import BrokerSettings
from trapline_edge.telemetry import topics, wire
from trapline_edge.telemetry.documents import describe_event
from trapline_edge.telemetry.fields import WireError
from trapline_edge.telemetry.journal import Journal
from trapline_edge.telemetry.link import Link, LinkDownError, Published, Received, Session
from trapline_edge.telemetry.messages import Alert, Gone, Naming, Receipt, Report
from trapline_edge.values import RuntimeState

_log = logging.getLogger(__name__)

_BATCH = 100
_HEARTBEAT_EVERY = 600.0
_ACKNOWLEDGEMENT_TIMEOUT = 120.0


@dataclass
class Traffic:
    events: int = 0
    event_bytes: int = 0
    payload_bytes: int = 0
    """Of every message that the broker took, events included."""
    trouble: str | None = None
    """Why the last connection failed, unless a later one worked."""


class _Outgoing(NamedTuple):
    topic: str
    size: int
    sequence: int | None


class Uplink:
    """Works on a thread of its own, so that a slow or absent broker never holds up the camera."""

    def __init__(
        self,
        journal: Journal,
        settings: BrokerSettings,
        runtime: Callable[[], RuntimeState] = lambda: RuntimeState.CPU,
    ) -> None:
        self._runtime = runtime
        self.traffic = Traffic()
        self._journal, self._settings, self._device = journal, settings, journal.device
        will = (topics.status(self._device), b"offline")
        self._link = Link(settings, f"trapline-{self._device}-{journal.epoch:06x}", will)
        self._finishing = self._last_try = self._heartbeat_due = False
        self._progress = time.monotonic()
        self._last_stored = -1
        self._unacknowledged: dict[int, _Outgoing] = {}
        self._named: set[tuple[str, int]] = set()
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._work, name="uplink", daemon=True)
        self._thread.start()

    def wake(self) -> None:
        """The journal has a new event."""
        self._link.nudge()

    def finish(self) -> None:
        """Send what is left, for as long as the broker keeps taking it."""
        self._progress, self._finishing = time.monotonic(), True
        self._link.nudge(reconnect=True)
        # Twice the patience, so that the thread's own wait for a receipt runs out first.
        while self._thread.is_alive() and (left := self._time_left(2)) > 0:
            self._thread.join(left)
        if self._thread.is_alive():
            self.traffic.trouble = self.traffic.trouble or "the broker did not answer"
        if self._error:
            raise self._error

    def close(self) -> None:
        self._link.stop()
        self._thread.join(1)

    def _work(self) -> None:
        try:
            self._link.run(self._serve, self._note_outage)
        except Exception as error:  # raised by `finish`, on the caller's thread
            self._error = error

    def _note_outage(self, cause: str) -> bool:
        if cause != self.traffic.trouble and not self._finishing:
            _log.warning(
                "No link to %s (%s). Events wait in the journal.", self._settings.url, cause
            )
        self.traffic.trouble = cause
        # This attempt may have begun before the end was called, so there is one more.
        give_up, self._last_try = self._last_try, self._finishing
        if self._last_try:
            self._link.nudge(reconnect=True)
        return not give_up

    def _serve(self, session: Session) -> None:
        self._unacknowledged, self._named = {}, set()
        self._journal.begin_sending()
        session.subscribe(topics.receipt(self._device))
        self._publish(session, topics.status(self._device), b"online", retain=True)
        self._settle(session)
        self.traffic.trouble = None
        self._exchange(session)
        self._publish(session, topics.status(self._device), b"stopped", retain=True)
        self._settle(session)

    def _exchange(self, session: Session) -> None:
        """Until the end is called, nothing waits, and the station has had its chance to answer."""
        self._heartbeat_due, last_beat, closing = False, time.monotonic(), False
        while True:
            if self._finishing and not closing:
                closing = self._heartbeat_due = True
            quiet = _HEARTBEAT_EVERY - (time.monotonic() - last_beat)
            if reports := self._journal.waiting(_BATCH):
                self._send(session, reports)
            elif self._heartbeat_due or quiet <= 0:
                self._heartbeat_due, last_beat = False, time.monotonic()
                heartbeat = wire.encode(self._journal.next_heartbeat(self._runtime()))
                self._publish(session, topics.heartbeat(self._device), heartbeat, retain=True)
                self._settle(session)
            elif not closing:
                self._attend(session, quiet)
            elif self._journal.awaits_receipt and (left := self._time_left(1)) > 0:
                self._attend(session, left)
            else:
                return

    def _send(self, session: Session, reports: list[Report]) -> None:
        as_json = self._settings.payload == "json"
        if self._settings.alerts or not as_json:
            self._send_names(session, reports)
        for report in reports:
            if self._settings.alerts:
                self._publish(session, topics.alerts(self._device), wire.encode(Alert.of(report)))
            if as_json:
                document = describe_event(self._device, report, self._journal.name)
                payload = document.model_dump_json().encode()
            else:
                payload = wire.encode(report)
            self._publish(session, topics.events(self._device), payload, sequence=report.sequence)
        self._settle(session)

    def _send_names(self, session: Session, reports: list[Report]) -> None:
        """Once a connection, since a broker may have lost what it retained."""
        used = {
            (each.event.bundle, seen.taxon) for each in reports for seen in each.event.sightings
        }
        for bundle, taxon in sorted(used - self._named):
            if name := self._journal.name(bundle, taxon):
                payload = wire.encode(Naming(bundle, taxon, name))
                self._publish(session, topics.name(self._device, bundle, taxon), payload, True)
        self._named |= used
        self._settle(session)  # MQTT keeps order only within a topic

    def _publish(
        self,
        session: Session,
        topic: str,
        payload: bytes,
        retain: bool = False,
        sequence: int | None = None,
    ) -> None:
        ticket = session.publish(topic, payload, retain)
        self._unacknowledged[ticket] = _Outgoing(topic, len(payload), sequence)

    def _settle(self, session: Session) -> None:
        """Wait until the broker has taken all that was published, and journal that in one write."""
        sent: list[int] = []
        receipts = []
        heard = time.monotonic()
        try:
            while self._unacknowledged:
                notice = session.wait(_ACKNOWLEDGEMENT_TIMEOUT)
                if isinstance(notice, Received):
                    receipts.append(notice)
                elif isinstance(notice, Published):
                    self._progress = heard = time.monotonic()
                    sent += self._account(self._unacknowledged.pop(notice.ticket), notice.refusal)
                elif time.monotonic() - heard >= _ACKNOWLEDGEMENT_TIMEOUT:
                    raise LinkDownError("the broker stopped answering")
        finally:
            self._journal.mark_sent(sent)
        for received in receipts:
            self._answer(session, received)

    def _account(self, message: _Outgoing, refusal: str | None) -> list[int]:
        """Counts a message that the broker has answered for, and returns its event if it is one."""
        if refusal:
            cause = f"the broker refused {message.topic}: {refusal}"
            if message.sequence:
                raise LinkDownError(cause)
            _log.warning("Events go on, but %s.", cause)
            return []
        self.traffic.payload_bytes += message.size
        if not message.sequence:
            return []
        self.traffic.events += 1
        self.traffic.event_bytes += message.size
        self._last_try = False
        return [message.sequence]

    def _attend(self, session: Session, timeout: float) -> None:
        if isinstance(notice := session.wait(timeout), Received):
            self._answer(session, notice)

    def _answer(self, session: Session, received: Received) -> None:
        if not received.payload:  # someone cleared the retained receipt
            return
        try:
            receipt = wire.decode(received.payload)
            if not isinstance(receipt, Receipt):
                raise WireError("it is not a receipt")
        except WireError as error:
            _log.warning("Ignored a message on %s: %s.", received.topic, error)
            return
        if not (outcome := self._journal.reconcile(receipt)):
            return
        if outcome.gone:
            gone = wire.encode(Gone(receipt.epoch, outcome.gone))
            self._publish(session, topics.gone(self._device), gone)
            self._settle(session)
        # Ask again only while the station's tally moves, or one that stores nothing would hold us.
        self._heartbeat_due |= bool(outcome.requeued) and outcome.stored != self._last_stored
        self._last_stored = outcome.stored

    def _time_left(self, patiences: int) -> float:
        return self._progress + patiences * self._settings.patience - time.monotonic()
