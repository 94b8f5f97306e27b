"""Two ways to shortlist who a view might be, behind one interface. FAISS finds the neighbours."""

from collections.abc import Callable
from typing import Any, Protocol

import faiss
import numpy as np

from trapline_station.identity.marks import LENGTH
from trapline_station.identity.subjects import Subject

Owner = Callable[[int], int | None]
"""The individual that a view belongs to, or None if the query may not be compared with it."""

_INDEXED_MARKS = 200
_EXACT_UP_TO = 20_000
_LARGE_INDEX = "PCA64,IMI2x8,SQ4"
_CELLS, _MOST_SCANNED = 512, 8000
"""A young index has mostly empty cells, so it needs the first; and an old one the second."""
_NEIGHBOURS, _K = 24, 5
_LINKS, _BREADTH, _NEAREST = 24, 128, 64


class Ranker(Protocol):
    def add(self, number: int, subject: Subject) -> None: ...

    def rank(self, query: Subject, owner: Owner) -> list[int]:
        """Views that were added, the likeliest first."""


class LocalRanker:
    """LNBNN: a mark votes for its K nearest individuals, by how far each leads the next after."""

    def __init__(self) -> None:
        self._index: Any = faiss.IndexIDMap(faiss.IndexFlatL2(LENGTH))

    def add(self, number: int, subject: Subject) -> None:
        if subject.marks:
            descriptors = subject.marks.descriptors[:_INDEXED_MARKS]
            self._index.add_with_ids(descriptors, np.full(len(descriptors), number))
            if self._index.ntotal > _EXACT_UP_TO and isinstance(self._index, faiss.IndexIDMap):
                self._index = _inverted(self._index)

    def rank(self, query: Subject, owner: Owner) -> list[int]:
        if not (query.marks and self._index.ntotal):
            return []
        squares, found = self._index.search(query.marks.descriptors[:_INDEXED_MARKS], _NEIGHBOURS)
        numbers, places = np.unique(found, return_inverse=True)
        places = places.reshape(found.shape)
        owners = np.array([owner(each) or 0 for each in numbers.tolist()])[places]
        # Or an animal that was seen often would be its own normaliser.
        repeated = np.tril(owners[:, :, None] == owners[:, None, :], -1).any(axis=2)
        counts = (owners > 0) & ~repeated
        ranks, distances = counts.cumsum(axis=1), np.sqrt(np.clip(squares, 0, 4))
        # A mark in an empty part of the index finds few neighbours, which does not make them close.
        farthest = (distances * (found >= 0)).max(axis=1, keepdims=True)
        normaliser = np.where(counts & (ranks > _K), distances, farthest).min(axis=1)
        leads = (normaliser[:, None] - distances) * (counts & (ranks <= _K))
        leads *= query.marks.weights[:_INDEXED_MARKS, None]
        votes = np.bincount(places.ravel(), leads.ravel() ** 2)
        order = np.argsort(-votes, kind="stable")
        return list(numbers[order[votes[order] > 0]].tolist())


class EmbeddingRanker:
    """By cosine, among the embeddings of one embedder."""

    def __init__(self) -> None:
        self._indexes: dict[tuple[int, int], Any] = {}

    def add(self, number: int, subject: Subject) -> None:
        if embedding := subject.embedding:
            if (key := embedding.kind) not in self._indexes:
                graph = faiss.IndexHNSWFlat(
                    len(embedding.values), _LINKS, faiss.METRIC_INNER_PRODUCT
                )
                graph.hnsw.efSearch = _BREADTH
                self._indexes[key] = faiss.IndexIDMap(graph)
            self._indexes[key].add_with_ids(embedding.values[None], np.array([number]))

    def rank(self, query: Subject, owner: Owner) -> list[int]:
        embedding = query.embedding
        if not (embedding and (index := self._indexes.get(embedding.kind))):
            return []
        [found] = index.search(embedding.values[None], _NEAREST)[1].tolist()
        return [number for number in found if owner(number)]


def _inverted(exact: Any) -> Any:
    """An index that scans a bounded number of marks, however many it holds."""
    descriptors = exact.index.reconstruct_n(0, exact.ntotal)
    index = faiss.index_factory(LENGTH, _LARGE_INDEX)
    cells = faiss.extract_index_ivf(index)
    cells.nprobe, cells.max_codes, cells.by_residual = _CELLS, _MOST_SCANNED, False
    index.train(descriptors)
    index.add_with_ids(descriptors, faiss.vector_to_array(exact.id_map))
    return index
