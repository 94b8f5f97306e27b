"""The one training loop."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from rich.progress import track
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

_CHECKPOINT_EVERY = 100
_WARM_UP = 0.05


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch: int
    rates: Mapping[str, float]
    """Learning rate by the first prefix that a parameter's name has. Zero freezes it."""
    seed: int = 0


def fit(
    network: nn.Module, loss: Callable[[Generator], Tensor], schedule: Schedule, checkpoint: Path
) -> None:
    """Lower `loss`, which draws its own batch, and leave the averaged weights in `network`.

    A stopped run carries on from `checkpoint`, with the batches that it would have drawn.
    """
    # Batch statistics stay as pretrained: these batches are small and come from few scenes.
    network.eval().to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(_parameter_groups(network, schedule.rates), weight_decay=0.01)
    pace = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: _pace(step / schedule.steps))
    decay = max(0.0, 1 - 8 / schedule.steps)
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(decay))
    parts: dict[str, Any] = {
        "network": network,
        "optimizer": optimizer,
        "pace": pace,
        "average": average,
    }
    if checkpoint.exists():
        for name, state in torch.load(checkpoint, weights_only=True).items():
            parts[name].load_state_dict(state)
    for step in track(range(pace.last_epoch, schedule.steps), checkpoint.stem):
        with torch.autocast("cpu", torch.bfloat16, enabled=torch.cpu._is_avx512_bf16_supported()):
            value = loss(np.random.default_rng([schedule.seed, step]))
        optimizer.zero_grad()
        value.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 10.0)
        optimizer.step()
        pace.step()
        average.update_parameters(network)
        if (step + 1) % _CHECKPOINT_EVERY == 0 or step + 1 == schedule.steps:
            partial = checkpoint.with_suffix(".partial")
            torch.save({name: part.state_dict() for name, part in parts.items()}, partial)
            partial.replace(checkpoint)
    network.load_state_dict(average.module.state_dict())


def _parameter_groups(network: nn.Module, rates: Mapping[str, float]) -> list[dict[str, Any]]:
    groups: dict[float, list[nn.Parameter]] = {}
    for name, parameter in network.named_parameters():
        rate = next(rate for prefix, rate in rates.items() if name.startswith(prefix))
        parameter.requires_grad_(rate > 0)
        if rate > 0:
            groups.setdefault(rate, []).append(parameter)
    return [{"params": parameters, "lr": rate} for rate, parameters in groups.items()]


def _pace(progress: float) -> float:
    warmth = min(1.0, 0.05 + progress / _WARM_UP)
    return warmth * (0.525 + 0.475 * math.cos(math.pi * progress))
