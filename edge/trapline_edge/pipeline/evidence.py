"""Which of a burst's boxes to believe. The camera does not move, so what moved is an animal."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from trapline_edge.geometry import overlaps, to_corners
from trapline_edge.pipeline.looks import WEAKEST, Candidate, Look, firm_cut
from trapline_edge.pipeline.scene import Scene
from trapline_edge.values import Box, Detection, Kind

_NEIGHBOURS = (-8, -4, -2, -1, 1, 2, 4, 8)
_MOST_WEAK_BOXES = 8

# Shifts of a box's log-odds. A box that changes as much as the background does loses a little, so
# that a sure animal which lies still is still reported.
_STILL = 1.5
_MOTION_GAIN, _MOTION_RANGE = 3.0, (-1.6, 3.5)
_FAMILIAR = 2.0
_NOVELTY_GAIN, _NOVELTY_RANGE = 2.0, (-1.5, 0.5)
_CARRIED, _CARRY_OVERLAP, _CARRY_FRAMES = 0.5, 0.4, 2
_PARKED = {Kind.VEHICLE: 0.5, Kind.PERSON: 0.4}
"""What one that is not seen to move must score to be firm. Boulders and branches look like them."""


@dataclass(frozen=True)
class Verdict:
    """Of one frame."""

    reported: tuple[Candidate, ...]
    rejected: tuple[Detection, ...]
    still: tuple[Box, ...]
    """Boxes that would be reported and did not move, of which the scene keeps a tally."""


def weigh(looks: Sequence[Look], scene: Scene | None, cut: float, adjust: bool) -> list[Verdict]:
    """With no scene, each frame stands alone. Without `adjust`, it only silences fixtures."""
    least = firm_cut(cut) if adjust else cut
    firm = [
        [each.detection.box for each in look.candidates if each.detection.confidence >= least]
        for look in looks
    ]
    judged, still = [], []
    for index, look in enumerate(looks):
        candidates = [replace(c, weak=c.detection.confidence < least) for c in look.candidates]
        # Fainter boxes are listed for evaluation only, which must not change what is reported.
        weighed = candidates[: len(firm[index]) + _MOST_WEAK_BOXES]
        boxes = [c.detection.box for c in weighed if c.detection.confidence >= WEAKEST * cut]
        unmoved = []
        if scene and boxes:
            motions = _motions(looks, index, boxes)
            shifts = (
                _shifts(index, look, boxes, motions, scene, firm) if adjust else [0.0] * len(boxes)
            )
            for rank, (box, motion, shift) in enumerate(zip(boxes, motions, shifts, strict=True)):
                candidate = candidates[rank]
                confidence = _shifted(candidate.detection.confidence, shift)
                if confidence >= cut and (motion is None or motion <= _FAMILIAR):
                    unmoved.append(box)
                    confidence *= cut / 2 if scene.is_fixture(look.view, box) else 1
                    candidate = _doubted_if_parked(candidate) if adjust else candidate
                candidates[rank] = _rescored(candidate, confidence)
        judged.append(candidates)
        still.append(tuple(unmoved))
    # Weak boxes fill in for animals that other frames show well, and never add to the count.
    counts = [sum(not c.weak and c.detection.confidence >= cut for c in frame) for frame in judged]
    most = max(1, *counts)
    return [_verdict(frame, cut, most, boxes) for frame, boxes in zip(judged, still, strict=True)]


def _verdict(candidates: list[Candidate], cut: float, most: int, still: tuple[Box, ...]) -> Verdict:
    reported: list[Candidate] = []
    rejected = []
    for each in sorted(candidates, key=lambda each: (each.weak, -each.detection.confidence)):
        confidence = each.detection.confidence
        if confidence >= cut and len(reported) < most:
            reported.append(each)
        else:  # under the cut, so that a reader who applies the cut sees what the camera saw
            rejected.append(
                _rescored(each, confidence * (cut if confidence >= cut else 1)).detection
            )
    reported.sort(key=lambda each: -each.detection.confidence)
    return Verdict(tuple(reported), tuple(sorted(rejected, key=lambda d: -d.confidence)), still)


def _doubted_if_parked(candidate: Candidate) -> Candidate:
    parked = candidate.detection.confidence < _PARKED.get(candidate.detection.kind, 0)
    return replace(candidate, weak=True) if parked else candidate


def _rescored(candidate: Candidate, confidence: float) -> Candidate:
    return replace(candidate, detection=replace(candidate.detection, confidence=confidence))


def learn(
    scene: Scene, looks: Sequence[Look], verdicts: Sequence[Verdict]
) -> dict[str, bytes | None]:
    """Teaches the scene a burst, and returns what must be stored."""
    pairs = list(zip(looks, verdicts, strict=True))
    # The last of equals, since the animal that set the camera off has most likely gone by then.
    look, verdict = min(
        pairs[::-1], key=lambda pair: sum(c.detection.confidence for c in pair[1].reported)
    )
    occupied = [each.detection.box for each in verdict.reported]
    still = [(each.view, box) for each, judged in pairs for box in judged.still]
    return scene.learn((look.view, occupied), still, look.frame.time)


def _motions(looks: Sequence[Look], index: int, boxes: list[Box]) -> list[float | None]:
    """A low quantile, since an empty spot also differs from frames with an animal on it."""
    others = [looks[index + step].view for step in _NEIGHBOURS if 0 <= index + step < len(looks)]
    if not others:
        return [None] * len(boxes)
    changes = np.sort([looks[index].view.changes(other, boxes) for other in others], axis=0)
    return [float(change) for change in changes[(len(others) - 1) * 2 // 5]]


def _shifts(
    index: int,
    look: Look,
    boxes: list[Box],
    motions: Sequence[float | None],
    scene: Scene,
    firm: Sequence[Sequence[Box]],
) -> list[float]:
    before, after = firm[max(0, index - _CARRY_FRAMES) : index], firm[index + 1 :][:_CARRY_FRAMES]
    nearby = to_corners([box for frame in (*before, *after) for box in frame])
    carried = (overlaps(to_corners(boxes), nearby) >= _CARRY_OVERLAP).sum(axis=1)
    shifts = []
    for motion, novelty, on_track in zip(
        motions, scene.novelty(look.view, boxes), carried, strict=True
    ):
        moved = _log_odds(motion, _STILL, _MOTION_GAIN, _MOTION_RANGE)
        new = _log_odds(novelty, _FAMILIAR, _NOVELTY_GAIN, _NOVELTY_RANGE)
        shifts.append(moved + new + (_CARRIED if on_track and new >= 0 else 0.0))
    return shifts


def _log_odds(
    change: float | None, neutral: float, gain: float, limits: tuple[float, float]
) -> float:
    if change is None:
        return 0.0
    return min(max(gain * math.log(max(change, 1e-6) / neutral), limits[0]), limits[1])


def _shifted(confidence: float, shift: float) -> float:
    odds = confidence * math.exp(shift)
    return odds / (odds + 1 - confidence) if shift else confidence
