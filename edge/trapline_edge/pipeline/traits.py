"""Traits: each model of an ensemble says present, absent or nothing, and a majority decides."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from trapline_edge.values import Floats

ABSENT, UNKNOWN, PRESENT = 0, 1, 2
WORDS = ("absent", "unknown", "present")


def vote(scores: Floats, thresholds: Sequence[tuple[float, float]]) -> NDArray[np.int64]:
    """For each row of scores, with a column and a (low, high) pair for each model.

    An abstention is a vote, so one sure model does not outvote two unsure ones.
    """
    low, high = np.transpose(thresholds)
    present, absent = (scores >= high).sum(axis=1), ((scores <= low) & (scores < high)).sum(axis=1)
    half = len(thresholds) / 2
    return np.where(present > half, PRESENT, np.where(absent > half, ABSENT, UNKNOWN))
