"""The output layouts that can be imported: how each is recognised, and how it is decoded."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from trapline_edge.bundle.names import INPUT
from trapline_edge.errors import TraplineError
from trapline_edge.geometry import Fit
from trapline_export.importing.surgery import PREFIX, Surgery

Probe = Mapping[str, NDArray[Any]]
"""What the source gave for a real picture, by output name."""

_MOST_QUERIES = 1000
"""End-to-end models give a few hundred rows, and the others give one for every cell."""
_NORMALISED = 3
"""Coordinates that all stay under this are shares of the picture, not pixels."""


@dataclass(frozen=True)
class Decoded:
    corners: str
    """[1, N, 4], in pixels."""
    scores: str
    """[1, N, classes], or [1, N, 1] for the one class in `classes`."""
    classes: str | None = None


@dataclass(frozen=True)
class Detector:
    name: str
    decode: Callable[[Surgery], Decoded]
    class_count: int
    exact_count: bool = True
    """A model that gives class numbers shows only how many classes it has at least."""
    fit: Fit = "letterbox"
    threshold: float = 0.25


@dataclass(frozen=True)
class Classifier:
    output: str
    class_count: int
    gives_logits: bool


def recognise(probe: Probe, label_count: int | None) -> Detector | Classifier:
    by_name = {name.removeprefix(PREFIX): name for name in probe}
    if {"logits", "pred_boxes"} <= set(by_name):
        return _detr(by_name["logits"], by_name["pred_boxes"], probe, label_count)
    if {"labels", "boxes", "scores"} <= set(by_name):
        return _listed(by_name["labels"], by_name["boxes"], by_name["scores"], probe)
    name, values = next(iter(probe.items()))
    # YOLOv5 may also give its three raw maps. A segmentation model's masks make its rows longer.
    if all(extra.ndim == 5 for extra in list(probe.values())[1:]):
        if values.ndim == 2 and values.shape[1] > 1:
            probabilities = values.min() >= 0 and abs(values.sum() - 1) < 0.01
            return Classifier(name, values.shape[1], gives_logits=not probabilities)
        if values.ndim == 3 and (detector := _single_tensor(name, values[0])):
            return detector
    shapes = ", ".join(f"{short} {list(probe[name].shape)}" for short, name in by_name.items())
    raise TraplineError(
        f"unknown output layout: {shapes}. Known are YOLOv5, YOLOv8/11, end-to-end YOLO, RT-DETR, "
        "DETR, and a classifier's [batch, classes]"
    )


def _single_tensor(name: str, table: NDArray[Any]) -> Detector | None:
    rows, width = table.shape

    def are_scores(values: NDArray[Any]) -> bool:
        return bool(values.size and values.min() >= 0 and values.max() <= 1)

    normalised = np.abs(table[:, :4]).max() < _NORMALISED
    if (
        width == 6
        and rows <= _MOST_QUERIES
        and are_scores(table[:, 4])
        and not (table[:, 5] % 1).any()
    ):
        return _end_to_end(name, int(table[:, 5].max()) + 1, normalised)
    if rows > width and are_scores(table[:, 4:]):
        if normalised and rows <= _MOST_QUERIES:
            return _queries(name, width - 4)
        if not normalised and width > 5:
            return _yolov5(name, width - 5)
    if rows < width and are_scores(table[4:]) and np.abs(table[:4]).max() >= _NORMALISED:
        return _yolov8(name, rows - 4)
    return None


def _yolov5(name: str, classes: int) -> Detector:
    def decode(graph: Surgery) -> Decoded:
        rows = _floats(graph, name)
        scores = graph.op("Mul", graph.columns(rows, 4, 5), graph.columns(rows, 5, 5 + classes))
        return Decoded(_corners(graph, rows), scores)

    return Detector("YOLOv5", decode, classes)


def _yolov8(name: str, classes: int) -> Detector:
    def decode(graph: Surgery) -> Decoded:
        rows = graph.op("Transpose", _floats(graph, name), perm=[0, 2, 1])
        return Decoded(_corners(graph, rows), graph.columns(rows, 4, 4 + classes))

    return Detector("YOLOv8/11", decode, classes)


def _end_to_end(name: str, classes: int, normalised: bool) -> Detector:
    def decode(graph: Surgery) -> Decoded:
        rows = _floats(graph, name)
        corners = (
            _in_pixels(graph, _corners(graph, rows)) if normalised else graph.columns(rows, 0, 4)
        )
        return Decoded(corners, graph.columns(rows, 4, 5), graph.columns(rows, 5, 6))

    if normalised:
        return Detector("RT-DETR", decode, classes, False, "stretch", 0.4)
    return Detector("end-to-end YOLO", decode, classes, False)


def _queries(name: str, classes: int) -> Detector:
    def decode(graph: Surgery) -> Decoded:
        rows = _floats(graph, name)
        return Decoded(
            _in_pixels(graph, _corners(graph, rows)), graph.columns(rows, 4, 4 + classes)
        )

    return Detector("RT-DETR", decode, classes, fit="stretch", threshold=0.4)


def _listed(labels: str, boxes: str, scores: str, probe: Probe) -> Detector:
    """RT-DETR's own export, and torchvision's detectors."""

    def decode(graph: Surgery) -> Decoded:
        corners = graph.reshape(_floats(graph, boxes), 1, -1, 4)
        return Decoded(corners, graph.reshape(_floats(graph, scores), 1, -1, 1), labels)

    classes = int(probe[labels].max(initial=0)) + 1
    return Detector("labels, boxes and scores", decode, classes, False, "stretch", 0.4)


def _detr(logits: str, boxes: str, probe: Probe, label_count: int | None) -> Detector:
    width = probe[logits].shape[-1]
    # DETR itself has one more class, for "no object". Its descendants score each class alone.
    softmax = width - 1 == label_count

    def decode(graph: Surgery) -> Decoded:
        scores = graph.op("Softmax" if softmax else "Sigmoid", _floats(graph, logits))
        corners = _in_pixels(graph, _corners(graph, _floats(graph, boxes)))
        return Decoded(corners, graph.columns(scores, 0, width - softmax))

    return Detector("DETR", decode, width - softmax, True, "stretch", 0.7 if softmax else 0.4)


def _floats(graph: Surgery, name: str) -> str:
    return graph.op("Cast", name, to=TensorProto.FLOAT)


def _corners(graph: Surgery, rows: str) -> str:
    """From rows that begin with centre x, centre y, width and height."""
    centre = graph.columns(rows, 0, 2)
    half = graph.op("Mul", graph.columns(rows, 2, 4), graph.constant(0.5))
    return graph.op("Concat", graph.op("Sub", centre, half), graph.op("Add", centre, half), axis=-1)


def _in_pixels(graph: Surgery, shares: str) -> str:
    return graph.op("Mul", shares, _floats(graph, image_sides(graph, repeats=2)))


def image_sides(graph: Surgery, repeats: int = 1) -> str:
    """The input's width and height."""
    return graph.op("Gather", graph.op("Shape", INPUT), graph.constant([2, 1] * repeats, np.int64))
