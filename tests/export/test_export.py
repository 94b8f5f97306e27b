import shutil

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

from support import toys
from support.command import refusal, trapline
from trapline_edge.bundle.folder import open_bundle
from trapline_edge.errors import TraplineError
from trapline_export.exporter import export_bundle
from trapline_export.operators import check_for_tensorrt
from trapline_station.demo.command import FRAMES


def graph_of(bundle, stage, role):
    graphs = bundle.manifest.stages.present()[stage].graphs
    return onnx.load(bundle.folder / getattr(graphs, role).model)


@pytest.mark.parametrize("target", ["cpu", "jetson"])
def test_the_starter_exports_with_no_data_and_gives_the_same_events(target, run, tmp_path):
    printed = trapline("export", "--target", target, "--output", tmp_path / "out")
    assert f"localizer  {'int8' if target == 'cpu' else 'fp16'}  loses 0.0" in printed
    assert run(FRAMES, bundle=tmp_path / "out").subjects == run(FRAMES, bundle=None).subjects
    bundle = open_bundle(tmp_path / "out")
    for stage in bundle.manifest.stages.present():
        onnx.checker.check_model(model := graph_of(bundle, stage, target), full_check=True)
        assert [each.version for each in model.opset_import if not each.domain] == [17]


def test_fp16_leaves_the_box_decoding_in_fp32(tmp_path):
    bundle, _ = export_bundle(open_bundle(), "jetson", tmp_path / "out")
    graph = onnx.shape_inference.infer_shapes(graph_of(bundle, "localizer", "jetson")).graph
    types = {each.name: each.type.tensor_type.elem_type for each in graph.value_info}
    made = {
        op: {types[n.output[0]] for n in graph.node if n.op_type == op} for op in ("Conv", "Exp")
    }
    assert made == {"Conv": {TensorProto.FLOAT16}, "Exp": {TensorProto.FLOAT}}


def test_int8_takes_the_form_of_its_runtime(tmp_path):
    bundle, _ = export_bundle(
        open_bundle(), "jetson", tmp_path / "out", {"localizer": "int8"}, margin=1
    )

    def quantised(role):
        graph = graph_of(bundle, "localizer", role).graph
        values = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
        pairs = [node for node in graph.node if node.op_type == "DequantizeLinear"]
        return [[values.get(name) for name in node.input] for node in pairs]

    assert all(zero.dtype == np.int8 and not zero.any() for _, _, zero in quantised("jetson"))
    weights = [each[0] for each in quantised("cpu") if each[0] is not None and each[0].ndim == 4]
    assert max(np.abs(each.astype(int)).max() for each in weights) <= 64  # safe without VNNI


def test_a_precision_that_loses_too_much_is_refused(tmp_path):
    options = ["--target", "cpu", "--output", tmp_path / "out", "--margin", 0.0001]
    complaint = refusal("export", *options, "--precision", "localizer=int8")
    assert "cannot export the localizer: int8 loses 0.0" in complaint
    assert "over the margin of 0.0001" in complaint
    assert not (tmp_path / "out").exists()
    assert "localizer  fp32  int8 loses" in trapline("export", *options)


def test_without_a_comparison_only_fp32_is_offered(toy_bundle, card, tmp_path):
    options = [toy_bundle, "--target", "jetson", "--output", tmp_path / "out"]
    assert "give --frames" in refusal("export", *options, "--precision", "fp16")
    assert "at least 20" in refusal("export", *options, "--frames", toys.paint_visits(card, 3))
    printed = trapline("export", *options, "--frames", toys.paint_visits(card, 12))
    assert printed.count("fp16  loses 0.000") == 3


def test_frames_with_nothing_in_them_prove_nothing(toy_bundle, card, tmp_path):
    for number in range(20):
        toys.paint(card / f"{number}.jpg", {})
    with pytest.raises(TraplineError, match="finds nothing in the frames"):
        export_bundle(
            open_bundle(toy_bundle), "jetson", tmp_path / "o", {"localizer": "fp16"}, card
        )


def test_int8_is_calibrated_on_half_of_a_users_frames_and_judged_on_the_rest(data, tmp_path):
    starter, asked = open_bundle(), {"localizer": "int8"}
    bundle, _ = export_bundle(starter, "cpu", tmp_path / "out", asked, data / "caltech-mixed", 0.1)
    stage = bundle.manifest.stages.localizer
    [record] = [each for each in stage.comparisons if each.precision == "int8"]
    assert (record.target, record.frames) == ("cpu", 52)
    assert bundle.manifest.files[stage.ranges] != starter.manifest.files[stage.ranges]


def test_a_bundle_can_be_exported_over_itself(toy_bundle, tmp_path):
    folder = shutil.copytree(toy_bundle, tmp_path / "mine")
    trapline("export", folder, "--target", "jetson", "--output", folder)
    assert open_bundle(folder).manifest.stages.wic.graphs.jetson


@pytest.mark.parametrize(
    ("body", "cause"),
    [("y = NonZero (x)", "uses NonZero"), ("y, i = TopK (x, k)", "TopK takes 5000")],
)
def test_what_tensorrt_cannot_run_is_named(body, cause):
    model = toys.graph(f"g (float[9000] x) => (float[n] y) {{ {body} }}", k=np.array([5000]))
    with pytest.raises(TraplineError, match=cause):
        check_for_tensorrt(model)
