"""Which tensors can be held in eight bits, and the ranges that they take on real frames."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from onnx import ModelProto, NodeProto, helper

from trapline_edge.runtime.onnx_runtime import OnnxRunner
from trapline_edge.values import Pixels
from trapline_export.graphs import copy_of, data_inputs, float_tensors, upstream_of

Ranges = dict[str, tuple[float, float]]

_BODY_OPERATORS = {"Add", "Clip", "Concat", "Conv", "MaxPool", "Mul", "Relu", "Resize", "Sigmoid"}
_FRAME_QUANTILE = 0.9
_SIGMOID_FLOOR = -7.0


def body(model: ModelProto) -> list[NodeProto]:
    """The nodes before the last convolutions. Those, and the decoding after them, stay float."""
    floats = float_tensors(model)
    return [
        node
        for node in upstream_of(model, {"Conv"})
        if node.op_type in _BODY_OPERATORS and node.output[0] in floats
    ]


def activations(model: ModelProto) -> list[str]:
    constants = {tensor.name for tensor in model.graph.initializer}
    names = (name for node in body(model) for name in (*data_inputs(node), node.output[0]))
    return [name for name in dict.fromkeys(names) if name not in constants]


def record_ranges(model: ModelProto, batches: Iterable[Pixels]) -> Ranges:
    """Ranges that hold nine frames in ten whole, so that one glare does not coarsen the rest."""
    names = activations(model)
    probe = copy_of(model)
    probe.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in names)
    runner = OnnxRunner(probe.SerializeToString(), threads=0)
    extremes = defaultdict(list)
    for images in batches:
        outputs = runner.run(images)
        for name in names:
            extremes[name].append((-outputs[name].min(), outputs[name].max()))
    gates = _silu_inputs(model)
    ranges = {}
    for name in names:
        below, above = np.maximum(np.quantile(extremes[name], _FRAME_QUANTILE, axis=0), 0).tolist()
        # SiLU is flat at zero down there, so the levels are better spent higher up.
        ranges[name] = (max(-below, _SIGMOID_FLOOR) if name in gates else -below, above)
    return ranges


def _silu_inputs(model: ModelProto) -> set[str]:
    readers = defaultdict(list)
    for node in model.graph.node:
        for name in node.input:
            readers[name].append(node)
    return {
        name
        for name, nodes in readers.items()
        if [node.op_type for node in nodes] == ["Sigmoid", "Mul"]
        and nodes[0].output[0] in nodes[1].input
    }
