"""The catalogue: a view arrives, is ranked and verified, and joins or becomes an individual."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache

from trapline_station.identity.comparing import Comparer
from trapline_station.identity.curation import Curation
from trapline_station.identity.evidence import Crowd, Evidence, Measures
from trapline_station.identity.lca import Pair, pair_of
from trapline_station.identity.rankers import EmbeddingRanker, LocalRanker, Owner, Ranker
from trapline_station.identity.subjects import Subject, Tags
from trapline_station.identity.verifier import SUREST, Judgement, Verifier

_SHORTLIST, _VIEWS_OF_EACH = 16, 3
_KEPT = 10
_OVERRULES_A_GUESS = 2.0
_IN_MEMORY, _COMPARERS = 128, 24


class Catalogue:
    """Views are numbered from 1. Their marks stay wherever `fetch` gets them from."""

    def __init__(self, fetch: Callable[[int], Subject]) -> None:
        self.tags: dict[int, Tags] = {}
        self.evidence: dict[Pair, Evidence] = {}
        self.unsaved: set[Pair] = set()
        self.curation, self.verifier = Curation(self._consult), Verifier()
        self._rankers: tuple[Ranker, ...] = LocalRanker(), EmbeddingRanker()
        self._fetch = lru_cache(_IN_MEMORY)(fetch)
        self._comparers: dict[int, Comparer] = {}
        self._crowds: dict[str | None, Crowd] = defaultdict(Crowd)
        self._on_track: dict[str, list[int]] = defaultdict(list)
        self._beside: dict[str, list[int]] = defaultdict(list)

    def rank(self, query: Subject, owner: Owner | None = None) -> list[tuple[int, Evidence]]:
        """The shortlist, verified, the likeliest first. It changes nothing."""
        return self._rank(query, Comparer(query), owner or self.curation.roster.individual)

    def _rank(self, query: Subject, comparer: Comparer, owner: Owner) -> list[tuple[int, Evidence]]:
        def comparable(view: int) -> int | None:
            return (
                owner(view) if view in self.tags and query.tags.may_match(self.tags[view]) else None
            )

        shortlist = {
            view: self._fetch(view)
            for ranker in self._rankers
            for view in _varied(ranker.rank(query, comparable), owner)
        }
        measured = comparer.measure(shortlist, owner)
        by_individual: dict[int, list[Measures]] = defaultdict(list)
        for view, measures in measured.items():
            by_individual[owner(view) or 0].append(measures)
        crowd = self._crowds[_kind(query.tags)].after(by_individual)
        ranked = [(view, Evidence(measures, crowd)) for view, measures in measured.items()]
        return sorted(ranked, key=lambda each: -each[1].fused)

    def enrol(self, view: int, comparer: Comparer | None = None) -> set[int]:
        """Also one whose tags have changed. Returns the views whose individual has.

        Its `comparer` takes a while to make, which another thread may have done.
        """

        def owner(other: int) -> int | None:
            return None if other == view else self.curation.roster.individual(other)

        if view in self.tags:
            self._fetch.cache_clear()
        subject = self._fetch(view)
        ranked = self._rank(subject, self._comparer(view, comparer), owner)[:_KEPT]
        if view in self.tags:
            self.tags[view] = subject.tags
            own = (pair_of(view, other) for other in self.curation.clusters.weights[view])
            self.curation.judge(
                self._judge({p: self.evidence[p] for p in own if p in self.evidence})
            )
        else:
            self.curation.clusters.add([view])
            self.index(view, subject)
        self.learn({pair_of(view, other): evidence for other, evidence in ranked})
        return self.curation.settle()

    def index(self, view: int, subject: Subject) -> None:
        """Of a view that the curation has."""
        self.tags[view] = tags = subject.tags
        for ranker in self._rankers:
            ranker.add(view, subject)
        if not tags.track:
            return
        others = [each for track in tags.beside for each in self._on_track[track]]
        for views, together in (
            (self._on_track[tags.track], True),
            (others + self._beside[tags.track], False),
        ):
            self.curation.bind(
                [pair_of(view, v) for v in views if v in self.tags and v != view], together
            )
        self._on_track[tags.track].append(view)
        for track in tags.beside:
            self._beside[track].append(view)

    def remove(self, view: int) -> set[int]:
        for other in self.curation.clusters.weights[view]:
            self.evidence.pop(pair_of(view, other), None)
        del self.tags[view]
        self._fetch.cache_clear()
        self.curation.remove(view)
        return self.curation.settle()

    def learn(self, evidence: Mapping[Pair, Evidence]) -> None:
        for (_, latest), each in evidence.items():
            self._crowds[_kind(self.tags[latest])] = each.crowd
        self.curation.judge(self._judged(evidence))

    def verify_with(self, verifier: Verifier) -> None:
        self.verifier = verifier
        self.curation.judge(self._judge(self.evidence))

    def _comparer(self, view: int, made: Comparer | None = None) -> Comparer:
        comparer = made or self._comparers.pop(view, None) or Comparer(self._fetch(view))
        self._comparers[view] = comparer
        if len(self._comparers) > _COMPARERS:
            del self._comparers[next(iter(self._comparers))]
        return comparer

    def _consult(self, pairs: Sequence[Pair]) -> dict[Pair, Judgement]:
        wanted: dict[int, dict[int, Subject]] = defaultdict(dict)
        for earlier, later in pairs:
            if self.tags[earlier].may_match(self.tags[later]):
                wanted[later][earlier] = self._fetch(earlier)
        evidence: dict[Pair, Evidence] = {}
        for later, others in wanted.items():
            crowd = self._crowds[_kind(self.tags[later])]
            measured = self._comparer(later).measure(others, self.curation.roster.individual)
            evidence |= {(view, later): Evidence(each, crowd) for view, each in measured.items()}
        return self._judged(evidence)

    def _judged(self, evidence: Mapping[Pair, Evidence]) -> dict[Pair, Judgement]:
        self.evidence.update(evidence)
        self.unsaved.update(evidence)
        return self._judge(evidence)

    def _judge(self, evidence: Mapping[Pair, Evidence]) -> dict[Pair, Judgement]:
        judged = dict(zip(evidence, self.verifier.judge(list(evidence.values())), strict=True))
        for pair, each in judged.items():
            ours, theirs = self.tags[pair[0]], self.tags[pair[1]]
            if not ours.may_match(theirs):
                judged[pair] = Judgement("different", -SUREST)
            elif ours.clashes(theirs) and each.weight < _OVERRULES_A_GUESS:
                judged[pair] = Judgement("incomparable", min(each.weight, 0))
        return judged


def _kind(tags: Tags) -> str | None:
    return None if tags.guessed else tags.species


def _varied(views: Iterable[int], owner: Owner) -> list[int]:
    """The first few, with no individual crowding out the others."""
    taken: Counter[int | None] = Counter()
    chosen: list[int] = []
    for view in views:
        taken[individual := owner(view)] += 1
        chosen += [view] * (taken[individual] <= _VIEWS_OF_EACH)
        if len(chosen) == _SHORTLIST:
            break
    return chosen
