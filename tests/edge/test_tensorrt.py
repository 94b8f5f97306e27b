"""The TensorRT runner, against the stand-ins of support/fake_gpu.py."""

import os
import sys
from contextlib import closing

import pytest

from support import fake_gpu, toys
from support.toys import DEER, FOX, paint, paint_visits
from trapline_edge.bundle.folder import open_bundle
from trapline_edge.config import RuntimeSettings
from trapline_edge.device.board import Board
from trapline_edge.runtime import head_start
from trapline_edge.runtime.loading import Runners
from trapline_edge.telemetry import wire
from trapline_edge.values import RuntimeState


@pytest.fixture
def gpu(monkeypatch):
    return fake_gpu.install(monkeypatch)


@pytest.fixture
def engines(tmp_path):
    return tmp_path / "cache-home/trapline/engines"


@pytest.fixture
def load(toy_bundle):
    def load(retry=False):
        with closing(Runners(open_bundle(toy_bundle), RuntimeSettings(), retry)) as runners:
            return runners

    return load


def detections(summary):
    return [image["detections"] for image in summary.images.values()]


def test_the_gpu_gives_the_cpus_results_from_one_thread(card, run, gpu):
    paint_visits(card, 6)
    paint(card / "herd.jpg", {(x, 2): DEER if x % 2 else FOX for x in range(11)}, 9000)
    on_gpu = run(card, detection__workers=4)
    assert on_gpu.runtime == "TensorRT 10.3.0 on Orin sm87 x8"
    assert detections(on_gpu) == detections(run(card, runtime__use="cpu"))
    assert len(gpu.cudart._threads) == gpu.cudart._calls["cudaStreamCreateWithFlags"] == 1


def test_frames_are_replayed_with_no_allocation_and_all_is_freed(card, run, gpu):
    run(paint_visits(card, 20))
    calls = gpu.cudart._calls
    assert calls["cudaMalloc"] == calls["cudaHostAlloc"] == 7  # the three graphs' tensors
    assert (calls["cudaGraphInstantiate"], calls["cudaGraphLaunch"]) == (3, 3 * (40 + 1))
    assert [*gpu.cudart._host, *gpu.cudart._device, *gpu.cudart._graphs] == []


def test_crops_go_in_batches(card, run, gpu):
    paint(card / "herd.jpg", {(x, 2): DEER for x in range(11)})
    run(card)
    assert gpu.cudart._calls["cudaGraphLaunch"] == 3 + 2 + 2  # self-tests, frame, 8 + 3 crops


def test_engines_are_built_once_and_share_their_timings(load, gpu):
    load()
    load()
    assert gpu.trt._built == [b"", b"+", b"++"]


@pytest.mark.parametrize("change", ["version", "gpu"])
def test_another_tensorrt_or_gpu_gets_its_own_engines(load, gpu, change):
    load()
    if change == "version":
        gpu.trt.__version__ = "11.4.0.106"
    else:
        gpu.cudart._name = b"Thor"
    assert load().state is RuntimeState.TENSORRT
    assert gpu.trt._built == [b"", b"+", b"++"] * 2


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:-1] + b"\xee"]
)
def test_a_corrupt_engine_is_rebuilt(load, gpu, engines, damage):
    load()
    for path in engines.iterdir():
        path.write_bytes(damage(path.read_bytes()))
    assert load().state is RuntimeState.TENSORRT
    load()
    assert len(gpu.trt._built) == 6


def test_a_stale_engine_is_rebuilt(load, gpu, engines):
    load()
    first, second, _ = sorted(engines.glob("*.engine"))
    first.write_bytes(second.read_bytes())
    assert load().state is RuntimeState.TENSORRT
    assert len(gpu.trt._built) == 4


