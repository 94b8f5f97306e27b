"""A bundle in the form that a target runs best, at a precision that is shown to be good enough."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from trapline_edge.bundle.folder import Bundle
from trapline_edge.bundle.manifest import Comparison, Precision, Target
from trapline_edge.errors import TraplineError
from trapline_export.comparison import Sample
from trapline_export.operators import check_for_tensorrt
from trapline_export.samples import read_samples
from trapline_export.stage import MasterStage
from trapline_export.writer import StageDraft, check_replaceable, write_bundle

MARGIN = 0.05


@dataclass(frozen=True)
class Exported:
    stage: str
    precision: Precision
    note: str


def export_bundle(
    bundle: Bundle,
    target: Target,
    output: Path,
    precisions: Mapping[str, Precision] | None = None,
    frames: Path | None = None,
    margin: float = MARGIN,
) -> tuple[Bundle, list[Exported]]:
    """A precision that is asked for and falls short is refused; a default one gives way to FP32."""
    asked, stages = precisions or {}, bundle.manifest.stages.present()
    if strangers := sorted(set(asked) - set(stages)):
        raise TraplineError(f"the bundle has no {strangers[0]}; it has {', '.join(stages)}")
    if target == "cpu" and "fp16" in asked.values():
        raise TraplineError("fp16 is for --target jetson: a CPU runs int8 or fp32")
    check_replaceable(output)
    samples = read_samples(frames, bundle) if frames else None
    drafts, outcomes = {}, []
    for name in stages:
        try:
            before = StageDraft.of(bundle, name)
            stage = MasterStage.of(before)
            if target == "jetson":
                check_for_tensorrt(stage.simple)
            precision = asked.get(name) or usual_precision(name, target)
            try:
                stage, note = _vetted(stage, target, precision, samples, bundle, margin)
            except TraplineError as shortfall:
                if name in asked:
                    raise
                precision, note = "fp32", str(shortfall)
            draft = stage.draft({target: precision})
            # A Jetson's bundle keeps its CPU graph, to fall back on.
            drafts[name] = replace(draft, graphs={"cpu": before.graphs["cpu"], **draft.graphs})
        except TraplineError as error:
            raise TraplineError(f"cannot export the {name}: {error}") from error
        outcomes.append(Exported(name, precision, note))
    card = (bundle.folder / bundle.manifest.card).read_text("utf-8")
    return write_bundle(output, bundle.manifest.name, drafts, bundle.manifest.taxa, card), outcomes


def usual_precision(stage: str, target: Target) -> Precision:
    """INT8 saves a third of a localizer's CPU time, and little on classifiers or a Jetson."""
    if target == "jetson":
        return "fp16"
    return "int8" if stage == "localizer" else "fp32"


def _vetted(
    stage: MasterStage,
    target: Target,
    precision: Precision,
    samples: Sequence[Sample] | None,
    bundle: Bundle,
    margin: float,
) -> tuple[MasterStage, str]:
    if precision == "fp32":
        return stage, "the float model itself"
    if samples and precision == "int8":
        # Halves in time order, so that at most one burst both calibrates and judges.
        stage, samples = (
            stage.calibrated(samples[: len(samples) // 2]),
            samples[len(samples) // 2 :],
        )
    if samples:
        stage = stage.compared([(target, precision)], samples, bundle.manifest.taxa)
    record = recorded(stage, target, precision)
    if not record:
        raise TraplineError(f"{precision} must be compared with the float model: give --frames")
    origin = "your" if samples else "recorded"
    note = f"loses {record.loss:.3f} ({record.measure}; {record.frames} {origin} inputs)"
    if record.loss > margin:
        raise TraplineError(f"{precision} {note}, which is over the margin of {margin}")
    return stage, note


def recorded(stage: MasterStage, target: Target, precision: Precision) -> Comparison | None:
    records = stage.facts.comparisons
    return next(
        (each for each in records if (each.target, each.precision) == (target, precision)), None
    )
