"""The times that the camera was armed, asleep or blind: the survey's effort."""

from trapline_edge.telemetry.database import Database
from trapline_edge.telemetry.messages import Effort, Stint
from trapline_edge.values import Duty

_SENT = "stints_sent"
_COLUMNS = "number, duty, start, seconds, time_trusted, finished"


class Stints:
    """Time that no stint covers is unknown. A kill loses only what was not yet recorded."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def last(self) -> Stint | None:
        return next(iter(self._select("ORDER BY number DESC LIMIT 1")), None)

    def every(self) -> list[Stint]:
        return self._select("ORDER BY number")

    def begin(self, duty: Duty, start: int, time_trusted: bool) -> None:
        with self._database.transaction() as database:
            database.execute("UPDATE stints SET finished = 1 WHERE finished = 0")
            row = (duty, min(max(start, 0), 2**32 - 1), time_trusted)
            database.execute("INSERT INTO stints VALUES (NULL, ?, ?, 0, ?, 0)", row)

    def extend(self, until: int, finished: bool = False) -> None:
        """The unfinished stint, if there is one."""
        with self._database.transaction() as database:
            database.execute(
                "UPDATE stints SET seconds = max(seconds, ? - start), finished = ? "
                "WHERE number = (SELECT max(number) FROM stints) AND finished = 0",
                (until, finished),
            )

    def unsent(self, epoch: int, limit: int) -> Effort:
        after = self._database.note(_SENT)
        stints = self._select("WHERE number > ? ORDER BY number LIMIT ?", after, limit)
        return Effort(epoch, after, tuple(stints))

    def mark_sent(self, through: int) -> None:
        if through != self._database.note(_SENT):
            self._database.set_note(_SENT, through)

    def resend_after(self, number: int) -> None:
        self.mark_sent(min(number, self._database.note(_SENT)))

    def _select(self, rest: str, *parameters: int) -> list[Stint]:
        with self._database.transaction() as database:
            rows = database.execute(f"SELECT {_COLUMNS} FROM stints {rest}", parameters)
            return [
                Stint(number, Duty(duty & 3), start, seconds, bool(trusted), bool(finished))
                for number, duty, start, seconds, trusted, finished in rows
            ]
