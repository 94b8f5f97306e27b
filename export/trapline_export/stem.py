"""An INT8 graph's first convolution, recast over runs of four pixels. Its results do not change.

ONNX Runtime's quick kernels need channels in fours, and without them that one layer of a localizer
takes a fifth of its time.
"""

import math
from collections.abc import Sequence

import numpy as np
from onnx import ModelProto, NodeProto, helper, numpy_helper

from trapline_edge.bundle.names import INPUT
from trapline_edge.geometry import Size

_RUN, _STRIDE = 4, 2
_OPENING = ["Cast", "Transpose", "QuantizeLinear", "DequantizeLinear", "Conv", "QuantizeLinear"]
_TO_PLANES, _TO_PIXELS = [0, 3, 1, 2], [0, 2, 3, 1]


def widen_stem(model: ModelProto, sizes: Sequence[Size]) -> None:
    """Only of a graph that opens by halving the bare pixels, at widths that four divides."""
    graph = model.graph
    weights = {each.name: each for each in graph.initializer}
    chain = _opening(model)
    if [node.op_type for node in chain] != _OPENING or any(width % _RUN for width, _ in sizes):
        return
    cast, transpose, quantize, _, conv, output = chain
    facts = {each.name: helper.get_attribute_value(each) for each in conv.attribute}
    (rows, columns), (top, left, bottom, right) = facts["kernel_shape"], facts.get("pads", [0] * 4)
    runs = math.ceil((columns + _RUN - _STRIDE) / _RUN)
    if (
        [numpy_helper.to_array(weights[name]) for name in quantize.input[1:]] != [1, 0]
        or transpose.attribute[0].ints != _TO_PLANES
        or (facts.get("strides"), facts.get("group", 1)) != ([_STRIDE] * 2, 1)
        or facts.get("dilations", [1, 1]) != [1, 1]
        or not 0 < columns - left - right <= _STRIDE
    ):
        return

    kernel, *bias = (node for name in conv.input[1:] for node in graph.node if name in node.output)
    for name in (name for node in (kernel, *bias) for name in node.input):
        values = numpy_helper.to_array(weights[name])
        if values.ndim == 4:
            values = _over_runs(values, runs)
        elif values.ndim:  # one for each channel
            values = np.tile(values, _RUN // _STRIDE)
        weights[name].CopyFrom(numpy_helper.from_array(values, name))
    channels = weights[kernel.input[0]].dims[0] * _STRIDE // _RUN
    constants = {
        # Padded first, so that each run begins where its first output's window does.
        "stem/pads": [0, 0, left, 0, 0, 0, (runs - 1) * _RUN - left, 0],
        "stem/runs": [0, 0, -1, 3 * _RUN],
        "stem/pixels": [0, 0, -1, channels],
    }
    graph.initializer.extend(numpy_helper.from_array(np.array(v), n) for n, v in constants.items())

    node = helper.make_node
    shape = {"kernel_shape": [rows, runs], "pads": [top, 0, bottom, 0], "strides": [_STRIDE, 1]}
    del conv.attribute[:]
    conv.attribute.extend(helper.make_attribute(*each) for each in shape.items())
    instead = {
        cast.output[0]: [
            node("Pad", [INPUT, "stem/pads"], ["stem/padded"]),
            node("Reshape", ["stem/padded", "stem/runs"], ["stem/0"]),
        ],
        transpose.output[0]: [node("Transpose", ["stem/0"], quantize.output, perm=_TO_PLANES)],
        quantize.output[0]: [],
        output.output[0]: [
            node("QuantizeLinear", output.input, ["stem/1"]),
            node("Transpose", ["stem/1"], ["stem/2"], perm=_TO_PIXELS),
            node("Reshape", ["stem/2", "stem/pixels"], ["stem/3"]),
            node("Transpose", ["stem/3"], output.output, perm=_TO_PLANES),
        ],
    }
    nodes = [new for old in graph.node for new in instead.get(old.output[0], [old])]
    del graph.node[:], graph.value_info[:]
    graph.node.extend(nodes)


def _opening(model: ModelProto) -> list[NodeProto]:
    """The first few nodes, for as long as each is the only one to read the last one's values."""
    chain: list[NodeProto] = []
    while len(chain) < len(_OPENING):
        name = chain[-1].output[0] if chain else INPUT
        readers = [node for node in model.graph.node if name in node.input]
        readers = [node for node in readers if chain or node.op_type != "Shape"]
        if len(readers) != 1:
            break
        chain += readers
    return chain


def _over_runs(kernel: np.ndarray, runs: int) -> np.ndarray:
    """It gives two neighbouring outputs, from so many runs of pixels."""
    count, colours, rows, columns = kernel.shape
    wide = np.zeros((_RUN // _STRIDE, count, colours, rows, runs * _RUN), kernel.dtype)
    for place, own in enumerate(wide):
        own[..., _STRIDE * place :][..., :columns] = kernel
    by_run = wide.reshape(-1, colours, rows, runs, _RUN)
    return by_run.transpose(0, 4, 1, 2, 3).reshape(-1, _RUN * colours, rows, runs)
