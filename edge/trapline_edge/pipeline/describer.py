"""Every stage that looks at one animal at a time: labeler, traits, heads and parts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from trapline_edge.bundle.manifest import TRAIT, Stages
from trapline_edge.capture.picture import Picture
from trapline_edge.geometry import Size, size_of
from trapline_edge.pipeline.heads import with_answer
from trapline_edge.pipeline.parts import PartFinder
from trapline_edge.pipeline.stages import CropStage, Localizer
from trapline_edge.pipeline.traits import WORDS, vote
from trapline_edge.runtime.runner import Runner
from trapline_edge.values import Anatomy, Box, Detection, Floats, Pixels

_MOST_STRETCH = 2
"""A crop that would be enlarged more than this is worth decoding the frame again."""


class Describer:
    def __init__(self, stages: Stages, runners: Mapping[str, Runner]) -> None:
        self.labeler = CropStage(stages.labeler, runners["labeler"]) if stages.labeler else None
        self._traits = {
            name: CropStage(trait, runners[TRAIT + name]) for name, trait in stages.traits.items()
        }
        self.heads = {name: CropStage(head, runners[name]) for name, head in stages.heads().items()}
        self.parts = None
        if (parts := stages.parts) and stages.assigner:
            localizer = Localizer(runners["parts"], parts.input_sizes, parts.fit)
            self.parts = PartFinder(parts, localizer, stages.assigner, runners["assigner"])
        others: list[CropStage[Any]] = [*self._traits.values(), *self.heads.values()]
        self._crop_sizes = [stage.size for stage in [self.labeler, *others] if stage]

    def sizes_needed(self, frame: Size) -> list[Size]:
        return self._crop_sizes + (
            [self.parts.localizer.place(frame).content] if self.parts else []
        )

    def describe(
        self, pixels: Pixels, animals: Sequence[Detection], picture: Picture | None = None
    ) -> list[tuple[Detection, Floats | None]]:
        """Each animal with all that is said of it, and the labeler's scores.

        `picture` is decoded again if the animals are too small in `pixels`.
        """
        if not (boxes := [each.box for each in animals]):
            return []
        if self.parts:
            animals = [
                replace(animal, anatomy=Anatomy(parts=tuple(parts)))
                for animal, parts in zip(animals, self.parts.parts_of(pixels, boxes), strict=True)
            ]
        pixels = self._in_detail(picture, pixels, boxes) if picture else pixels
        for stage in self.heads.values():
            answers = zip(animals, stage.describe(pixels, boxes), strict=True)
            animals = [with_answer(animal, stage.facts, scores) for animal, scores in answers]
        beliefs = self.labeler.describe(pixels, boxes) if self.labeler else [None] * len(boxes)
        described = zip(animals, self.traits_of(pixels, boxes, "crop"), beliefs, strict=True)
        return [(replace(animal, traits=traits), belief) for animal, traits, belief in described]

    def traits_of(self, pixels: Pixels, boxes: list[Box], subject: str) -> list[dict[str, str]]:
        answers: list[dict[str, str]] = [{} for _ in boxes]
        for name, stage in self._traits.items():
            if stage.facts.subject == subject:
                votes = vote(np.array(stage.describe(pixels, boxes)), stage.facts.thresholds)
                for answer, result in zip(answers, votes, strict=True):
                    answer[name] = WORDS[result]
        return answers

    def _in_detail(self, picture: Picture, pixels: Pixels, boxes: list[Box]) -> Pixels:
        width, height = size_of(pixels)
        smallest = min(max(box.width * width, box.height * height) for box in boxes)
        shortfall = max(map(max, self._crop_sizes), default=0) / _MOST_STRETCH / smallest
        if shortfall > 1 and width < picture.frame.size[0]:
            return picture.decode((math.ceil(width * shortfall), math.ceil(height * shortfall)))
        return pixels
