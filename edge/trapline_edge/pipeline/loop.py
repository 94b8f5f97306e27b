"""The loop: frames → bursts → stages → tracks → events → journal."""

from collections.abc import Generator, Sequence
from contextlib import closing
from functools import partial

from trapline_edge.capture.folder import Card, read_cameras
from trapline_edge.config import DetectionSettings
from trapline_edge.pipeline.bursts import group_bursts
from trapline_edge.pipeline.events import summarise
from trapline_edge.pipeline.evidence import Verdict, learn, weigh
from trapline_edge.pipeline.examiner import Examiner, Look
from trapline_edge.pipeline.scene import Scene
from trapline_edge.pipeline.tracking import follow
from trapline_edge.telemetry.journal import Journal
from trapline_edge.values import Burst, Failure, Finding, Frame
from trapline_edge.workers import Workers

_NEAR_MISS = 0.5


def read_card(
    card: Card, examiner: Examiner, journal: Journal, settings: DetectionSettings
) -> Generator[Burst | Failure, None, None]:
    """Every picture of the card, once, as part of a journalled burst or as a failure."""
    yield from card.unreadable_folders
    journal.learn_names(examiner.bundle.id, examiner.bundle.manifest.taxa)
    # Each thread decodes and examines whole frames, so decoding overlaps inference.
    with closing(Workers(settings.workers, lead=4 * settings.workers)) as workers:
        for camera, frames, failures in read_cameras(card):
            yield from failures
            earlier, fresh = journal.recall(frames)
            yield from earlier
            scene = Scene(journal.scene(camera)) if settings.scene and examiner.localizer else None
            for looks in group_bursts(workers.map(examiner.look, fresh), settings.burst_gap):
                if isinstance(looks, Failure):
                    yield looks
                    continue
                looks, verdicts = _judge(looks, scene, examiner, workers)
                findings = _findings(looks, verdicts, examiner)
                event = summarise(findings, examiner.bundle.id)
                learned = {camera: learn(scene, looks, verdicts)} if scene else {}
                yield journal.commit(
                    findings, event, examiner.bundle.id, examiner.signature, learned
                )


def _judge(
    looks: list[Look], scene: Scene | None, examiner: Examiner, workers: Workers
) -> tuple[list[Look], list[Verdict]]:
    verdicts = weigh(looks, scene, examiner.cut, examiner.adjusts)
    gated = [look.frame for look in looks if look.gated is not None]
    # The gate's word is not enough where the burst holds something, nor on a near miss that has
    # no other frame to speak for it.
    near_miss = len(looks) == 1 and (looks[0].gated or 0) >= _NEAR_MISS
    if not gated or not (near_miss or any(verdict.reported for verdict in verdicts)):
        return looks, verdicts
    again = workers.map(partial(examiner.look, gate=False), gated)
    better = {look.frame.key: look for look in again if isinstance(look, Look)}
    looks = [better.get(look.frame.key, look) for look in looks]
    return looks, weigh(looks, scene, examiner.cut, examiner.adjusts)


def _findings(
    looks: Sequence[Look], verdicts: Sequence[Verdict], examiner: Examiner
) -> list[tuple[Frame, Finding]]:
    tracked = follow([verdict.reported for verdict in verdicts], examiner.roll_up)
    findings = []
    for look, verdict, detections in zip(looks, verdicts, tracked, strict=True):
        faint = tuple(each for each in verdict.rejected if each.confidence >= examiner.listed)
        findings.append((look.frame, Finding(detections, faint, look.traits, look.wic)))
    return findings
