import numpy as np
import pytest

from support.toys import graph
from trapline_edge.runtime.onnx_runtime import OnnxRunner
from trapline_export.quantise import quantise
from trapline_export.ranges import record_ranges
from trapline_export.stem import widen_stem


@pytest.mark.parametrize(
    ("kernel", "pads", "stride", "width", "recast"),
    [
        (6, [2, 2, 2, 2], 2, 32, True),
        (3, [1, 1, 1, 1], 2, 32, True),
        (3, [0, 0, 1, 1], 2, 32, True),
        (7, [3, 3, 3, 3], 2, 32, True),
        (3, [0, 0, 0, 0], 2, 32, False),
        (3, [1, 1, 1, 1], 1, 32, False),
        (3, [1, 1, 1, 1], 2, 30, False),
    ],
)
def test_a_recast_stem_gives_the_same_answers(kernel, pads, stride, width, recast):
    rng = np.random.default_rng(0)
    model = graph(
        f"""stem (uint8[n, h, w, 3] image) => (float[n, 4, y, x] scores) {{
        wide = Cast <to = 1> (image)
        planes = Transpose <perm = [0, 3, 1, 2]> (wide)
        first = Conv <kernel_shape = [{kernel}, {kernel}], pads = {pads},
            strides = [{stride}, {stride}]> (planes, kernel, bias)
        active = Relu (first)
        second = Conv <kernel_shape = [1, 1]> (active, mix)
        third = Conv <kernel_shape = [1, 1]> (second, last)
        scores = Identity (third) }}""",
        kernel=rng.normal(0, 0.01, (8, 3, kernel, kernel)).astype(np.float32),
        bias=rng.normal(0, 1, 8).astype(np.float32),
        mix=rng.normal(0, 1, (4, 8, 1, 1)).astype(np.float32),
        last=rng.normal(0, 1, (4, 4, 1, 1)).astype(np.float32),
    )
    for node in model.graph.node:
        node.name = node.output[0]
    images = rng.integers(0, 256, (2, 16, width, 3), np.uint8)
    quantised = quantise(model, record_ranges(model, [images]), "cpu")
    before = quantised.SerializeToString()
    widen_stem(quantised, [(width, 16)])
    after = quantised.SerializeToString()
    assert (after != before) == recast
    assert np.array_equal(*(OnnxRunner(each).run(images)["scores"] for each in (before, after)))
