"""`trapline train`, from a dataset to a bundle that `run` takes as it is."""

import hashlib
import logging
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from trapline_edge.bundle.folder import Bundle, open_bundle
from trapline_edge.bundle.manifest import HEADS, TRAIT, Credit, TraitName
from trapline_edge.errors import TraplineError
from trapline_export.card import derived_card, table
from trapline_export.writer import StageDraft, check_replaceable, write_bundle
from trapline_labels.audit import Audit, audit
from trapline_labels.datasets import read_dataset
from trapline_labels.frames import LabelledFrame
from trapline_labels.splits import split_by_individual, with_bursts, with_splits
from trapline_trainer import workers
from trapline_trainer.assembly import finish, recalibrated
from trapline_trainer.curves import draw_curves
from trapline_trainer.distillation import (
    DINOV2,
    label_with_bundle,
    name_with_features,
    with_model_boxes,
)
from trapline_trainer.lessons.head import teach_head
from trapline_trainer.lessons.labeler import teach_labeler
from trapline_trainer.lessons.lesson import Lesson, Taught
from trapline_trainer.lessons.localizer import teach_localizer
from trapline_trainer.lessons.parts import teach_parts
from trapline_trainer.lessons.trait import Subject, teach_trait
from trapline_trainer.lessons.wic import teach_wic

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    stage: str
    dataset: Path
    output: Path
    base: Path | None = None
    images: Path | None = None
    epochs: float | None = None
    seed: int = 0
    recall: float | None = None
    licence: str | None = None
    teacher: str | None = None
    unlabelled: Path | None = None
    per_species: bool = False
    trait: str | None = None
    subject: Subject = "crop"
    models: int | None = None

    @property
    def work(self) -> Path:
        """Checkpoints, curves and a teacher's labels, beside the bundle."""
        return self.output.resolve().with_name(f"{self.output.resolve().name}-training")


def train(job: Job) -> tuple[Bundle, list[str]] | None:
    """The bundle and what is to be said of it. Under torchrun, the other processes get None."""
    check_replaceable(job.output)
    name = _stage_name(job)
    base = open_bundle(job.base)
    stages = {each: StageDraft.of(base, each) for each in base.manifest.stages.present()}
    training, validation = _frames(job, base)
    # A checkpoint is only resumed by the same job on the same labels.
    fingerprint = hashlib.sha256(
        ascii((job, base.id, training, workers.COUNT)).encode()
    ).hexdigest()
    machine_made = sum(frame.model_labelled for frame in training)
    source = (
        f"{job.dataset.resolve().name}: {len(training):,} frames, {machine_made:,} model-labelled"
    )
    lesson = Lesson(
        training,
        validation,
        job.work / f"checkpoints-{fingerprint[:12]}",
        stages.get(name),
        base.manifest.taxa,
        job.epochs,
        job.seed,
        job.licence or "unknown",
        (Credit(title=source, authors="the bundle's maker", licence=job.licence or "unknown"),),
    )
    taught = _teach(job, lesson, stages.get("localizer"))
    if workers.RANK > 0:
        return None

    taxa = taught.taxa or base.manifest.taxa
    drafts, figures = finish(
        {name: taught.stage, **taught.companions}, stages, taxa, training, validation, job.recall
    )
    notes = [f"{stage}, cross-fitted on validation: {figure}." for stage, figure in figures.items()]
    notes += taught.notes
    if any(frame.model_labelled for frame in validation):
        notes.append("Validation is model-labelled, so its figures show agreement with that model.")
    story = f"Its {name} was trained on {source}, and validated on {len(validation):,} others."
    card = derived_card(job.output.resolve().name, "\n\n".join([story, *notes]), drafts, base)
    draw_curves(taught.curves, job.work / f"{name}-curves.png")
    bundle = write_bundle(job.output, job.output.resolve().name, drafts, taxa, card)
    shutil.rmtree(lesson.work, ignore_errors=True)
    return bundle, [*notes, f"Curves: {job.work / f'{name}-curves.png'}"]


