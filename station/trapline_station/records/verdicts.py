"""What a person says of an event. It stands beside the model's answer, and never in its place."""

from collections.abc import Collection
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, model_validator
from sqlalchemy import Connection, select

from trapline_edge.bundle.manifest import TraitName
from trapline_edge.taxonomy import tidy
from trapline_edge.toml_files import Strict
from trapline_edge.values import Box
from trapline_edge.viewpoints import Viewpoint
from trapline_station.database.tables import reviews


def _name(text: str) -> str:
    if not (name := tidy(text)):
        raise ValueError("a species needs a name")
    return name


def _inside(box: Box) -> Box:
    x, y, width, height = box
    if not (min(x, y) >= 0 and min(width, height) > 0 and max(x + width, y + height) <= 1.0001):
        raise ValueError("a box must have an area, and lie inside its picture")
    return box


InsideBox = Annotated[Box, AfterValidator(_inside)]


class Seen(Strict):
    species: Annotated[str, Field(max_length=100), AfterValidator(_name)]
    """A name, or "animal", "person" or "vehicle"."""
    count: Annotated[int, Field(ge=1, le=10**9)] = 1
    viewpoint: Viewpoint | None = None


class MarkedPart(Strict):
    name: Annotated[TraitName, AfterValidator(tidy)]
    box: InsideBox


class Marks(Strict):
    """Of one animal. None is for what the reviewer did not say."""

    interest: bool | None = None
    census: bool | None = None
    region: InsideBox | None = None
    angle: Annotated[float, Field(ge=-360, le=360)] | None = None
    """Degrees clockwise from upright."""
    parts: Annotated[tuple[MarkedPart, ...], Field(max_length=100)] = ()


class Outline(Strict):
    picture: int
    sighting: Annotated[int, Field(ge=0)]
    """Its place in `sightings`."""
    box: InsideBox
    marks: Marks = Marks()


class Review(Strict):
    verdict: Literal["keep", "discard", "withdraw"]
    sightings: Annotated[tuple[Seen, ...], Field(max_length=100)] = ()
    """For "keep". With none, the model's are confirmed."""
    pictures: Annotated[tuple[int, ...], Field(max_length=1000)] = ()
    """Those that the reviewer looked at. All their boxes are in `boxes`."""
    boxes: Annotated[tuple[Outline, ...], Field(max_length=5000)] = ()

    @model_validator(mode="after")
    def _check(self) -> "Review":
        if self.verdict != "keep" and (self.sightings or self.boxes):
            raise ValueError("only an event that is kept has sightings and boxes")
        for each in self.boxes:
            if each.sighting >= len(self.sightings) or each.picture not in self.pictures:
                raise ValueError("a box must belong to one of the review's sightings and pictures")
        return self


def standing_reviews(connection: Connection, events: Collection[int]) -> dict[int, Review]:
    query = select(reviews.c.event, reviews.c.content).where(reviews.c.event.in_(events))
    latest = {row.event: row.content for row in connection.execute(query.order_by(reviews.c.id))}
    parsed = {event: Review.model_validate_json(text) for event, text in latest.items()}
    return {event: review for event, review in parsed.items() if review.verdict != "withdraw"}
