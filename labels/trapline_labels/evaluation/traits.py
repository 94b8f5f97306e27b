"""Abstention on a table of models' scores: chosen on one half, measured on the other."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np

from trapline_edge.errors import TraplineError
from trapline_edge.taxonomy import tidy
from trapline_labels.abstention import Thresholds, choose_voters, outcome_of, problem_taxa
from trapline_labels.frames import trait_value
from trapline_labels.tables import Row, read_table

_FEWEST = 20


@dataclass(frozen=True)
class TraitFigures:
    trait: str
    records: int
    """In the half that is measured."""
    voters: list[str]
    thresholds: list[Thresholds]
    plain_accuracy: float
    """With a cut at 0.5, and no abstention."""
    accuracy: float
    abstained: float
    dropped_taxa: list[str]


def evaluate_traits(path: Path, seed: int = 0) -> list[TraitFigures]:
    by_trait = defaultdict(list)
    for row in read_table(path, ["label"]):
        try:
            value = trait_value(row.text("label") or "")
        except TraplineError as error:
            raise TraplineError(f"{row.place}: {error}") from error
        if value is not None:
            by_trait[tidy(row.text("trait") or "trait")].append((row, value))
    if not by_trait:
        raise TraplineError(f"{path} has no labelled rows")
    return [_evaluate(trait, rows, seed) for trait, rows in sorted(by_trait.items())]


def _evaluate(trait: str, labelled: list[tuple[Row, float]], seed: int) -> TraitFigures:
    records = [(row.text("genus"), row.text("family"), value == 0.5) for row, value in labelled]
    dropped, kept = problem_taxa(records)
    labelled = [(row, value) for row, value in compress(labelled, kept) if value != 0.5]
    rows = [row for row, _ in labelled]
    if len(rows) < _FEWEST:
        raise TraplineError(
            f"{trait} has {len(rows)} usable rows, and at least {_FEWEST} are needed"
        )
    models = sorted({name for row in rows for name in row.cells if name.startswith("score")})
    if not models:
        raise TraplineError(f"{trait} has no column whose name begins with 'score'")
    scores = np.array([[_score(row, name) for name in models] for row in rows], np.float32)
    truth = np.array([value for _, value in labelled], bool)
    chosen_on, measured = np.array_split(np.random.default_rng(seed).permutation(len(rows)), 2)
    voters, thresholds = choose_voters(scores[chosen_on], truth[chosen_on])
    scores, truth = scores[measured][:, voters], truth[measured]
    outcome = outcome_of(scores, thresholds, truth)
    return TraitFigures(
        trait=trait,
        records=len(truth),
        voters=[models[each] for each in voters],
        thresholds=thresholds,
        plain_accuracy=outcome_of(scores, [(0.5, 0.5)] * len(voters), truth).accuracy,
        accuracy=outcome.accuracy,
        abstained=outcome.abstained,
        dropped_taxa=dropped,
    )


def _score(row: Row, model: str) -> float:
    score = row.number(model)
    if score is None or not 0 <= score <= 1:
        raise TraplineError(f"{row.place}: {model} must be a number from 0 to 1")
    return score
