"""The smaller records, as pages and the API show them."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, select

from trapline_edge.telemetry.messages import Form, Outcome
from trapline_station.database.tables import corrections, rejects, reviews, wishes
from trapline_station.records.deployments import list_deployments
from trapline_station.records.privacy import Disclosure, Position
from trapline_station.records.seconds import from_clock, in_zone
from trapline_station.records.verdicts import Review

_OUTCOMES = {
    None: "waits for the camera",
    Outcome.SENT: "has come",
    Outcome.GONE: "is no longer on the camera",
    Outcome.MAY_SHOW_PERSON: "was withheld: it may show a person, which both the request and the "
    "camera's settings must allow",
    Outcome.FORBIDDEN: "was refused: the camera is set to send no pictures",
    Outcome.TOO_COSTLY: "is too large for the camera's daily budget",
}


@dataclass(frozen=True)
class DeploymentView:
    id: int | None
    label: str
    camera: str
    place: str
    position: Position
    zone: str
    start: datetime
    end: datetime | None


@dataclass(frozen=True)
class CorrectionView:
    id: int
    shift: int
    """Seconds that are added to the camera's clock."""
    first: datetime | None
    last: datetime | None
    author: str
    made: datetime
    undone: datetime | None


@dataclass(frozen=True)
class ReviewView:
    author: str
    made: datetime
    review: Review


@dataclass(frozen=True)
class WishView:
    form: str
    pending: bool
    outcome: str


@dataclass(frozen=True)
class RejectView:
    topic: str
    received: datetime
    cause: str
    payload: str
    """In hex."""


def list_placed(
    connection: Connection, disclosure: Disclosure, camera: str | None = None
) -> list[DeploymentView]:
    return [
        DeploymentView(
            each.id,
            each.label,
            each.camera,
            each.place,
            disclosure.position(each),
            each.zone,
            in_zone(each.start, each.time_zone),
            in_zone(each.end, each.time_zone) if each.end else None,
        )
        for each in list_deployments(connection, None if camera is None else [camera])
    ]


def list_corrections(connection: Connection, camera: str) -> list[CorrectionView]:
    query = select(corrections).filter_by(camera=camera).order_by(corrections.c.id.desc())
    return [
        CorrectionView(
            row.id,
            row.shift,
            None if row.first_camera_time is None else from_clock(row.first_camera_time),
            None if row.last_camera_time is None else from_clock(row.last_camera_time),
            row.author,
            in_zone(row.made),
            row.undone and in_zone(row.undone),
        )
        for row in connection.execute(query)
    ]


def list_reviews(connection: Connection, event: int) -> list[ReviewView]:
    rows = connection.execute(select(reviews).filter_by(event=event).order_by(reviews.c.id.desc()))
    return [
        ReviewView(r.author, in_zone(r.made), Review.model_validate_json(r.content)) for r in rows
    ]


def list_wishes(connection: Connection, event: int) -> list[WishView]:
    """The latest of each form."""
    rows = connection.execute(select(wishes).filter_by(event=event).order_by(wishes.c.id))
    latest = {Form(row.form).name.lower(): row.outcome for row in rows}
    return [WishView(form, outcome is None, _OUTCOMES[outcome]) for form, outcome in latest.items()]


def list_rejects(connection: Connection, limit: int) -> list[RejectView]:
    rows = connection.execute(select(rejects).order_by(rejects.c.id.desc()).limit(limit))
    return [RejectView(r.topic, in_zone(r.received), r.cause, bytes(r.payload).hex()) for r in rows]
