"""A bundle's thresholds, set by running the camera's own loop on frames that it never saw."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from trapline_edge.bundle.folder import Bundle
from trapline_edge.capture.folder import Card, natural_key
from trapline_edge.config import DetectionSettings, RuntimeSettings
from trapline_edge.errors import TraplineError
from trapline_edge.geometry import crop, overlaps, to_corners
from trapline_edge.pipeline.examiner import Examiner
from trapline_edge.pipeline.loop import read_card
from trapline_edge.runtime.loading import Runners
from trapline_edge.taxonomy import index_by_name, lineage, tempered
from trapline_edge.telemetry.journal import Journal
from trapline_edge.values import Box, Burst, Finding, Floats, Kind
from trapline_labels.frames import UNNAMED, LabelledFrame
from trapline_trainer.pictures import load, load_around
from trapline_trainer.thresholds import Mask, Names, cross_fit, cut_for_recall, fit_temperature

GATE_RECALL, REPORT_RECALL = 0.995, 0.95
_CUT_RANGES = {"wic": (0.0, 1.0), "localizer": (0.1, 0.9)}
"""Below 0.1 a lone frame reports every shadow, however many animals the labels say were missed."""
_FEWEST = 5
_MISSED_WEIGHT = 0.1


@dataclass(frozen=True)
class Calibrated:
    changes: dict[str, Any]
    """To the stage's facts."""
    figure: str


def calibrate(
    bundle: Bundle,
    stages: Collection[str],
    frames: Sequence[LabelledFrame],
    recall: float | None = None,
) -> dict[str, Calibrated]:
    """`frames` have bursts. `recall` is the share of occupied frames to keep."""
    frames = sorted(frames, key=lambda frame: natural_key(str(frame.path)))
    settings = DetectionSettings.model_validate({"gate": False, "min_confidence": 0.001})
    results = {}
    with closing(Runners(bundle, RuntimeSettings(use="cpu"))) as runners:
        if "wic" in stages:
            gate = Examiner(
                bundle, runners.by_stage, settings.model_copy(update={"gate": True})
            ).wic
            assert gate
            scores = [gate.scores(load(frame.path)).max() for frame in frames]
            results["wic"] = _cut(frames, np.array(scores), recall or GATE_RECALL, "wic")
        examiner = Examiner(bundle, runners.by_stage, settings)
        findings = _findings(frames, examiner, settings) if set(stages) - {"wic"} else []
        if "localizer" in stages:
            listed = [(*each.detections, *each.faint) for each in findings]
            scores = [max((box.confidence for box in boxes), default=0) for boxes in listed]
            results["localizer"] = _cut(
                frames, np.array(scores), recall or REPORT_RECALL, "localizer"
            )
        if "labeler" in stages:
            results["labeler"] = _naming(frames, findings, examiner)
    return results


def _findings(
    frames: Sequence[LabelledFrame], examiner: Examiner, settings: DetectionSettings
) -> list[Finding]:
    cameras = defaultdict(list)
    for frame in frames:
        cameras[f"{frame.camera or frame.path.parent}"].append(frame.path)
    found: dict[Path, Finding] = {}
    with closing(Journal(None, None, "calibration")) as journal:
        for result in read_card(
            Card(Path(frames[0].path.anchor), cameras), examiner, journal, settings
        ):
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

    figure = "one burst is too few to measure it fairly"
    if (kept := cross_fit(groups_of(frames), choose, lambda cut: scores >= cut)) is not None:
        figure = f"keeps {kept[occupied].mean():.1%} of {occupied.sum():,} occupied frames"
        if not occupied.all():
            figure += (
                f", and drops {1 - kept[~occupied].mean():.0%} of {(~occupied).sum():,} empty ones"
            )
    return Calibrated({"threshold": choose(np.ones(len(frames), bool))}, figure)


def _naming(
    frames: Sequence[LabelledFrame], findings: Sequence[Finding], examiner: Examiner
) -> Calibrated:
    stage, facts, taxa = (
        examiner.labeler,
        examiner.bundle.manifest.stages.labeler,
        examiner.bundle.manifest.taxa,
    )
    assert stage
    assert facts
    animals = [
        (replace(frame, annotations=(truth,)), *seen)
        for frame, finding in zip(frames, findings, strict=True)
        for truth in frame.annotations
        if truth.kind is Kind.ANIMAL
        and truth.category not in UNNAMED
        and (seen := _seen_as(truth.box, finding, alone=len(frame.annotations) == 1))
    ]
    index = index_by_name(taxa)
    truths = [index.get(frame.annotations[0].category) for frame, _, _ in animals]
    right = np.array(
        [[truth in lineage(taxa, each) for each in facts.classes] for truth in truths], bool
    )
    if not len(right) or (known := right.any(axis=1)).sum() < _FEWEST:
        raise TraplineError(f"calibration needs {_FEWEST} animals of the labeler's species")
    crops = (
        crop(*load_around(f.path, box), stage.margin, stage.size)[None] for f, box, _ in animals
    )
    scores = np.vstack([stage.runner.run(each)["scores"] for each in crops])
    temperature = fit_temperature(scores[known], right[known])

    # The camera names a track, not a frame, so each animal gets its burst's vote.
    beliefs, tracks = tempered(scores, temperature), defaultdict(list)
    for number, (frame, _, _) in enumerate(animals):
        tracks[frame.camera, frame.burst, frame.annotations[0].category].append(number)
    for members in tracks.values():
        beliefs[members] = np.average(beliefs[members], 0, [animals[each][2] for each in members])
    names = Names(taxa, facts.classes, beliefs, truths)
    groups, figure = (
        groups_of([frame for frame, _, _ in animals]),
        "one burst is too few to measure it fairly",
    )
    named, correct = (cross_fit(groups, names.choose, each) for each in (names.named, names.right))
    if named is not None and correct is not None:
        given, strangers = correct[named & names.known], (named & ~correct)[~names.known]
        figure = (
            f"names {len(given) / max(1, names.known.sum()):.0%} of {names.known.sum():,} "
            f"animals of its species, {given.sum() / max(1, len(given)):.0%} rightly"
        )
        if len(strangers):
            figure += f"; misnames {strangers.mean():.0%} of {len(strangers):,} of other species"
    threshold = names.choose(np.ones(len(animals), bool))
    return Calibrated({"threshold": threshold, "temperature": temperature}, figure)


def _seen_as(truth: Box | None, finding: Finding, alone: bool) -> tuple[Box, float] | None:
    """The box that the camera would crop for a labelled animal, and its confidence."""
    found = [each for each in finding.detections if each.kind is Kind.ANIMAL]
    if not truth:
        return (found[0].box, found[0].confidence) if found and alone else None
    near = overlaps(to_corners([truth]), to_corners([each.box for each in found]))[0]
    if near.max(initial=0) < 0.5:
        return truth, _MISSED_WEIGHT
    return found[near.argmax()].box, found[near.argmax()].confidence
