"""A bundle's thresholds, set by running the camera's own loop on frames that it never saw."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from trapline_edge.bundle.folder import Bundle
from trapline_edge.capture.folder import Card, natural_key, read_cameras
from trapline_edge.config import DetectionSettings, RuntimeSettings, Settings
from trapline_edge.errors import TraplineError
from trapline_edge.geometry import overlaps, to_corners
from trapline_edge.pipeline.examiner import Examiner
from trapline_edge.pipeline.looks import Look, Precedent
from trapline_edge.pipeline.loop import Loop
from trapline_edge.runtime.loading import Runners
from trapline_edge.runtime.runner import Runner
from trapline_edge.taxonomy import RollUp, index_by_name, lineage
from trapline_edge.telemetry.journal import Journal
from trapline_edge.values import Box, Burst, Detection, Failure, Finding, Floats, Frame, Kind
from trapline_labels.frames import UNNAMED, Annotation, LabelledFrame
from trapline_trainer.pictures import load, load_around
from trapline_trainer.thresholds import (
    NAMING_THRESHOLDS,
    Mask,
    Names,
    cross_fit,
    cut_for_recall,
    fit_temperature,
)

GATE_RECALL, REPORT_RECALL = 0.99, 0.95
_CUT_RANGES = {"wic": (0.0, 1.0), "localizer": (0.1, 0.9)}
"""Below 0.1 a lone frame reports every shadow, however many animals the labels say were missed."""
_FEWEST = 5
_BISECTIONS = 7
_CAUTIOUS = 0.9
_TOO_FEW = "one burst is too few to measure it fairly"


@dataclass(frozen=True)
class Calibrated:
    changes: dict[str, Any]
    """To the stage's facts."""
    figure: str


class _Remembering(Examiner):
    """Examines each frame once, however often the loop is run and its cut is moved."""

    def __init__(
        self, bundle: Bundle, runners: Mapping[str, Runner], settings: DetectionSettings
    ) -> None:
        super().__init__(bundle, runners, settings)
        self._examine = cache(super().look)
        self.forget = self._examine.cache_clear

    def look(
        self, frame: Frame, gate: bool = True, before: Precedent | None = None
    ) -> Look | Failure:
        if isinstance(seen := self._examine(frame, gate, before), Failure):
            return seen
        best = max((each.detection.confidence for each in seen.candidates), default=-1)
        return replace(seen, occupied=best >= self.cut)


def calibrate(
    bundle: Bundle, stage: str, frames: Sequence[LabelledFrame], recall: float | None = None
) -> Calibrated:
    """`frames` have bursts. `recall` is the share of occupied frames to keep."""
    frames = sorted(frames, key=lambda frame: natural_key(str(frame.path)))
    with closing(Runners(bundle, RuntimeSettings(use="cpu"))) as runners:

        def examiner(**settings: Any) -> _Remembering:
            return _Remembering(
                bundle, runners.by_stage, DetectionSettings.model_validate(settings)
            )

        if stage == "labeler":
            return _naming(frames, examiner(gate=False))
        if stage == "localizer":
            lowest = examiner(confidence=_CUT_RANGES[stage][0], min_confidence=0.001)
            return _reporting(frames, lowest, recall or REPORT_RECALL)
        gate = examiner().wic
        assert gate
        scores = [gate.scores(load(frame.path)).max() for frame in frames]
        return _cut(frames, np.array(scores), recall or GATE_RECALL, stage)


def _reporting(frames: Sequence[LabelledFrame], examiner: Examiner, recall: float) -> Calibrated:
    """The cut shapes the burst's evidence too, so the loop is run at each that is tried."""
    occupied = [bool(frame.annotations) for frame in frames]
    low, high = _CUT_RANGES["localizer"]
    findings = _findings(frames, examiner)
    for _ in range(_BISECTIONS):
        examiner.cut = round(math.sqrt(low * high), 4)
        trial = _findings(frames, examiner)
        if np.mean([bool(each.detections) for each in compress(trial, occupied)]) >= recall:
            low, findings = examiner.cut, trial
        else:
            high = examiner.cut
    listed = [(*each.detections, *each.faint) for each in findings]
    scores = [max((box.confidence for box in boxes), default=0) for boxes in listed]
    by_scores = _cut(frames, np.array(scores), recall, "localizer")
    return replace(by_scores, changes={"threshold": min(low, by_scores.changes["threshold"])})


def _findings(frames: Sequence[LabelledFrame], examiner: Examiner) -> list[Finding]:
    cameras = defaultdict(list)
    for frame in frames:
        cameras[f"{frame.camera or frame.path.parent}"].append(frame.path)
    found: dict[Path, Finding] = {}
    with closing(Journal(None, None, "calibration")) as journal:
        batches = read_cameras(Card(Path(frames[0].path.anchor), cameras))
        for result in Loop(examiner, journal, Settings()).read(batches, at_hand=True):
            if isinstance(result, Burst):
                found |= {frame.path: finding for frame, finding in result.findings}
    return [found.get(frame.path, Finding(())) for frame in frames]


