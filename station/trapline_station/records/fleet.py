"""Each camera at a glance."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, cast

from sqlalchemy import Connection, func, select

from trapline_edge.telemetry import wire
from trapline_edge.telemetry.documents import HealthDocument, describe_health
from trapline_edge.telemetry.messages import Heartbeat
from trapline_station.database.tables import cameras, losses
from trapline_station.records.deployments import Deployment, by_camera, list_deployments
from trapline_station.records.privacy import Disclosure, Position
from trapline_station.records.seconds import in_zone, now


@dataclass(frozen=True)
class CameraView:
    name: str
    state: str
    """One of silent (it missed its contact), faulty, well, unheard and retrieved."""
    place: str | None
    position: Position | None
    last_heard: datetime | None
    due: datetime | None
    health: HealthDocument | None
    events: int
    events_gone: int
    """That it no longer had when they were asked for."""
    messages_rejected: int


_URGENCY = ("silent", "faulty", "well", "unheard", "retrieved")


def list_cameras(
    connection: Connection, disclosure: Disclosure, only: str | None = None
) -> list[CameraView]:
    """Those that need a visit come first."""
    placed = by_camera(list_deployments(connection, None if only is None else [only]))
    lost = func.sum(losses.c.last - losses.c.first + 1)
    rows = connection.execute(select(losses.c.camera, lost).group_by(losses.c.camera))
    gone = {camera: int(count) for camera, count in rows}
    query = select(cameras) if only is None else select(cameras).filter_by(name=only)
    views = [
        _view(row, current(placed[row.name]), disclosure, gone.get(row.name, 0))
        for row in connection.execute(query)
    ]
    return sorted(views, key=lambda view: (_URGENCY.index(view.state), view.name))


def current(placed: list[Deployment]) -> Deployment | None:
    """The latest that has begun, or else the first."""
    begun = [each for each in placed if each.start <= now()]
    return begun[-1] if begun else next(iter(placed), None)


def is_retrieved(deployment: Deployment | None) -> bool:
    return bool(deployment and deployment.end and deployment.end <= now())


def _view(row: Any, deployment: Deployment | None, disclosure: Disclosure, gone: int) -> CameraView:
    health = row.heartbeat and describe_health(
        row.name, cast(Heartbeat, wire.decode(row.heartbeat))
    )
    if is_retrieved(deployment):
        state = "retrieved"
    elif row.silent:
        state = "silent"
    elif row.battery_low or (health and health.faults):
        state = "faulty"
    else:
        state = "well" if row.last_heard else "unheard"
    return CameraView(
        name=row.name,
        state=state,
        place=deployment.place if deployment else None,
        position=disclosure.position(deployment) if deployment else None,
        last_heard=row.last_heard and in_zone(row.last_heard),
        due=row.due and in_zone(row.due),
        health=health,
        events=row.events,
        events_gone=gone,
        messages_rejected=row.rejected,
    )
