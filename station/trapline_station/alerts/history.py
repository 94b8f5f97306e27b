"""Alerts as people and webhooks read them."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, select, true

from trapline_edge.telemetry.messages import event_id
from trapline_station.database.tables import alerts, events
from trapline_station.records.seconds import in_zone


@dataclass(frozen=True)
class AlertView:
    id: int
    camera: str
    subject: str
    """One of person, vehicle, silence and battery, or a species."""
    text: str
    made: datetime
    event_id: str | None
    """None for a preview whose event has not come."""
    repeats: int
    """More of the same that followed, and raised no alert."""


def list_alerts(
    connection: Connection, limit: int, which: ColumnElement[bool] | None = None
) -> list[AlertView]:
    """Newest first."""
    query = select(alerts, events.c.epoch, events.c.sequence).where(
        true() if which is None else which
    )
    query = query.outerjoin(events, events.c.id == alerts.c.event)
    return [
        AlertView(
            row.id,
            row.camera,
            row.subject,
            row.text,
            in_zone(row.made),
            row.sequence and event_id(row.camera, row.epoch, row.sequence),
            row.repeats,
        )
        for row in connection.execute(query.order_by(alerts.c.id.desc()).limit(limit))
    ]
