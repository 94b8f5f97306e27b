"""Delivering alerts. One stays owed to a destination until that has taken it."""

import logging
import time
from collections.abc import Sequence

from sqlalchemy import select

from trapline_station.alerts.destinations import Destination
from trapline_station.alerts.history import list_alerts
from trapline_station.database.store import Store
from trapline_station.database.tables import alerts, deliveries

_log = logging.getLogger(__name__)

_MOST = 1000
_FIRST_RETRY, _LONGEST_RETRY = 2.0, 900.0


def queue_alerts(store: Store, destinations: Sequence[Destination]) -> None:
    """For the destinations of today, so that one added later gets no old news."""
    new = select(alerts.c.id).filter_by(queued=False).limit(_MOST)
    with store.read() as connection:
        if not connection.scalar(new):
            return
    with store.write() as connection:
        numbers = connection.scalars(new.with_for_update()).all()
        if owed := [{"destination": d.key, "alert": n} for d in destinations for n in numbers]:
            connection.execute(deliveries.insert(), owed)
        connection.execute(alerts.update().where(alerts.c.id.in_(numbers)), {"queued": True})


class Messenger:
    """One for each destination, so that one which hangs delays no other."""

    def __init__(self, store: Store, destination: Destination, spacing: float) -> None:
        self._store, self._destination, self._spacing = store, destination, spacing
        self._not_before, self._retry = 0.0, _FIRST_RETRY

    def deliver(self) -> None:
        """All that is owed, as one message."""
        if time.monotonic() < self._not_before:
            return
        mine = deliveries.c.destination == self._destination.key
        with self._store.read() as connection:
            numbers = (
                select(deliveries.c.alert).where(mine).order_by(deliveries.c.alert).limit(_MOST)
            )
            owed = list_alerts(connection, _MOST, alerts.c.id.in_(numbers))[::-1]
        if not owed:
            return
        if self._destination.send(owed):
            with self._store.write() as connection:
                sent = deliveries.c.alert.in_([each.id for each in owed])
                connection.execute(deliveries.delete().where(mine, sent))
            self._not_before, self._retry = time.monotonic() + self._spacing, _FIRST_RETRY
        else:
            _log.warning("Alerts wait, because %s did not take them.", self._destination.name)
            self._not_before = time.monotonic() + self._retry
            self._retry = min(2 * self._retry, _LONGEST_RETRY)
