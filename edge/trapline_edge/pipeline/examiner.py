"""One frame through the stages: gate, localizer, labeler, traits."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from trapline_edge.bundle.folder import Bundle
from trapline_edge.bundle.manifest import TRAIT
from trapline_edge.capture.picture import Picture, UnreadableError
from trapline_edge.config import DetectionSettings
from trapline_edge.geometry import Size, size_of
from trapline_edge.pipeline.stages import CropStage, Localizer, Wic, decode_detections
from trapline_edge.pipeline.traits import WORDS, vote
from trapline_edge.pipeline.view import View
from trapline_edge.runtime.runner import Runner
from trapline_edge.taxonomy import RollUp, tempered
from trapline_edge.values import (
    UNNAMED,
    WHOLE_FRAME,
    Box,
    Detection,
    Failure,
    Floats,
    Frame,
    Kind,
    Pixels,
)

_MOST_STRETCH = 2
"""A crop that would be enlarged more than this is worth decoding the frame again."""
WEAKEST = 0.04
"""As a share of the cut: the faintest box that the burst's evidence could lift over it."""


@dataclass(frozen=True)
class Candidate:
    """A detection as one frame shows it, before its track has voted."""

    detection: Detection
    beliefs: Floats | None = None
    """The labeler's scores, for an animal that passes the cut on its own."""
    weak: bool = False
    """Whether it is believed on other frames' evidence more than on its own."""


@dataclass(frozen=True)
class Look:
    """All that is kept of a frame once its pixels are gone."""

    frame: Frame
    view: View
    gated: float | None = None
    """Its score as a share of the gate's threshold, if the gate discarded it."""
    candidates: tuple[Candidate, ...] = ()
    """Surest first, down to well under the cut."""
    occupied: bool = False
    """By this frame alone."""
    person: float = 1.0
    """The best score for a person anywhere in it; 1 if the localizer did not look."""
    traits: Mapping[str, str] = field(default_factory=dict)
    wic: Mapping[str, float] = field(default_factory=dict)


class Examiner:
    """Holds no state between frames, so any number of threads may share it."""

    def __init__(
        self, bundle: Bundle, runners: Mapping[str, Runner], settings: DetectionSettings
    ) -> None:
        cv2.setNumThreads(0)  # frames run side by side already
        self.bundle = bundle
        self._stages = stages = bundle.manifest.stages
        self.wic = self.localizer = self.labeler = None
        self.cut, self.adjusts, self.temperature = 0.0, False, 1.0
        self.roll_up = RollUp(bundle.manifest.taxa, [UNNAMED], 1.0)
        if stages.wic and (settings.gate or not stages.localizer):
            self.wic = Wic(runners["wic"], stages.wic.input_sizes)
        if localizer := stages.localizer:
            self.localizer = Localizer(runners["localizer"], localizer.input_sizes, localizer.fit)
            self.cut, self.adjusts = localizer.threshold, localizer.weighs_motion and settings.scene
        if labeler := stages.labeler:
            self.labeler = CropStage.of(labeler, runners["labeler"])
            self.temperature = labeler.temperature
            self.roll_up = RollUp(
                bundle.manifest.taxa, labeler.classes, labeler.threshold, settings.species
            )
        self._traits = {
            name: (trait, CropStage.of(trait, runners[TRAIT + name]))
            for name, trait in stages.traits.items()
        }
        self.cut = settings.confidence or self.cut
        self.listed = self.cut if settings.min_confidence is None else settings.min_confidence
        self.cut = max(self.cut, self.listed)
        judged_by = (self.wic is not None, self.cut, self.listed, settings.scene, settings.species)
        self.signature = " ".join(map(str, (bundle.id, *judged_by)))
        """Equal for two examiners that give a frame the same result."""

    def look(self, frame: Frame, gate: bool = True) -> Look | Failure:
        try:
            return self._look(Picture(frame), gate)
        except UnreadableError as error:
            return Failure(frame.file, str(error), frame.fingerprint)

    def size_needed(self, frame: Size) -> Size:
        sizes = [stage.place(frame).content for stage in (self.wic, self.localizer) if stage]
        sizes += [stage.size for stage in self._crop_stages()]
        return max(width for width, _ in sizes), max(height for _, height in sizes)

    def _look(self, picture: Picture, gate: bool) -> Look:
        pixels = picture.decode(self.size_needed(picture.frame.size))
        [traits] = self._traits_of(pixels, [WHOLE_FRAME], "frame")
        look = Look(picture.frame, View.of(pixels), traits=traits)
        score = 1.0
        if self.wic and self._stages.wic:
            scores = self.wic.scores(pixels)
            named = zip(self._stages.wic.labels, scores.tolist(), strict=False)
            score, look = float(scores.max()), replace(look, wic=dict(named))
            # With no localizer the gate is the only judge, so nothing may skip it.
            if score < (threshold := self._stages.wic.threshold) and (gate or not self.localizer):
                return replace(look, gated=score / threshold) if self.localizer else look
        if self.localizer:
            weakest = self.cut * WEAKEST if self.adjusts else self.cut
            corners, scores = self.localizer.candidates(pixels)
            found = decode_detections(corners, scores, min(weakest, self.listed))
            look = replace(look, person=float(scores[:, Kind.PERSON - 1].max(initial=0)))
        else:
            says_animal = self.wic or self.labeler
            found = [Detection(Kind.ANIMAL, score, WHOLE_FRAME)] if says_animal else []
        sure = [each for each in found if each.confidence >= self.cut]
        described = self._describe(picture, pixels, [d for d in sure if d.kind is Kind.ANIMAL])
        candidates = tuple(described.get(each.box) or Candidate(each) for each in found)
        return replace(look, candidates=candidates, occupied=bool(sure))

    def _describe(
        self, picture: Picture, pixels: Pixels, animals: list[Detection]
    ) -> dict[Box, Candidate]:
        boxes = [each.box for each in animals]
        if not boxes or not (stages := self._crop_stages()):
            return {}
        width, height = size_of(pixels)
        smallest = min(max(box.width * width, box.height * height) for box in boxes)
        shortfall = max(max(stage.size) for stage in stages) / _MOST_STRETCH / smallest
        if shortfall > 1 and width < picture.frame.size[0]:
            pixels = picture.decode((math.ceil(width * shortfall), math.ceil(height * shortfall)))
        beliefs: list[Floats | None] = [None] * len(boxes)
        if self.labeler:
            scores = np.array(self.labeler.describe(pixels, boxes))
            beliefs = list(tempered(scores, self.temperature))
        described = zip(animals, beliefs, self._traits_of(pixels, boxes, "crop"), strict=True)
        return {
            animal.box: Candidate(replace(animal, traits=traits), belief)
            for animal, belief, traits in described
        }

    def _traits_of(self, pixels: Pixels, boxes: list[Box], subject: str) -> list[dict[str, str]]:
        answers: list[dict[str, str]] = [{} for _ in boxes]
        for name, (trait, stage) in self._traits.items():
            if trait.subject == subject:
                votes = vote(np.array(stage.describe(pixels, boxes)), trait.thresholds)
                for answer, result in zip(answers, votes, strict=True):
                    answer[name] = WORDS[result]
        return answers

    def _crop_stages(self) -> list[CropStage]:
        return [stage for stage in (self.labeler, *(s for _, s in self._traits.values())) if stage]
