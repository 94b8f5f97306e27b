"""One view against others, pair by pair."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from trapline_station.identity.evidence import Measures
from trapline_station.identity.matching import Match, match, pose_change
from trapline_station.identity.overlaying import Overlay
from trapline_station.identity.rankers import Owner
from trapline_station.identity.subjects import Subject

_FEWEST_RIVALS = 4
_HOPELESS, _CERTAIN = 0.1, 3.0
_MOST_OVERLAID, _BESIDE_A_CERTAINTY = 12, 2


class Comparer:
    """It remembers each view that it has met, since those show which marks are common."""

    def __init__(self, query: Subject) -> None:
        self._query = query
        self._poses = query.marks.poses() if query.marks else None
        self._matches: dict[int, Match] = {}
        self._overlay: Overlay | None = None

    def measure(self, others: Mapping[int, Subject], owner: Owner) -> dict[int, Measures]:
        for view, other in others.items():
            if self._query.marks and other.marks and self._poses is not None:
                self._matches[view] = match(self._query.marks, self._poses, other.marks)
        rivals = defaultdict(list)
        for view, found in sorted(self._matches.items(), key=lambda each: -each[1].score):
            rivals[owner(view)].append(found.nearest)
        nearest = {name: np.min(each, axis=0) for name, each in rivals.items()}
        measured = {}
        for view, other in others.items():
            # Without the likeliest of the rest, which may be the same animal in another pose.
            rest = [each for name, each in nearest.items() if name != owner(view)][1:]
            measured[view] = self._by_embedding(other, self._by_marks(view, other, rest))
        for view in _worth_overlaying(measured):
            measured[view] = measured[view]._replace(fit=self._fit(view, others[view]))
        return measured

    def _fit(self, view: int, other: Subject) -> float | None:
        if not (self._query.marks and other.marks):
            return None
        self._overlay = self._overlay or Overlay(self._query.marks)
        return self._overlay.fit(other.marks, self._matches[view])

    def _by_marks(self, view: int, other: Subject, rivals: list[np.ndarray]) -> Measures:
        ours, theirs = self._query.marks, other.marks
        if not (ours and theirs):
            return Measures()
        found, rarity = self._matches[view], None
        places = ours.places[found.ours, :2]
        if found.score and len(rivals) >= _FEWEST_RIVALS:
            leads = np.maximum(np.min(rivals, axis=0) - found.nearest, 0)[found.ours]
            rarity = float(np.sqrt(found.worth) @ leads) / found.score
        return Measures(
            found.score,
            agreeing=len(places),
            spread=float(np.sqrt(places.var(axis=0).sum())) if len(places) else 0.0,
            pattern=min(ours.pattern, theirs.pattern),
            stripes=(ours.stripes + theirs.stripes) / 2,
            pose_change=pose_change(ours, theirs, found),
            rarity=rarity,
            detail=min(ours.detail, theirs.detail),
        )

    def _by_embedding(self, other: Subject, measures: Measures) -> Measures:
        ours, theirs = self._query.embedding, other.embedding
        if not (ours and theirs and ours.kind == theirs.kind):
            return measures
        threshold = min(ours.threshold, theirs.threshold)
        return measures._replace(cosine=float(ours.values @ theirs.values), threshold=threshold)


def _worth_overlaying(measured: Mapping[int, Measures]) -> list[int]:
    clearances = {view: each.clearance for view, each in measured.items()}
    doubtful = [view for view, each in clearances.items() if _HOPELESS < each < _CERTAIN]
    certain = any(each >= _CERTAIN for each in clearances.values())
    most = _BESIDE_A_CERTAINTY if certain else _MOST_OVERLAID
    return sorted(doubtful, key=lambda view: -clearances[view])[:most]