def calibrate_bundle(
    base: Bundle,
    frames: Sequence[LabelledFrame],
    stages: Sequence[str],
    recall: float | None,
    output: Path,
) -> tuple[Bundle, dict[str, str]]:
    """New thresholds, from frames that the bundle was not trained on. Weights stay as they are."""
    check_replaceable(output)
    drafts = {name: StageDraft.of(base, name) for name in base.manifest.stages.present()}
    if absent := sorted(set(stages) - set(drafts)):
        raise TraplineError(f"the bundle has no {absent[0]}")
    stages = stages or list(drafts)
    if "localizer" in stages:  # its threshold is now set with the burst's evidence in play
        facts = drafts["localizer"].facts.model_copy(update={"weighs_motion": True})
        drafts["localizer"] = replace(drafts["localizer"], facts=facts)
    usable = with_bursts(_audited(frames))
    drafts, figures = recalibrated(drafts, stages, base.manifest.taxa, usable, recall)
    story = f"Thresholds were set on {len(usable):,} frames. Cross-fitted:\n\n"
    card = derived_card(
        base.manifest.name, story + table(("Stage", "Figure"), figures.items()), drafts, base
    )
    return write_bundle(output, base.manifest.name, drafts, base.manifest.taxa, card), figures


def _stage_name(job: Job) -> str:
    if job.stage != "trait":
        return job.stage
    try:
        return TRAIT + TypeAdapter(TraitName).validate_python(job.trait)
    except ValidationError as error:
        raise TraplineError(
            "--trait must name the trait, in up to 64 letters, digits and spaces"
        ) from error


def _teach(job: Job, lesson: Lesson, localizer: StageDraft | None) -> Taught:
    for head in HEADS:
        if job.stage == head:
            return teach_head(lesson, head, job.models or 1)
    if job.stage == "parts":
        return teach_parts(lesson, localizer)
    if job.stage == "wic":
        return teach_wic(lesson, job.per_species)
    if job.stage == "trait":
        return teach_trait(lesson, job.trait or "", job.subject, job.models or 3)
    return teach_localizer(lesson) if job.stage == "localizer" else teach_labeler(lesson)


def _frames(job: Job, base: Bundle) -> tuple[list[LabelledFrame], list[LabelledFrame]]:
    features = DINOV2 if job.teacher == "dinov2" else None
    if job.teacher and job.teacher.startswith("hf:"):
        features = job.teacher.removeprefix("hf:")
    if features and not (job.stage == "labeler" and job.unlabelled):
        raise TraplineError(f"--teacher {job.teacher} is for a labeler, and needs --unlabelled")
    if job.unlabelled and not job.teacher:
        raise TraplineError("--unlabelled needs a --teacher to label it")
    teacher = open_bundle(Path(job.teacher)) if job.teacher and not features else base

    if job.teacher and not job.unlabelled:
        audited = _audited(label_with_bundle(teacher, job.dataset, job.work))
    else:
        needs_species = job.stage in ("wic", "localizer", "labeler")
        audited = _audited(read_dataset(job.dataset, job.images, needs_species).frames)
    frames = (split_by_individual if job.stage == "embedder" else with_splits)(audited, job.seed)
    on_crops = job.stage == "trait" and job.subject == "crop"
    if on_crops or job.stage in ("labeler", "viewpoint", "aoi", "census", "embedder"):
        frames = with_model_boxes(frames, teacher)
    training, validation = ([f for f in frames if f.split == side] for side in ("train", "val"))
    if not validation and job.stage != "embedder":  # whose own lesson says what it lacks
        raise TraplineError(
            "all the frames are one burst, so none can be held out: add other bursts"
        )
    if job.unlabelled:
        extra = audit(label_with_bundle(teacher, job.unlabelled, job.work))
        # A picture that people labelled, above all one that validates, is not the teacher's.
        known = {header.key for header, _ in audited.pictures.values()}
        fresh = [frame for frame in extra.usable if extra.pictures[frame.path][0].key not in known]
        training += name_with_features(features, training, fresh) if features else fresh
    return training, validation


def _audited(frames: Sequence[LabelledFrame]) -> Audit:
    audited = audit(frames)
    if not audited.usable:
        raise TraplineError(f"no picture can be read ({audited.unreadable[0]}): check --images")
    if workers.RANK == 0:
        for title, found in audited.faults().items():
            if found:
                _log.warning(
                    "%s: %d, such as %r. See `trapline dataset`.", title, len(found), found[0]
                )
    return audited
