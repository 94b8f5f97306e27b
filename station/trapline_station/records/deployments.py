"""Where each camera stood, and when."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import tzinfo
from functools import cached_property

from sqlalchemy import Connection, select

from trapline_edge.times import parse_zone
from trapline_station.database.tables import deployments


@dataclass(frozen=True)
class Deployment:
    camera: str
    place: str
    latitude: float
    longitude: float
    zone: str
    start: int
    end: int | None
    """The first moment after it; None while it lasts."""
    id: int | None = None

    @cached_property
    def time_zone(self) -> tzinfo:
        return parse_zone(self.zone)

    @property
    def label(self) -> str:
        return f"{self.camera}-{self.id}"

    def covers(self, instant: int) -> bool:
        return self.start <= instant and (self.end is None or instant < self.end)


def list_deployments(
    connection: Connection, cameras: Collection[str] | None = None
) -> list[Deployment]:
    query = select(deployments).order_by(deployments.c.camera, deployments.c.start)
    if cameras is not None:
        query = query.where(deployments.c.camera.in_(cameras))
    return [Deployment(**row._asdict()) for row in connection.execute(query)]


def by_camera(listed: list[Deployment]) -> defaultdict[str, list[Deployment]]:
    grouped = defaultdict(list)
    for deployment in listed:
        grouped[deployment.camera].append(deployment)
    return grouped
