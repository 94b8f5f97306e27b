"""One decoder for each kind of stage, whoever made the model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from trapline_edge.bundle.manifest import CropFacts
from trapline_edge.bundle.names import BOXES, SCORES
from trapline_edge.geometry import Fit, Placement, Size, crop, marked, size_of, to_box
from trapline_edge.pipeline.suppression import suppress
from trapline_edge.runtime.runner import Runner
from trapline_edge.values import Box, Detection, Floats, Kind, Pixels

_Facts = TypeVar("_Facts", bound=CropFacts)


@dataclass(frozen=True)
class Wic:
    runner: Runner
    sizes: Sequence[Size]

    def place(self, frame: Size) -> Placement:
        return Placement.choose(frame, self.sizes, "stretch")

    def scores(self, pixels: Pixels) -> Floats:
        """How likely it is that the frame holds anything, or each species."""
        images = self.place(size_of(pixels)).apply(pixels)[None]
        return self.runner.run(images)[SCORES].ravel()


@dataclass(frozen=True)
class Localizer:
    runner: Runner
    sizes: Sequence[Size]
    fit: Fit

    def place(self, frame: Size) -> Placement:
        return Placement.choose(frame, self.sizes, self.fit)

    def find(self, pixels: Pixels, cut: float) -> list[Detection]:
        return decode_detections(*self.candidates(pixels), cut)

    def candidates(self, pixels: Pixels) -> tuple[Floats, Floats]:
        """Corners as shares of the frame, and a score for each kind."""
        placement = self.place(size_of(pixels))
        outputs = self.runner.run(placement.apply(pixels)[None])
        return placement.to_frame(outputs[BOXES][0]), outputs[SCORES][0]


@dataclass(frozen=True)
class CropStage(Generic[_Facts]):
    """Maps each box to a vector."""

    facts: _Facts
    runner: Runner

    @property
    def size(self) -> Size:
        return self.facts.input_sizes[0]

    def describe(self, pixels: Pixels, boxes: Sequence[Box]) -> list[Floats]:
        vectors: list[Floats] = []
        for start in range(0, len(boxes), batch := self.facts.batches[-1]):
            views = [view_of(self.facts, pixels, box) for box in boxes[start : start + batch]]
            vectors.extend(self.runner.run(np.stack(views))[SCORES])
        return vectors


def view_of(facts: CropFacts, pixels: Pixels, box: Box) -> Pixels:
    size = facts.input_sizes[0]
    return marked(pixels, box, size) if facts.marks_box else crop(pixels, box, facts.margin, size)


def decode_detections(corners: Floats, scores: Floats, cut: float) -> list[Detection]:
    """From candidates (corners as shares of the frame, a score per kind), surest first."""
    return [
        Detection(Kind(int(row.argmax()) + 1), float(row.max()), to_box(box))
        for box, row in zip(*suppress(corners, scores, cut), strict=True)
    ]


def decode_boxes(corners: Floats, scores: Floats, cut: float) -> list[Detection]:
    """The same whatever the scores stand for, with every box as an animal's."""
    return decode_detections(corners, scores.max(axis=1, keepdims=True), cut)
