"""Fine-tuning the species labeler."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import cross_entropy

from trapline_edge.geometry import Size, crop, overlaps, resize, to_corners
from trapline_edge.values import Box, Pixels
from trapline_labels.coco import LabelledFrame
from trapline_trainer.augment import relight
from trapline_trainer.fitting import Schedule, fit
from trapline_trainer.networks.classifiers import CropClassifier
from trapline_trainer.pictures import load

MARGIN = 0.08
UNFAMILIAR = 0
"""The class of scenery and of whatever has no class of its own."""
_SCENERY_SHARE = 0.15


def fit_labeler(
    network: CropClassifier,
    frames: Sequence[LabelledFrame],
    classes: Mapping[str, int],
    size: Size,
    schedule: Schedule,
    checkpoint: Path,
) -> None:
    """`classes` gives the output for each category that is to be named."""
    examples = [
        (frame, each.box, classes.get(each.category, UNFAMILIAR))
        for frame in frames
        for each in frame.annotations
        if each.box
    ]
    labels = np.array([label for _, _, label in examples])
    chances = 1 / np.sqrt(np.bincount(labels)[labels])

    def draw(rng: Generator) -> tuple[Pixels, int]:
        frame, box, label = examples[rng.choice(len(examples), p=chances / chances.sum())]
        # The same scene without its animal teaches that the scene is not the species.
        if rng.random() < _SCENERY_SHARE and (scenery := _scenery(frame, rng)):
            box, label = scenery, UNFAMILIAR
        return _varied_crop(load(frame.path), box, size, rng), label

    def loss(rng: Generator) -> Tensor:
        crops, wanted = zip(*(draw(rng) for _ in range(schedule.batch)), strict=True)
        logits = network.logits(torch.from_numpy(np.stack(crops)))
        return cross_entropy(logits, torch.tensor(wanted), label_smoothing=0.1)

    fit(network, loss, schedule, checkpoint)


def _scenery(frame: LabelledFrame, rng: Generator) -> Box | None:
    sides = rng.uniform(0.08, 0.4, 2)
    box = Box(*((1 - sides) * rng.random(2)), *sides)
    return None if overlaps(to_corners([box]), to_corners(frame.boxes)).any() else box


def _varied_crop(pixels: Pixels, box: Box, size: Size, rng: Generator) -> Pixels:
    left, top, right, bottom = rng.uniform(-0.12, 0.15, 4) * ((box.width, box.height) * 2)
    moved = Box(box.x - left, box.y - top, box.width + left + right, box.height + top + bottom)
    varied = crop(pixels, moved, MARGIN, size)
    if rng.random() < 0.3:  # as a distant animal looks
        shrink = rng.uniform(0.3, 0.7)
        varied = resize(resize(varied, (int(size[0] * shrink), int(size[1] * shrink))), size)
    varied = relight(varied, rng)
    return varied[:, ::-1] if rng.random() < 0.5 else varied