@pytest.mark.parametrize("error", [0.3, float("nan")])
def test_a_wrong_engine_is_neither_used_nor_kept(card, run, gpu, engines, broker, caplog, error):
    gpu.trt._error, spy = error, broker.watch()
    summary = run(paint_visits(card, 2), broker__url=broker.url)
    assert summary.subjects == {"red fox": 2}
    assert "fell back to the CPU for wic, localizer, labeler: the self-test's" in summary.runtime
    assert "Falling back to the CPU" in caplog.text
    heartbeat = wire.decode(spy.until_stopped().payloads("/heartbeat")[-1])
    assert heartbeat.health.runtime is RuntimeState.FELL_BACK
    assert not list(engines.glob("*.engine"))


@pytest.mark.parametrize(
    "call",
    """create_network parse create_builder_config create_optimization_profile
    add_optimization_profile create_timing_cache set_timing_cache build_serialized_network serialize
    deserialize_cuda_engine create_execution_context set_input_shape get_tensor_shape
    set_tensor_address execute_async_v3 cudaSetDevice cudaSetDeviceFlags cudaGetDeviceProperties
    cudaStreamCreateWithFlags cudaHostAlloc cudaMalloc cudaMemcpyAsync cudaStreamSynchronize
    cudaGraphLaunch""".split(),  # noqa: SIM905
)
def test_any_call_that_fails_leads_to_the_cpu(card, run, gpu, call):
    gpu.trt._failing.add(call)
    gpu.cudart._failing.add(call)
    summary = run(paint_visits(card, 1))
    assert summary.subjects == {"red fox": 1}
    assert summary.runtime.startswith("fell back")
    assert "Error:" not in summary.runtime  # it was checked, and did not just blow up later
    assert [*gpu.cudart._host, *gpu.cudart._device] == []


@pytest.mark.parametrize("call", ["cudaStreamBeginCapture", "cudaGraphInstantiate"])
def test_without_a_cuda_graph_the_gpu_still_works(card, run, gpu, call):
    gpu.cudart._failing.add(call)
    summary = run(paint_visits(card, 2))
    assert (summary.subjects, summary.runtime[:8]) == ({"red fox": 2}, "TensorRT")


def test_a_gpu_that_fails_in_use_loses_no_frame(gpu, toy_bundle):
    with closing(Runners(open_bundle(toy_bundle), RuntimeSettings())) as runners:
        images = toys.drafts()["wic"].golden_input[None]
        before = runners.by_stage["wic"].run(images)["scores"]
        gpu.cudart._failing.add("cudaGraphLaunch")
        assert runners.by_stage["wic"].run(images)["scores"].tolist() == before.tolist()
        assert runners.fallbacks == {"wic": "cudaGraphLaunch failed: cudaErrorUnknown"}


def test_a_failed_build_is_not_repeated_at_every_wake(load, gpu, engines):
    gpu.trt._error = 0.3
    load()
    gpu.trt._error = 0
    assert "tried again daily" in load().describe()
    assert len(gpu.trt._built) == 3
    os.utime(next(engines.glob("*.failed")), (0, 0))
    assert len(load().fallbacks) == 2
    assert load(retry=True).state is load().state is RuntimeState.TENSORRT


def test_a_cache_that_cannot_be_written_costs_only_time(load, gpu, engines):
    engines.parent.mkdir(parents=True)
    engines.write_text("in the way")
    assert load().state is RuntimeState.TENSORRT


def test_an_old_tensorrt_is_not_used(load, gpu):
    gpu.trt.__version__ = "8.6.2"
    assert "TensorRT 8.6.2 is older than 10.3" in load().describe()


def test_only_a_jetson_misses_tensorrt(load, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    assert load().state is RuntimeState.CPU
    monkeypatch.setattr(head_start, "read_board", lambda: Board("Orin", (36, 4)))
    assert load().state is RuntimeState.FELL_BACK


def test_the_starter_runs_on_the_gpu_in_every_shape(card, run, gpu):
    for index, size in enumerate([(640, 480), (640, 360), (480, 640)]):
        toys.picture({}).resize(size).save(card / f"{index}.jpg")
    summary = run(card, bundle=None, detection__gate=False)
    assert (summary.runtime[:8], summary.failures) == ("TensorRT", [])
