"""From the verifier's judgements and people's decisions to individuals, and what to ask next."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, islice, product
from typing import Literal

from trapline_station.identity.lca import Alternative, Clusters, Pair, pair_of
from trapline_station.identity.roster import Roster
from trapline_station.identity.verifier import Judgement, Verdict

Consult = Callable[[Sequence[Pair]], Mapping[Pair, Judgement]]
"""The verifier's word on those of these pairs that can be compared."""

_MARGIN, _WIDE_MARGIN = 3.0, 6.0
"""Within the first, a person is asked about a doubt; and within the second, the verifier."""
_BOUND, _RULED = 1e4, 1e6
_ENOUGH_EDGES = 12
_FUTILE = 3
"""A doubt is left alone after this many times the answers that should have settled it."""
_SIGNS: dict[str, int] = {"same": 1, "different": -1, "incomparable": 0}


@dataclass(frozen=True)
class Decision:
    verdict: Verdict | Literal["withdrawn"]
    first: tuple[int, ...]
    second: tuple[int, ...]
    firm: bool = False
    """A ruling, which no evidence outweighs. Otherwise, one answer about one pair."""

    def pairs(self) -> set[Pair]:
        if self.verdict == "same":  # enough to tie each view across, and no more
            links = zip(cycle(self.first), cycle(self.second))
            ends: Iterable[Pair] = islice(links, max(len(self.first), len(self.second)))
        else:
            ends = product(self.first, self.second)
        return {pair_of(*each) for each in ends}


class Curation:
    def __init__(self, consult: Consult, accuracy: float = 1.0) -> None:
        """`accuracy` is how often its reviewers are right."""
        self.clusters, self.roster = Clusters(_WIDE_MARGIN), Roster()
        self.judged: dict[Pair, Judgement] = {}
        self._consult = consult
        self._answer_weight = min(_WIDE_MARGIN, math.log(accuracy / max(1 - accuracy, 1e-9)))
        self._bound: dict[Pair, int] = {}
        self._decisions: dict[Pair, dict[int, Decision]] = defaultdict(dict)
        self._consulted: set[Pair] = set()

    def judge(self, judged: Mapping[Pair, Judgement]) -> None:
        self.judged.update(judged)
        self._reweigh(judged)

    def bind(self, pairs: Collection[Pair], together: bool) -> None:
        """As tracks and frames do. Only a person's merge or split is stronger."""
        self._bound.update(dict.fromkeys(pairs, 1 if together else -1))
        self._reweigh(pairs)

    def decide(self, number: int, decision: Decision) -> None:
        for pair in (pairs := decision.pairs()):
            self._decisions[pair][number] = decision
        self._reweigh(pairs)

    def undo(self, number: int, decision: Decision) -> None:
        for pair in (pairs := decision.pairs()):
            self._decisions[pair].pop(number, None)
        self._reweigh(pairs)

    def remove(self, view: int) -> None:
        for other in self.clusters.weights[view]:
            self.judged.pop(pair := pair_of(view, other), None)
            self._bound.pop(pair, None)
            self._consulted.discard(pair)
        self.clusters.remove(view)
        self.roster.forget(view)

    def settle(self, consulting: bool = True) -> set[int]:
        """Returns the views whose individual has changed. The verifier is asked before anyone."""
        looked_at: set[int] = set()
        while True:
            views, doubts = self.clusters.settle()
            looked_at |= views
            wanted = {pair for each in doubts if consulting for pair in self._unexamined(each)}
            self._consulted |= wanted
            if not (judged := self._consult(sorted(wanted)) if wanted else {}):
                break
            self.judge(judged)
        touched = {self.clusters.cluster_of[view] for view in looked_at}
        return self.roster.update(self.clusters.members[each] for each in touched)

    def questions(self) -> Iterator[Pair]:
        """A pair for each doubt that a person could settle, the nearest doubt first."""
        for doubt in sorted(self.clusters.doubts.values(), key=lambda each: -each.gain):
            if doubt.gain <= -_MARGIN:
                return
            pairs = self._at_stake(doubt)
            asked = sum(len(self._decisions.get(pair, ())) for pair in pairs)
            if asked >= _FUTILE * math.ceil(_MARGIN / self._answer_weight):
                continue
            if open_pairs := [pair for pair in pairs if self._is_open(pair)]:
                # The pair that matches best is the easiest for a person too.
                yield max(open_pairs, key=lambda pair: self.judged[pair].weight)

    def _at_stake(self, doubt: Alternative) -> list[Pair]:
        """The weighed pairs that it would join or part."""
        weights = self.clusters.weights
        return [
            pair_of(view, other)
            for side in self.clusters.sides(doubt)
            for view in doubt.views
            for other in weights[view].keys() & side
        ]

    def _unexamined(self, doubt: Alternative) -> Iterator[Pair]:
        pairs = self._at_stake(doubt)
        if any(self._is_open(pair) or self._weight(pair) > 0 for pair in pairs):
            sides = self.clusters.sides(doubt)
            every = (pair for side in sides for pair in _across(doubt.views, side))
            fresh = (p for p in every if p not in self.judged and p not in self._consulted)
            yield from islice(fresh, max(0, _ENOUGH_EDGES - len(pairs)))

    def _is_open(self, pair: Pair) -> bool:
        """Whether the verifier could not decide it, or was overruled; and nobody has settled it."""
        if pair in self._bound or not (judgement := self.judged.get(pair)):
            return False
        if decisions := self._decisions.get(pair):
            if any(each.firm or each.verdict == "incomparable" for each in decisions.values()):
                return False
            votes = sum(_SIGNS[each.verdict] for each in decisions.values())
            return abs(votes) * self._answer_weight < _MARGIN
        together = self.clusters.cluster_of[pair[0]] == self.clusters.cluster_of[pair[1]]
        return judgement.verdict in (None, "different" if together else "same")

    def _weight(self, pair: Pair) -> float:
        decisions = self._decisions.get(pair, {})
        if firm := [number for number, each in decisions.items() if each.firm]:
            # A later ruling outweighs an earlier one, also on other pairs.
            return _SIGNS[decisions[max(firm)].verdict] * _RULED * max(firm)
        votes = [_SIGNS[each.verdict] for each in decisions.values()]
        judged = self.judged[pair].weight if pair in self.judged and all(votes) else 0.0
        return judged + sum(votes) * self._answer_weight + self._bound.get(pair, 0) * _BOUND

    def _reweigh(self, pairs: Iterable[Pair]) -> None:
        for pair in pairs:
            if all(view in self.clusters.weights for view in pair):
                self.clusters.weigh(pair, self._weight(pair))


def _across(these: Collection[int], those: Collection[int]) -> Iterator[Pair]:
    """Every pair, but with each view once before any twice, since one view may mislead."""
    fewer, more = sorted((sorted(each, reverse=True) for each in (these, those)), key=len)
    for shift in range(len(fewer)):
        yield from (pair_of(view, fewer[(n + shift) % len(fewer)]) for n, view in enumerate(more))
