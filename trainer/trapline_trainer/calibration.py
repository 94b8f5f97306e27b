"""Thresholds, chosen on frames that a network never saw."""

import zlib
from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from trapline_edge.taxonomy import RollUp, Taxon, lineage
from trapline_edge.values import UNNAMED, Floats

Mask = NDArray[np.bool_]

_NAMING_THRESHOLDS = np.arange(0.55, 0.995, 0.01)


def cut_for_recall(occupied_scores: Floats, recall: float) -> float:
    """The highest cut that keeps that share of occupied frames."""
    return float(np.quantile(occupied_scores, 1 - recall, method="lower"))


def fit_temperature(scores: Floats, classes: NDArray[np.int64]) -> float:
    """The divisor of the logits under which the true classes are likeliest."""
    logits, wanted = torch.from_numpy(scores).clamp(min=1e-12).log(), torch.from_numpy(classes)
    return min(
        map(float, np.geomspace(0.3, 4, 60)),
        key=lambda each: float(torch.nn.functional.cross_entropy(logits / each, wanted)),
    )


def name_outcomes(roll_up: RollUp, scores: Floats, truths: Sequence[int]) -> tuple[Mask, Mask]:
    """Which crops get a name of family rank or narrower, and which names are not wrong."""
    names = [roll_up.name(row)[0] for row in scores]
    narrow = ("family", "genus", "species", "subspecies")
    named = np.array([name != UNNAMED and roll_up.taxa[name].rank in narrow for name in names])
    right = [
        name in lineage(roll_up.taxa, truth) for name, truth in zip(names, truths, strict=True)
    ]
    return named, np.array(right)


def threshold_for_precision(
    taxa: Sequence[Taxon],
    classes: Sequence[int],
    scores: Floats,
    truths: Sequence[int],
    precision: float,
) -> float:
    """The lowest roll-up threshold at which that share of the names given is right."""
    for threshold in _NAMING_THRESHOLDS:
        named, right = name_outcomes(RollUp(taxa, classes, threshold), scores, truths)
        if not named.any() or right[named].mean() >= precision:
            break
    return round(float(threshold), 2)


def cross_fit(
    groups: Sequence[str], choose: Callable[[Mask], float], apply: Callable[[float], Mask]
) -> Mask:
    """Each frame's outcome under a threshold that was chosen without its camera or burst."""
    folds = np.array([zlib.crc32(group.encode()) % 4 for group in groups])
    outcome = np.zeros(len(groups), bool)
    for fold in np.unique(folds):
        held_out = folds == fold
        outcome[held_out] = apply(choose(~held_out))[held_out]
    return outcome
