"""A population, with a ranker, a verifier and a reviewer that err as real ones do."""

import random
from collections import defaultdict
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from trapline_station.identity.lca import Pair, pair_of
from trapline_station.identity.verifier import FALSE_POSITIVES, SUREST, Judgement, Verdict

DECIDED = 0.946
"""The share of pairs that VAMP decides alone, on census regions."""

_POOR_SHARE, _POOR, _GOOD = 0.15, (0.35, 0.7), (0.85, 1.0)
_SHORTLIST, _LOOKALIKES = 10, 6
_SHARED = 0.5
"""Of a score's noise, the share that every pair of the same two individuals has."""
_RESIGHTED = 0.3


class World:
    """Views are numbered from 1. A poor one blurs every score that it has a part in."""

    def __init__(self, annotations: int, individuals: int, accuracy: float, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self._seed, self._accuracy, self._reviewer = seed, accuracy, random.Random(seed)
        # Some are photographed often, and many once or twice.
        fondness = rng.gamma(0.8, size=individuals)
        again = rng.choice(individuals, annotations - individuals, p=fondness / fondness.sum())
        owners = rng.permutation(np.r_[np.arange(individuals), again]).tolist()
        self.individual: dict[int, int] = dict(enumerate(owners, 1))
        poor = rng.random(annotations) < _POOR_SHARE
        clarity = np.where(poor, rng.uniform(*_POOR, annotations), rng.uniform(*_GOOD, annotations))
        self._clarity: dict[int, float] = dict(enumerate(clarity.tolist(), 1))
        usual_day = rng.integers(2, size=individuals)[owners]
        days = usual_day ^ (rng.random(annotations) < _RESIGHTED / 2)
        self.day: dict[int, int] = dict(enumerate(days.tolist(), 1))
        self.shortlisted = self._shortlists(rng, individuals)
        self._calibrate()

    def is_same(self, pair: Pair) -> bool:
        return self.individual[pair[0]] == self.individual[pair[1]]

    def verify(self, pairs: Sequence[Pair]) -> dict[Pair, Judgement]:
        return {pair: self._judgement(self._score(*self._makings(pair))) for pair in pairs}

    def review(self, pair: Pair) -> Verdict:
        right = self._reviewer.random() < self._accuracy
        return "same" if self.is_same(pair) == right else "different"

    def _shortlists(self, rng: np.random.Generator, individuals: int) -> list[Pair]:
        """Each view's top ten: its own animal's, less often if poor, and those of lookalikes."""
        views = defaultdict(list)
        for view, owner in self.individual.items():
            views[owner].append(view)
        lookalikes = rng.integers(individuals, size=(individuals, _LOOKALIKES)).tolist()
        pairs = set()
        for view, owner in self.individual.items():
            others = {v for each in (owner, *lookalikes[owner]) for v in views[each]} - {view}
            merits = {
                other: 4 * self._clearness((view, other)) * self.is_same((view, other)) + noise
                for other, noise in zip(sorted(others), rng.normal(size=len(others)), strict=True)
            }
            best = sorted(merits, key=lambda other: -merits[other])[:_SHORTLIST]
            pairs |= {pair_of(view, other) for other in best}
        return sorted(pairs)

    def _clearness(self, pair: Pair) -> float:
        return self._clarity[pair[0]] * self._clarity[pair[1]]

    def _makings(self, pair: Pair) -> tuple[float, float]:
        """A pair's signal and noise, which are the same whenever it is scored."""
        owners = sorted(self.individual[view] for view in pair)
        own, shared = (
            NormalDist().inv_cdf(random.Random(f"{self._seed} {key}").uniform(1e-9, 1 - 1e-9))
            for key in (pair, owners)
        )
        noise = (1 - _SHARED) ** 0.5 * own + _SHARED**0.5 * shared
        return self._clearness(pair) * (1 if self.is_same(pair) else -1), noise

    def _score(self, signal: float, noise: float) -> float:
        return self._separation * signal + noise

    def _calibrate(self) -> None:
        """Sharpens the scores until thresholds at 1% false positives decide as VAMP's do."""
        signals, noises = np.array([self._makings(pair) for pair in self.shortlisted]).T
        same = signals > 0
        for hundredths in range(100, 1000):
            self._separation = hundredths / 100
            scores = self._separation * signals + noises
            self._high = _quantile(scores[~same], 1 - FALSE_POSITIVES)
            self._low = min(self._high, _quantile(scores[same], FALSE_POSITIVES))
            self.decided = float(np.mean((scores > self._high) | (scores < self._low)))
            if self.decided >= DECIDED:
                break
        # The log-odds of a score, as a verifier's calibration would find them near zero; less
        # the share that pairs have in common, which their sum would count again and again.
        self._slope = (
            2 * (1 - _SHARED) * self._separation * float(np.quantile(np.abs(signals), 0.1))
        )

    def _judgement(self, score: float) -> Judgement:
        verdict: Verdict | None = None
        if not self._low <= score <= self._high:
            verdict = "same" if score > self._high else "different"
        return Judgement(verdict, min(max(self._slope * score, -SUREST), SUREST))


def _quantile(scores: np.ndarray, share: float) -> float:
    return float(np.quantile(scores, share)) if len(scores) else 0.0
