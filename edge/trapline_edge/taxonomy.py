"""The tree of names, and the rule that climbs it when the labeler is unsure."""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from trapline_edge.values import UNNAMED, Floats

Rank = Literal["kingdom", "class", "order", "family", "genus", "species", "subspecies", "other"]
MAX_TAXA = 4096
"""An alert has twelve bits for its taxon."""

_NAME = r"^[^\x00-\x1f\x7f-\x9f]*$"


class Name(BaseModel):
    """What a receiver is told about a taxon."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: Annotated[str, Field(min_length=1, max_length=100, pattern=_NAME)]
    scientific_name: Annotated[str, Field(max_length=100, pattern=_NAME)] = ""
    rank: Rank = "other"


class Taxon(Name):
    parent: Annotated[int, Field(ge=0)] | None = None
    """The index of an earlier taxon. Only the root has none."""


def lineage(taxa: Sequence[Taxon], index: int) -> list[int]:
    """The taxon and all above it, ending at the root."""
    line = [index]
    while (parent := taxa[line[-1]].parent) is not None:
        line.append(parent)
    return line


class RollUp:
    """Names the narrowest taxon that holds `threshold` of the labeler's belief."""

    def __init__(self, taxa: Sequence[Taxon], classes: Sequence[int], threshold: float) -> None:
        self.taxa = taxa
        self._threshold = threshold
        pairs = [(i, above) for i, taxon in enumerate(classes) for above in lineage(taxa, taxon)]
        self._classes, self._ancestors = np.array(pairs).T

    def name(self, scores: Floats) -> tuple[int, float]:
        belief = np.bincount(self._ancestors, weights=scores[self._classes])
        # Over one half, the passing taxa form one line, and children come after their parents.
        taxon = int(np.flatnonzero(belief >= self._threshold).max(initial=UNNAMED))
        return taxon, 0.0 if taxon == UNNAMED else min(float(belief[taxon]), 1.0)

    def compatible(self, first: int, second: int) -> bool:
        """Whether one animal could bear both names, as "deer" and "roe deer"."""
        return min(first, second) in lineage(self.taxa, max(first, second))
