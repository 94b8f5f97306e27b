"""The objective of every stage that maps a crop to scores: species, and traits."""

from collections.abc import Sequence
from dataclasses import dataclass

from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from trapline_edge.geometry import Size, crop, overlaps, to_corners
from trapline_edge.values import Box, Pixels
from trapline_labels.frames import LabelledFrame
from trapline_trainer.augment import balanced_chances, varied_crop
from trapline_trainer.fitting import Objective
from trapline_trainer.networks.classifiers import CropClassifier
from trapline_trainer.pictures import load, load_around
from trapline_trainer.workers import tensor

RATES = {"backbone.conv_stem": 0, "backbone.bn1": 0, "backbone.classifier": 2e-3, "": 1e-4}
MARGIN = 0.08
UNFAMILIAR = 0
"""The labeler's class for scenery, and for whatever has no class of its own."""

_SCENERY_SHARE = 0.15


@dataclass(frozen=True)
class Example:
    frame: LabelledFrame
    box: Box
    target: float
    """A class's number; or for a trait 1, 0, or 0.5 when it is unknown."""

    def plain_crop(self, size: Size) -> Pixels:
        return crop(*load_around(self.frame.path, self.box), MARGIN, size)


def crop_objective(
    examples: Sequence[Example], size: Size, with_scenery: bool
) -> Objective[list[tuple[Pixels, float]]]:
    """`with_scenery` shows each scene without its animal, so that a scene is not a species."""
    chances = balanced_chances([each.target for each in examples])

    def draw_one(example: Example, rng: Generator) -> tuple[Pixels, float]:
        frame = example.frame
        if with_scenery and rng.random() < _SCENERY_SHARE and (box := _scenery(frame, rng)):
            return varied_crop(load(frame.path), box, MARGIN, size, rng), UNFAMILIAR
        return varied_crop(*load_around(frame.path, example.box), MARGIN, size, rng), example.target

    def draw(rng: Generator, count: int) -> list[tuple[Pixels, float]]:
        return [
            draw_one(examples[each], rng) for each in rng.choice(len(examples), count, p=chances)
        ]

    return Objective(draw, _loss)


def _loss(network: CropClassifier, batch: Sequence[tuple[Pixels, float]]) -> Tensor:
    crops, targets = (tensor(column) for column in zip(*batch, strict=True))
    logits = network.logits(crops)
    if logits.shape[1] == 1:
        return binary_cross_entropy_with_logits(logits[:, 0], targets.float())
    return cross_entropy(logits, targets.long(), label_smoothing=0.1)


def _scenery(frame: LabelledFrame, rng: Generator) -> Box | None:
    sides = rng.uniform(0.08, 0.4, 2)
    box = Box(*((1 - sides) * rng.random(2)), *sides)
    clear = frame.fully_boxed and not overlaps(to_corners([box]), to_corners(frame.boxes)).any()
    return box if clear else None
