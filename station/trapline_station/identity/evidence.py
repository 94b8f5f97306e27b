"""What speaks for two views being one animal, set against how alike strangers look."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

_OWN, _RIVALS, _PRIOR_RIVALS = 2, 4, 6
_USUAL_CHANGE, _USUAL_RARITY, _USUAL_AGREEING = 0.3, 0.07, 40
_CHANGES = 0.07, 0.4
_POWERS = 0.9, 0.35, 0.2
_SLOPE = 5.0
_SPOTS_AND_STRIPES = 0.32, 0.45
_BARS = 1.6, 6.0
"""For each, the score that strangers seldom reach. Stripes are much alike, and spots are not."""
_TAILS = 5.0, 3.05
"""The same, as a multiple of the root of the score that they usually reach."""
_ROUGH_FITS, _FIT_SAY, _BEST = (3.4, 3.25), 1.8, 0.8
_TURNED, _WORST = (0.2, 0.35), (-0.3, -0.1)
"""Stripes that have turned far can slip by one in an overlay, so a poor fit then says less."""


class Measures(NamedTuple):
    """Of one pair. A measure that either view cannot give is None."""

    score: float | None = None
    agreeing: int = 0
    """How many marks match in place."""
    spread: float = 0.0
    """Of those, as a share of the crop."""
    pattern: float = 0.0
    """Of the plainer view."""
    stripes: float = 0.0
    cosine: float | None = None
    threshold: float = 1.0
    """The embedder's."""
    pose_change: float | None = None
    rarity: float | None = None
    """LNBNN's lead of the matched marks over other individuals' marks, for each unit of score."""
    detail: float = 1.0
    """Of the coarser view."""
    fit: float | None = None
    """Of one coat overlaid on the other, where the marks alone left a doubt."""

    @property
    def is_calibrated(self) -> bool:
        return self.threshold < 1

    def for_coat(self, spotted: float, striped: float) -> float:
        return float(np.interp(self.stripes, _SPOTS_AND_STRIPES, (spotted, striped)))

    @property
    def clearance(self) -> float:
        return (self.standing or 0) / self.for_coat(*_BARS)

    @property
    def exactness(self) -> float:
        """How far the fit is beyond a rough one."""
        if self.fit is None:
            return 0
        worst = self.for_coat(_WORST[0], float(np.interp(self.pose_change or 0, _TURNED, _WORST)))
        return _clipped(self.fit - self.for_coat(*_ROUGH_FITS), worst, _BEST)

    @property
    def standing(self) -> float | None:
        """The score, for what it was up against.

        Strangers that stand alike match better than an animal does its turned self, and small
        crops match worse whoever they show.
        """
        change = _clipped(self.pose_change or _USUAL_CHANGE, *_CHANGES) / _USUAL_CHANGE
        rarity = 1 if self.rarity is None else _clipped(self.rarity / _USUAL_RARITY, 0.3, 3.5)
        factors = change, rarity, 1 / max(self.detail, 0.5)
        return self.score and self.score * math.prod(map(math.pow, factors, _POWERS))


class Crowd(NamedTuple):
    """How well this species' likest strangers match, which rises as a catalogue grows."""

    score: float = 0.0
    cosine: float | None = None
    cosine_spread: float = 0.05

    def after(self, by_individual: Mapping[int, Sequence[Measures]]) -> "Crowd":
        """Moved towards one query's runners-up. The best two may be the animal itself."""
        scores, cosines = (
            sorted(
                (max(known) for each in by_individual.values() if (known := _known(each, name))),
                reverse=True,
            )[_OWN:]
            for name in ("standing", "cosine")
        )
        crowd = self._replace(score=_blended(self.score, scores[:_RIVALS]))
        if cosines:
            level = _blended(cosines[0] if self.cosine is None else self.cosine, cosines[:_RIVALS])
            spread = _blended(self.cosine_spread, [abs(each - level) for each in cosines])
            crowd = crowd._replace(cosine=level, cosine_spread=max(spread, 0.005))
        return crowd


class Evidence(NamedTuple):
    measures: Measures
    crowd: Crowd

    @property
    def by_marks(self) -> float | None:
        """Log-odds, which are even at a score that strangers seldom reach."""
        if (standing := self.measures.standing) is None:
            return None
        reach = self.measures.for_coat(*_TAILS) * math.sqrt(self.crowd.score)
        bar = max(self.measures.for_coat(*_BARS), reach)
        return _SLOPE * (math.log((standing + 0.1) / bar) + _FIT_SAY * self.measures.exactness)

    @property
    def rank_by_marks(self) -> float | None:
        """Between rivals, a few good marks are a better sign than many middling ones."""
        middling = 0.4 * _SLOPE * math.log((self.measures.agreeing + 2) / _USUAL_AGREEING)
        return None if self.by_marks is None else self.by_marks - middling

    @property
    def by_embedding(self) -> float | None:
        """Log-odds, which are even at the embedder's threshold, or well clear of the crowd."""
        if (cosine := self.measures.cosine) is None:
            return None
        clear = (
            -1 if self.crowd.cosine is None else self.crowd.cosine + 2 * self.crowd.cosine_spread
        )
        calibrated = self.measures.is_calibrated
        bar = max(self.measures.threshold, clear) if calibrated else cosine if clear < 0 else clear
        return (cosine - bar) / self.crowd.cosine_spread

    @property
    def fused(self) -> float:
        """An embedder that nobody has calibrated on these animals has less of a say."""
        say = 1 if self.measures.is_calibrated else 0.3
        return (self.rank_by_marks or 0) + say * (self.by_embedding or 0)


def _known(measures: Sequence[Measures], name: str) -> list[float]:
    return [value for each in measures if (value := getattr(each, name)) is not None]


def _clipped(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


def _blended(prior: float, seen: Sequence[float]) -> float:
    return (prior * _PRIOR_RIVALS + sum(seen)) / (_PRIOR_RIVALS + len(seen))
