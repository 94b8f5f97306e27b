"""Labels made by a larger model, for a small one to learn from."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

from trapline_edge.bundle.folder import Bundle
from trapline_edge.commands.progress import progress_bar
from trapline_edge.config import DetectionSettings, Settings
from trapline_edge.errors import TraplineError
from trapline_edge.job import run_folder
from trapline_edge.values import WHOLE_FRAME, Floats, Kind
from trapline_export.samples import localizer_of
from trapline_labels.datasets import read_dataset
from trapline_labels.frames import UNNAMED, LabelledFrame
from trapline_trainer import workers
from trapline_trainer.lessons.lesson import predict
from trapline_trainer.objectives.crops import Example
from trapline_trainer.pictures import load

DINOV2 = "facebook/dinov2-small"
_SURE_BOX, _SURE_NAME = 0.5, 0.8
_FEATURE_SIZE = (224, 224)


def label_with_bundle(teacher: Bundle, folder: Path, work: Path) -> list[LabelledFrame]:
    """Through the camera's own loop, so that it resumes, and each track votes on its name."""
    localizer, results = teacher.manifest.stages.localizer, work / f"teacher-{teacher.id}.json"
    if not localizer:
        raise TraplineError(f"the teacher {teacher.folder} has no localizer")
    if workers.RANK == 0:
        detection = DetectionSettings.model_validate(
            {"gate": False, "min_confidence": localizer.threshold / 2}
        )
        settings = Settings(
            bundle=teacher.folder, state=work / f"teacher-{teacher.id}", detection=detection
        )
        with progress_bar("Teacher") as advance:
            run_folder(folder, settings, results, on_progress=advance)
    workers.wait_for_all()
    return read_dataset(results, folder).frames


def with_model_boxes(frames: Sequence[LabelledFrame], bundle: Bundle) -> list[LabelledFrame]:
    """Where a frame has one label and no box, the bundle's surest box of that kind becomes it."""
    localizer = localizer_of(bundle)

    def boxed(frame: LabelledFrame) -> LabelledFrame:
        if frame.boxes or len({each.category for each in frame.annotations}) != 1:
            return frame
        label, boxes = frame.annotations[0], [WHOLE_FRAME]
        if localizer:
            boxes = [
                d.box for d in localizer.find(load(frame.path), _SURE_BOX) if d.kind is label.kind
            ]
        if not boxes:
            return frame
        return replace(frame, annotations=(replace(label, box=boxes[0]),), flagged=len(boxes) > 1)

    return list(map(boxed, frames))


def name_with_features(
    model: str, labelled: Sequence[LabelledFrame], unlabelled: Sequence[LabelledFrame]
) -> list[LabelledFrame]:
    """A model such as DINOv2 knows no species, so a linear probe learns them from the labels."""
    taught = [
        (frame, each)
        for frame in labelled
        for each in frame.annotations
        if each.box and each.kind is Kind.ANIMAL and each.category not in UNNAMED
    ]
    asked = [(f, each) for f in unlabelled for each in f.annotations if each.kind is Kind.ANIMAL]
    if len({each.category for _, each in taught}) < 2:
        raise TraplineError(f"{model} learns the names from DATASET, which needs two species")
    if not asked:
        return []
    network = _Features(model).to(workers.device())

    def features(pairs: Sequence[Any]) -> Floats:
        return predict(
            network, (Example(f, each.box, 0).plain_crop(_FEATURE_SIZE) for f, each in pairs)
        )

    probe = LogisticRegression(C=0.1, max_iter=2000, class_weight="balanced")
    beliefs = probe.fit(features(taught), [each.category for _, each in taught]).predict_proba(
        features(asked)
    )
    return [
        replace(
            frame,
            annotations=(replace(each, category=str(probe.classes_[row.argmax()])),),
            flagged=True,
        )
        for (frame, each), row in zip(asked, beliefs, strict=True)
        if np.max(row) >= _SURE_NAME
    ]


class _Features(torch.nn.Module):
    def __init__(self, name: str) -> None:
        from transformers import AutoImageProcessor, AutoModel

        from trapline_export.importing.frameworks import fetching

        super().__init__()
        with fetching(name):
            self._prepare = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
            self.model = AutoModel.from_pretrained(name, trust_remote_code=False).eval()

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        mean, deviation = (
            image.new_tensor(v, dtype=torch.float)
            for v in (self._prepare.image_mean, self._prepare.image_std)
        )
        with workers.mixed_precision():
            output = self.model(pixel_values=((image / 255 - mean) / deviation).permute(0, 3, 1, 2))
        features: torch.Tensor = output.pooler_output.flatten(1)
        return features
