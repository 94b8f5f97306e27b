"""From the datasets to the starter bundle."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from trapline_edge.bundle.folder import Bundle
from trapline_edge.bundle.manifest import (
    BOXES,
    SCORES,
    LabelerFacts,
    LocalizerFacts,
    Precision,
    StageFacts,
)
from trapline_edge.values import Kind
from trapline_export.comparison import Sample
from trapline_export.masters import trace, with_half_weights
from trapline_export.stage import Form, MasterStage
from trapline_export.writer import check_replaceable, write_bundle
from trapline_labels.coco import LabelledFrame
from trapline_trainer.fit_labeler import MARGIN, fit_labeler
from trapline_trainer.fit_localizer import fit_localizer
from trapline_trainer.fit_wic import fit_wic
from trapline_trainer.fitting import Schedule
from trapline_trainer.networks.classifiers import BACKBONE, CropClassifier, WholeImageClassifier
from trapline_trainer.pictures import load
from trapline_trainer.starter import credits
from trapline_trainer.starter.card import model_card
from trapline_trainer.starter.data import (
    base_notice,
    megadetector_lite,
    read_split,
    training_frames,
)
from trapline_trainer.starter.taxa import read_taxa
from trapline_trainer.starter.thresholds import Calibration

# Low rates near the pixels keep what the base weights learned from far more data than ours.
_LOCALIZER_RATES = {"trunk.stem": 0, "trunk.dark2": 0, "trunk.dark3": 2e-5, "trunk.dark": 5e-5}
_LOCALIZER_RATES |= {"trunk": 1e-4, "kind_outputs": 2e-3, "kind_towers": 4e-4, "": 2e-4}
SCHEDULES = {
    "localizer": Schedule(2400, 16, _LOCALIZER_RATES),
    "wic": Schedule(1500, 32, {"backbone.conv_stem": 0, "backbone": 1e-4, "": 1e-3}),
    "labeler": Schedule(800, 48, {"backbone.conv_stem": 0, "backbone.classifier": 2e-3, "": 1e-4}),
}
_LOCALIZER_SIZES = ((416, 320), (416, 288), (448, 256), (416, 416), (320, 416), (256, 448))
_WIC_SIZE = (256, 192)
_CROP_SIZE = (160, 160)
# The classifiers take under 2 ms in FP32, and INT8 would save a fraction of that.
_CPU_PRECISION: dict[str, Precision] = {"wic": "fp32", "localizer": "int8", "labeler": "fp32"}
_FORMS: tuple[Form, ...] = (("cpu", "int8"), ("jetson", "fp16"), ("jetson", "int8"))
_RANGE_FRAMES = 200


def make_starter(
    data: Path, work: Path, output: Path, schedules: Mapping[str, Schedule] = SCHEDULES
) -> Bundle:
    check_replaceable(output)
    work.mkdir(parents=True, exist_ok=True)
    held_out, names = read_split(data, "val"), read_taxa()
    frames = training_frames(data, work)

    localizer = megadetector_lite(work)
    fit_localizer(localizer, frames, schedules["localizer"], work / "localizer.pt")
    torch.manual_seed(0)
    wic = WholeImageClassifier()
    fit_wic(wic, frames, _WIC_SIZE, schedules["wic"], work / "wic.pt")
    labeler = CropClassifier(len(names.class_taxa))
    fit_labeler(
        labeler, frames, names.classes, _CROP_SIZE, schedules["labeler"], work / "labeler.pt"
    )

    common: dict[str, Any] = {"licence": credits.LICENCE, "threshold": 1.0}
    classifier: dict[str, Any] = common | {"credits": (credits.MOBILENET, *credits.TRAINING)}
    wic_facts = StageFacts(architecture=f"wic/{BACKBONE}", input_sizes=(_WIC_SIZE,), **classifier)
    localizer_facts = LocalizerFacts(
        architecture="localizer/yolox-tiny",
        input_sizes=_LOCALIZER_SIZES,
        fit="letterbox",
        credits=(credits.MEGADETECTOR_LITE, *credits.TRAINING),
        **common,
    )
    labeler_facts = LabelerFacts(
        architecture=f"crop/{BACKBONE}",
        input_sizes=(_CROP_SIZE,),
        classes=names.class_taxa,
        margin=MARGIN,
        **classifier,
    )
    range_samples = _samples(frames[:: max(1, len(frames) // _RANGE_FRAMES)])
    stages = {
        "wic": _master(wic, wic_facts).calibrated(range_samples),
        "localizer": _master(localizer, localizer_facts).calibrated(range_samples),
    }
    calibration = Calibration(held_out, names)
    thresholds = {
        "localizer": calibration.localizer(stages["localizer"], _CPU_PRECISION["localizer"]),
        "wic": calibration.wic(stages["wic"]),
    }
    labeler.temperature.fill_(calibration.temperature(_master(labeler, labeler_facts)))
    stages["labeler"] = _master(labeler, labeler_facts).calibrated(range_samples)
    thresholds["labeler"] = calibration.labeler(stages["labeler"])

    drafts = {}
    for name, stage in stages.items():
        facts = stage.facts.model_copy(update={"threshold": thresholds[name]})
        stage = replace(stage, facts=facts).compared(_FORMS, _samples(held_out[::4]), names.taxa)
        drafts[name] = stage.draft({"cpu": _CPU_PRECISION[name]})
    card = model_card(drafts, names, len(frames), calibration.figures, base_notice(work))
    return write_bundle(output, "starter", drafts, names.taxa, card)


def _master(network: nn.Module, facts: StageFacts) -> MasterStage:
    outputs = [BOXES, SCORES] if isinstance(facts, LocalizerFacts) else [SCORES]
    graph = trace(network, facts.input_sizes, outputs, batched=isinstance(facts, LabelerFacts))
    return MasterStage(facts, with_half_weights(graph))


def _samples(frames: Sequence[LabelledFrame]) -> list[Sample]:
    return [
        Sample(
            load(frame.path),
            [each.box for each in frame.annotations if each.box and each.kind is Kind.ANIMAL],
        )
        for frame in frames
    ]
