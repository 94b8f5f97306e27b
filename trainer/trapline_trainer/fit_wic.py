"""Fine-tuning the whole-image classifier."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import softplus

from trapline_edge.geometry import Size, intersections
from trapline_labels.coco import LabelledFrame
from trapline_trainer.augment import View, reframe
from trapline_trainer.fitting import Schedule, fit
from trapline_trainer.networks.classifiers import WholeImageClassifier
from trapline_trainer.networks.localizer import cell_origins

_CELL = 32
_NEVER = -30.0


def fit_wic(
    network: WholeImageClassifier,
    frames: Sequence[LabelledFrame],
    size: Size,
    schedule: Schedule,
    checkpoint: Path,
) -> None:
    """Empty frames are scarce, so the ground around each box serves as more of them."""
    origins = cell_origins(size[1] // _CELL, size[0] // _CELL).numpy() * _CELL
    cells = np.hstack([origins, origins + _CELL])

    def touched(view: View, reach: int) -> Tensor:
        grown = view.corners + np.array([-reach, -reach, reach, reach], np.float32)
        return torch.from_numpy((intersections(cells, grown) > 0).any(axis=1))

    def loss(rng: Generator) -> Tensor:
        chosen = rng.integers(len(frames), size=schedule.batch)
        views = [reframe(frames[index], size, (0.9, 1.7), rng) for index in chosen]
        images = torch.from_numpy(np.stack([view.pixels for view in views]))
        logits = network.cell_logits(images).flatten(1)
        inside = torch.stack([touched(view, 0) for view in views])
        ground = ~torch.stack([touched(view, _CELL // 2) for view in views])
        # The gate reads the best cell, so the best cell on each side is what must be right.
        missed = softplus(-logits.masked_fill(~inside, _NEVER).amax(1)) * inside.any(1)
        imagined = softplus(logits.masked_fill(~ground, _NEVER).amax(1))
        each_cell = softplus(-logits) * inside + softplus(logits) * ground
        return (missed + imagined).mean() + 2 * each_cell.mean()

    fit(network, loss, schedule, checkpoint)
