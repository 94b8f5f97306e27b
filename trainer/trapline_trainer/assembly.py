"""From trained stages to a finished bundle: ranges, thresholds, and a precision that holds."""

import tempfile
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from trapline_edge.bundle.manifest import Precision
from trapline_edge.errors import TraplineError
from trapline_edge.taxonomy import Taxon
from trapline_edge.values import Kind
from trapline_export.comparison import Sample
from trapline_export.exporter import MARGIN, recorded, usual_precision
from trapline_export.stage import Form, MasterStage
from trapline_export.writer import StageDraft, write_bundle
from trapline_labels.frames import LabelledFrame
from trapline_trainer.calibration import calibrate
from trapline_trainer.pictures import load


def finish(
    trained: Mapping[str, MasterStage],
    others: Mapping[str, StageDraft],
    taxa: Sequence[Taxon],
    training: Sequence[LabelledFrame],
    validation: Sequence[LabelledFrame],
    recall: float | None = None,
    more_forms: Sequence[Form] = (),
    cut_on: Sequence[LabelledFrame] | None = None,
) -> tuple[dict[str, StageDraft], dict[str, str]]:
    """Every stage of the new bundle, and a cross-fitted figure for each that was calibrated.

    The localizer's cut is set on `cut_on`, if that is given.
    """
    stages = {name: stage.calibrated(_samples(training, 100)) for name, stage in trained.items()}
    drafts = dict(others) | {
        name: stage.draft({"cpu": usual_precision(name, "cpu")}) for name, stage in stages.items()
    }
    drafts, figures = recalibrated(drafts, stages, taxa, validation, recall, cut_on)
    for name, stage in stages.items():
        stage = replace(stage, facts=drafts[name].facts)
        precision: Precision = usual_precision(name, "cpu")
        forms: list[Form] = [("jetson", "fp16"), *more_forms]
        forms += [("cpu", precision)] if precision != "fp32" else []
        # With nothing in the frames to compare on, only FP32 is vouched for.
        with suppress(TraplineError):
            stage = stage.compared(list(dict.fromkeys(forms)), _samples(validation, 200), taxa)
        record = recorded(stage, "cpu", precision)
        drafts[name] = stage.draft(
            {"cpu": precision if record and record.loss <= MARGIN else "fp32"}
        )
    return drafts, figures


def recalibrated(
    drafts: Mapping[str, StageDraft],
    stages: Collection[str],
    taxa: Sequence[Taxon],
    frames: Sequence[LabelledFrame],
    recall: float | None,
    cut_on: Sequence[LabelledFrame] | None = None,
) -> tuple[dict[str, StageDraft], dict[str, str]]:
    rounds = [("wic", frames), ("localizer", cut_on or frames), ("labeler", frames)]
    drafts, figures = dict(drafts), {}
    with tempfile.TemporaryDirectory() as folder:
        for name, chosen in rounds:
            if name in stages:
                trial = write_bundle(Path(folder, "bundle"), "trial", drafts, taxa, "")
                result = calibrate(trial, name, chosen, recall)
                facts = drafts[name].facts.model_copy(update=result.changes)
                drafts[name], figures[name] = replace(drafts[name], facts=facts), result.figure
    return drafts, figures


def _samples(frames: Sequence[LabelledFrame], most: int) -> list[Sample]:
    return [
        Sample(
            load(frame.path), [a.box for a in frame.annotations if a.box and a.kind is Kind.ANIMAL]
        )
        for frame in frames[:: 1 + len(frames) // most]
    ]
