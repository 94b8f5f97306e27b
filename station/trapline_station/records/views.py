"""Events as pages, the API and the exports show them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from sqlalchemy import Connection, select

from trapline_edge.taxonomy import Name, tidy
from trapline_edge.telemetry.documents import SightingDocument, describe_sightings
from trapline_edge.telemetry.messages import event_id, parse_event_id
from trapline_edge.telemetry.records import EVENT
from trapline_edge.values import Event, Kind
from trapline_labels.frames import kind_of
from trapline_station.database.tables import events, observations
from trapline_station.records.changes import NotFoundError
from trapline_station.records.deployments import Deployment, list_deployments
from trapline_station.records.naming import Names, list_taxa
from trapline_station.records.pictures import Picture, list_pictures
from trapline_station.records.privacy import Disclosure, Position
from trapline_station.records.seconds import from_clock, in_zone
from trapline_station.records.verdicts import Marks, Review, standing_reviews

_KINDS = ("blank", *(kind.word for kind in Kind))
_PAGE = 2000


@dataclass(frozen=True)
class Observed:
    """One species, or all people, or all vehicles. A discarded event has one of kind "blank"."""

    kind: str
    species: str | None
    scientific_name: str | None
    rank: str | None
    count: int
    confidence: float | None
    """The model's; None once a reviewer has said otherwise."""
    viewpoint: str | None

    @property
    def label(self) -> str:
        return self.species or self.kind


@dataclass(frozen=True)
class ShownBox:
    label: str
    kind: str
    box: list[float]
    """x, y, width and height, as shares of the frame."""
    confidence: float | None = None
    viewpoint: str | None = None
    marks: Marks | None = None


@dataclass(frozen=True)
class ShownPicture:
    id: int
    name: str
    is_crop: bool
    width: int
    height: int
    may_show_person: bool
    reviewed: bool
    boxes: list[ShownBox]


@dataclass(frozen=True)
class EventView:
    event_id: str
    camera: str
    deployment: str | None
    place: str | None
    position: Position | None
    time: datetime | None
    """Corrected, and in its deployment's zone."""
    camera_time: datetime | None
    badly_timed: bool
    duration: int
    frames: int
    received: datetime
    from_card: bool
    bundle: str
    observed: list[Observed]
    """As it now stands."""
    review: Review | None
    model: list[SightingDocument]
    """What the camera said, which no review changes."""
    pictures: list[ShownPicture]
    pictures_withheld: int


class Viewer:
    """For one reader, within one transaction."""

    def __init__(self, connection: Connection, disclosure: Disclosure) -> None:
        self._connection, self._disclosure = connection, disclosure
        self._names, self.taxa = Names(), list_taxa(connection)

    def find(self, identity: str) -> int:
        """The row's number for an event's id."""
        if parts := parse_event_id(identity.replace("\0", "")):
            key = dict(zip(("camera", "epoch", "sequence"), parts, strict=True))
            if number := self._connection.scalar(select(events.c.id).filter_by(**key)):
                return int(number)
        raise NotFoundError(f"there is no event {identity!r}")

    def every(self, reviewed_only: bool = False) -> Iterator[EventView]:
        """In the order that they arrived, a page in memory at a time."""
        query = select(observations.c.event).filter_by(ordinal=0).order_by(observations.c.event)
        query = query.filter_by(reviewed=True) if reviewed_only else query
        reached = 0
        while ids := self._connection.scalars(
            query.where(observations.c.event > reached).limit(_PAGE)
        ).all():
            yield from self.views(ids)
            reached = ids[-1]

    def views(self, ids: Sequence[int]) -> list[EventView]:
        connection, standing = self._connection, defaultdict(list)
        query = select(observations).where(observations.c.event.in_(ids))
        for row in connection.execute(query.order_by(*observations.primary_key)):
            standing[row.event].append(row)
        rows = connection.execute(select(events).where(events.c.id.in_(ids))).all()
        said = {row.id: (row, EVENT.validate_json(row.record)) for row in rows}
        self._names.load(
            connection,
            ((r.camera, e.bundle, seen.taxon) for r, e in said.values() for seen in e.sightings),
        )
        placed = {d.id: d for d in list_deployments(connection, {row.camera for row in rows})}
        reviews, pictures = standing_reviews(connection, ids), list_pictures(connection, ids)
        return [
            self._view(
                *said[number],
                standing[number],
                placed.get(standing[number][0].deployment),
                reviews.get(number),
                pictures.get(number, []),
            )
            for number in ids
        ]

    def _view(
        self,
        row: Any,
        event: Event,
        standing: list[Any],
        deployment: Deployment | None,
        review: Review | None,
        pictures: list[Picture],
    ) -> EventView:
        first, kinds = standing[0], {each.kind for each in standing}
        shown = [p for p in pictures if self._disclosure.people or not p.is_private(kinds, review)]
        local = first.local_time
        model = describe_sightings(event, partial(self._names.get, row.camera))
        return EventView(
            event_id=event_id(row.camera, row.epoch, row.sequence),
            camera=row.camera,
            deployment=deployment.label if deployment else None,
            place=deployment.place if deployment else None,
            position=self._disclosure.position(deployment) if deployment else None,
            time=None if local is None else from_clock(local, first.utc_offset),
            camera_time=event.time,
            badly_timed=first.badly_timed,
            duration=event.duration,
            frames=event.frames,
            received=in_zone(row.received),
            from_card=row.from_card,
            bundle=event.bundle,
            observed=list(map(self._observed, standing)),
            review=review,
            model=model,
            pictures=[self._picture(each, model, review) for each in shown],
            pictures_withheld=len(pictures) - len(shown),
        )

    def _observed(self, row: Any) -> Observed:
        name: Name | None = self.taxa.get(row.species)
        latin, rank = (name.scientific_name or None, name.rank) if name else (None, None)
        confidence = row.confidence and round(row.confidence, 2)
        count = row._mapping["count"]  # a row's own `count` is a tuple's method
        return Observed(
            _KINDS[row.kind], row.species, latin, rank, count, confidence, row.viewpoint
        )

    def _picture(
        self, picture: Picture, model: list[SightingDocument], review: Review | None
    ) -> ShownPicture:
        looked_at = review is not None and picture.id in review.pictures
        if review and (review.verdict == "discard" or (looked_at and review.sightings)):
            boxes = [
                ShownBox(
                    seen.species,
                    kind_of(seen.species).word,
                    each.box.rounded(4),
                    None,
                    seen.viewpoint,
                    each.marks,
                )
                for each in review.boxes
                if each.picture == picture.id and (seen := review.sightings[each.sighting])
            ]
        else:
            sure = {tidy(each.species or each.kind): each.confidence for each in model}
            boxes = [
                ShownBox(mark.label, mark.kind.word, mark.box.rounded(4), sure.get(mark.label))
                for mark in picture.marks
            ]
        facts = (picture.id, picture.name, picture.is_crop, picture.width, picture.height)
        return ShownPicture(*facts, picture.may_show_person, looked_at, boxes)
