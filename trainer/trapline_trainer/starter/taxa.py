"""The starter's taxonomy, and how the data's categories map to it."""

import csv
from dataclasses import dataclass
from pathlib import Path

from trapline_edge.taxonomy import Taxon
from trapline_edge.values import UNNAMED


@dataclass(frozen=True)
class StarterTaxa:
    taxa: tuple[Taxon, ...]
    class_taxa: tuple[int, ...]
    """The taxon of each of the labeler's outputs. The first is for unfamiliar crops."""
    classes: dict[str, int]
    """The output that each category teaches."""
    truths: dict[str, int]
    """The narrowest taxon that is right for each category."""


def read_taxa() -> StarterTaxa:
    with Path(__file__).with_suffix(".csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    index = {row["name"]: number for number, row in enumerate(rows)}
    taxa, class_taxa = [], [UNNAMED]
    classes: dict[str, int] = {}
    truths: dict[str, int] = {}
    for number, row in enumerate(rows):
        learned, others = row.pop("learned_from").split(), row.pop("also_known_as").split()
        taxa.append(Taxon.model_validate(row | {"parent": index.get(row["parent"])}))
        truths |= dict.fromkeys(learned + others, number)
        if learned:
            classes |= dict.fromkeys(learned, len(class_taxa))
            class_taxa.append(number)
    return StarterTaxa(tuple(taxa), tuple(class_taxa), classes, truths)
