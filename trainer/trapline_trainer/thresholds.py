"""How each threshold is chosen from scores, and how it is measured without flattering itself."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from trapline_edge.taxonomy import Taxon, lineage, tempered
from trapline_edge.values import UNNAMED, Floats
from trapline_labels.abstention import Mask

_Choice = TypeVar("_Choice")

NAMING_THRESHOLDS = (0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95)
_PRECISION = 0.9
_MOST_STRANGERS_NAMED = 0.1
_FOLDS = 4


def cut_for_recall(occupied_scores: Floats, recall: float) -> float:
    """The highest cut that keeps that share of occupied frames."""
    return float(np.floor(np.quantile(occupied_scores, 1 - recall, method="lower") * 1e4) / 1e4)


def fit_temperature(scores: Floats, right_classes: Mask) -> float:
    """The one under which the right classes, a row of them for each crop, are likeliest."""

    def surprise(temperature: float) -> float:
        belief = (tempered(scores, temperature) * right_classes).sum(axis=1)
        return float(-np.log(belief + 1e-3).mean())  # the floor keeps a wrong label from ruling

    options: list[float] = np.geomspace(0.25, 4, 49).round(3).tolist()
    return min(options, key=surprise)


class Names:
    """What some animals were called at each threshold, and whether rightly."""

    def __init__(
        self,
        taxa: Sequence[Taxon],
        classes: Sequence[int],
        names: Mapping[float, Sequence[int]],
        truths: Sequence[int | None],
    ) -> None:
        """A truth is a taxon, or None for a species that the tree does not have."""
        self._outcomes: dict[float, tuple[Mask, Mask]] = {}
        above = [lineage(taxa, truth)[1:] if truth else [UNNAMED] for truth in truths]
        self.known = np.array([bool(truth) and truth in classes for truth in truths], bool)
        for threshold, given in sorted(names.items()):
            # A wider group that holds the truth is no name, and no mistake either.
            named = [name not in wider for name, wider in zip(given, above, strict=True)]
            right = [
                truth in lineage(taxa, name) for name, truth in zip(given, truths, strict=True)
            ]
            self._outcomes[threshold] = np.array(named, bool), np.array(right, bool)

    def named(self, threshold: float) -> Mask:
        return self._outcomes[threshold][0]

    def right(self, threshold: float) -> Mask:
        return self._outcomes[threshold][1]

    def choose(self, rows: Mask) -> float:
        """The lowest at which 90% of names are right, and at most 10% of strangers get one."""
        for threshold, (named, right) in self._outcomes.items():
            given, strangers = right[rows & named & self.known], named[rows & ~right & ~self.known]
            if given.sum() >= _PRECISION * len(
                given
            ) and strangers.sum() <= _MOST_STRANGERS_NAMED * len(strangers):
                return threshold
        return max(self._outcomes)


def cross_fit(
    groups: Sequence[str], choose: Callable[[Mask], _Choice], apply: Callable[[_Choice], Mask]
) -> Mask | None:
    """Each frame's outcome under a choice made without its group, or None if there is but one."""
    names = sorted(set(groups), key=lambda name: zlib.crc32(name.encode(errors="replace")))
    if len(names) < 2:
        return None
    fold_of = {name: number % _FOLDS for number, name in enumerate(names)}
    folds = np.array([fold_of[name] for name in groups])
    outcome = np.zeros(len(groups), bool)
    for fold in np.unique(folds):
        held_out = folds == fold
        outcome[held_out] = apply(choose(~held_out))[held_out]
    return outcome
