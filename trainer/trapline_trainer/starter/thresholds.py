"""The starter's thresholds, and the cross-fitted figures that go on its card."""

from collections.abc import Sequence

import numpy as np

from trapline_edge.bundle.manifest import LabelerFacts, Precision
from trapline_edge.pipeline.stages import CropStage, Localizer, Wic
from trapline_edge.runtime.onnx_runtime import OnnxRunner
from trapline_edge.taxonomy import RollUp
from trapline_edge.values import Box, Floats
from trapline_export.stage import MasterStage
from trapline_labels.coco import LabelledFrame
from trapline_trainer.calibration import (
    Mask,
    cross_fit,
    cut_for_recall,
    fit_temperature,
    name_outcomes,
    threshold_for_precision,
)
from trapline_trainer.pictures import load
from trapline_trainer.starter.taxa import StarterTaxa

_LOCALIZER_RECALL = 0.9
_GATE_RECALL = 0.995
_NAME_PRECISION = 0.9
_SURE_BOX = 0.6
_STRETCH = 50


class Calibration:
    """Call `localizer` first: the labeler is calibrated on its boxes where people drew none."""

    def __init__(self, frames: Sequence[LabelledFrame], names: StarterTaxa) -> None:
        # Where a set has boxes, a frame without one often shows no animal.
        self._frames = sorted(
            (frame for frame in frames if frame.boxes or not (frame.annotations and frame.burst)),
            key=lambda frame: frame.path,
        )
        self._names = names
        self._occupied = np.array([bool(frame.annotations) for frame in self._frames])
        self._groups = [
            (frame.camera or frame.burst) if frame.burst else f"stretch {index // _STRETCH}"
            for index, frame in enumerate(self._frames)
        ]
        self._crops: list[tuple[int, Box, str]] = []
        self.figures: dict[str, str] = {}

    def localizer(self, stage: MasterStage, precision: Precision) -> float:
        localizer = Localizer(_runner(stage, precision), stage.facts.input_sizes, "letterbox")
        scores = []
        for index, frame in enumerate(self._frames):
            found = localizer.find(load(frame.path), 0.01)
            scores.append(found[0].confidence if found else 0.0)
            for each in frame.annotations:
                box = each.box or (found[0].box if scores[-1] >= _SURE_BOX else None)
                if box and each.category in self._names.truths:
                    self._crops.append((index, box, each.category))
        return self._cut("localizer", np.array(scores, np.float32), _LOCALIZER_RECALL)

    def wic(self, stage: MasterStage) -> float:
        wic = Wic(_runner(stage), stage.facts.input_sizes)
        scores = np.array([wic.score(load(frame.path)) for frame in self._frames], np.float32)
        return self._cut("WIC", scores, _GATE_RECALL)

    def temperature(self, stage: MasterStage) -> float:
        classes = np.array([self._names.classes.get(category, -1) for *_, category in self._crops])
        return fit_temperature(self._beliefs(stage)[classes >= 0], classes[classes >= 0])

    def labeler(self, stage: MasterStage) -> float:
        scores, names = self._beliefs(stage), self._names
        truths = np.array([names.truths[category] for *_, category in self._crops])

        def choose(rows: Mask) -> float:
            return threshold_for_precision(
                names.taxa, names.class_taxa, scores[rows], truths[rows].tolist(), _NAME_PRECISION
            )

        def outcomes(threshold: float) -> tuple[Mask, Mask]:
            roll_up = RollUp(names.taxa, names.class_taxa, threshold)
            return name_outcomes(roll_up, scores, truths.tolist())

        groups = [str(self._groups[index]) for index, *_ in self._crops]
        named = cross_fit(groups, choose, lambda threshold: outcomes(threshold)[0])
        right = cross_fit(groups, choose, lambda threshold: outcomes(threshold)[1])
        self.figures["labeler"] = (
            f"names {named.mean():.0%} of {len(named):,} crops to family or narrower, "
            f"{right[named].sum() / max(1, named.sum()):.0%} of them rightly"
        )
        return choose(np.ones(len(truths), bool))

    def _cut(self, title: str, scores: Floats, recall: float) -> float:
        def choose(rows: Mask) -> float:
            return cut_for_recall(scores[rows & self._occupied], recall)

        kept = cross_fit(list(map(str, self._groups)), choose, lambda cut: scores >= cut)
        occupied, empty = kept[self._occupied], ~kept[~self._occupied]
        self.figures[title] = (
            f"keeps {occupied.mean():.1%} of {len(occupied):,} occupied frames, "
            f"and drops {empty.mean():.0%} of {len(empty):,} empty ones"
        )
        return round(choose(np.ones(len(scores), bool)), 4)

    def _beliefs(self, stage: MasterStage) -> Floats:
        assert isinstance(stage.facts, LabelerFacts)
        labeler = CropStage(_runner(stage), stage.facts.input_sizes[0], stage.facts.margin)
        crops = ((load(self._frames[index].path), [box]) for index, box, _ in self._crops)
        return np.array([labeler.describe(*each)[0] for each in crops])


def _runner(stage: MasterStage, precision: Precision = "fp32") -> OnnxRunner:
    return OnnxRunner(stage.graph("cpu", precision).SerializeToString(), threads=0)
