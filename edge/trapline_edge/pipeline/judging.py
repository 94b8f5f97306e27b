"""From a burst's looks to what is reported of each frame."""

from collections.abc import Sequence
from dataclasses import dataclass

from trapline_edge.pipeline.evidence import Verdict, learn, weigh
from trapline_edge.pipeline.examiner import Examiner
from trapline_edge.pipeline.gating import SecondLook, with_second_looks
from trapline_edge.pipeline.looks import Look
from trapline_edge.pipeline.scene import Scene
from trapline_edge.pipeline.tracking import follow
from trapline_edge.values import Detection, Finding, Frame, Kind

_ALARMING = 0.5


@dataclass(frozen=True)
class Judgement:
    looks: list[Look]
    findings: list[tuple[Frame, Finding]]
    learned: dict[str, bytes | None]
    """The scene's slots that changed."""


def judge(
    looks: list[Look], scene: Scene | None, examiner: Examiner, second_look: SecondLook
) -> Judgement:
    looks = with_second_looks(looks, scene, examiner.cut, second_look)
    verdicts = weigh(looks, scene, examiner.cut, examiner.adjusts)
    findings = _findings(looks, verdicts, examiner)
    return Judgement(looks, findings, learn(scene, looks, verdicts) if scene else {})


def intruders(look: Look, scene: Scene | None, examiner: Examiner) -> list[Detection]:
    """The people or, failing them, the vehicles that this frame alone is sure of."""
    for kind in (Kind.PERSON, Kind.VEHICLE):
        sure = [
            found
            for found in (each.detection for each in look.candidates)
            if found.kind is kind
            and found.confidence >= max(_ALARMING, examiner.cut)
            and not (scene and scene.is_fixture(look.view, found.box))
        ]
        if sure:
            return sure
    return []


def _findings(
    looks: Sequence[Look], verdicts: Sequence[Verdict], examiner: Examiner
) -> list[tuple[Frame, Finding]]:
    is_video = any(look.frame.number is not None for look in looks)
    tracked = follow([verdict.reported for verdict in verdicts], examiner.roll_up, is_video)
    findings = []
    for look, verdict, detections in zip(looks, verdicts, tracked, strict=True):
        faint = tuple(each for each in verdict.rejected if each.confidence >= examiner.listed)
        findings.append((look.frame, Finding(detections, faint, look.traits, look.wic)))
    return findings
