"""The figures by which a detector is judged."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from sklearn.metrics import roc_auc_score

from trapline_edge.geometry import overlaps, to_corners
from trapline_edge.taxonomy import Taxon, index_by_name, lineage
from trapline_edge.values import Kind
from trapline_labels.evaluation.pairing import Pair
from trapline_labels.frames import UNNAMED
from trapline_labels.scoring import ap50

Grade = Literal["right", "wrong", "wider", "unnamed"]

_RECALL = 0.95


@dataclass(frozen=True)
class Figures:
    """None wherever the labels cannot say."""

    frames: int
    occupied: int
    reported: float | None
    """Share of occupied frames."""
    silent: float | None
    """Share of empty frames."""
    auc: float | None
    silent_at_95: float | None
    """At the cut that reports 95% of these occupied frames."""
    ap50: float | None
    """Of animals, on frames whose every animal has a box."""
    ap50_of_interest: float | None
    people_reported: float | None
    """Share of frames with a person that report one."""
    only_animals: float | None
    """Share of frames with animals alone that report animals and nothing else."""
    bursts: int
    missed_bursts: int
    false_bursts: int


def figures_of(pairs: Sequence[Pair], threshold: float) -> Figures:
    occupied = np.array([bool(pair.truth.annotations) for pair in pairs], bool)
    confidence = np.array([pair.confidence for pair in pairs])
    reported = np.array([bool(pair.reported(threshold)) for pair in pairs], bool)
    both = occupied.any() and not occupied.all()
    cut = np.quantile(confidence[occupied], 1 - _RECALL, method="lower") if both else 0
    kinds = [
        (
            {each.kind for each in pair.truth.annotations},
            {f.detection.kind for f in pair.reported(threshold)},
        )
        for pair in pairs
    ]
    bursts: dict[object, list[int]] = defaultdict(list)
    for index, pair in enumerate(pairs):
        bursts[(pair.truth.camera, pair.truth.burst or index)].append(index)
    outcomes = Counter((occupied[each].any(), reported[each].any()) for each in bursts.values())
    return Figures(
        frames=len(pairs),
        occupied=int(occupied.sum()),
        reported=_share(reported[occupied].tolist()),
        silent=_share((~reported[~occupied]).tolist()),
        auc=float(roc_auc_score(occupied, confidence)) if both else None,
        silent_at_95=_share((confidence[~occupied] < cut).tolist()) if both else None,
        ap50=_animal_ap(pairs, of_interest=False),
        ap50_of_interest=_animal_ap(pairs, of_interest=True),
        people_reported=_share([Kind.PERSON in got for true, got in kinds if Kind.PERSON in true]),
        only_animals=_share([got == true for true, got in kinds if true == {Kind.ANIMAL}]),
        bursts=len(bursts),
        missed_bursts=outcomes[np.True_, np.False_],
        false_bursts=outcomes[np.False_, np.True_],
    )


@dataclass(frozen=True)
class Naming:
    pair: Pair
    truth: str
    name: str | None
    belief: float
    grade: Grade


def namings(pairs: Sequence[Pair], threshold: float, taxa: Sequence[Taxon]) -> list[Naming]:
    """The name given to each labelled animal that was found. `taxa` says which names are wider."""
    index, results = index_by_name(taxa), []
    for pair in pairs:
        animals = [each for each in pair.reported(threshold) if each.detection.kind is Kind.ANIMAL]
        boxes = to_corners([each.detection.box for each in animals])
        for truth in pair.truth.annotations:
            if not animals or truth.kind is not Kind.ANIMAL or truth.category in UNNAMED:
                continue
            found = animals[0]
            if truth.box:
                near = overlaps(to_corners([truth.box]), boxes)[0]
                if near.max() < 0.5:
                    continue
                found = animals[int(near.argmax())]
            grade = _grade(found.name, truth.category, index, taxa)
            results.append(
                Naming(pair, truth.category, found.name, found.detection.taxon_confidence, grade)
            )
    return results


def _grade(name: str | None, truth: str, index: dict[str, int], taxa: Sequence[Taxon]) -> Grade:
    if not name or name in UNNAMED:
        return "unnamed"
    if name == truth:
        return "right"
    if name in index and truth in index:
        if index[truth] in lineage(taxa, index[name]):
            return "right"
        if index[name] in lineage(taxa, index[truth]):
            return "wider"
    return "wrong"


def _animal_ap(pairs: Sequence[Pair], of_interest: bool) -> float | None:
    boxed = [pair for pair in pairs if pair.truth.fully_boxed]
    animals = [[a for a in pair.truth.annotations if a.kind is Kind.ANIMAL] for pair in boxed]
    wanted = [
        [a.box for a in each if a.box and (a.of_interest or not of_interest)] for each in animals
    ]
    if not any(wanted):
        return None
    ignored = [
        [a.box for a in each if a.box and of_interest and not a.of_interest] for each in animals
    ]
    found = [[f.detection for f in pair.found if f.detection.kind is Kind.ANIMAL] for pair in boxed]
    return ap50(wanted, found, ignored)


def _share(values: Sequence[bool]) -> float | None:
    return sum(values) / len(values) if values else None
