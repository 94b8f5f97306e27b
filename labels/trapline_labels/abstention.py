"""When a trait's models should say "unknown", and which three should vote."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from trapline_edge.pipeline.traits import PRESENT, UNKNOWN, vote
from trapline_edge.values import Floats

Mask = NDArray[np.bool_]
Thresholds = tuple[float, float]

MOST_ABSTAINED = 0.3
LEAST_ACCURACY = 0.9
_STEPS = 200
_FEW_RECORDS, _TOO_UNKNOWN = 5, 0.25


@dataclass(frozen=True)
class Outcome:
    accuracy: float
    """Of the answers given."""
    abstained: float


def choose_thresholds(scores: Floats, truth: Mask) -> Thresholds:
    """The most accurate pair that abstains on at most 30%; of equals, the least abstaining."""
    levels = np.unique(scores)
    # Between scores, not on them, so that a rounding on the camera does not cross one.
    cuts = np.r_[0, (levels[1:] + levels[:-1]) / 2, 1]
    cuts = cuts[np.unique(np.linspace(0, len(cuts) - 1, _STEPS).round().astype(int))]
    absent, present = np.sort(scores[~truth]), np.sort(scores[truth])
    absent_below, present_below = (
        np.asarray(each.searchsorted(cuts)) for each in (absent, present)
    )
    below = absent_below + present_below
    abstained = below[None, :] - below[:, None]
    right = absent_below[:, None] + len(present) - present_below[None, :]
    accuracy = right / np.maximum(1, len(scores) - abstained)
    allowed = (cuts[:, None] <= cuts) & (abstained <= MOST_ABSTAINED * len(scores))
    merit = np.where(allowed, accuracy - 1e-9 * abstained, -1)
    low, high = np.unravel_index(merit.argmax(), merit.shape)
    return float(cuts[low]), float(cuts[high])


def outcome_of(scores: Floats, thresholds: Sequence[Thresholds], truth: Mask) -> Outcome:
    answers = vote(scores, thresholds)
    given = answers != UNKNOWN
    right = (answers[given] == PRESENT) == truth[given]
    return Outcome(float(right.sum() / max(1, given.sum())), float(1 - given.mean()))


def choose_voters(scores: Floats, truth: Mask) -> tuple[list[int], list[Thresholds]]:
    """Of a column for each model, the trio that answers most while 90% right, else the rightest.

    With fewer than three models, the best one stands alone.
    """
    thresholds = [choose_thresholds(column, truth) for column in scores.T]

    def merit(models: tuple[int, ...]) -> tuple[bool, float]:
        outcome = outcome_of(scores[:, models], [thresholds[each] for each in models], truth)
        good = outcome.accuracy >= LEAST_ACCURACY
        return good, 1 - outcome.abstained if good else outcome.accuracy

    size = 3 if len(thresholds) >= 3 else 1
    best = max(combinations(range(len(thresholds)), size), key=merit)
    return list(best), [thresholds[each] for each in best]


def problem_taxa(records: Sequence[tuple[str | None, str | None, bool]]) -> tuple[list[str], Mask]:
    """From (genus, family, is unknown): the taxa to drop, and which records remain.

    A genus goes, and then a family, if it has over five records and a quarter are unknown.
    """
    kept, dropped = np.ones(len(records), bool), []
    for rank in (0, 1):
        remaining = [record for record, keep in zip(records, kept, strict=True) if keep]
        totals = Counter(record[rank] for record in remaining)
        unknowns = Counter(record[rank] for record in remaining if record[2])
        bad = {
            str(name)
            for name, total in totals.items()
            if name and total > _FEW_RECORDS and unknowns[name] >= _TOO_UNKNOWN * total
        }
        kept &= np.array([record[rank] not in bad for record in records], bool)
        dropped += sorted(bad)
    return dropped, kept
