"""A model's class names, as kinds for a localizer or as taxa for a labeler."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from trapline_edge.errors import TraplineError
from trapline_edge.files import read_text
from trapline_edge.taxonomy import Rank, Taxon, tidy
from trapline_edge.values import UNNAMED, Floats, Kind
from trapline_labels import frames

EMPTY = frames.EMPTY | {"n/a", "no cv result"}

_COCO_ANIMALS = {
    "bird",
    "cat",
    "dog",
    "horse",
    "sheep",
    "cow",
    "elephant",
    "bear",
    "zebra",
    "giraffe",
}
_SPECIESNET_RANKS: tuple[Rank, ...] = ("class", "order", "family", "genus", "species")
_ROOT = Taxon(name="animal", scientific_name="Animalia", rank="kingdom")


def read_labels(given: str) -> tuple[str, ...]:
    """Names joined by commas, or a file: a name a line, "name,index" lines, or JSON."""
    path = Path(given)
    if "," in given and "/" not in given and path.suffix not in (".txt", ".csv", ".json"):
        return tuple(name.strip() for name in given.split(","))
    text = read_text(path)
    if path.suffix.lower() == ".json":
        try:
            return labels_in_order(json.loads(text), str(path))
        except json.JSONDecodeError as error:
            raise TraplineError(f"{path} is not valid JSON: {error}") from error
    lines = [line.replace("\xa0", " ").strip(" \t,") for line in text.splitlines()]
    lines = [line for line in lines if line.strip(";")]
    name, index, gap = r'"?(?P<name>.+?)"?', r'"?(?P<index>\d+)(\.0+)?"?', r"\s*[,;\t]\s*"
    for pattern in (f"{name}{gap}{index};*", f"{index}{gap}{name};*"):
        matches = {line: re.fullmatch(pattern, line) for line in lines}
        numbered = [match.group("index", "name") for match in matches.values() if match]
        if 2 * len(numbered) >= len(lines) > 0:
            if stray := next((line for line, match in matches.items() if not match), None):
                raise TraplineError(f"{path} numbers its classes, but not the line {stray!r}")
            return labels_in_order(numbered, str(path))
    return tuple(line.strip('"') for line in lines)


def labels_in_order(names: object, origin: str) -> tuple[str, ...]:
    """From a list of names, a table of index to name, or a list of (index, name)."""
    pairs = list(names.items()) if isinstance(names, dict) else names
    if isinstance(pairs, list) and all(isinstance(name, str) for name in pairs):
        return tuple(name.strip() for name in pairs)
    if isinstance(pairs, list) and all(isinstance(pair, tuple) for pair in pairs):
        table = {str(index): str(name).strip() for index, name in pairs}
        if set(table) == {str(index) for index in range(len(pairs))}:
            return tuple(table[str(index)] for index in range(len(pairs)))
    raise TraplineError(f"{origin} must list class names, or number them from 0 with no gap")


def kind_table(labels: Sequence[str]) -> Floats:
    """A row for each class, with a one under its kind. A class that is no kind has only zeros."""
    names = list(map(tidy, labels))
    # A wildlife model's other classes are species. COCO's are toasters and benches.
    everyday = {"person", "zebra", "toaster"} <= set(names)
    table = np.zeros((len(names), len(Kind)), np.float32)
    for row, name in zip(table, names, strict=True):
        kind = frames.kind_of(name)
        if kind is not Kind.ANIMAL or name in _COCO_ANIMALS or not (everyday or name in EMPTY):
            row[kind - 1] = 1
    return table


def common_name(label: str) -> str:
    return label.split(";")[-1].strip() if _is_speciesnet(label) else label


def is_speciesnet(labels: Sequence[str]) -> bool:
    return all(map(_is_speciesnet, labels))


def taxonomy_of(labels: Sequence[str]) -> tuple[tuple[Taxon, ...], tuple[int, ...]]:
    """The taxa, and the taxon of each class. Blanks, people and vehicles name no animal."""
    lines = [_lineage(label) for label in labels]
    names = {line: common_name(label) for line, label in zip(lines, labels, strict=True)}
    groups = {line[:depth] for line in names for depth in range(1, len(line) + 1)}
    children = Counter(group[:-1] for group in groups)
    taxa = [_ROOT]
    index: dict[tuple[str, ...], int] = {(): UNNAMED}
    for group in sorted(groups):
        parent = index[group[:-1]]
        if group not in names and children[group] == 1:  # it could never be the answer
            index[group] = parent
            continue
        index[group] = len(taxa)
        taxa.append(_taxon(group, names.get(group), parent, is_speciesnet(labels[:1])))
    return tuple(taxa), tuple(index[line] for line in lines)


def _is_speciesnet(label: str) -> bool:
    return label.count(";") == 6


def _lineage(label: str) -> tuple[str, ...]:
    name = tidy(common_name(label))
    if name in EMPTY | frames.UNNAMED or frames.kind_of(name) is not Kind.ANIMAL:
        return ()
    return tuple(filter(None, label.split(";")[1:6])) if _is_speciesnet(label) else (label,)


def _taxon(group: tuple[str, ...], name: str | None, parent: int, ranked: bool) -> Taxon:
    if not ranked:
        return Taxon(name=group[0].replace("_", " ")[:100], parent=parent)
    rank = _SPECIESNET_RANKS[len(group) - 1]
    scientific = " ".join(group[-2:] if rank == "species" else group[-1:]).capitalize()
    return Taxon(name=name or scientific, scientific_name=scientific, rank=rank, parent=parent)
