"""Model-made boxes for frames that people labelled as a whole."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from trapline_edge.pipeline.stages import decode_detections
from trapline_edge.values import Detection, Kind, Pixels
from trapline_labels.frames import Annotation, LabelledFrame
from trapline_trainer.lessons.localizer import find
from trapline_trainer.networks.localizer import Localizer
from trapline_trainer.pictures import load

Teacher = Callable[[Pixels], list[Detection]]

DETR = "facebook/detr-resnet-50"
_COCO_NAMES = {
    Kind.ANIMAL: ("dog", "horse"),
    Kind.PERSON: ("person",),
    Kind.VEHICLE: ("bicycle", "bus", "car", "motorcycle", "train", "truck"),
}
_SURE = 0.6
_NOTHING = 0.15


def localizer_teacher(network: Localizer) -> Teacher:
    """Finds things of any kind. Its kind head is untrained, so only its boxes mean anything."""
    return partial(find, network.eval(), cut=_NOTHING)


def detr_teacher() -> Teacher:
    """Finds people, their vehicles and their dogs."""
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    prepare = AutoImageProcessor.from_pretrained(
        DETR, size={"shortest_edge": 480, "longest_edge": 800}
    )
    model = AutoModelForObjectDetection.from_pretrained(DETR).eval()
    columns = [[model.config.label2id[name] for name in _COCO_NAMES[kind]] for kind in Kind]

    @torch.no_grad()
    def teach(pixels: Pixels) -> list[Detection]:
        output = model(**prepare(pixels.copy(), return_tensors="pt"))
        belief = output.logits[0].softmax(1).numpy()
        scores = np.stack([belief[:, each].sum(axis=1) for each in columns], axis=1)
        middles, sides = np.split(output.pred_boxes[0].numpy(), 2, axis=1)
        corners = np.clip(np.hstack([middles - sides / 2, middles + sides / 2]), 0, 1)
        return decode_detections(corners, scores, 0.8)

    return teach


def add_boxes(frame: LabelledFrame, localizer: Teacher, detr: Teacher) -> LabelledFrame | None:
    """The frame with boxes that agree with its label, or as an empty, or None when in doubt."""
    label = frame.annotations[0]
    pixels, frame = load(frame.path), replace(frame, model_labelled=True)
    if label.kind is not Kind.ANIMAL:
        found = detr(pixels)
        if any(each.kind is label.kind for each in found):
            boxed = tuple(Annotation(each.kind.word, each.box) for each in found)
            return replace(frame, annotations=boxed)
    found = localizer(pixels)
    if found and found[0].confidence >= _SURE:
        return replace(frame, annotations=(Annotation(label.category, found[0].box),))
    # A burst's label is often copied to the frames that the animal has already left.
    return replace(frame, annotations=()) if not found and frame.burst else None
