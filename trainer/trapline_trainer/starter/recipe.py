"""From the datasets to the starter bundle."""

import csv
import textwrap
from dataclasses import replace
from pathlib import Path
from string import Template

import numpy as np
import torch
from rich.progress import track

from trapline_edge.bundle.folder import Bundle
from trapline_edge.bundle.manifest import LabelerFacts
from trapline_edge.taxonomy import Taxon
from trapline_export.card import credits_table, stages_table, table
from trapline_export.stage import Form, MasterStage
from trapline_export.writer import check_replaceable, write_bundle
from trapline_trainer.assembly import finish
from trapline_trainer.lessons.head import teach_head
from trapline_trainer.lessons.labeler import teach_labeler
from trapline_trainer.lessons.lesson import Lesson
from trapline_trainer.lessons.localizer import teach_localizer
from trapline_trainer.lessons.wic import teach_wic
from trapline_trainer.networks.localizer import Localizer
from trapline_trainer.networks.masters import to_master
from trapline_trainer.objectives.localizer import localizer_objective, stacked
from trapline_trainer.starter import credits
from trapline_trainer.starter.data import (
    base_notice,
    megadetector_lite,
    read_split,
    training_frames,
    validation_frames,
    with_viewpoints,
)
from trapline_trainer.starter.pruning import pruned
from trapline_trainer.starter.rectifying import rectified

NEW_CAMERA = "nacti-deployment"
_HERE = Path(__file__).parent
_LOCALIZER_STEPS, _RECTIFYING_STEPS = 2800, 5000
_PRUNING_BATCHES, _PRUNING_PRICE = 300, 0.3


def make_starter(data: Path, work: Path, output: Path) -> Bundle:
    check_replaceable(output)
    work.mkdir(parents=True, exist_ok=True)
    frames = training_frames(data, work)
    partly_boxed = [frame for frame in read_split(data, "train") if frame.flagged]
    # No early stopping: the val splits may set thresholds, and must have no say in the weights.
    lesson = Lesson(
        frames, [], work, taxa=read_taxa(), licence=credits.LICENCE, credits=credits.TRAINING
    )
    finding = replace(
        lesson,
        epochs=_LOCALIZER_STEPS * 16 / len(frames),
        credits=(credits.MEGADETECTOR_LITE, *credits.TRAINING),
    )
    teacher = megadetector_lite(work)
    facts = teach_localizer(finding, teacher).stage.facts
    boxed = [frame for frame in frames if frame.fully_boxed]
    student = rectified(teacher, boxed, _RECTIFYING_STEPS, work / "rectifying.pt")
    trained = {
        "wic": teach_wic(replace(lesson, epochs=20)).stage,
        "localizer": to_master(narrowed(student, data), facts),
        "labeler": teach_labeler(replace(lesson, training=frames + partly_boxed)).stage,
    }
    trained["viewpoint"] = teach_sides(sides_lesson(data, work))
    every_int8: list[Form] = [("cpu", "int8"), ("jetson", "int8")]
    held_out = validation_frames(data)
    # The cut is for whole bursts from a camera unlike any that it learned from.
    new_camera = [
        frame for frame in held_out if frame.path.is_relative_to(data.absolute() / NEW_CAMERA)
    ]
    drafts, figures = finish(
        trained, {}, lesson.taxa, frames, held_out, more_forms=every_int8, cut_on=new_camera
    )

    labeler = drafts["labeler"].facts
    assert isinstance(labeler, LabelerFacts)
    names = ", ".join(lesson.taxa[taxon].name for taxon in labeler.classes[1:])
    card = Template((_HERE / "card.md").read_text("utf-8")).substitute(
        frame_count=f"{round(len(frames), -2):,}",
        stages=stages_table(drafts),
        names=textwrap.fill(f"{names[0].upper()}{names[1:]}.", 100),
        figures=table(("Stage", "On frames that it never saw"), figures.items()),
        credits=credits_table(drafts),
        notice=textwrap.indent(base_notice(work).strip(), "    "),
    )
    return write_bundle(output, "starter", drafts, lesson.taxa, card)


def narrowed(localizer: Localizer, data: Path) -> Localizer:
    draw, rng = localizer_objective(read_split(data, "train")).draw, np.random.default_rng(0)
    torch.manual_seed(0)
    batches = (stacked(draw(rng, 4)) for _ in track(range(_PRUNING_BATCHES), "pruning"))
    return pruned(localizer, (each.cpu() for each in batches), _PRUNING_PRICE)


def sides_lesson(data: Path, work: Path) -> Lesson:
    training, validation = (with_viewpoints(read_split(data, s), data) for s in ("train", "val"))
    return Lesson(training, validation, work, licence=credits.LICENCE, credits=credits.TRAINING[:2])


def teach_sides(lesson: Lesson) -> MasterStage:
    """Its labels are too few for the yaws between, so it says only left or right."""
    return teach_head(replace(lesson, epochs=20), "viewpoint", sides_only=True).stage


def read_taxa() -> list[Taxon]:
    """Wider than what the starter names, so that a user's own species find their place.

    It has no "mammal": nearly every class is one, so any unfamiliar bird would roll up to it.
    """
    with (_HERE / "taxa.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    index = {row["name"]: number for number, row in enumerate(rows)}
    return [Taxon.model_validate(row | {"parent": index.get(row["parent"])}) for row in rows]
