"""The arithmetic, on plain arrays."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]
NIGHT = 86400


def independent(series: Integers, starts: Integers, ends: Integers, gap: int) -> Mask:
    """Which records begin over `gap` seconds after all before them in their series have ended.

    They must be in order of series, and then of start.
    """
    if not len(series):
        return np.zeros(0, bool)
    first = np.r_[True, series[1:] != series[:-1]]
    # Lifting each series above the last lets one running maximum serve them all.
    lift = np.cumsum(first) * (int(ends.max() - starts.min()) + gap + 1)
    latest_end = np.maximum.accumulate(ends + lift)
    return np.r_[True, (starts + lift)[1:] - latest_end[:-1] > gap]  # type: ignore[no-any-return]


def united(starts: Integers, ends: Integers) -> tuple[Integers, Integers]:
    """Intervals, with those that overlap or touch as one, in order."""
    order = np.argsort(starts[ends > starts], kind="stable")
    starts, ends = starts[ends > starts][order], ends[ends > starts][order]
    first = independent(np.zeros(len(starts), np.int64), starts, ends, 0)
    return starts[first], np.maximum.reduceat(ends, np.flatnonzero(first)) if len(ends) else ends


def time_before(starts: Integers, ends: Integers, moments: Integers) -> Integers:
    """How much of these united intervals lies before each moment."""
    if not len(starts):
        return np.zeros(len(moments), np.int64)
    totals = np.cumsum(ends - starts)
    last = np.searchsorted(starts, moments, "right") - 1
    return np.where(last < 0, 0, totals[last] - np.maximum(ends[last] - moments, 0))


@dataclass(frozen=True)
class Diversity:
    richness: int
    shannon: float | None
    """In nats."""
    simpson: float | None
    """1 − Σp²."""
    evenness: float | None
    """Pielou's: Shannon over ln(richness)."""


def diversity(counts: Sequence[int]) -> Diversity:
    shares = [count / total for total in [sum(counts)] for count in counts if count]
    if not shares:
        return Diversity(0, None, None, None)
    shannon = -sum(share * math.log(share) for share in shares) + 0.0
    evenness = shannon / math.log(len(shares)) if len(shares) > 1 else None
    return Diversity(len(shares), shannon, 1 - sum(share**2 for share in shares), evenness)
