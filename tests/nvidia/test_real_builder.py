"""The camera's own build code, on NVIDIA's real builder: TensorRT-RTX, which needs no GPU."""

import pytest
import tensorrt_rtx_bindings as trt

from support import toys
from support.builder import builds
from trapline_edge.bundle.folder import open_bundle
from trapline_edge.runtime.engine_builder import build_engine, logger_for
from trapline_edge.runtime.runner import RunnerError
from trapline_export.exporter import export_bundle
from trapline_export.operators import TENSORRT_OPERATORS

pytestmark = pytest.mark.filterwarnings("ignore:.*TensorRT-RTX:DeprecationWarning")


@pytest.mark.parametrize("precision", [None, "fp32", "int8"])
def test_every_graph_of_the_jetson_starter_builds(tmp_path, precision):
    starter = open_bundle()
    asked = dict.fromkeys(starter.manifest.stages.present(), precision) if precision else None
    bundle, _ = export_bundle(starter, "jetson", tmp_path / "jetson", asked, margin=1)
    for name, stage in bundle.manifest.stages.present().items():
        assert stage.graphs.jetson.precision == (precision or "fp16")
        assert builds(bundle, name)


def test_the_parsers_complaint_is_passed_on():
    model = toys.graph("g (uint8[1, 8, 8, 3] image) => (float[1] scores) { scores = Det (image) }")
    with pytest.raises(RunnerError, match=r"could not read the graph.*Det"):
        build_engine(trt, model.SerializeToString(), [(1, 8, 8, 3)], b"")


def test_the_parser_knows_every_operator_that_export_allows():
    builder = trt.Builder(logger_for(trt))
    parser = trt.OnnxParser(builder.create_network(0), logger_for(trt))
    assert [name for name in TENSORRT_OPERATORS if not parser.supports_operator(name)] == []
