"""MegaDetector batch JSON, from any program: as results to score, or as model-made labels."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import BaseModel, ConfigDict

from trapline_edge.capture.metadata import parse_time
from trapline_edge.errors import TraplineError
from trapline_edge.taxonomy import tidy
from trapline_edge.values import Box, Detection, Kind
from trapline_edge.viewpoints import VIEWPOINTS
from trapline_labels.frames import Annotation, LabelledFrame, frame_of, kind_of

_USUAL_THRESHOLD = 0.2
_SURE_NAME = 0.65


class _Record(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class _Detection(_Record):
    category: str
    conf: float
    bbox: Box
    classifications: list[tuple[str, float]] | None = None
    frame_number: int | None = None
    viewpoint: Any = None


class _Image(_Record):
    file: str
    detections: list[_Detection] | None = None
    failure: str | None = None
    event_id: str | None = None
    datetime: str | None = None
    time_trusted: bool = True
    frame_rate: float | None = None


class _File(_Record):
    images: list[_Image]
    detection_categories: dict[str, str]
    classification_categories: dict[str, str] = {}
    info: dict[str, Any] = {}


@dataclass(frozen=True)
class Found:
    detection: Detection
    name: str | None
    frame_number: int | None = None


@dataclass(frozen=True)
class Result:
    file: str
    found: tuple[Found, ...] | None
    """Surest first, or None for a file that failed."""
    event_id: str | None
    time: datetime | None = None
    time_trusted: bool = True
    frame_rate: float | None = None


@dataclass(frozen=True)
class Results:
    detector: str
    threshold: float
    """The cut that its makers suggest."""
    frames: list[Result]


def read_results(content: object) -> Results:
    file = _File.model_validate(content)

    def found(each: _Detection) -> Found:
        try:
            category = file.detection_categories[each.category]
            number, belief = max(each.classifications or [("", 0.0)], key=lambda pair: pair[1])
            name = file.classification_categories[number] if number else None
        except KeyError as error:
            raise TraplineError(f"category {error} is used but not defined") from error
        kind = kind_of(category)
        if not name and kind is Kind.ANIMAL and tidy(category) != "animal":
            name, belief = category, each.conf  # a detector whose own classes are species
        viewpoint = each.viewpoint if each.viewpoint in VIEWPOINTS else None
        detection = Detection(kind, each.conf, each.bbox, 0, belief, viewpoint=viewpoint)
        return Found(detection, name and tidy(name), each.frame_number)

    about = file.info.get("detector_metadata") or {}
    return Results(
        str(file.info.get("detector", "unknown detector")),
        float(about.get("typical_detection_threshold", _USUAL_THRESHOLD)),
        [
            Result(
                image.file.replace("\\", "/"),
                None
                if image.detections is None or image.failure
                else tuple(map(found, sorted(image.detections, key=lambda each: -each.conf))),
                image.event_id,
                parse_time(image.datetime),
                image.time_trusted,
                image.frame_rate,
            )
            for image in file.images
        ],
    )


def read_as_labels(content: object, root: Path) -> list[LabelledFrame]:
    """Only what the model was sure of. A frame with a doubtful box is no empty, and is left out."""
    results = read_results(content)
    sure, doubtful = (1 + results.threshold) / 2 - 0.1, results.threshold / 2
    frames = []
    for result in results.frames:
        found = [each for each in result.found or () if each.detection.confidence >= doubtful]
        boxes = [
            Annotation(
                each.name
                if each.name and each.detection.taxon_confidence >= _SURE_NAME
                else each.detection.kind.word,
                each.detection.box,
            )
            for each in found
            if each.detection.confidence >= sure
        ]
        if result.found is not None and (boxes or not found):
            unsure = any(results.threshold <= each.detection.confidence < sure for each in found)
            camera = str(PurePosixPath(result.file).parent)
            frames.append(
                frame_of(
                    root / result.file, boxes, camera=camera, flagged=unsure, model_labelled=True
                )
            )
    return frames
