"""One stretch of work, from opening the models and the link to closing them."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import cast

from trapline_edge.capture.card import CardSource, Mode
from trapline_edge.capture.live.recorder import LiveSource
from trapline_edge.capture.source import IDLE, Batch
from trapline_edge.device.health import FRAMES_DROPPED
from trapline_edge.device.power import rest_after_waking, rest_now
from trapline_edge.device.shelf import Shelf
from trapline_edge.device.storage import Storage
from trapline_edge.device.timesheet import Timesheet
from trapline_edge.pipeline.examiner import Examiner
from trapline_edge.pipeline.loop import Loop, Result
from trapline_edge.reports.wording import printable, subject
from trapline_edge.runtime.loading import Runners
from trapline_edge.service.post import Post
from trapline_edge.telemetry.database import add_to_note, explained
from trapline_edge.telemetry.journal import Delivery, Journal
from trapline_edge.telemetry.messages import Alert
from trapline_edge.telemetry.uplink import Uplink
from trapline_edge.values import NO_FAULT, Burst, Duty, Failure, Fault, RuntimeState

_log = logging.getLogger(__name__)

_VIEW = Fault.VIEW_BLACK | Fault.VIEW_BLOCKED
_BLIND = _VIEW | Fault.CAMERA_DOWN
_BLANK_FRAMES = 3
_BATTERY_EVERY, _ROOM_EVERY = 60.0, 5.0
_GRACE = 5.0
"""Seconds for the frames in hand, once the shift must end."""
_GOODBYE = 20.0
"""Seconds for the link on a stop, well inside the time that systemd allows."""
_SENDING_SHARE = 0.25


class Shift:
    def __init__(
        self, post: Post, journal: Journal, relieved: Callable[[], bool] | None = None
    ) -> None:
        """With `relieved`, the journal only stands in for the one on disk until that is true."""
        self._post, self._settings, self._vitals = post, post.settings, post.vitals
        self._journal, self._relieved = journal, relieved
        self._solar = post.settings.power.profile == "solar"
        self._timer: threading.Timer | None = None
        self._uplink: Uplink | None = None
        self._storage: Storage | None = None
        self._source: CardSource | LiveSource | None = None
        self._timesheet = Timesheet(journal, post.clock)
        self._work_until = self._deadline = self._abandon_at = float("inf")
        self._due = dict.fromkeys(("battery", "room", "chores"), 0.0)
        self._reported, self._dropped, self._frames_trusted = NO_FAULT, 0, True

    def work(self) -> float:
        """Returns the seconds to sleep."""
        with ExitStack() as stack:
            stack.callback(self._clear_deadline)
            self._set_deadline()
            self._read_battery()
            loop = None if self._rest_now() else self._open_models(stack)
            self._timesheet.wake(self._is_covered())
            if loop:
                self._source = self._open_source(stack)
            self._tend()
            if self._settings.broker.url:
                health = partial(self._vitals.health, self._journal)
                self._uplink = Uplink(self._journal, self._settings, health, self._post.updates)
                stack.callback(self._uplink.close)
            self._post.watchdog.ready()
            if loop:
                for result in stack.enter_context(closing(loop.read(self._batches()))):
                    self._take(result)
                    if time.monotonic() > self._abandon_at:
                        break
            return self._sign_off()

    def _open_models(self, stack: ExitStack) -> Loop:
        bundle, summary = self._post.bundle, self._post.outputs.summary
        if first := not self._post.has_loaded:  # building engines can outlast any deadline
            self._clear_deadline()
        runners = stack.enter_context(closing(Runners(bundle, self._settings.runtime)))
        if first:
            self._post.has_loaded = True
            self._set_deadline()
        summary.runtime = None if runners.state is RuntimeState.CPU else runners.describe()
        self._vitals.runtime = lambda: runners.state
        examiner = Examiner(bundle, runners.by_stage, self._settings.detection)
        self._post.outputs.attach(self._journal, examiner)
        return Loop(examiner, self._journal, self._settings, self._alert)

    def _set_deadline(self) -> None:
        if not self._solar:
            return
        allowed = self._settings.power.deadline
        self._deadline = time.monotonic() + allowed
        self._work_until = self._deadline - allowed * _SENDING_SHARE - min(_GRACE, allowed / 4)
        self._timer = threading.Timer(allowed, lambda: self._post.on_overrun(self._rest_after()))
        self._timer.daemon = True
        self._timer.start()

    def _clear_deadline(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _open_source(self, stack: ExitStack) -> CardSource | LiveSource | None:
        settings, gap = self._settings.source, self._settings.detection.burst_gap
        with explained(self._post.folder):
            shelf = Shelf(self._post.folder)
            if not self._relieved:
                self._storage = Storage(self._journal, self._settings.storage, shelf)
        if self._settings.is_live:
            left_over = self._storage.unfiled() if self._storage else None
            live = LiveSource(settings, gap, self._post.clock, shelf, left_over)
            return stack.enter_context(closing(live))
        if self._relieved:  # files can wait, and if they were read now they would be read twice
            return None
        mode: Mode = "new" if self._solar else "watch"
        zone, database = self._settings.time_zone, self._journal.database
        return CardSource(self._card, database, mode, zone, settings.settle, gap)

    @property
    def _card(self) -> Path:
        return Path(cast(str, self._settings.source.location))

    def _batches(self) -> Iterator[Batch]:
        if self._source:
            for batch in self._source.batches():
                self._tend()
                if time.monotonic() > self._abandon_at:
                    return
                yield batch
        while not (self._source or self._solar or self._abandon_at < float("inf")):
            self._post.stop.wait(1)
            self._tend()
            yield IDLE

    def _alert(self, alert: Alert) -> None:
        _log.info("A %s is in view.", alert.kind.word)
        if self._uplink:
            self._uplink.alert(alert)

    def _take(self, result: Result) -> None:
        added = self._storage.file(result) if self._storage and self._settings.is_live else 0
        if isinstance(result, Failure):
            _log.warning("Cannot read %s: %s.", printable(result.file), result.cause)
        elif not result.resumed:
            self._note_burst(result)
        if isinstance(result, Failure) or not result.resumed:
            self._post.outputs.add(result)
        if added:
            self._make_room(added)
        self._tend()

    def _note_burst(self, burst: Burst) -> None:
        if not self._settings.is_live:
            self._frames_trusted = all(frame.time_trusted for frame, _ in burst.findings)
            post = self._post
            post.blank_frames = post.blank_frames + len(burst.findings) if burst.view_fault else 0
            self._vitals.flag(_VIEW, post.blank_frames >= _BLANK_FRAMES and burst.view_fault)
        if burst.event:
            seen = (
                f"{each.count} {subject(each.kind, self._journal.name(burst.bundle, each.taxon))}"
                for each in burst.event.sightings
            )
            _log.info("%s: %s.", burst.event_id, ", ".join(seen))
            if self._uplink:
                self._uplink.wake()

    def _tend(self) -> None:
        """The chores, and the decision to end the shift."""
        self._post.watchdog.feed()
        if self._uplink and self._uplink.error:
            raise self._uplink.error
        ending = self._post.stop.is_set() or time.monotonic() >= self._work_until
        if self._is_due("chores", 0.5):
            if self._is_due("battery", _BATTERY_EVERY):
                self._read_battery()
            if self._is_due("room", _ROOM_EVERY):
                self._make_room()
                ending |= bool(self._relieved and self._relieved())
            self._watch_source()
            ending |= bool(self._rest_now())
        if ending and self._abandon_at == float("inf"):
            self._abandon_at = time.monotonic() + min(_GRACE, self._settings.power.deadline / 8)
            if self._source:
                self._source.stop()

    def _watch_source(self) -> None:
        source, vitals = self._source, self._vitals
        trusted = self._post.clock.now()[1] and self._frames_trusted
        vitals.flag(Fault.CLOCK_UNTRUSTED, not trusted)
        if isinstance(source, LiveSource):
            vitals.flag(_BLIND, source.faults)
            if dropped := source.dropped - self._dropped:
                with self._journal.database.transaction() as database:
                    add_to_note(database, FRAMES_DROPPED, dropped)
                self._dropped += dropped
                self._post.outputs.summary.dropped += dropped
        elif source:
            vitals.flag(Fault.CAMERA_DOWN, not self._is_covered() if self._solar else source.faults)
        if source and (getattr(source, "streaming", True) or source.faults):
            self._timesheet.record(Duty.BLIND if vitals.faults & _BLIND else Duty.ARMED)
        if self._post.updates:
            self._post.updates.judge_trial()
        if self._reported != vitals.faults:
            self._reported = vitals.faults
            _log.warning("Faults now: %s.", ", ".join(vitals.faults.words) or "none")
            if self._uplink:
                self._uplink.report()

    def _make_room(self, added: int = 0) -> None:
        if self._storage:
            with explained(self._post.folder):
                self._vitals.flag(Fault.DISK_FULL, not self._storage.make_room(added))

    def _read_battery(self) -> None:
        self._due["battery"] = time.monotonic() + _BATTERY_EVERY
        self._vitals.read_battery()

    def _sign_off(self) -> float:
        stopping, summary = self._post.stop.is_set(), self._post.outputs.summary
        if self._solar and self._source:
            self._vitals.flag(Fault.DEADLINE_MISSED, time.monotonic() >= self._work_until)
        self._watch_source()
        rest = self._rest_now() or (self._rest_after() if self._solar else 0)
        self._timesheet.end(None if stopping or not rest else rest)
        if self._uplink:
            limit = _GOODBYE if stopping else self._deadline - time.monotonic() - 2
            away = None if stopping else rest + self._settings.power.deadline
            self._uplink.finish(away, limit, self._post.watchdog.feed)
            summary.traffic = self._uplink.traffic + summary.traffic
        summary.waiting = self._journal.count(Delivery.WAITING)
        return rest

    def _is_covered(self) -> bool:
        """Whether a trail camera's pictures still reach us when we sleep."""
        if self._settings.is_live or self._vitals.faults & _VIEW:
            return False
        if not self._solar:
            return self._settings.power.sleep_kind == "idle" and self._card.is_dir()
        with suppress(OSError):  # a card that is not mounted leaves an empty folder
            return any(self._card.iterdir())
        return False

    def _rest_now(self) -> float:
        return rest_now(self._settings.power, self._vitals.battery, self._trusted_time())

    def _rest_after(self) -> float:
        return rest_after_waking(self._settings.power, self._vitals.battery, self._trusted_time())

    def _trusted_time(self) -> datetime | None:
        now, trusted = self._post.clock.now()
        return now if trusted else None

    def _is_due(self, chore: str, every: float) -> bool:
        if due := time.monotonic() >= self._due[chore]:
            self._due[chore] = time.monotonic() + every
        return due
