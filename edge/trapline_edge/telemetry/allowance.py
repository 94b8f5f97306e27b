"""The day's budget of bytes, of which the last part is kept for what matters most."""

import time

from trapline_edge.errors import TraplineError
from trapline_edge.telemetry.database import Database
from trapline_edge.telemetry.journal import Priority
from trapline_edge.telemetry.meter import CAN_METER, Meter

_DAY = 86400
_SHARES = {
    Priority.URGENT: 1.0,
    # Health goes after events, but may reach a little further, to say that the budget is spent.
    Priority.HEALTH: 0.85,
    Priority.EVENT: 0.75,
    Priority.PICTURE: 0.5,
}
_DAY_NOTE, _SPENT_NOTE = "budget_day", "budget_spent"
_UNSAVED = 2000
"""The most that a kill may leave uncounted while nothing is being sent."""


class Allowance:
    """Days are UTC's. What is spent is journalled, so a restart does not renew it."""

    def __init__(self, database: Database, meter: Meter, daily_bytes: int | None) -> None:
        if daily_bytes and not CAN_METER:
            raise TraplineError("a link's budget needs Linux, which counts a connection's bytes")
        self._database, self._meter, self._daily = database, meter, daily_bytes
        self._day, self._saved = database.note(_DAY_NOTE), database.note(_SPENT_NOTE)
        self._offset = self._saved

    @property
    def spent(self) -> int:
        if (today := int(time.time() // _DAY)) != self._day:
            self._day, self._offset, self._saved = today, -self._meter.total, -_UNSAVED
        return self._offset + self._meter.total

    def room(self, priority: Priority) -> float:
        return self._daily * _SHARES[priority] - self.spent if self._daily else float("inf")

    def could_ever_hold(self, priority: Priority, cost: int) -> bool:
        return not self._daily or cost < self._daily * _SHARES[priority] / 2

    def seconds_to_renewal(self) -> float:
        return _DAY - time.time() % _DAY

    def save(self, always: bool = True) -> None:
        if self._daily and (spent := self.spent) - self._saved >= (1 if always else _UNSAVED):
            with self._database.transaction() as database:
                rows = [(_DAY_NOTE, self._day), (_SPENT_NOTE, spent)]
                database.executemany("INSERT OR REPLACE INTO notes VALUES (?, ?)", rows)
            self._saved = spent
