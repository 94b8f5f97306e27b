"""Fine-tuning the localizer."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from torchvision.ops import box_iou, complete_box_iou_loss

from trapline_edge.geometry import Size
from trapline_labels.coco import LabelledFrame
from trapline_trainer.augment import View, mosaic, reframe
from trapline_trainer.fitting import Schedule, fit
from trapline_trainer.networks.localizer import STRIDES, Localizer, cell_origins

_SIZES = ((416, 320), (384, 384), (448, 288))
_MOSAIC_SHARE = 0.35
_CELLS_PER_BOX = 10
_BOX_WEIGHT = 4.0


def fit_localizer(
    network: Localizer, frames: Sequence[LabelledFrame], schedule: Schedule, checkpoint: Path
) -> None:
    """`frames` are fully boxed, or empty."""

    def draw(size: Size, rng: Generator) -> View:
        chosen = [frames[index] for index in rng.integers(len(frames), size=4)]
        if rng.random() < _MOSAIC_SHARE:
            return mosaic(chosen, size, rng)
        return reframe(chosen[0], size, (0.75, 1.5), rng)

    def loss(rng: Generator) -> Tensor:
        size = _SIZES[rng.integers(len(_SIZES))]
        views = [draw(size, rng) for _ in range(schedule.batch)]
        outputs = network.predict(torch.from_numpy(np.stack([view.pixels for view in views])))
        return _loss(*outputs, views, size)

    fit(network, loss, schedule, checkpoint)


def _loss(
    corners: Tensor, presence: Tensor, kinds: Tensor, views: Sequence[View], size: Size
) -> Tensor:
    grids = [(cell_origins(size[1] // stride, size[0] // stride), stride) for stride in STRIDES]
    centres = torch.cat([(origins + 0.5) * stride for origins, stride in grids])
    strides = torch.cat([torch.full((len(origins),), stride) for origins, stride in grids])
    presence = presence[..., 0]
    wanted = torch.zeros_like(presence)
    total = presence.new_zeros(())
    for i, view in enumerate(views):
        if not len(view.corners):
            continue
        truth = torch.from_numpy(view.corners)
        cells, owners, quality = _assign(corners[i], presence[i], truth, centres, strides)
        wanted[i, cells] = quality
        box_loss = complete_box_iou_loss(corners[i, cells], truth[owners])
        kind_loss = cross_entropy(
            kinds[i, cells], torch.from_numpy(view.kinds)[owners], reduction="none"
        )
        total = total + _BOX_WEIGHT * box_loss.sum() + kind_loss.sum()
    total = total + binary_cross_entropy_with_logits(presence, wanted, reduction="sum")
    return total / (wanted > 0).sum().clamp(min=len(views))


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
