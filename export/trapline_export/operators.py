"""What TensorRT can build, checked on the workstation and not found out in the field."""

from onnx import ModelProto, numpy_helper

from trapline_edge.errors import TraplineError

# Left out on purpose: NonMaxSuppression, NonZero, If and Loop. TensorRT has them, but the size of
# their results depends on the data, which rules out fixed buffers and CUDA graphs.
TENSORRT_OPERATORS = frozenset(
    """
    Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization Cast
    CastLike Ceil Celu Clip Concat Constant ConstantOfShape Conv ConvTranspose Cos Cosh CumSum
    DepthToSpace DequantizeLinear Div Dropout Einsum Elu Equal Erf Exp Expand EyeLike Flatten Floor
    Gather GatherElements GatherND Gemm GlobalAveragePool GlobalLpPool GlobalMaxPool Greater
    GreaterOrEqual GridSample HardSigmoid HardSwish Hardmax Identity InstanceNormalization IsInf
    IsNaN LRN LayerNormalization LeakyRelu Less LessOrEqual Log LogSoftmax LpNormalization LpPool
    MatMul Max MaxPool Mean MeanVarianceNormalization Min Mod Mul Neg Not OneHot Or PRelu Pad Pow
    QuantizeLinear Range Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax
    ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape Resize RoiAlign Round
    ScatterElements ScatterND Selu Shape Shrink Sigmoid Sign Sin Sinh Size Slice Softmax Softplus
    Softsign SpaceToDepth Split Sqrt Squeeze Sub Sum Tan Tanh ThresholdedRelu Tile TopK Transpose
    Trilu Unsqueeze Where Xor
    """.split()  # noqa: SIM905
)
_MOST_TOP_K = 3840


def check_for_tensorrt(model: ModelProto) -> None:
    used = {
        node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"
        for node in model.graph.node
    }
    if unsupported := sorted(used - TENSORRT_OPERATORS):
        names = ", ".join(unsupported)
        raise TraplineError(f"it uses {names}, which Trapline cannot run on TensorRT")
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == "TopK" and node.input[1] in constants:
            count = numpy_helper.to_array(constants[node.input[1]]).item()
            if count > _MOST_TOP_K:
                raise TraplineError(f"its TopK takes {count}, over TensorRT's {_MOST_TOP_K}")
