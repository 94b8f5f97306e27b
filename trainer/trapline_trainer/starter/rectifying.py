"""From a SiLU localizer to its ReLU twin. In INT8, ReLU is free and SiLU a third of the time."""

from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss

from trapline_labels.frames import LabelledFrame
from trapline_trainer import workers
from trapline_trainer.augment import Sample
from trapline_trainer.fitting import Objective, Schedule, fit
from trapline_trainer.networks.localizer import CrossStage, Localizer
from trapline_trainer.objectives.localizer import localizer_objective, stacked

_BATCH, _FIRST_BATCH = 4, 48
_RATE = 3e-3
"""As a share of each tensor's size, which varies a hundredfold from layer to layer."""
_FEATURE_WEIGHT, _BOX_WEIGHT = 4.0, 4.0


def rectified(
    teacher: Localizer, frames: Sequence[LabelledFrame], steps: int, checkpoint: Path
) -> Localizer:
    """It copies the teacher's features and not the labels, to keep what the base weights knew."""
    draw = localizer_objective(frames).draw
    student = deepcopy(teacher.eval().to(workers.device()))
    student.use_activation(nn.ReLU())
    _match_norms(student, teacher, stacked(draw(np.random.default_rng(0), _FIRST_BATCH)))
    objective = Objective(draw, partial(_loss, teacher.to(memory_format=torch.channels_last)))
    sizes = {name: each.square().mean().sqrt().item() for name, each in teacher.named_parameters()}
    rates = {name: _RATE * size for name, size in sizes.items()}
    fit(student, objective, Schedule(steps, _BATCH, rates), checkpoint)
    return student


@torch.no_grad()
def _match_norms(student: Localizer, teacher: Localizer, images: Tensor) -> None:
    """Layer by layer, gives each channel the mean and spread that the teacher's has."""
    wanted: list[tuple[Tensor, Tensor]] = []

    def note(norm: nn.Module, _: object, output: Tensor) -> None:
        wanted.append(torch.std_mean(output, (0, 2, 3)))

    def match(norm: nn.BatchNorm2d, _: object, output: Tensor) -> Tensor:
        (spread, mean), (goal_spread, goal_mean) = torch.std_mean(output, (0, 2, 3)), wanted.pop(0)
        gain = (goal_spread + 1e-3) / (spread + 1e-3)
        shift = goal_mean - gain * mean
        norm.weight.mul_(gain)
        norm.bias.mul_(gain).add_(shift)
        return output * gain[:, None, None] + shift[:, None, None]

    for network, hook in ((teacher, note), (student, match)):
        norms = (each for each in network.modules() if isinstance(each, nn.BatchNorm2d))
        handles = [each.register_forward_hook(hook) for each in norms]
        network.predict(images)
        for handle in handles:
            handle.remove()


def _loss(teacher: Localizer, student: Localizer, samples: Sequence[Sample]) -> Tensor:
    images = stacked(samples)
    with torch.no_grad():
        goal_features, (goal_corners, goal_presence, goal_kinds) = _watched(teacher, images)
    features, (corners, presence, kinds) = _watched(student, images)
    pairs = zip(features, goal_features, strict=True)
    copying = sum(mse_loss(ours, goal) / goal.var() for ours, goal in pairs)
    belief = goal_presence.sigmoid()
    sides = (goal_corners[..., 2:] - goal_corners[..., :2]).repeat(1, 1, 2).clamp(min=8)
    misplaced = ((corners - goal_corners).abs() / sides).mean(2, keepdim=True)
    misnamed = -(goal_kinds.softmax(2) * kinds.log_softmax(2)).sum(2, keepdim=True)
    answers = binary_cross_entropy_with_logits(presence, belief, reduction="sum")
    answers = answers + (belief * (_BOX_WEIGHT * misplaced + misnamed)).sum()
    return _FEATURE_WEIGHT * copying + answers / belief.sum().clamp(min=len(samples))


def _watched(network: Localizer, images: Tensor) -> tuple[list[Tensor], tuple[Tensor, ...]]:
    """Its answers, and the end of each stage before the activation, where the twins can agree."""
    features: list[Tensor] = []
    ends = [each.conv3 for each in network.modules() if isinstance(each, CrossStage)][1:]
    ends += [tower[1] for tower in network.box_towers]  # type: ignore[index]
    handles = [
        each.bn.register_forward_hook(lambda _, __, output: features.append(output.float()))
        for each in ends
    ]
    answers = network.predict(images)
    for handle in handles:
        handle.remove()
    return features, answers
