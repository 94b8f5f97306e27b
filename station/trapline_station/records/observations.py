"""Each event as it now stands: named, reviewed, corrected for its clock and placed.

These rows are only derived, which is why any review, correction or deployment can be taken back.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, select

from trapline_edge.taxonomy import tidy
from trapline_edge.telemetry.records import EVENT
from trapline_edge.times import zoned
from trapline_edge.values import Event, Kind
from trapline_labels.frames import UNNAMED, kind_of
from trapline_station.database.store import pages, touch_cameras
from trapline_station.database.tables import corrections, events, observations
from trapline_station.records.deployments import Deployment, by_camera, list_deployments
from trapline_station.records.naming import Names
from trapline_station.records.seconds import from_clock, in_zone, offset_of, on_clock
from trapline_station.records.verdicts import Review, standing_reviews

DISCARDED = 0
"""As a kind."""
_tidy = lru_cache(maxsize=10_000)(tidy)


class Stored(NamedTuple):
    id: int
    camera: str
    received: int
    from_card: bool
    event: Event


def derive(
    connection: Connection,
    stored: Sequence[Stored],
    names: Names,
    reviews: dict[int, Review] | None = None,
) -> list[dict[str, Any]]:
    """Writes the observations of events that have none, and returns them."""
    cameras = {each.camera for each in stored}
    placed, shifts = by_camera(list_deployments(connection, cameras)), defaultdict(list)
    in_force = select(corrections).where(corrections.c.undone.is_(None))
    for row in connection.execute(in_force.order_by(corrections.c.id.desc())):
        shifts[row.camera].append(row)
    keys = ((s.camera, s.event.bundle, seen.taxon) for s in stored for seen in s.event.sightings)
    names.load(connection, keys)
    rows = []
    for each in stored:
        review = reviews.get(each.id) if reviews else None
        common = _timing(each, shifts[each.camera], placed[each.camera])
        common |= {"event": each.id, "camera": each.camera, "reviewed": review is not None}
        for ordinal, subject in enumerate(_subjects(each, names, review)):
            rows.append(common | subject | {"ordinal": ordinal})
    if rows:
        connection.execute(observations.insert(), rows)
    return rows


def rederive(
    connection: Connection, which: ColumnElement[bool], names: Names | None = None
) -> list[dict[str, Any]]:
    """Of the events that `which` selects, whose cameras are locked. Returns the last page."""
    rows: list[dict[str, Any]] = []
    for page in pages(connection.scalars(select(events.c.id).where(which)).all(), 2000):
        stored = read_events(connection, page)
        connection.execute(observations.delete().where(observations.c.event.in_(page)))
        rows = derive(connection, stored, names or Names(), standing_reviews(connection, page))
        touch_cameras(connection, {each.camera for each in stored})
    return rows


def read_events(connection: Connection, ids: Collection[int]) -> list[Stored]:
    columns = events.c["id", "camera", "received", "from_card", "record"]
    rows = connection.execute(select(*columns).where(events.c.id.in_(ids)))
    return [Stored(*row[:-1], EVENT.validate_json(row.record)) for row in rows]  # type: ignore[call-arg]


def _subjects(stored: Stored, names: Names, review: Review | None) -> Iterator[dict[str, Any]]:
    blank = {"species": None, "awaits_name": False, "confidence": None, "viewpoint": None}
    if review and review.verdict == "discard":
        yield blank | {"kind": DISCARDED, "count": 0}
    elif review and review.sightings:
        for seen in review.sightings:
            kind = kind_of(seen.species)
            species = seen.species if kind is Kind.ANIMAL and seen.species not in UNNAMED else None
            said = {"species": species, "count": seen.count, "viewpoint": seen.viewpoint}
            yield blank | said | {"kind": int(kind)}
    else:
        for each in stored.event.sightings:
            name = names.get(stored.camera, stored.event.bundle, each.taxon)
            yield blank | {
                "kind": int(each.kind),
                "species": _tidy(name.name) if name else None,
                "awaits_name": bool(each.taxon) and not name,
                "count": each.count,
                "confidence": each.confidence,
                "viewpoint": each.viewpoint,
            }


def _timing(stored: Stored, shifts: Sequence[Any], placed: Sequence[Deployment]) -> dict[str, Any]:
    event, deployment = stored.event, None
    local = offset = None
    trusted = bool(event.time) and event.time_trusted
    if event.time:
        local, offset = on_clock(event.time), offset_of(event.time)
        if correction := next((each for each in shifts if _applies(each, local)), None):
            local, trusted = local + correction.shift, True
    if trusted and local is not None:
        for candidate in placed:
            instant = int(zoned(from_clock(local, offset), candidate.time_zone).timestamp())
            if candidate.covers(instant):
                there = in_zone(instant, candidate.time_zone)
                deployment, local, offset = candidate, on_clock(there), offset_of(there)
                break
    elif stored.from_card:  # it could be from any, unless there is only one
        deployment = placed[0] if len(placed) == 1 else None
    else:
        deployment = next((each for each in placed if each.covers(stored.received)), None)
    return {
        "deployment": deployment and deployment.id,
        "local_time": local,
        "utc_offset": offset,
        "duration": event.duration,
        "badly_timed": not trusted,
    }


def _applies(correction: Any, camera_time: int) -> bool:
    first, last = correction.first_camera_time, correction.last_camera_time
    return (first is None or first <= camera_time) and (last is None or camera_time <= last)
