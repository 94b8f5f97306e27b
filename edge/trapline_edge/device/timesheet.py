"""Keeps the journal's stints true to what the camera is doing."""

from trapline_edge.device.clock import Clock, uptime
from trapline_edge.telemetry.journal import Journal
from trapline_edge.values import Duty

_RECORD_EVERY = 60.0
_DUE_BACK = "due_back"
_LATE = 600


class Timesheet:
    def __init__(self, journal: Journal, clock: Clock) -> None:
        self._stints, self._database, self._clock = journal.stints, journal.database, clock
        self._current: tuple[Duty, bool, int] | None = None
        self._recorded = 0.0
        self._reached = (0, 0.0)
        """A time of the current stint, and the uptime then."""
        if (last := self._stints.last()) and last.time_trusted:
            clock.has_shown(last.start + last.seconds)

    def wake(self, covered: bool) -> None:
        """Journals the sleep that just ended. `covered` says that a trail camera kept watch."""
        now, trusted = self._now()
        last, due = self._stints.last(), self._database.note(_DUE_BACK)
        if last and due:
            start = last.start + last.seconds
            # Long past its alarm, the board was dead and not asleep, and nothing is known.
            if start <= now <= due + _LATE:
                duty = Duty.COVERED if covered else Duty.ASLEEP
                self._stints.begin(duty, start, trusted and last.time_trusted)
                self._stints.extend(now, finished=True)
            self._database.set_note(_DUE_BACK, 0)

    def record(self, duty: Duty, at_once: bool = False) -> None:
        now, trusted = self._now()
        state = (duty, trusted, self._clock.jumps)
        if state != self._current:
            self._extend(now)
            self._stints.begin(duty, now, trusted)
            self._current, self._reached, self._recorded = state, (now, uptime()), uptime()
        elif at_once or uptime() - self._recorded >= _RECORD_EVERY:
            self._extend(now)

    def end(self, sleep: float | None) -> None:
        now, _ = self._now()
        self._extend(now, finished=True)
        self._current = None
        if sleep is not None:
            self._database.set_note(_DUE_BACK, round(now + sleep))

    def _extend(self, now: int, finished: bool = False) -> None:
        if self._current:
            jumped = self._clock.jumps != self._current[2]
            until = self._reached[0] + round(uptime() - self._reached[1]) if jumped else now
            self._stints.extend(until, finished)
            self._reached, self._recorded = (until, uptime()), uptime()

    def _now(self) -> tuple[int, bool]:
        moment, trusted = self._clock.now()
        return int(moment.timestamp()), trusted
