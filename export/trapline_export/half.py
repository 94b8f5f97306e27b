"""FP16 graphs. A strongly typed TensorRT build takes its precision from the graph alone."""

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from trapline_export.graphs import copy_of, data_inputs, float_tensors, replace_nodes, upstream_of

FP16_MAX = float(np.finfo(np.float16).max)

_WEIGHTED = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
# Sums over many values, powers and exponentials overflow in FP16, so they are not listed.
_SAFE = _WEIGHTED | {
    *("Add", "Sub", "Mul", "Relu", "LeakyRelu", "Clip", "Sigmoid", "HardSigmoid", "HardSwish"),
    *("MaxPool", "AveragePool", "GlobalAveragePool", "Resize", "Pad"),
    *("Concat", "Split", "Slice", "Transpose", "Reshape", "Flatten"),
}


def half_nodes(model: ModelProto) -> list[NodeProto]:
    """The network proper. Box decoding comes after its last weights, and needs FP32's digits."""
    floats = float_tensors(model)
    huge = {
        tensor.name
        for tensor in model.graph.initializer
        if tensor.name in floats and np.abs(numpy_helper.to_array(tensor)).max(initial=0) > FP16_MAX
    }
    inner = {node.output[0] for node in upstream_of(model, _WEIGHTED)}
    return [
        node
        for node in model.graph.node
        if (node.output[0] in inner or node.op_type in _WEIGHTED)
        and node.op_type in _SAFE
        and node.output[0] in floats
        and huge.isdisjoint(node.input)
    ]


def in_half(model: ModelProto) -> ModelProto:
    """The same inputs and outputs, with casts wherever FP16 meets FP32."""
    model = copy_of(model)
    floats = float_tensors(model)
    halved = {node.output[0] for node in half_nodes(model)}
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    has_half: set[str] = set()
    needs_float = {output.name for output in model.graph.output}
    for node in model.graph.node:
        as_half = data_inputs(node) if node.output[0] in halved else []
        needs_float.update(name for name in node.input if name not in as_half)

    nodes = []
    for node in model.graph.node:
        if node.output[0] not in halved:
            nodes.append(node)
            continue
        operands = [name for name in data_inputs(node) if name in floats]
        for name in operands:
            if name in has_half:
                continue
            has_half.add(name)
            if name in weights:
                values = numpy_helper.to_array(weights[name]).astype(np.float16)
                weights[_half(name)] = numpy_helper.from_array(values, _half(name))
            else:
                nodes.append(
                    helper.make_node("Cast", [name], [_half(name)], to=TensorProto.FLOAT16)
                )
        results = list(node.output)
        has_half.update(results)
        node.input[:] = [_half(name) if name in operands else name for name in node.input]
        node.output[:] = map(_half, results)
        nodes.append(node)
        nodes += [
            helper.make_node("Cast", [_half(name)], [name], to=TensorProto.FLOAT)
            for name in results
            if name in needs_float
        ]
    replace_nodes(model, nodes)
    read = {name for node in nodes for name in node.input}
    model.graph.ClearField("initializer")
    model.graph.initializer.extend(tensor for name, tensor in weights.items() if name in read)
    model.graph.ClearField("value_info")
    return model


def _half(name: str) -> str:
    return f"{name}:half"
