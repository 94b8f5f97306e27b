"""Buffers, the stream and graph replay. The cases marked `gpu` need a real CUDA device."""

import ctypes
from contextlib import closing

import numpy as np
import pytest

from support import fake_gpu
from trapline_edge.bundle.folder import open_bundle
from trapline_edge.config import RuntimeSettings
from trapline_edge.runtime.cuda import Buffer, Gpu, Replay
from trapline_edge.runtime.loading import Runners
from trapline_edge.runtime.runner import RunnerError
from trapline_edge.values import RuntimeState

BLOCKS, THREADS = 64, 256
DOUBLING = b"""
.version 7.0
.target sm_75
.address_size 64
.visible .entry doubled(.param .u64 source, .param .u64 target) {
    .reg .u32 block, width, thread, index, level;
    .reg .u64 from, into, offset;
    .reg .f32 value;
    ld.param.u64 from, [source];
    ld.param.u64 into, [target];
    mov.u32 block, %ctaid.x;
    mov.u32 width, %ntid.x;
    mov.u32 thread, %tid.x;
    mad.lo.u32 index, block, width, thread;
    cvt.u64.u32 offset, index;
    add.u64 from, from, offset;
    mad.lo.u64 into, offset, 4, into;
    ld.u8 level, [from];
    cvt.rn.f32.u32 value, level;
    add.f32 value, value, value;
    st.f32 [into], value;
    ret;
}
\0"""


def real_gpu():
    try:
        return Gpu(pytest.importorskip("cuda.bindings.runtime"))
    except (RunnerError, RuntimeError) as error:
        pytest.skip(f"needs a CUDA device: {error}")


def real_kernel(gpu):
    """Stands in for an engine: uint8 in, float out, enqueued on the stream."""
    from cuda.bindings import driver

    def checked(status, *results):
        assert status == driver.CUresult.CUDA_SUCCESS
        return results[0] if results else None

    module = checked(*driver.cuModuleLoadData(np.frombuffer(DOUBLING, np.uint8).ctypes.data))
    kernel = checked(*driver.cuModuleGetFunction(module, b"doubled"))

    def launch(source, target):
        arguments = ((source, target), (ctypes.c_void_p, ctypes.c_void_p))
        grid = (BLOCKS, 1, 1, THREADS, 1, 1)
        checked(*driver.cuLaunchKernel(kernel, *grid, 0, int(gpu.stream), arguments, 0))

    return launch


def fake_kernel(gpu):
    def double(source, target):
        levels = fake_gpu.view(source, [BLOCKS * THREADS], np.uint8)
        fake_gpu.view(target, levels.shape, np.float32)[:] = levels * 2.0

    return lambda source, target: gpu.cudart._enqueue(lambda: double(source, target))


@pytest.mark.parametrize("real", [False, pytest.param(True, marks=pytest.mark.gpu)])
def test_a_recorded_graph_replays_on_new_input(real):
    gpu = real_gpu() if real else Gpu(fake_gpu.Cudart())

    def exercise():
        source, target = (Buffer(gpu, (BLOCKS, THREADS), kind) for kind in (np.uint8, np.float32))
        launch, enqueued = (real_kernel if real else fake_kernel)(gpu), []

        def enqueue():
            enqueued.append(True)
            source.upload()
            launch(source.address, target.address)
            target.download()

        replay = Replay(gpu, enqueue)
        for seed in range(50):
            source.array[:] = np.random.default_rng(seed).integers(0, 256, source.array.shape)
            replay.run()
            assert (target.array == source.array * 2.0).all()
        assert replay.recorded
        assert len(enqueued) == 2
        assert source.address % 256 == target.address % 256 == 0
        for each in (replay, source, target):
            each.free()

    with closing(gpu):
        gpu.do(exercise)


@pytest.mark.gpu
def test_the_starter_passes_its_self_test_on_real_tensorrt():
    real_gpu().close()
    pytest.importorskip("tensorrt")
    with closing(Runners(open_bundle(), RuntimeSettings())) as runners:
        assert runners.state is RuntimeState.TENSORRT, runners.describe()
