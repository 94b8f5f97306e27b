"""Judging a tracker: MOTA, IDF1 and the PeopleTracker measures. docs/tracking.md defines each."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from trapline_edge.errors import TraplineError
from trapline_edge.geometry import areas, intersections
from trapline_edge.values import Box
from trapline_labels.formats.mot import Tracks

_MATCH, _COVERS, _HIDES = 0.5, 0.5, 0.8

Table = NDArray[Any]


class _Moment(NamedTuple):
    """One frame. Tables have a row for each truth and a column for each estimate."""

    truths: list[int]
    estimates: list[int]
    overlap: Table
    recall: Table
    precision: Table
    hidden: NDArray[np.bool_]
    """Of each truth: whether it and another lie largely on each other."""


@dataclass(frozen=True)
class TrackMeasures:
    frames: int
    true_boxes: int
    mota: float
    idf1: float
    identity_switches: int
    precision: float | None
    recall: float | None
    f_measure: float | None
    false_positives: int
    false_negatives: int
    multiple_trackers: int
    multiple_objects: int
    configuration_distance: float
    falsely_identified_trackers: int
    falsely_identified_objects: int
    tracker_purity: float | None
    object_purity: float


def evaluate_tracks(truth: Tracks, estimate: Tracks) -> TrackMeasures:
    if not (true_boxes := sum(map(len, truth.values()))):
        raise TraplineError("the truth has no boxes")
    moments = list(_moments(truth, estimate))
    covers = [(each.recall > _COVERS) & (each.precision > _COVERS) for each in moments]
    marked = list(zip(moments, covers, strict=True))
    errors, switches = _clear_errors(moments)
    pairs = Counter(pair for each, cover in marked for pair in _pairs(each, cover))
    precision = np.concatenate([each.precision[cover] for each, cover in marked])
    recall = np.concatenate([each.recall[cover] for each, cover in marked])
    by_truth, by_estimate = _majorities(pairs, 0), _majorities(pairs, 1)
    true_lives = Counter(number for each in moments for number in each.truths)
    lives = Counter(number for each in moments for number in each.estimates)
    return TrackMeasures(
        frames=len(moments),
        true_boxes=true_boxes,
        mota=1 - errors / true_boxes,
        idf1=2 * _identified(moments) / (true_boxes + lives.total()),
        identity_switches=switches,
        precision=_mean(precision),
        recall=_mean(recall),
        f_measure=_mean(2 * precision * recall / (precision + recall)),
        false_positives=sum(int((~cover.any(axis=0)).sum()) for cover in covers),
        false_negatives=sum(int((~cover.any(axis=1)).sum()) for cover in covers),
        multiple_trackers=sum(_excess(cover[~each.hidden].sum(axis=1)) for each, cover in marked),
        multiple_objects=sum(_excess(cover[~each.hidden].sum(axis=0)) for each, cover in marked),
        configuration_distance=float(
            np.mean(
                [abs(len(m.estimates) - len(m.truths)) / max(len(m.truths), 1) for m in moments]
            )
        ),
        falsely_identified_trackers=pairs.total() - sum(by_truth.values()),
        falsely_identified_objects=pairs.total() - sum(by_estimate.values()),
        tracker_purity=_mean([by_estimate[number] / life for number, life in lives.items()]),
        object_purity=float(np.mean([by_truth[n] / life for n, life in true_lives.items()])),
    )


def _moments(truth: Tracks, estimate: Tracks) -> Iterator[_Moment]:
    for frame in sorted({*truth, *estimate}):
        truths, estimates = truth.get(frame, {}), estimate.get(frame, {})
        first, second = _corners(list(truths.values())), _corners(list(estimates.values()))
        shared, sizes = intersections(first, second), areas(first)[:, None]
        covered = intersections(first, first) / sizes
        np.fill_diagonal(covered, 0)
        yield _Moment(
            list(truths),
            list(estimates),
            shared / (sizes + areas(second) - shared),
            shared / sizes,
            shared / areas(second),
            (np.maximum(covered, covered.T) > _HIDES).any(axis=1),
        )


def _corners(boxes: Sequence[Box]) -> Table:
    """In double precision, so that an overlap of just a half falls as it does in other tools."""
    rows = np.array(boxes, np.float64).reshape(-1, 4)
    return np.hstack([rows[:, :2], rows[:, :2] + rows[:, 2:]])


def _clear_errors(moments: Sequence[_Moment]) -> tuple[int, int]:
    """Misses, false boxes and switches together, and switches alone. A match that holds is kept."""
    partners: dict[int, int] = {}
    errors = switches = 0
    for truths, estimates, overlap, *_ in moments:
        free, matched = overlap >= _MATCH, 0
        for row, number in enumerate(truths):
            kept = partners.get(number) in estimates
            if kept and free[row, column := estimates.index(partners[number])]:
                free[row], free[:, column], matched = False, False, matched + 1
        # Any further match is worth more than the overlap of all the others.
        rows, columns = linear_sum_assignment(free * (len(truths) + overlap), maximize=True)
        for row, column in zip(rows, columns, strict=True):
            if free[row, column]:
                switches += partners.get(truths[row], estimates[column]) != estimates[column]
                partners[truths[row]], matched = estimates[column], matched + 1
        errors += len(truths) + len(estimates) - 2 * matched
    return errors + switches, switches


def _identified(moments: Sequence[_Moment]) -> int:
    """Boxes that match under the best pairing of whole tracks."""
    pairs = Counter(pair for each in moments for pair in _pairs(each, each.overlap >= _MATCH))
    rows, columns = (
        {number: place for place, number in enumerate({pair[side] for pair in pairs})}
        for side in (0, 1)
    )
    table = np.zeros((len(rows), len(columns)))
    for (truth, estimate), count in pairs.items():
        table[rows[truth], columns[estimate]] = count
    return int(table[linear_sum_assignment(table, maximize=True)].sum())


def _pairs(moment: _Moment, chosen: NDArray[np.bool_]) -> list[tuple[int, int]]:
    return [(moment.truths[row], moment.estimates[column]) for row, column in np.argwhere(chosen)]


def _majorities(pairs: Counter[tuple[int, int]], side: int) -> dict[int, int]:
    """For each track on that side, how many frames it shares with its commonest partner."""
    most: dict[int, int] = defaultdict(int)
    for pair, count in pairs.items():
        most[pair[side]] = max(most[pair[side]], count)
    return most


def _excess(counts: NDArray[np.int64]) -> int:
    return int(np.maximum(counts - 1, 0).sum())


def _mean(values: Sequence[float] | Table) -> float | None:
    return float(np.mean(values)) if len(values) else None
