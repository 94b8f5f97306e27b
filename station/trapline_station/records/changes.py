"""What an admin can change. Each change derives again the observations that it touches."""

import secrets
from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import datetime
from itertools import pairwise

from sqlalchemy import Connection, Table, select

from trapline_edge.errors import TraplineError
from trapline_edge.taxonomy import Name, tidy
from trapline_edge.telemetry.messages import Form
from trapline_edge.values import Kind
from trapline_labels.frames import UNNAMED, kind_of
from trapline_station.database import tables
from trapline_station.database.store import lock_cameras, pages, touch_cameras
from trapline_station.database.tables import corrections, deployments, events, pictures, wishes
from trapline_station.records.deployments import Deployment, list_deployments
from trapline_station.records.naming import add_taxa, list_taxa
from trapline_station.records.observations import rederive
from trapline_station.records.seconds import now, on_clock
from trapline_station.records.verdicts import Review


class NotFoundError(TraplineError):
    pass


def save_deployments(connection: Connection, given: Sequence[tuple[str, Deployment]]) -> int:
    """All or none. One replaces that with its id, or else with its camera and start.

    Each comes with where it was written, for a complaint. Returns how many changed.
    """
    cameras = {each.camera for _, each in given}
    cameras |= {_camera_of(connection, deployments, each.id) for _, each in given if each.id}
    lock_cameras(connection, cameras)
    known = {each.id: each for each in list_deployments(connection, cameras)}
    same = {(each.camera, each.start): each.id for each in known.values()}
    new = [(at, replace(d, id=d.id or same.get((d.camera, d.start)))) for at, d in given]
    replaced = {each.id for _, each in new}
    kept = [
        (f"the one at {each.place}", each) for each in known.values() if each.id not in replaced
    ]
    ordered = sorted(new + kept, key=lambda pair: (pair[1].camera, pair[1].start))
    for (here, earlier), (there, later) in pairwise(ordered):
        if earlier.camera == later.camera and earlier.covers(later.start):
            raise TraplineError(
                f"{later.camera} cannot be in two places at once: {here} overlaps {there}"
            )
    changed = [each for _, each in new if each != known.get(each.id)]
    for each in changed:
        values = {name: value for name, value in asdict(each).items() if name != "id"}
        change = deployments.update().filter_by(id=each.id) if each.id else deployments.insert()
        connection.execute(change.values(values))
    moved = {each.camera for each in changed} | {known[d.id].camera for d in changed if d.id}
    _rederive_cameras(connection, moved)
    return len(changed)


def delete_deployment(connection: Connection, number: int) -> None:
    lock_cameras(connection, cameras := {_camera_of(connection, deployments, number)})
    connection.execute(deployments.delete().filter_by(id=number))
    _rederive_cameras(connection, cameras)


def correct_clock(
    connection: Connection,
    camera: str,
    showed: datetime,
    really: datetime,
    between: tuple[datetime | None, datetime | None],
    author: str,
) -> int:
    """For events whose time on its clock lies `between`. The latest that applies counts."""
    if not connection.scalar(select(tables.cameras.c.name).filter_by(name=camera)):
        raise NotFoundError(f"there is no camera {camera!r}")
    first, last = (on_clock(each) if each else None for each in between)
    if first is not None and last is not None and last < first:
        raise TraplineError("the correction ends before it starts")
    lock_cameras(connection, [camera])
    added = corrections.insert().values(
        camera=camera,
        shift=on_clock(really) - on_clock(showed),
        first_camera_time=first,
        last_camera_time=last,
        author=author,
        made=now(),
    )
    number: int = connection.execute(added.returning(corrections.c.id)).scalar_one()
    _rederive_cameras(connection, {camera})
    return number


def undo_correction(connection: Connection, number: int) -> None:
    lock_cameras(connection, cameras := {_camera_of(connection, corrections, number)})
    connection.execute(corrections.update().filter_by(id=number, undone=None).values(undone=now()))
    _rederive_cameras(connection, cameras)


def add_review(connection: Connection, event: int, review: Review, author: str) -> None:
    lock_cameras(connection, [_camera_of(connection, events, event)])
    own = connection.scalars(select(pictures.c.id).filter_by(event=event))
    if not set(review.pictures) <= set(own):
        raise TraplineError("the review names a picture that is not this event's")
    common = {tidy(each.scientific_name): name for name, each in list_taxa(connection).items()}
    sightings = tuple(
        each.model_copy(update={"species": common.get(each.species, each.species)})
        for each in review.sightings
    )
    species = {each.species for each in sightings if kind_of(each.species) is Kind.ANIMAL}
    if species := species - UNNAMED:
        add_taxa(connection, [Name(name=name[:100]) for name in species])
    content = review.model_copy(update={"sightings": sightings}).model_dump_json()
    row = {"event": event, "author": author, "made": now(), "content": content}
    connection.execute(tables.reviews.insert(), row)
    rederive(connection, events.c.id == event)
    connection.execute(tables.studies.update().filter_by(event=event).values(waiting=True))


def ask_for_picture(
    connection: Connection, event: int, form: Form, people: bool, author: str
) -> None:
    lock_cameras(connection, [camera := _camera_of(connection, events, event)])
    connection.execute(wishes.delete().filter_by(event=event, form=int(form), outcome=None))
    wish = {"event": event, "camera": camera, "form": int(form), "people": people}
    connection.execute(
        wishes.insert(), wish | {"ticket": ticket(), "author": author, "made": now()}
    )
    connection.execute(tables.cameras.update().filter_by(name=camera).values(wishes_changed=True))


def ticket() -> int:
    """Random, so that a restored database does not issue one that a camera has answered."""
    return secrets.randbits(28)


def _camera_of(connection: Connection, table: Table, number: int) -> str:
    if not (camera := connection.scalar(select(table.c.camera).filter_by(id=number))):
        raise NotFoundError(f"there is no {table.name.removesuffix('s')} {number}")
    return str(camera)


def _rederive_cameras(connection: Connection, cameras: set[str]) -> None:
    for page in pages(cameras, 5000):
        rederive(connection, events.c.camera.in_(page))
    touch_cameras(connection, cameras)
