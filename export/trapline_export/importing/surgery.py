"""Adding nodes before and after someone else's graph."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from trapline_edge.bundle.names import INPUT
from trapline_export.graphs import copy_of, replace_nodes

PREFIX = "source/"
Dimensions = list[int | str]


class Surgery:
    """Each method adds nodes, and returns the name of the tensor that they make."""

    def __init__(self, source: ModelProto) -> None:
        self.model = onnx.compose.add_prefix(source, PREFIX)
        self._before: list[NodeProto] = []
        self._after: list[NodeProto] = []
        self._adding_to = self._before
        self._made = 0

    def constant(self, values: ArrayLike, dtype: DTypeLike = np.float32) -> str:
        name = self._fresh("constant")
        self.model.graph.initializer.append(numpy_helper.from_array(np.array(values, dtype), name))
        return name

    def op(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = self._fresh(operator)
        self._adding_to.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def columns(self, rows: str, start: int, stop: int) -> str:
        bounds = (self.constant([value], np.int64) for value in (start, stop, -1))
        return self.op("Slice", rows, *bounds)

    def reshape(self, tensor: str, *shape: int) -> str:
        return self.op("Reshape", tensor, self.constant(shape, np.int64))

    def feed(self, inputs: Mapping[str, str]) -> None:
        """Gives the source's inputs their values. Nodes added after this come after the source."""
        self._before += [helper.make_node("Identity", [new], [old]) for old, new in inputs.items()]
        self._adding_to = self._after

    def finished(
        self, image: Dimensions, outputs: Mapping[str, tuple[str, Dimensions]] | None = None
    ) -> ModelProto:
        """With a uint8 input, and with these outputs, or else the source's own."""
        model = copy_of(self.model)
        graph = model.graph
        named = [
            helper.make_node("Identity", [old], [new]) for new, (old, _) in (outputs or {}).items()
        ]
        replace_nodes(model, [*self._before, *graph.node, *self._after, *named])
        graph.ClearField("input")
        graph.ClearField("value_info")
        graph.input.append(helper.make_tensor_value_info(INPUT, TensorProto.UINT8, image))
        if outputs:
            graph.ClearField("output")
            graph.output.extend(
                helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
                for name, (_, shape) in outputs.items()
            )
        return model

    def _fresh(self, stem: str) -> str:
        self._made += 1
        return f"trapline/{stem}_{self._made}"
