"""From a maker's graph to a stage: uint8 in, and the bundle's outputs out."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import ModelProto, TensorProto, ValueInfoProto

from trapline_edge.bundle.manifest import Credit, HeadFacts, LabelerFacts, LocalizerFacts, WicFacts
from trapline_edge.bundle.names import BOXES, INPUT, SCORES
from trapline_edge.errors import TraplineError
from trapline_edge.geometry import Size, resize
from trapline_edge.runtime.onnx_runtime import OnnxRunner
from trapline_edge.taxonomy import Taxon
from trapline_edge.values import Floats, Kind
from trapline_export.graphs import OPSET
from trapline_export.importing import labels as naming
from trapline_export.importing.layouts import Classifier, Detector, image_sides, recognise
from trapline_export.importing.source import FRAME_SHAPES, NORMALISATIONS, Source
from trapline_export.importing.surgery import PREFIX, Dimensions, Surgery
from trapline_export.masters import simplified
from trapline_export.stage import MasterStage, golden_picture, with_space

_NAMING_THRESHOLD = 0.7
_GATE_THRESHOLD = 0.05


@dataclass(frozen=True)
class Wrapped:
    name: str
    stage: MasterStage
    taxa: tuple[Taxon, ...] | None = None


def wrap(source: Source, wanted_stage: str | None) -> Wrapped:
    graph = Surgery(_at_our_opset(source.graph))
    picture, others = _inputs(graph.model)
    sizes = _sizes(picture, source.sizes)
    _feed(graph, picture, others, source)
    sides: Dimensions = ["height", "width"] if len(sizes) > 1 else [sizes[0][1], sizes[0][0]]
    trial = OnnxRunner(graph.finished([1, *sides, 3]).SerializeToString(), threads=0)
    outputs = trial.run(resize(golden_picture(), sizes[0])[None])
    licence = source.licence or "unknown"
    facts: dict[str, Any] = {
        "architecture": f"imported/{source.title}",
        "input_sizes": sizes[:1],
        "licence": licence,
        "credits": [
            Credit(title=source.title, authors=source.authors or "unknown", licence=licence)
        ],
    }
    if wanted_stage == "embedder":
        return Wrapped(wanted_stage, _embedder(graph, outputs, source, facts))
    layout = recognise(outputs, len(source.labels or ()))
    labels = _checked_labels(source.labels, layout)
    detects = isinstance(layout, Detector)
    name = wanted_stage or ("localizer" if detects else "labeler")
    if detects != (name == "localizer"):
        raise TraplineError(f"a {'detector' if detects else 'classifier'} cannot be the {name}")

    if isinstance(layout, Detector):
        model = graph.finished([1, *sides, 3], _detector_outputs(graph, layout, labels))
        facts |= {
            "input_sizes": sizes,
            "fit": source.fit or layout.fit,
            "threshold": source.threshold or layout.threshold,
        }
        return Wrapped(name, MasterStage(LocalizerFacts(**facts), _simplest(model)))

    if not source.normalisation and not naming.is_speciesnet(labels):
        raise TraplineError("a classifier's graph does not say what it takes: give --normalise")
    scores = graph.op("Cast", layout.output, to=TensorProto.FLOAT)
    scores = graph.op("Softmax", scores) if layout.gives_logits else scores
    sides = [sizes[0][1], sizes[0][0]]
    if name == "wic":
        model = graph.finished([1, *sides, 3], {SCORES: (_occupied(graph, scores, labels), [1, 1])})
        facts["threshold"] = source.threshold or _GATE_THRESHOLD
        return Wrapped(name, MasterStage(WicFacts(**facts), _simplest(model)))
    batched = not _dimensions(picture)[0]
    batch: int | str = "batch" if batched else 1
    model = graph.finished([batch, *sides, 3], {SCORES: (scores, [batch, len(labels)])})
    taxa, classes = naming.taxonomy_of(labels)
    facts |= {"threshold": source.threshold or _NAMING_THRESHOLD, "batched": batched}
    stage = MasterStage(LabelerFacts(**facts, classes=classes, margin=0), _simplest(model))
    return Wrapped(name, stage, taxa)


def _embedder(
    graph: Surgery, outputs: Mapping[str, Floats], source: Source, facts: dict[str, Any]
) -> MasterStage:
    vectors = {name: each.shape[1] for name, each in outputs.items() if each.ndim == 2}
    if len(vectors) != 1:
        raise TraplineError("an embedder must give one vector for each picture")
    if not source.normalisation:
        raise TraplineError("an embedder's graph does not say what it takes: give --normalise")
    [(name, length)], [(width, height)] = vectors.items(), facts["input_sizes"]
    vector = graph.op("Cast", name, to=TensorProto.FLOAT)
    unit = graph.op("Div", vector, graph.op("ReduceL2", vector, axes=[1]))
    model = graph.finished([1, height, width, 3], {SCORES: (unit, [1, length])})
    facts |= {"threshold": source.threshold or 1, "length": length, "margin": 0, "batched": False}
    return with_space(MasterStage(HeadFacts(head="embedder", **facts), _simplest(model)))


def rectangles(long_side: int, stride: int) -> tuple[Size, ...]:
    """Inputs for a fully convolutional detector that fit trail cameras' frames closely."""

    def fitted(side: float) -> int:
        return math.ceil(round(side) / stride) * stride

    sizes = [(fitted(long_side * min(1, s)), fitted(long_side / max(1, s))) for s in FRAME_SHAPES]
    return tuple(dict.fromkeys(sizes))


