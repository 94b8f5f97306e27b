"""One stage on the workstation: its master, and every form that can be made from it."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from onnx import ModelProto
from PIL import Image

from trapline_edge.bundle.manifest import (
    Comparison,
    Precision,
    StageFacts,
    Target,
)
from trapline_edge.errors import TraplineError
from trapline_edge.runtime.onnx_runtime import OnnxRunner
from trapline_edge.taxonomy import Taxon
from trapline_edge.values import Box, Pixels
from trapline_export.comparison import Judge, Sample, stage_inputs
from trapline_export.half import in_half
from trapline_export.masters import simplified
from trapline_export.quantise import quantise
from trapline_export.ranges import Ranges, record_ranges
from trapline_export.stem import widen_stem
from trapline_export.writer import StageDraft

Form = tuple[Target, Precision]

_GOLDEN_PICTURE = Path(__file__).with_name("golden.jpg")
_GOLDEN_ANIMAL = Box(0.24, 0.3, 0.48, 0.56)


@dataclass(frozen=True)
class MasterStage:
    facts: StageFacts
    master: ModelProto
    ranges: Ranges | None = None

    @classmethod
    def of(cls, draft: StageDraft) -> "MasterStage":
        if "master" not in draft.graphs:
            raise TraplineError("the bundle holds no float master of it")
        return cls(draft.facts, draft.graphs["master"][0], draft.ranges)

    @cached_property
    def simple(self) -> ModelProto:
        return simplified(self.master)

    def graph(self, target: Target, precision: Precision) -> ModelProto:
        if precision == "fp32":
            return self.master  # both runtimes fold its constants and batch norms as they load it
        if precision == "fp16":
            return in_half(self.simple)
        quantised = quantise(self.simple, self.ranges or {}, target)
        if target == "cpu":
            widen_stem(quantised, self.facts.input_sizes)
        return quantised

    def calibrated(self, samples: Sequence[Sample]) -> "MasterStage":
        """With new ranges, and without the comparisons that held for the old ones."""
        ranges = record_ranges(self.simple, stage_inputs(self.facts, samples))
        kept = tuple(each for each in self.facts.comparisons if each.precision != "int8")
        return replace(
            self, facts=self.facts.model_copy(update={"comparisons": kept}), ranges=ranges
        )

    def compared(
        self, forms: Sequence[Form], samples: Sequence[Sample], taxa: Sequence[Taxon]
    ) -> "MasterStage":
        """With the loss of each form on record."""
        judge = Judge(self.facts, taxa, _runner(self.master), stage_inputs(self.facts, samples))
        records = {(each.target, each.precision): each for each in self.facts.comparisons}
        for target, precision in forms:
            records[target, precision] = Comparison(
                target=target,
                precision=precision,
                measure=judge.measure,
                loss=round(judge.loss(_runner(self.graph(target, precision))), 4),
                frames=len(judge.inputs),
            )
        facts = self.facts.model_copy(update={"comparisons": tuple(records.values())})
        return replace(self, facts=facts)

    def draft(self, precisions: Mapping[Target, Precision]) -> StageDraft:
        graphs: dict[str, tuple[ModelProto, Precision]] = {"master": (self.master, "fp32")}
        for target, precision in precisions.items():
            graphs[target] = self.graph(target, precision), precision
        sample = Sample(golden_picture(), [_GOLDEN_ANIMAL])
        return StageDraft(self.facts, graphs, stage_inputs(self.facts, [sample])[0][0], self.ranges)


def with_space(embedder: MasterStage) -> MasterStage:
    """Named after its weights, so that only its own embeddings are ever compared."""
    space = zlib.crc32(b"".join(each.raw_data for each in embedder.master.graph.initializer))
    return replace(embedder, facts=embedder.facts.model_copy(update={"space": space % 2**16}))


def golden_picture() -> Pixels:
    with Image.open(_GOLDEN_PICTURE) as picture:
        return np.asarray(picture)


def _runner(model: ModelProto) -> OnnxRunner:
    return OnnxRunner(model.SerializeToString(), threads=0)
