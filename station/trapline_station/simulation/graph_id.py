"""Graph ID, the baseline: it asks until every link is redundant and none is contradicted."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations

import networkx

from trapline_station.identity.lca import Pair, pair_of
from trapline_station.identity.verifier import Judgement, Verdict

_MOST_REVIEWS = 3


class GraphId:
    """`questions` yields each pair that it needs a person for, and expects `answer` meanwhile."""

    def __init__(
        self, views: Sequence[int], verify: Callable[[Sequence[Pair]], Mapping[Pair, Judgement]]
    ) -> None:
        self.links = networkx.Graph()
        self.links.add_nodes_from(views)
        self._verify = verify
        self._judged: dict[Pair, Judgement] = {}
        self._apart: dict[int, set[int]] = defaultdict(set)
        self._reviews: Counter[Pair] = Counter()

    def answer(self, pair: Pair, verdict: Verdict | None) -> None:
        self.links.remove_edges_from([pair])
        for view, other in (pair, pair[::-1]):
            self._apart[view].discard(other)
            if verdict == "different":
                self._apart[view].add(other)
        if verdict == "same":
            self.links.add_edge(*pair)

    def consider(self, pairs: Sequence[Pair]) -> None:
        self._judged.update(judged := self._verify(pairs))
        for pair, judgement in judged.items():
            self.answer(pair, judgement.verdict)

    def questions(self) -> Iterator[Pair]:
        while True:
            before = len(self._judged), self._reviews.total()
            for phase in (self._recover, self._rank, self._recover, self._reinforce):
                for pair in phase():
                    self._reviews[pair] += 1
                    yield pair
            if before == (len(self._judged), self._reviews.total()):
                return

    def _individual(self, view: int) -> set[int]:
        return set(networkx.node_connected_component(self.links, view))

    def _rank(self) -> Iterator[Pair]:
        """Undecided pairs, the likeliest first, unless other decisions imply the answer."""
        undecided = [
            p for p, each in self._judged.items() if not (each.verdict or self._reviews[p])
        ]
        for pair in sorted(undecided, key=lambda pair: -self._judged[pair].weight):
            ours, theirs = map(self._individual, pair)
            if ours != theirs and not any(self._apart[view] & theirs for view in ours):
                yield pair

    def _recover(self) -> Iterator[Pair]:
        """For each negative inside an individual, the cheapest cut or the negative is wrong."""
        for view in list(self._apart):
            for other in sorted(self._apart[view]):
                while other in self._apart[view] and other in (ours := self._individual(view)):
                    graph = networkx.Graph()
                    for link in self.links.edges(ours):
                        graph.add_edge(*link, capacity=self._trust(pair_of(*link)))
                    cost, (near, _) = networkx.minimum_cut(graph, view, other)
                    suspects = [pair_of(*link) for link in networkx.edge_boundary(graph, near)]
                    suspects = [pair_of(view, other)] * (
                        cost > self._trust(pair_of(view, other))
                    ) or suspects
                    if self._reviews[suspect := min(suspects, key=self._trust)] >= _MOST_REVIEWS:
                        break
                    yield suspect

    def _reinforce(self) -> Iterator[Pair]:
        """Until no one link holds an individual together."""
        for link in list(networkx.bridges(self.links)):
            ours = self._individual(link[0])
            graph = self.links.subgraph(ours).copy()
            graph.remove_edges_from([link])
            if link[1] not in ours or link[1] in (
                near := networkx.node_connected_component(graph, link[0])
            ):
                continue
            across = [p for p in combinations(sorted(ours), 2) if (p[0] in near) != (p[1] in near)]
            for pair in across:
                if pair not in self._judged:
                    self.consider([pair])
                if not (self._judged[pair].verdict or self._reviews[pair]):
                    yield pair
                if pair != pair_of(*link) and (
                    self.links.has_edge(*pair) or pair[1] in self._apart[pair[0]]
                ):
                    break

    def _trust(self, pair: Pair) -> int:
        """In whole numbers, which a minimum cut needs."""
        return 1 + round(10 * abs(self._judged[pair].weight)) + 100 * self._reviews[pair]
