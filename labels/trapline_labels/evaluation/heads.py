"""How well a head does on labelled animals."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, cast

import cv2
import numpy as np
from sklearn.metrics import roc_auc_score

from trapline_edge.bundle.manifest import HeadFacts
from trapline_edge.capture.headers import read_frame
from trapline_edge.geometry import Size, measures_of, overlaps, to_corners, window
from trapline_edge.pipeline.heads import (
    paint_mask,
    read_region,
    read_turn,
    read_viewpoint,
    with_answer,
)
from trapline_edge.values import Anatomy, Box, Detection, Floats, Kind, Mask, Turn
from trapline_edge.viewpoints import VIEWPOINTS, neighbours, side_of
from trapline_labels.frames import Annotation, LabelledFrame, viewpoint_of

Measures = dict[str, float]

FIELDS: dict[str, tuple[str, str]] = {
    "viewpoint": ("viewpoint", "viewpoint"),
    "mask": ("outline", "segmentation"),
    "aoi": ("of_interest", "interest"),
    "census": ("census", "census"),
    "region": ("region", "census_region"),
    "orientation": ("turn", "turned_box"),
    "embedder": ("individual", "individual"),
    "parts": ("parts", "parts"),
}
"""Where each stage's truth is: in an annotation, and in a dataset's file."""
_MASK_GRID = 128
_NEAR_DEGREES = 20


class Animal(NamedTuple):
    frame: LabelledFrame
    label: Annotation
    box: Box


def animals_with(frames: Sequence[LabelledFrame], attribute: str) -> list[Animal]:
    return [
        Animal(frame, each, each.box)
        for frame in frames
        for each in frame.annotations
        if each.box and each.kind is Kind.ANIMAL and getattr(each, attribute) not in (None, ())
    ]


def measure(facts: HeadFacts, animals: Sequence[Animal], scores: Floats) -> Measures:
    """Empty where the labels cannot tell. The first measure is the one that training raises."""
    return _MEASURES[facts.head](facts, animals, scores) if animals else {}


def _viewpoint(facts: HeadFacts, animals: Sequence[Animal], scores: Floats) -> Measures:
    truths = (viewpoint_of(each.label.viewpoint) for each in animals)
    if not (known := [(truth, row) for truth, row in zip(truths, scores, strict=True) if truth]):
        return {}
    best = [(truth, VIEWPOINTS[int(row.argmax())]) for truth, row in known]
    sides = [(side_of(truth), side_of(read_viewpoint(facts, row))) for truth, row in known]
    given = [truth == said for truth, said in sides if said]
    return {
        "within 45°": float(np.mean([said in (truth, *neighbours(truth)) for truth, said in best])),
        "exact": float(np.mean([said == truth for truth, said in best])),
        "side given": len(given) / len(known),
        **({"side right": float(np.mean(given))} if given else {}),
    }


def _yes_or_no(facts: HeadFacts, animals: Sequence[Animal], scores: Floats) -> Measures:
    truth = np.array([getattr(each.label, FIELDS[facts.head][0]) for each in animals])
    if truth.all() or not truth.any():
        return {}
    said, sizes = scores[:, 0] >= facts.threshold, [a.box.width * a.box.height for a in animals]
    by_size = np.cumsum(np.where(truth[np.argsort(sizes)], -1, 1))
    return {
        "AUC": float(roc_auc_score(truth, scores[:, 0])),
        "accuracy": float(np.mean(said == truth)),
        "recall": float(said[truth].mean()),
        "AUC of box size alone": float(roc_auc_score(truth, sizes)),
        "accuracy of the best cut on box size": (truth.sum() + max(0, by_size.max())) / len(truth),
    }


def _region(facts: HeadFacts, animals: Sequence[Animal], scores: Floats) -> Measures:
    pairs = zip(animals, scores, strict=True)
    said = to_corners([read_region(facts, row, each.box) for each, row in pairs])
    truth = to_corners([cast(Box, each.label.region) for each in animals])
    return {
        "mean IoU": float(
            np.mean([overlaps(a[None], b[None]) for a, b in zip(said, truth, strict=True)])
        ),
        "edges cut in": float(np.mean((said - truth) * (1, 1, -1, -1) > 1e-4)),
    }


def _orientation(facts: HeadFacts, animals: Sequence[Animal], scores: Floats) -> Measures:
    errors = []
    for each, row in zip(animals, scores, strict=True):
        turns = read_turn(row, window(each.box, facts.margin)), cast(Turn, each.label.turn)
        said, truth = (measures_of(turn, _size_of(each.frame.path))[4] for turn in turns)
        errors.append(abs((said - truth + 180) % 360 - 180))
    return {
        f"within {_NEAR_DEGREES}°": float(np.mean(np.array(errors) <= _NEAR_DEGREES)),
        "median error in degrees": float(np.median(errors)),
    }


def _mask(facts: HeadFacts, animals: Sequence[Animal], scores: Floats) -> Measures:
    ious, boxes = [], []
    for each, row in zip(animals, scores, strict=True):
        answered = with_answer(Detection(Kind.ANIMAL, 1, each.box), facts, row)
        mask = cast(Mask, cast(Anatomy, answered.anatomy).mask)
        truth = _filled(each.label.outline, mask.box)
        left, top, right, bottom = to_corners([each.box])[0].tolist()
        box = _filled([(left, top, right, top, right, bottom, left, bottom)], mask.box)
        ious.append(_iou(paint_mask(mask, (_MASK_GRID, _MASK_GRID)) > 0, truth))
        boxes.append(_iou(box, truth))
    return {"mean IoU": float(np.mean(ious)), "mean IoU of the box alone": float(np.mean(boxes))}


def _embedding(facts: HeadFacts, animals: Sequence[Animal], scores: Floats) -> Measures:
    same, cosines = pair_cosines(animals, scores)
    if same.all() or not same.any():
        return {}
    return {
        "pair AUC": float(roc_auc_score(same, cosines)),
        "pair accuracy": _balanced(cosines >= facts.threshold, same),
    }


def pair_cosines(animals: Sequence[Animal], scores: Floats) -> tuple[np.ndarray, Floats]:
    """Whether each pair is one animal, and its cosine. Two of one burst would match on scenery."""
    names = np.array([each.label.individual for each in animals])
    bursts = np.array([each.frame.burst or str(each.frame.path) for each in animals])
    pairs = np.triu(bursts[:, None] != bursts)
    units = scores / np.linalg.norm(scores, axis=1, keepdims=True)  # an ensemble's are shorter
    return (names[:, None] == names)[pairs], (units @ units.T)[pairs]


def _balanced(said: np.ndarray, truth: np.ndarray) -> float:
    return float(said[truth].mean() + 1 - said[~truth].mean()) / 2


def _filled(polygons: Sequence[Sequence[float]], seen: Box) -> np.ndarray:
    canvas = np.zeros((_MASK_GRID, _MASK_GRID), np.uint8)
    for polygon in filter(None, polygons):
        points = (np.reshape(polygon, (-1, 2)) - seen[:2]) / seen[2:] * _MASK_GRID - 0.5
        cv2.fillPoly(canvas, [np.rint(points).astype(np.int32)], (1,))
    return canvas > 0


def _iou(first: np.ndarray, second: np.ndarray) -> float:
    return float((first & second).sum() / max(1, (first | second).sum()))


@lru_cache(maxsize=4096)
def _size_of(path: Path) -> Size:
    return read_frame(path).size


_MEASURES: dict[str, Callable[[HeadFacts, Sequence[Animal], Floats], Measures]] = {
    "viewpoint": _viewpoint,
    "aoi": _yes_or_no,
    "census": _yes_or_no,
    "region": _region,
    "orientation": _orientation,
    "mask": _mask,
    "embedder": _embedding,
}
