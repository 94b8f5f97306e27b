"""Runs one shift after another, and gets past whatever ended the last."""

import logging
import os
import tempfile
import threading
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import cast

from trapline_edge.bundle.folder import Bundle, open_bundle
from trapline_edge.config import Settings
from trapline_edge.device.clock import Clock, uptime
from trapline_edge.device.health import Vitals
from trapline_edge.device.host import host_name
from trapline_edge.device.logs import bounded_log
from trapline_edge.device.power import PowerError, set_power_mode, sleep_board
from trapline_edge.device.updates.launcher import HOME_VARIABLE
from trapline_edge.reports.outputs import Outputs
from trapline_edge.reports.summary import Summary
from trapline_edge.service.post import Post
from trapline_edge.service.shift import Shift
from trapline_edge.telemetry.database import (
    MEGABYTE,
    DamagedJournalError,
    DiskError,
    NewerJournalError,
)
from trapline_edge.telemetry.journal import Entry, Journal, Priority
from trapline_edge.telemetry.salvage import salvage
from trapline_edge.values import Fault

_log = logging.getLogger(__name__)

_SHORTEST_SLEEP = 60.0
"""A board takes too long to wake for any less."""
_FIRST_RETRY, _LONGEST_RETRY = 2.0, 1800.0
_TRIAL_REST = 5.0
_MOST_CARRIED = 10_000


def serve(
    settings: Settings,
    stop: threading.Event,
    output: Path | None = None,
    annotate: Path | None = None,
) -> Summary:
    """Until `stop` is set."""
    began, folder = time.monotonic(), cast(Path, settings.state_folder())
    bundle = open_bundle(settings.bundle)
    source = folder / "frames" if settings.is_live else Path(cast(str, settings.source.location))
    with closing(Outputs(bundle, source, output, annotate)) as outputs, bounded_log(folder):
        _Supervisor(settings, folder, outputs, stop, bundle).run()
        outputs.finish()
    outputs.summary.seconds, outputs.summary.state = time.monotonic() - began, folder
    return outputs.summary


class _Supervisor:
    def __init__(
        self,
        settings: Settings,
        folder: Path,
        outputs: Outputs,
        stop: threading.Event,
        bundle: Bundle,
    ) -> None:
        vitals, clock = Vitals(settings.power, folder, bundle.id), Clock(settings.time_zone)
        self._post = Post(settings, folder, bundle, outputs, vitals, clock, stop, self._give_up)
        self._settings, self._folder, self._vitals = settings, folder, vitals
        self._device = settings.device or host_name()
        if home := os.environ.get(HOME_VARIABLE):
            from trapline_edge.device.updates.agent import Agent

            self._post.updates = Agent(Path(home), self._device, vitals, stop.set)
        self._damaged = self._called_again = False
        self._retry, self._last_trouble = _FIRST_RETRY, -float("inf")
        self._carried: list[Entry] = []
        """Events that were made while the disk took nothing, and that no broker has had."""

    def run(self) -> None:
        if mode := self._settings.power.mode:
            try:
                set_power_mode(mode)
            except PowerError as error:
                self._note_power_fault(error)
        while not self._post.stop.is_set():
            self._sleep(self._finish_update(self._take_turn()))
        if not self._post.updates:  # the launcher may start the next release in the same unit
            self._post.watchdog.stopping()

    def _take_turn(self) -> float:
        """Returns the seconds to sleep."""
        try:
            if self._damaged:
                salvage(self._folder)
                self._damaged = False
            with closing(
                Journal(self._folder, self._settings.device, self._device, True)
            ) as journal:
                self._device = journal.device
                self._vitals.flag(Fault.JOURNAL_DAMAGED, False)  # the journal now says so itself
                while self._carried:
                    journal.commit(self._carried[0])
                    del self._carried[0]
                return Shift(self._post, journal).work()
        except (DamagedJournalError, NewerJournalError) as error:
            # Under a launcher, a newer journal was left by a release that has been rolled back.
            if isinstance(error, NewerJournalError) and not self._post.updates:
                raise
            _log.warning("Mending the journal, because %s.", error)
            self._damaged = True
            self._vitals.flag(Fault.JOURNAL_DAMAGED, True)
            delay = self._back_off()
            return self._stand_in(delay) if delay > _FIRST_RETRY else 0
        except DiskError as error:
            _log.warning("Going on from memory until the disk has room: %s.", error)
            self._vitals.flag(Fault.DISK_FULL, True)
            delay = self._back_off()
            # A disk that takes other files but never this one has a bad spot under it.
            self._damaged |= delay >= 8 * _FIRST_RETRY and self._disk_has_room()
            return self._stand_in(delay)

    def _finish_update(self, rest: float) -> float:
        """Neither building engines nor a trial can be slept through."""
        if not (updates := self._post.updates):
            return rest
        while updates.is_preparing and not self._post.stop.wait(0.2):
            self._post.watchdog.feed()
        on_trial = updates.on_trial
        updates.judge_trial()
        unheard = updates.wants_call and not self._called_again
        self._called_again = unheard
        return min(rest, _TRIAL_REST) if on_trial or unheard else rest

    def _stand_in(self, at_least: float) -> float:
        """On a journal in memory, under an epoch of its own."""
        retry_at = time.monotonic() + at_least

        def can_go_back() -> bool:
            return time.monotonic() >= retry_at and self._disk_has_room()

        with suppress(DiskError), closing(Journal(None, self._device, self._device)) as journal:
            try:
                return Shift(self._post, journal, can_go_back).work()
            finally:
                self._carried += [
                    Entry((), report.event, report.event.bundle, "", priority)
                    for priority in (Priority.URGENT, Priority.EVENT)
                    for report in journal.waiting(priority, _MOST_CARRIED)
                ]
        return _FIRST_RETRY

    def _back_off(self) -> float:
        recent = time.monotonic() - self._last_trouble < 2 * self._retry + 30
        self._retry = min(2 * self._retry, _LONGEST_RETRY) if recent else _FIRST_RETRY
        self._last_trouble = time.monotonic()
        return self._retry

    def _disk_has_room(self) -> bool:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=self._folder) as probe:
                probe.write(bytes(MEGABYTE))
                os.fsync(probe.fileno())
        except OSError:
            return False
        return True

    def _sleep(self, seconds: float) -> None:
        until, kind = uptime() + seconds, self._settings.power.sleep_kind
        if seconds and not self._post.stop.is_set():
            _log.info("Sleeping for %.0f s.", seconds)
            if self._sleep_board(seconds) and kind == "suspend":
                return
        while (left := until - uptime()) > 0 and not self._post.stop.wait(min(left, 1)):
            self._post.watchdog.feed()

    def _sleep_board(self, seconds: float) -> bool:
        kind = self._settings.power.sleep_kind
        if kind == "idle" or seconds < _SHORTEST_SLEEP:
            return False
        try:
            sleep_board(kind, seconds)
        except PowerError as error:
            self._note_power_fault(error)
            return False
        return True

    def _give_up(self, seconds: float) -> None:
        """From the deadline's thread. The journal needs no goodbye, and systemd starts us again."""
        _log.error("The work did not end by its deadline. Sleeping, and then restarting.")
        self._sleep_board(seconds)
        os._exit(1)

    def _note_power_fault(self, error: PowerError) -> None:
        _log.warning("Cannot control the board's power: %s.", error)
        self._vitals.flag(Fault.POWER_CONTROL_FAILED, True)
