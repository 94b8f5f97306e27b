"""The one training loop."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.random import Generator
from rich.console import Console
from rich.progress import track
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from trapline_edge.device.host import usable_cores
from trapline_edge.errors import TraplineError
from trapline_edge.files import replacing
from trapline_edge.workers import Workers
from trapline_trainer import workers

Batch = TypeVar("Batch")

_CHECKS = 10
_PATIENCE = 4
_LONGEST_UNSAVED = 100
_WARM_UP = 0.05


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch: int
    rates: Mapping[str, float]
    """Learning rate by the first prefix that a parameter's name has. Zero freezes it."""
    seed: int = 0


@dataclass(frozen=True)
class Objective(Generic[Batch]):
    draw: Callable[[Generator, int], Batch]
    """A batch of that size. It runs on other threads, ahead of need."""
    loss: Callable[[Any, Batch], Tensor]
    """Of the network, on a batch."""


class Point(NamedTuple):
    step: int
    loss: float
    score: float | None


def fit(
    network: nn.Module,
    objective: Objective[Any],
    schedule: Schedule,
    checkpoint: Path,
    score: Callable[[Any], float] | None = None,
) -> list[Point]:
    """Leaves the averaged weights in `network`, on the CPU, and returns the learning curve.

    With `score`, they are the best that it saw, and training ends once it stops rising. A stopped
    run carries on from `checkpoint`, with the batches that it would have drawn.
    """
    # Batch statistics stay as pretrained: these batches are small and come from few scenes.
    network.eval().to(workers.device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = torch.optim.AdamW(_parameter_groups(network, schedule.rates), weight_decay=0.01)
    pace = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: _pace(step / schedule.steps))
    average = AveragedModel(
        network, multi_avg_fn=get_ema_multi_avg_fn(max(0, 1 - 8 / schedule.steps))
    )
    best = deepcopy(network)
    parts: dict[str, Any] = {"network": network, "optimizer": optimizer, "pace": pace}
    parts |= {"average": average, "best": best}
    curve: list[Point] = []
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location=workers.device(), weights_only=True)
        curve = [Point(*point) for point in saved.pop("curve")]
        for name, state in saved.items():
            parts[name].load_state_dict(state)

    steps = range(schedule.steps if _stalled(curve) else pace.last_epoch, schedule.steps)
    batches = _drawn_ahead(objective.draw, schedule, steps)
    quiet, losses = workers.RANK > 0 or not steps, []
    for step in track(steps, checkpoint.stem, console=Console(stderr=True), disable=quiet):
        with workers.mixed_precision():
            loss = objective.loss(network, next(batches))
        losses.append(_descend(network, optimizer, loss))
        pace.step()
        average.update_parameters(network)
        done = step + 1
        checking = done == schedule.steps or done % math.ceil(schedule.steps / _CHECKS) == 0
        if checking:
            curve.append(Point(done, float(np.mean(losses)), _agreed(score, average.module)))
            losses = []
            if _best_point(curve) is curve[-1]:
                best.load_state_dict(average.module.state_dict())
        if workers.RANK == 0 and (checking or done % _LONGEST_UNSAVED == 0):
            with replacing(checkpoint) as file:
                states = {name: part.state_dict() for name, part in parts.items()}
                torch.save(states | {"curve": list(map(tuple, curve))}, file)
        if _stalled(curve):
            break
    network.load_state_dict(best.state_dict())
    network.cpu()
    return curve


def _descend(network: nn.Module, optimizer: torch.optim.Optimizer, loss: Tensor) -> float:
    if not loss.isfinite():
        raise TraplineError("training diverged: its loss is not finite")
    optimizer.zero_grad()
    loss.backward()
    workers.average_across(each.grad for each in network.parameters() if each.grad is not None)
    nn.utils.clip_grad_norm_(network.parameters(), 10.0)
    optimizer.step()
    return loss.item()


def _drawn_ahead(
    draw: Callable[[Generator, int], Batch], schedule: Schedule, steps: range
) -> Iterator[Batch]:
    """Augmentation would starve a GPU on one thread. On a CPU, more would only compete."""
    threads = 1 if workers.device().type == "cpu" else min(8, usable_cores())
    seeds = (np.random.default_rng([schedule.seed, step, workers.RANK]) for step in steps)
    with closing(Workers(threads, lead=threads)) as pool:
        yield from pool.map(lambda rng: draw(rng, schedule.batch), seeds)


@torch.no_grad()
def _agreed(score: Callable[[Any], float] | None, network: nn.Module) -> float | None:
    if not score:
        return None
    with workers.mixed_precision():
        value = workers.tensor([score(network)])
    workers.average_across([value])
    return value.item()


def _best_point(curve: list[Point]) -> Point:
    return max(curve, key=lambda point: (point.score or 0, point.step))


def _stalled(curve: list[Point]) -> bool:
    return bool(curve) and _best_point(curve) not in curve[-_PATIENCE:]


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