def _at_our_opset(model: ModelProto) -> ModelProto:
    for node in model.graph.node:
        if not onnx.defs.has(node.op_type, node.domain.replace("ai.onnx", "")):
            raise TraplineError(
                f"it uses {node.domain}.{node.op_type}, which is not an ONNX operator"
            )
    opset = next((each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), 0)
    if opset != OPSET:
        try:
            model = onnx.version_converter.convert_version(model, OPSET)
        except Exception as error:
            cause = str(error).split("failed: ")[-1]
            raise TraplineError(
                f"its opset {opset} cannot be converted to {OPSET} ({cause}): export it at {OPSET}"
            ) from error
    model.ir_version = onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", OPSET)])
    return model


def _inputs(model: ModelProto) -> tuple[ValueInfoProto, list[ValueInfoProto]]:
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [each for each in model.graph.input if each.name not in weights]
    for each in inputs:
        shape = _dimensions(each)
        if len(shape) == 4 and 3 in (shape[1], shape[3]):
            return each, [other for other in inputs if other is not each]
    raise TraplineError("none of its inputs is a batch of three-channel pictures")


def _dimensions(value: ValueInfoProto) -> list[int]:
    """Zero where a dimension is free."""
    return [max(0, each.dim_value) for each in value.type.tensor_type.shape.dim]


def _sizes(picture: ValueInfoProto, given: Sequence[Size] | None) -> tuple[Size, ...]:
    shape = _dimensions(picture)
    height, width = shape[2:] if shape[1] == 3 else shape[1:3]
    if height and width:
        if given and (width, height) not in given:
            raise TraplineError(f"its input is fixed at {width}x{height}")
        return ((width, height),)
    if not given:
        raise TraplineError("its graph does not fix the size of its input: give --size")
    return tuple(given)


def _feed(
    graph: Surgery, picture: ValueInfoProto, others: Sequence[ValueInfoProto], source: Source
) -> None:
    # ONNX exports of DETR keep its ImageNet scaling; every YOLO and RT-DETR takes 0 to 1.
    usual = "imagenet" if picture.name == f"{PREFIX}pixel_values" else "unit"
    mean, deviation = np.array(source.normalisation or NORMALISATIONS[usual])
    pixels = graph.op("Cast", INPUT, to=TensorProto.FLOAT)  # TensorRT can only cast a uint8
    if _dimensions(picture)[1] == 3:
        pixels = graph.op("Transpose", pixels, perm=[0, 3, 1, 2])
        mean, deviation = mean[:, None, None], deviation[:, None, None]
    if mean.any():
        pixels = graph.op("Sub", pixels, graph.constant(mean * 255))
    values = {picture.name: graph.op("Mul", pixels, graph.constant(1 / (255 * deviation)))}
    for other in others:
        if _dimensions(other)[1:] != [2]:
            raise TraplineError(f"it has the unknown input {other.name.removeprefix(PREFIX)!r}")
        values[other.name] = graph.reshape(image_sides(graph), 1, 2)
    graph.feed(
        {
            each.name: graph.op("Cast", values[each.name], to=each.type.tensor_type.elem_type)
            for each in (picture, *others)
        }
    )


def _checked_labels(labels: Sequence[str] | None, layout: Detector | Classifier) -> Sequence[str]:
    if not labels:
        raise TraplineError("it does not name its classes: give --labels")
    exact = isinstance(layout, Classifier) or layout.exact_count
    if len(labels) < layout.class_count or (exact and len(labels) > layout.class_count):
        count = f"{'' if exact else 'at least '}{layout.class_count}"
        raise TraplineError(f"it has {count} classes, but the label list has {len(labels)}")
    if not all(labels):
        raise TraplineError(f"label {labels.index('') + 1} is blank")
    return labels


def _detector_outputs(
    graph: Surgery, layout: Detector, labels: Sequence[str]
) -> dict[str, tuple[str, Dimensions]]:
    decoded, table = layout.decode(graph), naming.kind_table(labels)
    if decoded.classes:
        numbers = graph.op("Cast", graph.reshape(decoded.classes, 1, -1), to=TensorProto.FLOAT)
        # A class beyond the list, which no trial picture may show, is reported as an animal.
        rows = graph.op("Min", numbers, graph.constant(len(labels)))
        table = np.vstack([table, np.eye(1, len(Kind), dtype=np.float32)])
        kinds = graph.op(
            "Gather", graph.constant(table), graph.op("Cast", rows, to=TensorProto.INT64)
        )
        scores = graph.op("Mul", decoded.scores, kinds)
    else:
        spread = graph.op(
            "Mul", graph.reshape(decoded.scores, 1, -1, len(labels), 1), graph.constant(table)
        )
        scores = graph.op("ReduceMax", spread, axes=[2], keepdims=0)
    return {BOXES: (decoded.corners, [1, "boxes", 4]), SCORES: (scores, [1, "boxes", len(Kind)])}


def _occupied(graph: Surgery, scores: str, labels: Sequence[str]) -> str:
    occupied = [[naming.common_name(label).lower() not in naming.EMPTY] for label in labels]
    if all(each for [each] in occupied):
        raise TraplineError("a gate needs a class called blank or empty")
    return graph.op("MatMul", scores, graph.constant(occupied))


def _simplest(model: ModelProto) -> ModelProto:
    model = simplified(model)
    model.ClearField("metadata_props")
    return model
