"""COCO Camera Traps files."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from trapline_edge.errors import TraplineError, explain
from trapline_edge.values import Box, Kind

_EMPTY = "empty"
_KINDS = {"human": Kind.PERSON, "person": Kind.PERSON, "vehicle": Kind.VEHICLE}


@dataclass(frozen=True)
class Annotation:
    category: str
    box: Box | None = None

    @property
    def kind(self) -> Kind:
        return _KINDS.get(self.category, Kind.ANIMAL)


@dataclass(frozen=True)
class LabelledFrame:
    path: Path
    annotations: tuple[Annotation, ...]
    """Empty when the frame is."""
    camera: str | None = None
    burst: str | None = None
    split: str | None = None
    flagged: bool = False
    """Whether its boxes are known to be incomplete."""

    @property
    def boxes(self) -> list[Box]:
        return [annotation.box for annotation in self.annotations if annotation.box]

    @property
    def fully_boxed(self) -> bool:
        return not self.flagged and len(self.boxes) == len(self.annotations)


class _Image(BaseModel):
    id: str | int
    file_name: str
    width: int
    height: int
    location: str | int | None = None
    seq_id: str | None = None
    split: str | None = None
    review_flag: str | None = None


class _Annotation(BaseModel):
    image_id: str | int
    category_id: int
    bbox: tuple[float, float, float, float] | None = None


class _Category(BaseModel):
    id: int
    name: str


class _File(BaseModel):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def read_coco(path: Path) -> list[LabelledFrame]:
    """The frames of one file. File names are relative to its folder."""
    try:
        content = _File.model_validate_json(path.read_text("utf-8-sig"))
    except ValidationError as error:
        raise TraplineError(f"{path} is not COCO Camera Traps: {explain(error)}") from error
    names = {category.id: category.name for category in content.categories}
    by_image = defaultdict(list)
    for annotation in content.annotations:
        if annotation.category_id not in names:
            raise TraplineError(f"{path}: category {annotation.category_id} is not defined")
        by_image[annotation.image_id].append(annotation)
    return [
        LabelledFrame(
            path=path.parent / image.file_name,
            annotations=tuple(
                Annotation(names[annotation.category_id], _box(annotation, image))
                for annotation in by_image[image.id]
                if names[annotation.category_id] != _EMPTY
            ),
            camera=None if image.location is None else str(image.location),
            burst=image.seq_id,
            split=image.split,
            flagged=image.review_flag is not None,
        )
        for image in content.images
        if image.id in by_image  # a frame that nobody labelled is not known to be empty
    ]


def _box(annotation: _Annotation, image: _Image) -> Box | None:
    if annotation.bbox is None:
        return None
    x, y, width, height = annotation.bbox
    return Box(x / image.width, y / image.height, width / image.width, height / image.height)
