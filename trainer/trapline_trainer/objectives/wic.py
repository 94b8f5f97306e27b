"""The whole-image classifier's objective."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import softplus

from trapline_edge.geometry import Size, intersections
from trapline_edge.values import Floats, Pixels
from trapline_labels.frames import LabelledFrame
from trapline_trainer.augment import balanced_chances, reframe
from trapline_trainer.fitting import Objective
from trapline_trainer.networks.classifiers import WholeImageClassifier
from trapline_trainer.networks.localizer import cell_origins
from trapline_trainer.workers import tensor

RATES = {"backbone.conv_stem": 0, "backbone.bn1": 0, "backbone": 1e-4, "": 1e-3}

Cells = NDArray[np.bool_]
"""[outputs, cells]."""
Drawn = tuple[Pixels, Cells, Cells, bool]
"""A picture; the cells of which one must fire; those that must not; whether it had boxes."""

_CELL = 32
_NEVER = -30.0


def wic_objective(
    frames: Sequence[LabelledFrame], species: Sequence[str], size: Size
) -> Objective[list[Drawn]]:
    """Keep or discard, or with `species` a score for each. Where there are boxes, the ground around
    them serves as more empty frames, which are always scarce."""
    origins = cell_origins(size[1] // _CELL, size[0] // _CELL).numpy() * _CELL
    cells = np.hstack([origins, origins + _CELL])
    firsts = [frame.annotations[0].category if frame.annotations else "" for frame in frames]
    chances = balanced_chances(firsts if species else list(map(bool, firsts)))

    def touched(corners: Floats, reach: int) -> Cells:
        grown = corners + np.array([-reach, -reach, reach, reach], np.float32)
        return np.asarray((intersections(cells, grown) > 0).any(axis=1))

    def draw_one(frame: LabelledFrame, rng: Generator) -> Drawn:
        # With no box to keep in view, a zoom could cut the animal out. Empties get both kinds of
        # zoom in the same shares as animals, or the zoom itself would give the answer away.
        like = frame if frame.annotations else occupied[rng.integers(len(occupied))]
        sample = reframe(frame, size, (0.9, 1.7) if like.fully_boxed else (0.95, 1.08), rng)
        inside, ground = [], []
        for name in species or [""]:
            if frame.fully_boxed:
                own = sample.corners[[name in ("", each.category) for each in sample.annotations]]
                inside.append(touched(own, 0))
                ground.append(~touched(own, _CELL // 2))
            else:
                present = any(name in ("", each.category) for each in frame.annotations)
                inside.append(np.full(len(cells), present))
                ground.append(~inside[-1])
        return sample.pixels, np.array(inside), np.array(ground), frame.fully_boxed

    def draw(rng: Generator, count: int) -> list[Drawn]:
        return [draw_one(frames[each], rng) for each in rng.choice(len(frames), count, p=chances)]

    occupied = [frame for frame in frames if frame.annotations]
    return Objective(draw, _loss)


def _loss(network: WholeImageClassifier, batch: Sequence[Drawn]) -> Tensor:
    pixels, inside, ground, boxed = (tensor(column) for column in zip(*batch, strict=True))
    logits = network.cell_logits(pixels).flatten(2)
    # The gate reads the best cell, so the best cell on each side is what must be right.
    missed = softplus(-logits.masked_fill(~inside, _NEVER).amax(2)) * inside.any(2)
    imagined = softplus(logits.masked_fill(~ground, _NEVER).amax(2))
    each_cell = softplus(-logits) * (inside & boxed[:, None, None]) + softplus(logits) * ground
    return (missed + imagined + 2 * each_cell.mean(2)).sum(1).mean()
