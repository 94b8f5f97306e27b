"""What a lower precision loses. The float graph's answers stand as the truth."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from trapline_edge.bundle.manifest import (
    CropFacts,
    HeadFacts,
    LabelerFacts,
    LocalizerFacts,
    PartsFacts,
    StageFacts,
    TraitFacts,
    WicFacts,
)
from trapline_edge.bundle.names import BOXES, SCORES
from trapline_edge.errors import TraplineError
from trapline_edge.geometry import Placement, size_of
from trapline_edge.pipeline.parts import pair_features
from trapline_edge.pipeline.stages import decode_boxes, decode_detections, view_of
from trapline_edge.pipeline.traits import vote
from trapline_edge.runtime.runner import Runner
from trapline_edge.taxonomy import RollUp, Taxon, tempered
from trapline_edge.values import WHOLE_FRAME, Box, Detection, Floats, Pixels
from trapline_labels.scoring import ap50

_HEAD_TOLERANCE = 0.05


@dataclass(frozen=True)
class Sample:
    pixels: Pixels
    animals: Sequence[Box]


def stage_inputs(facts: StageFacts, samples: Iterable[Sample]) -> list[Pixels]:
    """The batches that the camera would give the stage."""
    if isinstance(facts, TraitFacts) and facts.subject == "frame":
        samples = [Sample(sample.pixels, [WHOLE_FRAME]) for sample in samples]
    if isinstance(facts, CropFacts):
        if not (animals := [(each.pixels, box) for each in samples for box in each.animals]):
            raise TraplineError("the frames hold no animal to try it on")
        if isinstance(facts, HeadFacts) and facts.head == "assigner":
            # The corner of each animal, as a part of itself and of the one before it.
            boxes = [box for _, box in animals]
            return [
                pair_features(Box(*box[:2], box.width / 3, box.height / 3), 0, [boxes[owner]])
                for number, box in enumerate(boxes)
                for owner in (number, number - 1)
            ]
        return [view_of(facts, pixels, box)[None] for pixels, box in animals]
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
        elif isinstance(facts, HeadFacts):
            self.measure = f"share of answers with no score off by {_HEAD_TOLERANCE}"
            self._reference = self._scores(reference)
        else:
            self.measure = "share of answers unchanged"
            self._answers = self._decisions(reference)

    def loss(self, candidate: Runner) -> float:
        if isinstance(self._facts, LocalizerFacts):
            return 1 - ap50(self._boxes, self._detections(candidate, self._facts.threshold / 2))
        if isinstance(self._facts, HeadFacts):
            drift = np.abs(self._scores(candidate) - self._reference).max(axis=1)
            return float(np.mean(~(drift <= _HEAD_TOLERANCE)))
        return float(np.mean(np.not_equal(self._answers, self._decisions(candidate))))

    def _detections(self, runner: Runner, cut: float) -> list[list[Detection]]:
        outputs = map(runner.run, self.inputs)
        decode = decode_boxes if isinstance(self._facts, PartsFacts) else decode_detections
        return [decode(each[BOXES][0], each[SCORES][0], cut) for each in outputs]

    def _scores(self, runner: Runner) -> Floats:
        return np.vstack([runner.run(each)[SCORES] for each in self.inputs])

    def _decisions(self, runner: Runner) -> list[int]:
        facts, scores = self._facts, self._scores(runner)
        if isinstance(facts, LabelerFacts):
            roll_up = RollUp(self._taxa, facts.classes, facts.threshold)
            return [roll_up.name(row)[0] for row in tempered(scores, facts.temperature)]
        if isinstance(facts, TraitFacts):
            return list(vote(scores, facts.thresholds))
        assert isinstance(facts, WicFacts)
        return list(scores.max(axis=1) >= facts.threshold)
