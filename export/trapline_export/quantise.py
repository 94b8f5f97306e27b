"""INT8 graphs, as Q/DQ pairs around the float nodes, in the form that each runtime accepts."""

import numpy as np
import onnx
from onnx import ModelProto
from onnxruntime.quantization import QuantType
from onnxruntime.quantization.calibrate import CalibrationMethod, TensorsData
from onnxruntime.quantization.qdq_quantizer import QDQQuantizer

from trapline_edge.bundle.manifest import Target
from trapline_edge.errors import TraplineError
from trapline_export.ranges import Ranges, activations, body

# TensorRT takes only signed, symmetric pairs and float biases, and fuses best when only the
# inputs of convolutions carry them. ONNX Runtime wants a pair around every node.
_FOR_TENSORRT = {
    "ActivationSymmetric": True,
    "WeightSymmetric": True,
    "QuantizeBias": False,
    "OpTypesToExcludeOutputQuantization": ["Conv"],
}


def quantise(model: ModelProto, ranges: Ranges, target: Target) -> ModelProto:
    if missing := [name for name in activations(model) if name not in ranges]:
        raise TraplineError(f"no range was recorded for {missing[0]}: calibrate with --frames")
    jetson = target == "jetson"
    nodes = [node for node in body(model) if node.op_type == "Conv" or not jetson]
    if not nodes:
        raise TraplineError("the graph has no convolutions to hold in INT8")
    spans = {
        name: tuple(np.array(end, np.float32) for end in span) for name, span in ranges.items()
    }
    quantizer = QDQQuantizer(
        onnx.shape_inference.infer_shapes(model),
        per_channel=True,
        # Seven-bit weights: with eight, the sums overflow on an x86 that lacks VNNI.
        reduce_range=not jetson,
        weight_qType=QuantType.QInt8,
        activation_qType=QuantType.QInt8 if jetson else QuantType.QUInt8,
        tensors_range=TensorsData(CalibrationMethod.MinMax, spans),
        nodes_to_quantize=[node.name for node in nodes],
        nodes_to_exclude=[],
        op_types_to_quantize=sorted({node.op_type for node in nodes}),
        extra_options=_FOR_TENSORRT if jetson else {},
    )
    quantizer.quantize_model()
    quantizer.model.topological_sort()
    quantised: ModelProto = quantizer.model.model
    return quantised
