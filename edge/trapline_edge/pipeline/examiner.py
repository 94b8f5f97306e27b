"""One frame through the stages: gate, localizer, labeler."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import cv2

from trapline_edge.bundle.folder import Bundle
from trapline_edge.capture.likeness import Likeness
from trapline_edge.capture.picture import Picture, UnreadableError
from trapline_edge.config import DetectionSettings
from trapline_edge.geometry import Size, size_of
from trapline_edge.pipeline.stages import CropStage, Localizer, Wic
from trapline_edge.runtime.runner import Runner
from trapline_edge.taxonomy import RollUp
from trapline_edge.values import UNNAMED, Box, Detection, Failure, Floats, Frame, Kind, Pixels

_WHOLE_FRAME = Box(0.0, 0.0, 1.0, 1.0)
_MOST_STRETCH = 2
"""A crop that would be enlarged more than this is worth decoding the frame again."""


@dataclass(frozen=True)
class Candidate:
    """A detection as one frame shows it, before its track has voted."""

    detection: Detection
    beliefs: Floats | None
    """The labeler's scores, for an animal."""


@dataclass(frozen=True)
class Look:
    """All that is kept of a frame once its pixels are gone."""

    frame: Frame
    likeness: Likeness | None
    gated: bool = False
    candidates: tuple[Candidate, ...] = ()
    faint: tuple[Detection, ...] = ()


class Examiner:
    """Holds no state between frames, so any number of threads may share it."""

    def __init__(
        self, bundle: Bundle, runners: Mapping[str, Runner], settings: DetectionSettings
    ) -> None:
        cv2.setNumThreads(0)  # frames run side by side already
        self.bundle = bundle
        stages = bundle.manifest.stages
        self.wic = self.localizer = self.labeler = None
        self._gate = self.cut = 0.0
        self.roll_up = RollUp(bundle.manifest.taxa, [UNNAMED], 1.0)
        if wic := stages.wic:
            self.wic, self._gate = Wic(runners["wic"], wic.input_sizes), wic.threshold
        if localizer := stages.localizer:
            self.localizer = Localizer(runners["localizer"], localizer.input_sizes, localizer.fit)
            self.cut = localizer.threshold
        if labeler := stages.labeler:
            self.labeler = CropStage(
                runners["labeler"], labeler.input_sizes[0], labeler.margin, labeler.batches[-1]
            )
            self.roll_up = RollUp(bundle.manifest.taxa, labeler.classes, labeler.threshold)
        if settings.confidence is not None:
            self.cut = settings.confidence
        self._listed = self.cut if settings.min_confidence is None else settings.min_confidence
        self.cut = max(self.cut, self._listed)
        if self.localizer and not settings.gate:
            self.wic = None
        self.signature = f"{bundle.id} {self.wic is not None} {self.cut} {self._listed}"
        """Equal for two examiners that give a frame the same result."""

    def look(self, frame: Frame, gate: bool = True) -> Look | Failure:
        try:
            return self._look(Picture(frame), gate)
        except UnreadableError as error:
            return Failure(frame.file, str(error))

    def _look(self, picture: Picture, gate: bool) -> Look:
        frame = picture.frame
        pixels = picture.decode(self.size_needed(frame.size))
        likeness = None if frame.time else Likeness.of(pixels)
        # With no localizer the gate is the only judge, so nothing may skip it.
        judge = self.wic if gate or not self.localizer else None
        score = judge.score(pixels) if judge else 1.0
        if score < self._gate:
            return Look(frame, likeness, gated=self.localizer is not None)
        if self.localizer:
            found = self.localizer.find(pixels, self._listed)
        else:
            found = [Detection(Kind.ANIMAL, score, _WHOLE_FRAME)]
        sure = [each for each in found if each.confidence >= self.cut]
        beliefs = self._label(picture, pixels, [d.box for d in sure if d.kind is Kind.ANIMAL])
        candidates = tuple(Candidate(each, beliefs.get(each.box)) for each in sure)
        return Look(frame, likeness, candidates=candidates, faint=tuple(found[len(sure) :]))

    def size_needed(self, frame: Size) -> Size:
        sizes = [stage.place(frame).content for stage in (self.wic, self.localizer) if stage]
        sizes += [self.labeler.size] if self.labeler else []
        return max(width for width, _ in sizes), max(height for _, height in sizes)

    def _label(self, picture: Picture, pixels: Pixels, boxes: list[Box]) -> dict[Box, Floats]:
        if not self.labeler or not boxes:
            return {}
        width, height = size_of(pixels)
        smallest = min(max(box.width * width, box.height * height) for box in boxes)
        shortfall = max(self.labeler.size) / _MOST_STRETCH / smallest
        if shortfall > 1 and width < picture.frame.size[0]:
            pixels = picture.decode((math.ceil(width * shortfall), math.ceil(height * shortfall)))
        return dict(zip(boxes, self.labeler.describe(pixels, boxes), strict=True))
