"""The localizer's objective."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from torchvision.ops import box_iou, complete_box_iou_loss

from trapline_edge.geometry import Size, size_of
from trapline_edge.values import Kind
from trapline_labels.frames import LabelledFrame
from trapline_trainer.augment import Sample, mosaic, reframe
from trapline_trainer.fitting import Objective
from trapline_trainer.networks.localizer import STRIDES, Localizer, cell_origins
from trapline_trainer.workers import tensor

# Low rates near the pixels keep what the base weights learned from far more data than ours.
RATES = {"trunk.stem": 0, "trunk.dark2": 0, "trunk.dark3": 2e-5, "trunk.dark": 5e-5, "trunk": 1e-4}
RATES |= {"kind_outputs": 2e-3, "kind_towers": 4e-4, "": 2e-4}

_SIZES: tuple[Size, ...] = ((416, 320), (384, 384), (448, 288))
_MOSAIC_SHARE, _CLOSE_UP_SHARE = 0.3, 0.12
_CELLS_PER_BOX = 10
_BOX_WEIGHT = 4.0


def localizer_objective(
    frames: Sequence[LabelledFrame], names: Sequence[str] = ()
) -> Objective[list[Sample]]:
    """`frames` are fully boxed, or empty. It tells `names` apart, or without any, the kinds."""

    def draw_one(size: Size, rng: Generator) -> Sample:
        chosen = [frames[index] for index in rng.integers(len(frames), size=4)]
        if rng.random() < _MOSAIC_SHARE:
            return mosaic(chosen, size, rng)
        return reframe(chosen[0], size, (0.7, 1.5), rng, close=rng.random() < _CLOSE_UP_SHARE)

    def draw(rng: Generator, count: int) -> list[Sample]:
        size = _SIZES[rng.integers(len(_SIZES))]
        return [draw_one(size, rng) for _ in range(count)]

    return Objective(draw, partial(_loss, names))


def stacked(samples: Sequence[Sample]) -> Tensor:
    return tensor(np.stack([each.pixels for each in samples]))


def _loss(names: Sequence[str], network: Localizer, samples: Sequence[Sample]) -> Tensor:
    corners, presence, kinds = network.predict(stacked(samples))
    width, height = size_of(samples[0].pixels)
    grids = [(cell_origins(height // stride, width // stride), stride) for stride in STRIDES]
    centres = torch.cat([(origins + 0.5) * stride for origins, stride in grids]).to(corners)
    strides = torch.cat([torch.full((len(cells),), stride) for cells, stride in grids]).to(corners)
    presence = presence[..., 0]
    wanted = torch.zeros_like(presence)
    total = 0 * kinds.sum()  # every process must have a gradient for every weight
    for i, sample in enumerate(samples):
        if not names and all(each.kind is Kind.ANIMAL for each in sample.annotations):
            # A rock that is taken for something should be an animal, and raise no alarm.
            doubt = presence[i].detach().sigmoid().square()
            total = total - (doubt * kinds[i].log_softmax(1)[:, Kind.ANIMAL - 1]).sum()
        if not sample.annotations:
            continue
        truth = tensor(sample.corners)
        cells, owners, quality = _assign(corners[i], presence[i], truth, centres, strides)
        wanted[i, cells] = quality
        box_loss = complete_box_iou_loss(corners[i, cells], truth[owners], reduction="sum")
        classes = [names.index(a.category) if names else a.kind - 1 for a in sample.annotations]
        true_kinds = tensor(classes)[owners]
        kind_loss = cross_entropy(kinds[i, cells], true_kinds, reduction="sum")
        total = total + _BOX_WEIGHT * box_loss + kind_loss
    total = total + binary_cross_entropy_with_logits(presence, wanted, reduction="sum")
    return total / (wanted > 0).sum().clamp(min=len(samples))


@torch.no_grad()
def _assign(
    corners: Tensor, presence: Tensor, truth: Tensor, centres: Tensor, strides: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The cells that answer for each box, as in YOLOX's SimOTA, and the score each should give."""
    overlap = box_iou(truth, corners)
    middles = (truth[:, None, :2] + truth[:, None, 2:]) / 2
    near = (centres - middles).abs().amax(2) < 1.5 * strides
    cost = -3 * (overlap + 1e-8).log() - 0.5 * presence.sigmoid().clamp(min=1e-6).log()
    cost = cost.masked_fill(~near, torch.inf)
    quota = (overlap * near).topk(_CELLS_PER_BOX).values.sum(1).long().clamp(min=1)
    ceiling = cost.topk(_CELLS_PER_BOX, largest=False).values.gather(1, quota[:, None] - 1)
    least, owners = cost.masked_fill(cost > ceiling, torch.inf).min(0)
    cells = least.isfinite().nonzero()[:, 0]
    return cells, owners[cells], overlap[owners[cells], cells].clamp(min=0.05).sqrt()
