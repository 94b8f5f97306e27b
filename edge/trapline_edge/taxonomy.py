"""The tree of names, and the rule that climbs it when the labeler is unsure."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Annotated, Literal, cast

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from trapline_edge.errors import TraplineError
from trapline_edge.values import UNNAMED, Floats

Rank = Literal["kingdom", "class", "order", "family", "genus", "species", "subspecies", "other"]
WIDE_RANKS = ("kingdom", "class", "order", "family", "genus")
MAX_TAXA = 4096
"""An alert has twelve bits for its taxon."""

_AGREEMENT, _MOST_AGREEING = 0.3, 8
_NAME = r"^[^\x00-\x1f\x7f-\x9f]*$"


class Name(BaseModel):
    """What a receiver is told about a taxon."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    name: Annotated[str, Field(min_length=1, max_length=100, pattern=_NAME)]
    scientific_name: Annotated[str, Field(max_length=100, pattern=_NAME)] = ""
    rank: Rank = "other"


class Taxon(Name):
    parent: Annotated[int, Field(ge=0)] | None = None
    """The index of an earlier taxon. Only the root has none."""


LookUp = Callable[[str, int], Name | None]
"""The name of a bundle's taxon, or None for an unnamed animal or a name that is not known."""


def lineage(taxa: Sequence[Taxon], index: int) -> list[int]:
    """The taxon and all above it, ending at the root."""
    line = [index]
    while (parent := taxa[line[-1]].parent) is not None:
        line.append(parent)
    return line


def tempered(scores: Floats, temperature: float) -> Floats:
    """Rows of probabilities, as if their logits had been divided by `temperature`."""
    if temperature == 1:
        return scores
    softened = np.maximum(scores / scores.max(axis=1, keepdims=True), 1e-30) ** (1 / temperature)
    return cast(Floats, softened / softened.sum(axis=1, keepdims=True))


def track_belief(mean: Floats, frames: int) -> Floats:
    """Frames that agree are surer together than their mean, though far from independent."""
    return cast(Floats, tempered(mean[None], min(frames, _MOST_AGREEING) ** -_AGREEMENT)[0])


class RollUp:
    """Names the narrowest taxon that holds `threshold` of the labeler's belief.

    With `allowed`, only those taxa, what lies below them, and the groups above them are named.
    """

    def __init__(
        self,
        taxa: Sequence[Taxon],
        classes: Sequence[int],
        threshold: float,
        allowed: Sequence[str] | None = None,
    ) -> None:
        self.taxa = taxa
        self._threshold = threshold
        nameable = _nameable(taxa, allowed) if allowed else set(range(len(taxa)))
        pairs = [
            (i, above)
            for i, taxon in enumerate(classes)
            for above in lineage(taxa, taxon)
            if above in nameable
        ]
        self._classes, self._ancestors = np.array(pairs).T

    def name(self, scores: Floats) -> tuple[int, float]:
        belief = np.bincount(self._ancestors, weights=scores[self._classes])
        # Over one half, the passing taxa form one line, and children come after their parents.
        taxon = int(np.flatnonzero(belief >= self._threshold).max(initial=UNNAMED))
        return taxon, 0.0 if taxon == UNNAMED else min(float(belief[taxon]), 1.0)

    def compatible(self, first: int, second: int) -> bool:
        """Whether one animal could bear both names, as "deer" and "roe deer"."""
        return min(first, second) in lineage(self.taxa, max(first, second))


def tidy(name: str) -> str:
    """One spelling for "Red_Fox", "red-fox" and "red  fox "."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    return " ".join(re.sub(r"[_\-\x00-\x1f\x7f-\x9f\u200b\ufeff]", " ", plain).split())


def index_by_name(taxa: Sequence[Taxon]) -> dict[str, int]:
    """By tidied common and scientific name."""
    return {
        tidy(name): index
        for index, taxon in enumerate(taxa)
        for name in (taxon.scientific_name, taxon.name)
        if name
    }


def at_or_below(taxa: Sequence[Taxon], names: Sequence[str], setting: str) -> set[int]:
    index = index_by_name(taxa)
    for name in names:
        if tidy(name) not in index:
            near = difflib.get_close_matches(tidy(name), index, 1)
            hint = f"; did you mean {near[0]!r}?" if near else ""
            raise TraplineError(f"{setting}: the bundle does not know {name!r}{hint}")
    chosen = {index[tidy(name)] for name in names}
    return {each for each in range(len(taxa)) if chosen.intersection(lineage(taxa, each))}


def _nameable(taxa: Sequence[Taxon], allowed: Sequence[str]) -> set[int]:
    below = at_or_below(taxa, allowed, "detection.species")
    return below.union(*(lineage(taxa, each) for each in below))
