"""When the camera calls its broker, and what it says first."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

from trapline_edge.config import Settings
from trapline_edge.telemetry import topics, wire
from trapline_edge.telemetry.allowance import Allowance
from trapline_edge.telemetry.courier import Courier, Parcel, Traffic, cost_of
from trapline_edge.telemetry.journal import Journal, Priority
from trapline_edge.telemetry.link import Link, Received, Session
from trapline_edge.telemetry.messages import Alert, Gone, Health, Receipt, Request
from trapline_edge.telemetry.outbox import Outbox
from trapline_edge.telemetry.pictures import PictureSender
from trapline_edge.telemetry.profiles import profile_of
from trapline_edge.telemetry.wire.events import SMALL_PAYLOAD
from trapline_edge.telemetry.wire.fields import WireError
from trapline_edge.values import Fault

_log = logging.getLogger(__name__)

_ALERT_LIFE = 600.0
_LOOK_AGAIN, _ERRAND_POLL = 30.0, 1.0
_FOLLOW_UP = 5.0
"""Seconds from events to the heartbeat that lets a station miss them, where bytes are free."""
_FIRST_WORDS, _GOODBYE = 1000, 800
"""Bytes without which a call is not worth making, and bytes kept for hanging up."""
_SPENT = "the day's budget is spent"
_LAST_CONTACT, _SPENT_SAID = "last_contact", "budget_spent_said"


class Errand(Protocol):
    """Another use of the link, which comes after all that the camera has to say."""

    @property
    def topics(self) -> Sequence[str]: ...
    @property
    def wants_call(self) -> bool: ...
    @property
    def is_expecting(self) -> bool: ...
    def on_connect(self) -> None: ...
    def receive(self, received: Received) -> None: ...
    def next_parcel(self, room: float | None, largest: int) -> Parcel | None: ...


class Uplink:
    """Works on a thread of its own, so that a slow or absent broker never holds up the camera."""

    def __init__(
        self,
        journal: Journal,
        settings: Settings,
        health: Callable[[], Health] = Health,
        errand: Errand | None = None,
    ) -> None:
        self._errand = errand
        self.traffic = Traffic()
        self.error: Exception | None = None
        """What ended the thread, for the camera's own thread to raise."""
        self._journal, self._settings, self._health = journal, settings, health
        self._device, self._profile = journal.device, profile_of(settings.link)
        will = (topics.status(self._device), b"offline")
        name = f"trapline-{self._device}-{journal.epoch:06x}"
        self._link = Link(settings.broker, name, will, self._profile)
        self._allowance = Allowance(journal.database, self._link.meter, self._profile.daily_bytes)
        self._outbox = Outbox(journal, settings.broker, self._profile)
        budget = partial(self._affords, Priority.PICTURE), self._could_ever_afford
        self._pictures = PictureSender(journal, settings.pictures, *budget)
        self._alerts: deque[tuple[float, Alert]] = deque(maxlen=8)
        self._stirred = threading.Event()
        self._finishing = self._last_try = self._closed = self._said_goodbye = False
        self._away: float | None = None
        self._progress = self._heartbeat_at = time.monotonic()
        self._last_stored = -1
        self._thread = threading.Thread(target=self._work, name="uplink", daemon=True)
        self._thread.start()

    def wake(self) -> None:
        """The journal has a new event."""
        self._stirred.set()
        self._link.nudge()

    def alert(self, alert: Alert) -> None:
        self._alerts.append((time.monotonic(), alert))
        self._stirred.set()
        self._link.nudge(reconnect=True)

    def report(self) -> None:
        """The camera's health has changed, so the next heartbeat should not wait."""
        self._heartbeat_at = 0
        self._link.nudge()

    def finish(
        self,
        away: float | None = None,
        limit: float = float("inf"),
        each_second: Callable[[], None] = lambda: None,
    ) -> None:
        """Send what is left, while the broker keeps taking it, and for `limit` seconds at most.

        `away` is how long the camera will sleep; None promises no further contact.
        """
        self._progress, self._away, self._finishing = time.monotonic(), away, True
        deadline = self._progress + limit
        self._stirred.set()
        self._link.nudge(reconnect=True)
        # Twice the patience, so that the thread's own wait for a receipt runs out first.
        while self._thread.is_alive():
            if (left := min(self._time_left(2), deadline - time.monotonic())) <= 0:
                self.traffic.trouble = self.traffic.trouble or "the broker did not answer"
                break
            self._thread.join(min(left, 1))
            each_second()
        if self.error:
            raise self.error

    def close(self) -> None:
        self._closed = True
        self._stirred.set()
        self._link.stop()
        self._thread.join(1)

    def _work(self) -> None:
        try:
            while not self._closed:
                self._stirred.clear()
                finishing = self._finishing
                if self._should_call():
                    self._link.run(self._serve, self._note_outage)
                    self._account()
                if finishing or self._last_try or self._said_goodbye:
                    return
                self._stirred.wait(min(_LOOK_AGAIN, self._profile.contact_every))
        except Exception as error:
            self.error = error

    def _should_call(self) -> bool:
        def affords(priority: Priority) -> bool:
            return self._room(priority) >= self._link.dial_cost + _FIRST_WORDS

        if affords(Priority.URGENT) and (
            self._fresh_alerts() or self._journal.waiting(Priority.URGENT, 1)
        ):
            return True
        if not affords(Priority.EVENT):
            self.traffic.trouble = _SPENT
            return affords(Priority.HEALTH) and not self._has_said_spent()
        since = time.time() - self._journal.database.note(_LAST_CONTACT)
        errand = bool(self._errand and self._errand.wants_call)
        due = not 0 <= since < self._profile.contact_every
        return self._profile.stays_connected or due or self._is_stopping() or errand

    def _note_outage(self, cause: str) -> bool:
        if cause != self.traffic.trouble and not self._finishing:
            url = self._settings.broker.url
            _log.warning("No link to %s (%s). Events wait in the journal.", url, cause)
        self.traffic.trouble = cause
        self._account()
        # This attempt may have begun before the end was called, so there is one more.
        give_up, self._last_try = self._last_try, self._finishing
        if self._last_try:
            self._link.nudge(reconnect=True)
        return not give_up and self._should_call()

    def _serve(self, session: Session) -> None:
        courier = Courier(
            session, self._journal, self.traffic, self._profile.largest_payload, self._note_progress
        )
        if self._profile.stays_connected:
            self._outbox.named.clear()
        self._journal.begin_sending()
        others = self._errand.topics if self._errand else ()
        if self._errand:
            self._errand.on_connect()
        session.subscribe(topics.receipt(self._device), topics.request(self._device), *others)
        courier.deliver(Parcel(topics.status(self._device), b"online", retain=True))
        self.traffic.trouble = None
        self._exchange(courier)
        courier.deliver(Parcel(topics.status(self._device), b"stopped", retain=True))

    def _exchange(self, courier: Courier) -> None:
        """Until there is reason to hang up, nothing waits, and the station has had its chance."""
        greets = self._settings.is_service or not self._profile.stays_connected
        self._heartbeat_at = 0 if greets else time.monotonic() + self._profile.contact_every
        reasons = (False, False)
        while True:
            self._account(always=False)
            while courier.inbox:
                self._receive(courier, courier.inbox.popleft())
            if self._send_alert(courier) or self._send_events(courier):
                continue
            if reasons != (reasons := (self._finishing, self._is_spent())):
                self._heartbeat_at = 0
            if (quiet := self._heartbeat_at - time.monotonic()) <= 0:
                self._send_heartbeat(courier)
            elif self._send_picture(courier) or self._run_errand(courier):
                continue
            elif self._profile.stays_connected and not any(reasons):
                courier.listen(min(quiet, _ERRAND_POLL if self._errand else _LOOK_AGAIN))
            elif self._expects_answer() and (left := self._time_left(1)) > 0:
                courier.listen(left)
            else:
                self._said_goodbye = reasons[0]
                self.traffic.trouble = _SPENT if reasons[1] else None
                return

    def _send_alert(self, courier: Courier) -> bool:
        if not self._fresh_alerts():
            return False
        parcel = self._outbox.alert(self._alerts[0][1])
        if self._affords(Priority.URGENT, parcel):
            courier.deliver(parcel)
        self._alerts.popleft()
        return True

    def _send_events(self, courier: Courier) -> bool:
        for priority in (Priority.URGENT, Priority.EVENT):
            names, parcels = self._outbox.events(priority, self._room(priority))
            if parcels:
                self._journal.begin_sending()
                courier.deliver(*names)  # first, since MQTT keeps order only within a topic
                self._outbox.note_named(names)
                courier.deliver(*parcels)
                self._last_try = False
                self._account()
                if self._settings.is_service and not self._profile.daily_bytes:
                    self._heartbeat_at = min(self._heartbeat_at, time.monotonic() + _FOLLOW_UP)
                return True
        return False

    def _send_heartbeat(self, courier: Courier) -> None:
        self._heartbeat_at = time.monotonic() + self._profile.contact_every
        effort, parcels = self._outbox.effort()
        topic = topics.heartbeat(self._device)
        # A second message's worth, for the receipt that it draws.
        if not self._affords(Priority.HEALTH, *parcels, *[Parcel(topic, bytes(SMALL_PAYLOAD))] * 2):
            return
        health, wait = self._health(), self._profile.contact_every
        if self._away is not None:
            wait = self._away + wait * (not self._profile.stays_connected)
        if self._is_spent():
            health = replace(health, faults=health.faults | Fault.BUDGET_SPENT)
            wait += self._allowance.seconds_to_renewal()
            self._journal.database.set_note(_SPENT_SAID, int(time.time() // 86400))
        promises = self._settings.is_service and not self._is_stopping()
        heartbeat = replace(
            self._journal.next_heartbeat(),
            health=health,
            next_contact=round(wait) * promises,
            largest_payload=self._profile.largest_payload,
        )
        self._journal.begin_sending()
        courier.deliver(*parcels, Parcel(topic, wire.encode(heartbeat), retain=True))
        finished = [stint.number for stint in effort.stints if stint.finished]
        self._journal.stints.mark_sent(max(finished, default=effort.after))
        if not self._profile.stays_connected:
            self._journal.database.set_note(_LAST_CONTACT, int(time.time()))

    def _send_picture(self, courier: Courier) -> bool:
        if self._room(Priority.PICTURE) < _FIRST_WORDS or not self._pictures.has_any:
            return False
        if Fault.BATTERY_LOW in self._health().faults or not self._pictures.send_next(courier):
            return False
        self._account()
        return True

    def _could_ever_afford(self, picture: Parcel) -> bool:
        cost = cost_of([picture], self._profile.largest_payload)
        return self._allowance.could_ever_hold(Priority.PICTURE, cost)

    def _run_errand(self, courier: Courier) -> bool:
        if not self._errand or self._room(Priority.HEALTH) < _FIRST_WORDS:
            return False
        room = None if self._is_stopping() else self._room(Priority.PICTURE)
        if parcel := self._errand.next_parcel(room, self._profile.largest_payload):
            courier.deliver(parcel)
        return bool(parcel)

    def _expects_answer(self) -> bool:
        fetching = self._errand and self._errand.is_expecting and not self._is_stopping()
        return self._journal.awaits_receipt or bool(fetching)

    def _is_stopping(self) -> bool:
        return self._finishing and self._away is None

    def _receive(self, courier: Courier, received: Received) -> None:
        if not received.payload:  # someone cleared what was retained
            return None
        try:
            if self._errand and received.topic in self._errand.topics:
                self._note_progress()
                return self._errand.receive(received)
            match wire.decode(received.payload):
                case Receipt() as receipt:
                    self._reconcile(courier, receipt)
                case Request() as request:
                    self._pictures.wishes.receive(request)
                case _:
                    raise WireError("it is neither a receipt nor a request")
        except WireError as error:
            _log.warning("Ignored a message on %s: %s.", received.topic, error)

    def _reconcile(self, courier: Courier, receipt: Receipt) -> None:
        if not (outcome := self._journal.reconcile(receipt)):
            return
        if outcome.gone:
            gone = Parcel(topics.gone(self._device), wire.encode(Gone(receipt.epoch, outcome.gone)))
            if self._affords(Priority.HEALTH, gone):
                courier.deliver(gone)
        if outcome.requeued:  # the station may have missed the names too
            self._outbox.named.clear()
        # Ask again only while the station's tally moves, or one that stores nothing would hold us.
        if outcome.requeued and outcome.stored != self._last_stored and not self._is_spent():
            self._heartbeat_at = 0
        self._last_stored = outcome.stored

    def _fresh_alerts(self) -> bool:
        """An alert that waited out a long outage is no news, and its event says more."""
        while self._alerts and time.monotonic() - self._alerts[0][0] > _ALERT_LIFE:
            self._alerts.popleft()
        return bool(self._alerts)

    def _room(self, priority: Priority) -> float:
        return self._allowance.room(priority) - _GOODBYE

    def _affords(self, priority: Priority, *parcels: Parcel) -> bool:
        return cost_of(parcels, self._profile.largest_payload) <= self._room(priority)

    def _is_spent(self) -> bool:
        """Whether there is too little left today for another ordinary event."""
        again = 0 if self._profile.stays_connected else self._link.dial_cost
        return self._room(Priority.EVENT) < _FIRST_WORDS + again

    def _has_said_spent(self) -> bool:
        return self._journal.database.note(_SPENT_SAID) == time.time() // 86400

    def _account(self, always: bool = True) -> None:
        self.traffic.link_bytes = self._link.meter.total
        self._allowance.save(always)

    def _note_progress(self) -> None:
        self._progress = time.monotonic()

    def _time_left(self, patiences: int) -> float:
        patience = self._settings.broker.patience or self._profile.timeout
        return self._progress + patiences * patience - time.monotonic()
