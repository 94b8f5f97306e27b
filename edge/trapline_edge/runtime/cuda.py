"""The little of CUDA that a runner needs: one stream, fixed buffers, and graph replay."""

import ctypes
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from trapline_edge.runtime.runner import RunnerError

_log = logging.getLogger(__name__)
_Result = TypeVar("_Result")


class Gpu:
    """All GPU work goes through `do`, and so through one thread and one stream."""

    def __init__(self, cudart: Any) -> None:
        """`cudart` is the module cuda.bindings.runtime."""
        self.cudart = cudart
        self._thread = ThreadPoolExecutor(1, "gpu")
        self.name, self.stream = self.do(self._open)

    def do(self, work: Callable[[], _Result]) -> _Result:
        return self._thread.submit(work).result()

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Every CUDA call returns its status first. This checks it, and returns what follows."""
        status, *results = function(*arguments)
        if status != self.cudart.cudaError_t.cudaSuccess:
            raise RunnerError(f"{function.__name__} failed: {status.name}")
        return results[0] if results else None

    def close(self) -> None:
        try:
            self.do(lambda: self.call(self.cudart.cudaStreamDestroy, self.stream))
        finally:
            self._thread.shutdown()

    def _open(self) -> tuple[str, Any]:
        cudart = self.cudart
        self.call(cudart.cudaSetDevice, 0)
        # By default a waiting thread spins, which costs a battery as much as working does.
        self.call(cudart.cudaSetDeviceFlags, cudart.cudaDeviceScheduleBlockingSync)
        device = self.call(cudart.cudaGetDeviceProperties, 0)
        model = device.name.decode().rstrip("\0")
        # Orin boards share a name, and differ in their number of processors.
        name = f"{model} sm{device.major}{device.minor} x{device.multiProcessorCount}"
        return name, self.call(cudart.cudaStreamCreateWithFlags, cudart.cudaStreamNonBlocking)


class Buffer:
    """One tensor in pinned host memory, seen as `array`, and its twin on the device."""

    def __init__(self, gpu: Gpu, shape: Sequence[int], dtype: DTypeLike) -> None:
        self._gpu, cudart = gpu, gpu.cudart
        self._size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        self._host = int(gpu.call(cudart.cudaHostAlloc, self._size, cudart.cudaHostAllocDefault))
        try:
            self.address = int(gpu.call(cudart.cudaMalloc, self._size))
        except RunnerError:
            gpu.call(cudart.cudaFreeHost, self._host)
            raise
        memory = (ctypes.c_byte * self._size).from_address(self._host)
        self.array = np.frombuffer(memoryview(memory), dtype).reshape(shape)

    def upload(self) -> None:
        self._copy(self.address, self._host, self._gpu.cudart.cudaMemcpyKind.cudaMemcpyHostToDevice)

    def download(self) -> None:
        self._copy(self._host, self.address, self._gpu.cudart.cudaMemcpyKind.cudaMemcpyDeviceToHost)

    def free(self) -> None:
        del self.array
        self._gpu.call(self._gpu.cudart.cudaFree, self.address)
        self._gpu.call(self._gpu.cudart.cudaFreeHost, self._host)

    def _copy(self, target: int, source: int, direction: Any) -> None:
        gpu = self._gpu
        gpu.call(gpu.cudart.cudaMemcpyAsync, target, source, self._size, direction, gpu.stream)


class Replay:
    """Work that is enqueued once, recorded as a CUDA graph, and then launched with one call."""

    def __init__(self, gpu: Gpu, enqueue: Callable[[], None]) -> None:
        self._gpu, self._enqueue = gpu, enqueue
        self._graph: Any = None
        self.run()  # TensorRT finishes setting up on its first run, which may not be recorded
        try:
            self._graph = self._record()
        except RunnerError as error:
            gpu.cudart.cudaGetLastError()  # clears the error that is reported here
            _log.warning("No CUDA graph (%s); each frame is enqueued instead.", error)

    @property
    def recorded(self) -> bool:
        return self._graph is not None

    def run(self) -> None:
        """Returns when the work is done, so that the buffers may be touched again."""
        gpu = self._gpu
        if self.recorded:
            gpu.call(gpu.cudart.cudaGraphLaunch, self._graph, gpu.stream)
        else:
            self._enqueue()
        gpu.call(gpu.cudart.cudaStreamSynchronize, gpu.stream)

    def free(self) -> None:
        if self.recorded:
            self._gpu.call(self._gpu.cudart.cudaGraphExecDestroy, self._graph)

    def _record(self) -> Any:
        gpu, cudart = self._gpu, self._gpu.cudart
        mode = cudart.cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal
        gpu.call(cudart.cudaStreamBeginCapture, gpu.stream, mode)
        graph = None
        try:
            try:
                self._enqueue()
            finally:  # a stream that is left capturing is of no further use
                graph = gpu.call(cudart.cudaStreamEndCapture, gpu.stream)
            return gpu.call(cudart.cudaGraphInstantiate, graph, 0)
        finally:
            if graph is not None:
                gpu.call(cudart.cudaGraphDestroy, graph)
