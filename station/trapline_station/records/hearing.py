"""Whether the station itself is listening. While it is not, a camera's silence means nothing."""

from sqlalchemy import Connection, select

from trapline_station.database.store import insert
from trapline_station.database.tables import station
from trapline_station.records.seconds import now

PULSE = 10
"""Seconds between a worker's notes."""
_SINCE, _LATEST = "listening_since", "listening_at"


def note_listening(connection: Connection, anew: bool) -> None:
    statement = insert(connection, station)
    changed = {"value": statement.excluded.value}
    rows = [{"name": name, "value": str(now())} for name in (_LATEST, _SINCE)[: 1 + anew]]
    connection.execute(statement.on_conflict_do_update(index_elements=["name"], set_=changed), rows)


def listening_since(connection: Connection) -> int | None:
    notes = {row.name: row.value for row in connection.execute(select(station))}
    return int(notes[_SINCE]) if now() - int(notes.get(_LATEST, 0)) <= 3 * PULSE else None
