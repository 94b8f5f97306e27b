"""Scores of detections against labelled boxes."""

import contextlib
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from trapline_edge.values import Box, Detection


def ap50(truth: Sequence[Sequence[Box]], found: Sequence[Sequence[Detection]]) -> float:
    """COCO's average precision at an overlap of one half, over frames, whatever the kind."""
    with contextlib.redirect_stdout(io.StringIO()):  # pycocotools narrates its work
        evaluation = COCOeval(
            _as_coco([[(box, 1.0) for box in frame] for frame in truth]),
            _as_coco([[(each.box, each.confidence) for each in frame] for frame in found]),
            "bbox",
        )
        evaluation.params.iouThrs = np.array([0.5])
        evaluation.evaluate()
        evaluation.accumulate()
    return float(evaluation.eval["precision"][0, :, 0, 0, -1].mean())


def _as_coco(frames: Sequence[Sequence[tuple[Box, float]]]) -> Any:
    rows = [(image, box, score) for image, frame in enumerate(frames) for box, score in frame]
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image} for image in range(len(frames))],
        "categories": [{"id": 1}],
        "annotations": [
            {
                "id": number,
                "image_id": image,
                "category_id": 1,
                "bbox": list(box),
                "area": box.width * box.height,
                "iscrowd": 0,
                "score": score,
            }
            for number, (image, box, score) in enumerate(rows, start=1)
        ],
    }
    coco.createIndex()
    return coco
