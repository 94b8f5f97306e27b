"""Scores of detections against labelled boxes."""

import contextlib
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from trapline_edge.values import Box, Detection

_OUT_OF_RANGE = 1e12


def ap50(
    truth: Sequence[Sequence[Box]],
    found: Sequence[Sequence[Detection]],
    ignored: Sequence[Sequence[Box]] | None = None,
) -> float:
    """COCO's average precision at an overlap of one half, over frames, whatever the kind.

    Finding an `ignored` box is neither right nor wrong.
    """
    others = ignored or [[] for _ in truth]
    # pycocotools ignores a true box whose stated area is out of its range.
    true_rows = [
        [(box, 1.0, 1.0) for box in frame] + [(box, 1.0, _OUT_OF_RANGE) for box in skipped]
        for frame, skipped in zip(truth, others, strict=True)
    ]
    found_rows = [[(each.box, each.confidence, 1.0) for each in frame] for frame in found]
    with contextlib.redirect_stdout(io.StringIO()):  # it narrates its work
        evaluation = COCOeval(_as_coco(true_rows), _as_coco(found_rows), "bbox")
        evaluation.params.areaRng = evaluation.params.areaRng[:1]
        evaluation.params.maxDets = [max(map(len, found_rows), default=0) + 1]
        evaluation.params.iouThrs = np.array([0.5])
        evaluation.evaluate()
        evaluation.accumulate()
    return float(evaluation.eval["precision"][0, :, 0, 0, -1].mean())


def _as_coco(frames: Sequence[Sequence[tuple[Box, float, float]]]) -> Any:
    rows = [(image, *row) for image, frame in enumerate(frames) for row in frame]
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
                "area": area,
                "iscrowd": 0,
                "score": score,
            }
            for number, (image, box, score, area) in enumerate(rows, start=1)
        ],
    }
    coco.createIndex()
    return coco
