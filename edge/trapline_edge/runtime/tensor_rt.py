"""Graphs on the GPU, through TensorRT."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from trapline_edge.bundle.names import INPUT
from trapline_edge.runtime.cuda import Buffer, Gpu, Replay
from trapline_edge.runtime.engine_builder import Shape, build_engine, logger_for, required
from trapline_edge.runtime.engine_cache import EngineCache
from trapline_edge.runtime.runner import Runner, RunnerError
from trapline_edge.values import Floats, Pixels

_log = logging.getLogger(__name__)

_Result = TypeVar("_Result")

_OLDEST = (10, 3)


class _Slot:
    """All that one input shape needs. A recorded graph freezes its context, so each has its own."""

    def __init__(self, gpu: Gpu, engine: Any, shape: Shape, resources: ExitStack) -> None:
        self._gpu = gpu
        self._context = context = required(engine.create_execution_context(), "make a context")
        required(context.set_input_shape(INPUT, shape), f"take an input of shape {shape}")
        self.outputs: dict[str, Buffer] = {}
        for name in (engine.get_tensor_name(index) for index in range(engine.num_io_tensors)):
            sides = tuple(context.get_tensor_shape(name))
            required(min(sides) > 0, f"tell the size of {name} before it runs")
            self.outputs[name] = buffer = Buffer(
                gpu, sides, np.uint8 if name == INPUT else np.float32
            )
            resources.callback(buffer.free)
            required(context.set_tensor_address(name, buffer.address), f"bind {name}")
        self.input = self.outputs.pop(INPUT)
        self.input.array.fill(0)
        self.replay = Replay(gpu, self._enqueue)
        resources.callback(self.replay.free)

    def _enqueue(self) -> None:
        self.input.upload()
        required(self._context.execute_async_v3(int(self._gpu.stream)), "run the engine")
        for buffer in self.outputs.values():
            buffer.download()


class TensorRtRunner:
    """Buffers are made at a shape's first use and kept, so a frame allocates nothing in CUDA."""

    def __init__(self, gpu: Gpu, engine: Any, shapes: Sequence[Shape]) -> None:
        self._gpu, self._engine, self._shapes = gpu, engine, sorted(shapes)
        self._slots: dict[Shape, _Slot] = {}
        self._resources = ExitStack()

    def run(self, images: Pixels) -> Mapping[str, Floats]:
        return self._gpu.do(lambda: _checked(lambda: self._run(images)))

    def close(self) -> None:
        def free() -> None:
            self._slots.clear()
            self._resources.close()
            self._engine = None

        with suppress(RunnerError):  # a GPU that has failed cannot give anything back
            self._gpu.do(free)

    def _run(self, images: Pixels) -> Mapping[str, Floats]:
        count = len(images)
        # A batch of crops goes in the smallest shape that holds it.
        fitting = (s for s in self._shapes if s[1:] == images.shape[1:] and s[0] >= count)
        shape = required(next(fitting, None), f"take an input of shape {images.shape}")
        if shape not in self._slots:
            self._slots[shape] = _Slot(self._gpu, self._engine, shape, self._resources)
        slot = self._slots[shape]
        slot.input.array[:count] = images
        slot.replay.run()
        return {name: buffer.array[:count].copy() for name, buffer in slot.outputs.items()}


class TensorRt:
    """Raises RunnerError if TensorRT or a GPU is not there to be used."""

    def __init__(self, cache_folder: Path, retry: bool = False) -> None:
        self._trt, cudart = _checked(_import_libraries)
        trt = self._trt
        if tuple(map(int, trt.__version__.split(".")[:2])) < _OLDEST:
            raise RunnerError(f"TensorRT {trt.__version__} is older than 10.3, JetPack 6.1's")
        self._gpu = _checked(lambda: Gpu(cudart))
        self._runtime = self._on_gpu(lambda: required(trt.Runtime(logger_for(trt)), "start"))
        self.description = f"TensorRT {trt.__version__} on {self._gpu.name}"
        self._cache, self._retry = EngineCache(cache_folder, self.description), retry

    def load(
        self,
        model: Path,
        model_hash: str,
        shapes: Sequence[Shape],
        self_test: Callable[[Runner], object],
    ) -> TensorRtRunner:
        """From the cache, else newly built. No engine is kept or used before it passes its test."""
        cache, path = self._cache, self._cache.path_for(model_hash, shapes)
        if plan := cache.read(path):
            try:
                return self._tested(plan, shapes, self_test)
            except RunnerError as error:
                _log.warning("The stored engine for %s is stale (%s).", model.name, error)
        if not self._retry and (cause := cache.recent_failure(path)):
            raise RunnerError(f"{cause} (tried again daily, or by `trapline doctor`)")
        _log.info("Building a TensorRT engine for %s. This can take minutes, once.", model.name)
        cache.note_failure(path, "an earlier build was cut short")  # stands if we are killed
        try:
            content, timings = model.read_bytes(), cache.read(cache.timings) or b""
            plan, timings = self._on_gpu(lambda: build_engine(self._trt, content, shapes, timings))
            runner = self._tested(plan, shapes, self_test)
        except RunnerError as error:
            cache.note_failure(path, str(error))
            raise
        cache.write(cache.timings, timings)
        cache.write(path, plan)
        return runner

    def close(self) -> None:
        with suppress(RunnerError):
            self._gpu.close()

    def _tested(
        self, plan: bytes, shapes: Sequence[Shape], self_test: Callable[[Runner], object]
    ) -> TensorRtRunner:
        runtime = self._runtime
        engine = self._on_gpu(lambda: runtime.deserialize_cuda_engine(plan))
        runner = TensorRtRunner(self._gpu, required(engine, "load the engine"), shapes)
        try:
            self_test(runner)
        except RunnerError:
            runner.close()
            raise
        return runner

    def _on_gpu(self, work: Callable[[], _Result]) -> _Result:
        return self._gpu.do(lambda: _checked(work))


def _import_libraries() -> tuple[Any, Any]:
    import tensorrt
    from cuda.bindings import runtime

    return tensorrt, runtime


def _checked(work: Callable[[], _Result]) -> _Result:
    """Whatever NVIDIA's bindings raise must lead to the CPU, and not to a dead camera."""
    try:
        return work()
    except RunnerError:
        raise
    except Exception as error:
        raise RunnerError(f"{type(error).__name__}: {error}") from error
