"""What every stage's training is given, and gives back."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from trapline_edge.bundle.manifest import Credit
from trapline_edge.errors import TraplineError
from trapline_edge.taxonomy import Taxon
from trapline_edge.values import Floats, Pixels
from trapline_export.stage import MasterStage
from trapline_export.writer import StageDraft
from trapline_labels.frames import LabelledFrame
from trapline_trainer import workers
from trapline_trainer.fitting import Point, Schedule

FEWEST = 10
"""Examples of a class on the training side."""
MOBILENET = Credit(
    title="timm/mobilenetv4_conv_small.e2400_r224_in1k (base weights; trained on ImageNet-1k)",
    authors="Ross Wightman",
    licence="Apache-2.0",
)

_FEWEST_STEPS = 10
_BATCH = 32


@dataclass(frozen=True)
class Lesson:
    training: Sequence[LabelledFrame]
    validation: Sequence[LabelledFrame]
    """For early stopping. Without any, training runs its whole course."""
    work: Path
    base: StageDraft | None = None
    """The stage to carry on from. Without one that fits, it starts from ImageNet's weights."""
    taxa: Sequence[Taxon] = ()
    epochs: float | None = None
    seed: int = 0
    licence: str = "unknown"
    credits: tuple[Credit, ...] = ()

    def schedule(
        self, count: int, epochs: float, batch: int, rates: Mapping[str, float]
    ) -> Schedule:
        steps = math.ceil((self.epochs or epochs) * count / batch / workers.COUNT)
        return Schedule(max(_FEWEST_STEPS, steps), batch, rates, self.seed)

    def provenance(self, from_base: bool) -> dict[str, Any]:
        earlier = self.base.facts.credits if from_base and self.base else (MOBILENET,)
        return {"licence": self.licence, "credits": (*earlier, *self.credits)}


@dataclass(frozen=True)
class Taught:
    stage: MasterStage
    curves: Mapping[str, Sequence[Point]]
    taxa: Sequence[Taxon] | None = None
    notes: Sequence[str] = field(default_factory=list)
    companions: Mapping[str, MasterStage] = field(default_factory=dict)
    """Other stages that it cannot do without."""


def require(what: str, training: int, validation: int | None = None) -> None:
    if training < FEWEST:
        raise TraplineError(
            f"too few {what}: {training} to train on, and at least {FEWEST} are needed"
        )
    if validation == 0:
        raise TraplineError(
            f"the validation side has no {what}: add some from another camera or burst, or give "
            "the dataset a split of its own"
        )


def predict(network: nn.Module, pictures: Iterable[Pixels]) -> Floats:
    """On whichever device the network is."""
    device, pictures, scores = next(network.parameters()).device, iter(pictures), []
    with torch.no_grad():
        while batch := list(islice(pictures, _BATCH)):
            scores.append(
                network(torch.from_numpy(np.stack(batch)).to(device)).float().cpu().numpy()
            )
    return np.concatenate(scores)
