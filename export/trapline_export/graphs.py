"""Small questions about ONNX graphs, and edits to them."""

from collections.abc import Collection, Sequence

import onnx
from onnx import ModelProto, NodeProto, TensorProto

OPSET = 17


def copy_of(model: ModelProto) -> ModelProto:
    copy = ModelProto()
    copy.CopyFrom(model)
    return copy


def replace_nodes(model: ModelProto, nodes: Sequence[NodeProto]) -> None:
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)


def float_tensors(model: ModelProto) -> set[str]:
    graph = onnx.shape_inference.infer_shapes(model).graph
    values = (*graph.value_info, *graph.input, *graph.output)
    names = {each.name for each in values if each.type.tensor_type.elem_type == TensorProto.FLOAT}
    return names | {each.name for each in graph.initializer if each.data_type == TensorProto.FLOAT}


def upstream_of(model: ModelProto, operators: Collection[str]) -> list[NodeProto]:
    """The nodes whose results reach one of `operators`, in the graph's order."""
    wanted: set[str] = set()
    nodes = []
    for node in reversed(model.graph.node):
        if reaches := not wanted.isdisjoint(node.output):
            nodes.append(node)
        if reaches or node.op_type in operators:
            wanted.update(node.input)
    return nodes[::-1]


def data_inputs(node: NodeProto) -> list[str]:
    """Without Resize's scales, which are floats but must stay as they are."""
    return [name for name in node.input[: 1 if node.op_type == "Resize" else None] if name]
