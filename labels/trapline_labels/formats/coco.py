"""COCO Camera Traps, and plain COCO."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from trapline_edge.errors import TraplineError
from trapline_edge.taxonomy import tidy
from trapline_edge.values import Box
from trapline_labels.frames import (
    Annotation,
    LabelledFrame,
    frame_of,
    in_shares,
    split_of,
    truth_of,
)


class _Record(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class _Image(_Record):
    id: str
    file_name: str
    width: float | None = None
    height: float | None = None
    location: str | None = None
    seq_id: str | None = None
    split: str | None = None
    review_flag: str | None = None


class _Annotation(_Record):
    image_id: str
    category_id: int
    bbox: tuple[float, float, float, float] | tuple[()] | None = None
    bbox_relative: Box | None = None
    viewpoint: str | None = None
    interest: Any = None
    attributes: dict[str, Any] = {}


class _Category(_Record):
    id: int
    name: str


class _File(_Record):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def read_coco(content: object, root: Path) -> list[LabelledFrame]:
    file = _File.model_validate(content)
    names = {category.id: category.name for category in file.categories}
    by_image = defaultdict(list)
    for annotation in file.annotations:
        if annotation.category_id not in names:
            raise TraplineError(f"category {annotation.category_id} is used but not defined")
        by_image[annotation.image_id].append(annotation)
    # Where empties are labelled as such, a frame with no label is not known to be one.
    marks_empties = len(frame_of(root, map(Annotation, names.values())).annotations) < len(names)
    return [
        frame_of(
            root / image.file_name.replace("\\", "/"),
            (
                Annotation(
                    names[each.category_id],
                    _box(each, image),
                    each.viewpoint,
                    truth_of(each.interest),
                    {tidy(key): str(value) for key, value in each.attributes.items()},
                )
                for each in by_image[image.id]
            ),
            camera=image.location,
            burst=image.seq_id,
            split=split_of(image.split),
            flagged=bool(image.review_flag),
        )
        for image in file.images
        if image.id in by_image or not marks_empties
    ]


def _box(annotation: _Annotation, image: _Image) -> Box | None:
    if not annotation.bbox:
        return annotation.bbox_relative
    if not (image.width and image.height):
        raise TraplineError(f"{image.file_name} has a box, but no width and height")
    return in_shares(*annotation.bbox, (image.width, image.height))
