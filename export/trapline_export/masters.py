"""Masters: float ONNX graphs with FP16 weights, from which every other form is made.

A master keeps its layers apart and their PyTorch names, so the trainer can load it again.
"""

import io
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx
import onnxslim
from numpy.typing import NDArray
from onnx import ModelProto, TensorProto, helper, numpy_helper

from trapline_edge.bundle.names import INPUT
from trapline_edge.geometry import Size
from trapline_export.graphs import OPSET, copy_of, replace_nodes
from trapline_export.half import FP16_MAX

if TYPE_CHECKING:
    from torch import Tensor, nn

_HALF = ":fp16"


def trace(
    network: "nn.Module", sizes: Sequence[Size], outputs: Sequence[str], batched: bool = False
) -> ModelProto:
    """The graph of a network that takes uint8 images of any of `sizes`."""
    import torch

    axes = {0: "batch"} if batched else {}
    if len(sizes) > 1:
        axes |= {1: "height", 2: "width"}
    width, height = sizes[0]
    example = torch.zeros(1, height, width, 3, dtype=torch.uint8)
    return trace_graph(network, example, INPUT, outputs, {INPUT: axes})


def trace_graph(
    network: "nn.Module",
    example: "Tensor",
    input_name: str,
    outputs: Sequence[str],
    free_axes: Mapping[str, Mapping[int, str]],
) -> ModelProto:
    import torch

    file: Any = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        # The newer exporter starts at opset 18, which older TensorRT does not read.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network.eval(),
            (example,),
            file,
            dynamo=False,
            opset_version=OPSET,
            do_constant_folding=False,
            keep_initializers_as_inputs=True,  # or equal tensors are merged and lose their names
            input_names=[input_name],
            output_names=list(outputs),
            dynamic_axes=free_axes,
        )
    model = onnx.load_from_string(file.getvalue())
    del model.graph.input[1:]
    return model


def with_half_weights(model: ModelProto) -> ModelProto:
    """The graph at half the size on disk. It still computes in FP32."""
    model = copy_of(model)
    casts = []
    for tensor in model.graph.initializer:
        # Vectors stay whole: a variance or a bias can be out of FP16's range.
        if tensor.data_type == TensorProto.FLOAT and sum(side > 1 for side in tensor.dims) > 1:
            name, values = tensor.name, numpy_helper.to_array(tensor)
            if np.abs(values).max() <= FP16_MAX:
                tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), name + _HALF))
                casts.append(helper.make_node("Cast", [tensor.name], [name], to=TensorProto.FLOAT))
    replace_nodes(model, [*casts, *model.graph.node])
    return model


def weights_of(master: ModelProto) -> dict[str, NDArray[Any]]:
    """The tensors of the network that `master` was traced from, by name."""
    return {
        tensor.name: numpy_helper.to_array(tensor) for tensor in _widened(master).graph.initializer
    }


def simplified(master: ModelProto) -> ModelProto:
    """The master in FP32, with constants and batch norms folded."""
    model = _widened(master)
    for node in model.graph.node:
        # onnxslim would read these as doubles.
        if node.op_type == "Constant" and node.attribute[0].name.startswith("value_float"):
            values = np.array(helper.get_attribute_value(node.attribute[0]), np.float32)
            node.attribute[0].CopyFrom(
                helper.make_attribute("value", numpy_helper.from_array(values))
            )
    simple: ModelProto = onnxslim.slim(model)
    if not simple.graph.input:  # it drops an input that nothing reads
        simple.graph.input.extend(master.graph.input)
    return simple


def _widened(master: ModelProto) -> ModelProto:
    model = copy_of(master)
    halves = {tensor.name for tensor in model.graph.initializer if tensor.name.endswith(_HALF)}
    for tensor in model.graph.initializer:
        if tensor.name in halves:
            values = numpy_helper.to_array(tensor).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name.removesuffix(_HALF)))
    replace_nodes(model, [node for node in model.graph.node if halves.isdisjoint(node.input)])
    return model
