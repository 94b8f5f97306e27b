"""Pictures of events, and who may see them."""

import io
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from PIL import Image
from pydantic import TypeAdapter
from sqlalchemy import Connection, select

from trapline_edge.capture.picture import reading
from trapline_edge.taxonomy import Name, tidy
from trapline_edge.telemetry.messages import Mark
from trapline_edge.values import Box, Kind
from trapline_station.database.tables import pictures, studies
from trapline_station.records.verdicts import Review

_MOST_PIXELS = 4_000_000


@dataclass(frozen=True)
class NamedMark:
    """By name, since a card's results and its camera may number their taxa differently."""

    kind: Kind
    label: str
    box: Box

    @classmethod
    def of(cls, mark: Mark, name: Name | None) -> "NamedMark":
        return cls(mark.kind, tidy(name.name) if name else mark.kind.word, mark.box)


_MARKS = TypeAdapter(tuple[NamedMark, ...])


@dataclass(frozen=True)
class Picture:
    id: int
    event: int
    name: str
    is_crop: bool
    width: int
    height: int
    may_show_person: bool
    marks: tuple[NamedMark, ...]

    def is_private(self, kinds: Collection[int], review: Review | None) -> bool:
        """`kinds` are its event's. Only a reviewer who has looked at it can clear it."""
        cleared = review is not None and self.id in review.pictures
        return Kind.PERSON in kinds or (self.may_show_person and not cleared)


@dataclass(frozen=True)
class StudyView:
    """The view of one animal that its camera chose to identify it by."""

    track: int
    label: str
    viewpoint: str | None
    picture: str | None
    """Its name among the event's pictures."""
    embedding: str | None
    """Packed, in hex."""


def add_picture(
    connection: Connection,
    event: int,
    name: str,
    jpeg: bytes,
    marks: Sequence[NamedMark],
    may_show_person: bool,
    is_crop: bool = False,
) -> bool:
    """False if the event has it already. Raises UnreadableError."""
    if connection.scalar(select(pictures.c.id).filter_by(event=event, name=name)):
        return False
    with reading(), Image.open(io.BytesIO(jpeg), formats=["JPEG"]) as image:
        if image.width * image.height > _MOST_PIXELS:
            raise ValueError("it is too large")
        image.load()
    size = {"width": image.width, "height": image.height}
    person = may_show_person or any(mark.kind is Kind.PERSON for mark in marks)
    row = {"event": event, "name": name, "is_crop": is_crop, "may_show_person": person} | size
    marked = _MARKS.dump_json(tuple(marks)).decode()
    connection.execute(pictures.insert(), row | {"marks": marked, "jpeg": jpeg})
    return True


def list_pictures(connection: Connection, events: Collection[int]) -> dict[int, list[Picture]]:
    """Without their pixels. Whole frames come before crops."""
    columns = [column for column in pictures.c if column.name != "jpeg"]
    query = select(*columns).where(pictures.c.event.in_(events))
    listed = defaultdict(list)
    for row in connection.execute(query.order_by(pictures.c.is_crop, pictures.c.id)).mappings():
        values: dict[str, Any] = dict(row) | {"marks": _MARKS.validate_json(row["marks"])}
        listed[row["event"]].append(Picture(**values))
    return listed


def crop_name(track: int) -> str:
    return f"track {track}"


def list_studies(connection: Connection, event: int) -> list[StudyView]:
    rows = connection.execute(select(studies).filter_by(event=event).order_by(studies.c.track))
    return [
        StudyView(
            row.track,
            row.label,
            row.viewpoint,
            None if row.embedding else crop_name(row.track),
            row.embedding and bytes(row.embedding).hex(),
        )
        for row in rows
    ]


def read_jpeg(connection: Connection, picture: int) -> bytes:
    return bytes(connection.execute(select(pictures.c.jpeg).filter_by(id=picture)).scalar_one())
