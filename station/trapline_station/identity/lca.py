"""LCA: the clusters with the most weight inside and the least between, by local alternatives."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count

Pair = tuple[int, int]
"""The lower first."""

_WORTHWHILE = 1e-6


def pair_of(first: int, second: int) -> Pair:
    return (first, second) if first < second else (second, first)


@dataclass(frozen=True)
class Alternative:
    """Some views leave their cluster: all for another is a merge, and some for none is a split."""

    gain: float
    views: frozenset[int]
    source: int
    target: int | None


@dataclass(frozen=True)
class _Branch:
    """Of a cluster's tree of strongest links, whose branches are the ways that it might part."""

    children: tuple[int, ...]
    view: int | None
    hold: float
    """The weight between it and the rest of its cluster."""


class Clusters:
    def __init__(self, margin: float) -> None:
        """An alternative that loses by less than `margin` is a doubt."""
        self.weights: dict[int, dict[int, float]] = {}
        self.cluster_of: dict[int, int] = {}
        self.members: dict[int, set[int]] = {}
        self.doubts: dict[Pair, Alternative] = {}
        """The nearest for each cluster, and for each two."""
        self._margin, self._numbers = margin, count(1)
        self._unsettled: dict[int, None] = {}
        self._trees: dict[int, list[_Branch]] = {}
        self._doubted: dict[int, set[Pair]] = defaultdict(set)

    def add(self, views: Iterable[int]) -> None:
        """As one new cluster."""
        self.members[cluster := next(self._numbers)] = set(views)
        for view in self.members[cluster]:
            self.cluster_of[view] = cluster
            self.weights.setdefault(view, {})
        self._unsettle(cluster)

    def remove(self, view: int) -> None:
        for other in self.weights.pop(view):
            del self.weights[other][view]
        self.members[cluster := self.cluster_of.pop(view)].remove(view)
        self._unsettle(cluster)

    def weigh(self, pair: Pair, weight: float) -> None:
        first, second = pair
        self.weights[first][second] = self.weights[second][first] = weight
        # One end is enough, since each cluster weighs its neighbours' moves too.
        self._unsettle(self.cluster_of[second])

    def settle(self) -> tuple[set[int], list[Alternative]]:
        """Takes each alternative that gains. Returns the views that it weighed, and new doubts."""
        looked_at: set[int] = set()
        raised: dict[Pair, Alternative] = {}
        while self._unsettled:
            del self._unsettled[cluster := next(reversed(self._unsettled))]
            looked_at |= self.members[cluster]
            found = list(self._alternatives(cluster))
            best = max(found, key=lambda each: each.gain, default=None)
            if best and best.gain > _WORTHWHILE:
                self._take(best)
                continue
            for each in sorted(found, key=lambda each: each.gain):
                if each.gain > -self._margin:
                    key = pair_of(each.source, each.target or each.source)
                    self.doubts[key] = raised[key] = each
                    for end in key:
                        self._doubted[end].add(key)
        return looked_at, [each for key, each in raised.items() if self.doubts.get(key) is each]

    def sides(self, alternative: Alternative) -> Iterator[set[int]]:
        """Those that its views would leave, and those that they would join."""
        yield self.members[alternative.source] - alternative.views
        if alternative.target:
            yield self.members[alternative.target]

    def _take(self, alternative: Alternative) -> None:
        self.members[alternative.source] -= alternative.views
        self._unsettle(alternative.source)
        if target := alternative.target:
            self.members[target] |= alternative.views
            self.cluster_of.update(dict.fromkeys(alternative.views, target))
            self._unsettle(target)
        else:
            self.add(alternative.views)

    def _unsettle(self, cluster: int) -> None:
        self._trees.pop(cluster, None)
        for key in self._doubted.pop(cluster, ()):
            self.doubts.pop(key, None)
        self._unsettled[cluster] = None
        if not self.members[cluster]:
            del self.members[cluster], self._unsettled[cluster]

    def _alternatives(self, cluster: int) -> Iterator[Alternative]:
        if len(self.members[cluster]) > 1:
            yield self._best_move(cluster, None, {})
        across = defaultdict(list)
        for view in self.members[cluster]:
            for other, weight in self.weights[view].items():
                if (neighbour := self.cluster_of[other]) != cluster:
                    across[neighbour].append((view, other, weight))
        for neighbour, edges in across.items():
            weights = [weight for _, _, weight in edges]
            if max(weights) <= 0:  # then no part would do better there than alone
                if sum(weights) > -self._margin:
                    views = frozenset(self.members[cluster])
                    yield Alternative(sum(weights), views, cluster, neighbour)
                continue
            for end, (source, target) in enumerate(((cluster, neighbour), (neighbour, cluster))):
                pulls: dict[int, float] = defaultdict(float)
                for edge in edges:
                    pulls[int(edge[end])] += edge[2]
                yield self._best_move(source, target, pulls)

    def _best_move(self, source: int, target: int | None, pulls: dict[int, float]) -> Alternative:
        if source not in self._trees:
            self._trees[source] = self._grow(source)
        tree = self._trees[source]
        pulled: list[float] = []
        for branch in tree:
            own = pulls.get(branch.view or 0, 0.0)
            pulled.append(own + sum(pulled[child] for child in branch.children))
        # The root goes nowhere in a split, and a branch that nothing pulls is only a split.
        choices = [n for n in range(len(tree) - 1) if not target or pulled[n] > 0]
        choices += [len(tree) - 1] if target else []
        best = max(choices, key=lambda n: pulled[n] - tree[n].hold)
        views, branches = set(), [tree[best]]
        while branches:
            branch = branches.pop()
            branches += [tree[child] for child in branch.children]
            views |= {branch.view} if branch.view else set()
        return Alternative(pulled[best] - tree[best].hold, frozenset(views), source, target)

    def _grow(self, cluster: int) -> list[_Branch]:
        """Joins the two groups with the most weight between them, until one is left."""
        place = {view: number for number, view in enumerate(sorted(self.members[cluster]))}
        links = {
            number: {place[v]: weight for v, weight in self.weights[view].items() if v in place}
            for view, number in place.items()
        }
        tree = [_Branch((), view, sum(links[number].values())) for view, number in place.items()]
        heap = [(-w, a, b) for a, each in links.items() for b, w in each.items() if a < b and w > 0]
        heapq.heapify(heap)
        while len(links) > 1:
            # With no pull left between any two, the groups that remain are the root's children.
            joined: tuple[int, ...] = heapq.heappop(heap)[1:] if heap else tuple(links)
            if not all(each in links for each in joined):
                continue
            together: dict[int, float] = defaultdict(float)
            for each in joined:
                for other, weight in links.pop(each).items():
                    if other not in joined:
                        together[other] += weight
                        del links[other][each]
            links[new := len(tree)] = together
            tree.append(_Branch(joined, None, sum(together.values())))
            for other, weight in together.items():
                links[other][new] = weight
                if weight > 0:
                    heapq.heappush(heap, (-weight, other, new))
        return tree
