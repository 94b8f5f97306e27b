"""COCO Camera Traps, and plain COCO."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    FiniteFloat,
    TypeAdapter,
    model_validator,
)

from trapline_edge.bundle.manifest import TraitName
from trapline_edge.errors import TraplineError
from trapline_edge.geometry import turn_of
from trapline_edge.taxonomy import tidy
from trapline_edge.values import BodyPart, Box
from trapline_labels.frames import (
    Annotation,
    LabelledFrame,
    frame_of,
    in_shares,
    split_of,
    truth_of,
)

_Pixels = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
_POLYGONS = TypeAdapter(list[list[float]])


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
    has_animal: bool | None = None


class _Part(_Record):
    name: Annotated[TraitName, BeforeValidator(lambda name: tidy(str(name or "")))]
    bbox: _Pixels


class _Annotation(_Record):
    image_id: str
    category_id: int
    bbox: tuple[float, float, float, float] | tuple[()] | None = None
    bbox_relative: Box | None = None
    viewpoint: str | None = None
    interest: Any = None
    census: Any = None
    census_region: _Pixels | None = None
    turned_box: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat] | None = None
    parts: list[_Part] | None = None
    segmentation: Any = None
    individual: str | None = None
    attributes: dict[str, Any] = {}


class _Category(_Record):
    id: int
    name: str


class _File(_Record):
    images: list[_Image]
    annotations: list[_Annotation] = []
    categories: list[_Category] = []

    @model_validator(mode="after")
    def _check_labelled(self) -> "_File":
        flagged = any(image.has_animal is not None for image in self.images)
        if not flagged and (lacking := {"annotations", "categories"} - self.model_fields_set):
            raise ValueError(f"it has no {min(lacking)}")
        return self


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
            [_annotation(names[each.category_id], each, image) for each in by_image[image.id]]
            or [Annotation("animal")] * bool(image.has_animal),
            camera=image.location,
            burst=image.seq_id,
            split=split_of(image.split),
            flagged=bool(image.review_flag),
        )
        for image in file.images
        if image.id in by_image or not marks_empties or image.has_animal is not None
    ]


def _annotation(name: str, given: _Annotation, image: _Image) -> Annotation:
    attributes = {tidy(key): str(value) for key, value in given.attributes.items()}
    annotation = Annotation(
        name,
        given.bbox_relative,
        given.viewpoint or attributes.get("viewpoint"),
        truth_of(attributes.get("interest") if given.interest is None else given.interest),
        attributes,
        census=truth_of(attributes.get("census") if given.census is None else given.census),
        individual=given.individual or attributes.get("individual"),
    )
    if not given.bbox:
        return annotation
    if not (image.width and image.height):
        raise TraplineError(f"{image.file_name} has a box, but no width and height")
    size = image.width, image.height
    parts = (BodyPart(part.name, in_shares(*part.bbox, size)) for part in given.parts or ())
    polygons = given.segmentation if isinstance(given.segmentation, list) else []
    polygons = [each for each in polygons if isinstance(each, list) and len(each) % 2 == 0]
    return replace(
        annotation,
        box=in_shares(*given.bbox, size),
        region=given.census_region and in_shares(*given.census_region, size),
        turn=given.turned_box and turn_of(given.turned_box, (round(size[0]), round(size[1]))),
        parts=None if given.parts is None else tuple(parts),
        outline=tuple(
            tuple(value / size[axis % 2] for axis, value in enumerate(polygon))
            for polygon in _POLYGONS.validate_python(polygons)
        ),
    )
