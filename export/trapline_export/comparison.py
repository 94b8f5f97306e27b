"""What a lower precision loses. The float graph's answers stand as the truth."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from trapline_edge.bundle.manifest import (
    BOXES,
    SCORES,
    CropFacts,
    LabelerFacts,
    LocalizerFacts,
    StageFacts,
    TraitFacts,
    WicFacts,
)
from trapline_edge.errors import TraplineError
from trapline_edge.geometry import Placement, crop, size_of
from trapline_edge.pipeline.stages import decode_detections
from trapline_edge.pipeline.traits import vote
from trapline_edge.runtime.runner import Runner
from trapline_edge.taxonomy import RollUp, Taxon, tempered
from trapline_edge.values import WHOLE_FRAME, Box, Detection, Pixels
from trapline_labels.scoring import ap50


@dataclass(frozen=True)
class Sample:
    pixels: Pixels
    animals: Sequence[Box]


def stage_inputs(facts: StageFacts, samples: Iterable[Sample]) -> list[Pixels]:
    """The batches that the camera would give the stage."""
    if isinstance(facts, TraitFacts) and facts.subject == "frame":
        samples = [Sample(sample.pixels, [WHOLE_FRAME]) for sample in samples]
    if isinstance(facts, CropFacts):
        size, samples = facts.input_sizes[0], list(samples)
        if not any(sample.animals for sample in samples):
            raise TraplineError("the frames hold no animal to try it on")
        return [
            crop(sample.pixels, box, facts.margin, size)[None]
            for sample in samples
            for box in sample.animals
        ]
    fit = facts.fit if isinstance(facts, LocalizerFacts) else "stretch"
    return [
        Placement.choose(size_of(sample.pixels), facts.input_sizes, fit).apply(sample.pixels)[None]
        for sample in samples
    ]


class Judge:
    """Runs the float graph once, and scores any number of others against it."""

    def __init__(
        self, facts: StageFacts, taxa: Sequence[Taxon], reference: Runner, inputs: Sequence[Pixels]
    ) -> None:
        self._facts, self._taxa, self.inputs = facts, taxa, inputs
        if isinstance(facts, LocalizerFacts):
            self.measure = "AP50 against the float graph's boxes"
            found = self._detections(reference, facts.threshold)
            self._boxes = [[detection.box for detection in frame] for frame in found]
            if not any(self._boxes):
                raise TraplineError("the localizer finds nothing in the frames: add occupied ones")
        else:
            self.measure = "share of answers unchanged"
            self._answers = self._decisions(reference)

    def loss(self, candidate: Runner) -> float:
        if isinstance(self._facts, LocalizerFacts):
            return 1 - ap50(self._boxes, self._detections(candidate, self._facts.threshold / 2))
        return float(np.mean(np.not_equal(self._answers, self._decisions(candidate))))

    def _detections(self, runner: Runner, cut: float) -> list[list[Detection]]:
        outputs = map(runner.run, self.inputs)
        return [decode_detections(each[BOXES][0], each[SCORES][0], cut) for each in outputs]

    def _decisions(self, runner: Runner) -> list[int]:
        facts, scores = self._facts, np.vstack([runner.run(each)[SCORES] for each in self.inputs])
        if isinstance(facts, LabelerFacts):
            roll_up = RollUp(self._taxa, facts.classes, facts.threshold)
            return [roll_up.name(row)[0] for row in tempered(scores, facts.temperature)]
        if isinstance(facts, TraitFacts):
            return list(vote(scores, facts.thresholds))
        assert isinstance(facts, WicFacts)
        return list(scores.max(axis=1) >= facts.threshold)