def groups_of(frames: Sequence[LabelledFrame]) -> list[str]:
    """Cameras; but bursts within a camera that is too large a share of the frames to hold out."""
    sizes = Counter(frame.camera for frame in frames)
    small = {camera for camera, size in sizes.items() if camera and size <= len(frames) / 3}
    return [str(frame.camera if frame.camera in small else frame.burst) for frame in frames]


def choose_cut(occupied_scores: Floats, recall: float, stage: str) -> float:
    cut = cut_for_recall(occupied_scores, recall) if len(occupied_scores) else 0
    # Too few frames cannot show so high a recall, so the cut keeps well under the faintest.
    cut = cut / 2 if len(occupied_scores) * (1 - recall) < 1 else cut
    return round(float(np.clip(cut, *_CUT_RANGES[stage])), 4)


def _cut(frames: Sequence[LabelledFrame], scores: Floats, recall: float, stage: str) -> Calibrated:
    occupied = np.array([bool(frame.annotations) for frame in frames])
    if occupied.sum() < _FEWEST:
        raise TraplineError(
            f"calibration needs {_FEWEST} occupied frames, and there are {occupied.sum()}"
        )

    def choose(rows: Mask) -> float:
        return choose_cut(scores[rows & occupied], recall, stage)

    figure = _TOO_FEW
    if (kept := cross_fit(groups_of(frames), choose, lambda cut: scores >= cut)) is not None:
        figure = f"keeps {kept[occupied].mean():.1%} of {occupied.sum():,} occupied frames"
        if not occupied.all():
            figure += (
                f", and drops {1 - kept[~occupied].mean():.0%} of {(~occupied).sum():,} empty ones"
            )
    return Calibrated({"threshold": choose(np.ones(len(frames), bool))}, figure)


def _naming(frames: Sequence[LabelledFrame], examiner: _Remembering) -> Calibrated:
    facts, taxa = examiner.bundle.manifest.stages.labeler, examiner.bundle.manifest.taxa
    assert facts
    index = index_by_name(taxa)
    animals = [
        (number, truth, index.get(truth.category))
        for number, frame in enumerate(frames)
        for truth in frame.annotations
        if truth.kind is Kind.ANIMAL and truth.category not in UNNAMED
    ]

    def matches() -> list[Detection | None]:
        findings = _findings(frames, examiner)
        return [_match(truth, frames[number], findings[number]) for number, truth, _ in animals]

    crops = [
        (frames[number].path, box, [taxon in lineage(taxa, each) for each in facts.classes])
        for (number, truth, taxon), found in zip(animals, matches(), strict=True)
        if (box := found.box if found else truth.box)
    ]
    examiner.temperature = _temperature([each for each in crops if any(each[2])], examiner)

    # The camera names tracks, so the loop is run for each threshold, on frames examined once.
    examiner.forget()
    called = {}
    for threshold in NAMING_THRESHOLDS:
        examiner.roll_up = RollUp(taxa, facts.classes, threshold)
        called[threshold] = matches()
    seen = [all(each) for each in zip(*called.values(), strict=True)]
    changes = {"temperature": examiner.temperature, "threshold": _CAUTIOUS}
    if sum(seen) < _FEWEST:
        return Calibrated(changes, "the localizer finds too few of these animals to measure it")
    given = {
        level: [d.taxon for d in compress(found, seen) if d] for level, found in called.items()
    }
    animals = list(compress(animals, seen))
    names = Names(taxa, facts.classes, given, [taxon for _, _, taxon in animals])
    changes["threshold"] = names.choose(np.ones(len(animals), bool))
    return Calibrated(changes, _naming_figure(names, groups_of([frames[n] for n, _, _ in animals])))


def _temperature(crops: Sequence[tuple[Path, Box, list[bool]]], examiner: Examiner) -> float:
    if len(crops) < _FEWEST:
        raise TraplineError(f"calibration needs {_FEWEST} animals of the labeler's species")
    stage = examiner.describer.labeler
    assert stage
    pieces = (load_around(path, box) for path, box, _ in crops)
    scores = np.array([stage.describe(pixels, [box])[0] for pixels, box in pieces])
    return fit_temperature(scores, np.array([right for _, _, right in crops]))


def _naming_figure(names: Names, groups: Sequence[str]) -> str:
    named, right = (cross_fit(groups, names.choose, each) for each in (names.named, names.right))
    if named is None or right is None:
        return _TOO_FEW
    given, strangers = right[named & names.known], (named & ~right)[~names.known]
    figure = (
        f"names {len(given) / max(1, names.known.sum()):.0%} of {names.known.sum():,} animals of "
        f"its species, {given.sum() / max(1, len(given)):.0%} rightly"
    )
    if len(strangers):
        figure += f"; misnames {strangers.mean():.0%} of {len(strangers):,} of other species"
    return figure


def _match(truth: Annotation, frame: LabelledFrame, finding: Finding) -> Detection | None:
    found = [each for each in finding.detections if each.kind is Kind.ANIMAL]
    if not truth.box:
        return found[0] if found and len(frame.annotations) == 1 else None
    near = overlaps(to_corners([truth.box]), to_corners([each.box for each in found]))[0]
    return found[near.argmax()] if near.max(initial=0) >= 0.5 else None
