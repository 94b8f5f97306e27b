"""Keeping the database small and quick."""

from sqlalchemy import func, select

from trapline_station.database.store import Store
from trapline_station.database.tables import parts, rejects
from trapline_station.records.seconds import now

_REJECTS_KEPT = 10_000
_PART_LIFE = 7 * 86400


def tidy_up(store: Store) -> None:
    with store.write() as connection:
        newest = select(rejects.c.id).order_by(rejects.c.id.desc()).limit(_REJECTS_KEPT).subquery()
        oldest_kept = select(func.min(newest.c.id)).scalar_subquery()
        connection.execute(rejects.delete().where(rejects.c.id < oldest_kept))
        connection.execute(parts.delete().where(parts.c.received < now() - _PART_LIFE))
        if not store.is_shared:  # PostgreSQL keeps its own statistics
            connection.exec_driver_sql("PRAGMA analysis_limit = 2000")
            connection.exec_driver_sql("ANALYZE observations")
