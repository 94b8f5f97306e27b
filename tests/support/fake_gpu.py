"""Stand-ins for a GPU, which the test machines lack: CUDA on host memory, TensorRT on ONNX Runtime.

They keep the rules that the real ones enforce or silently depend on: work happens only when its
stream is synchronised, a capture forbids allocation, and all calls come from one thread.
test_tensorrt_names.py holds their names and signatures to NVIDIA's own bindings.
"""

import ctypes
import enum
import functools
import importlib.machinery
import sys
import threading
import types
from collections import Counter

import numpy as np
import onnxruntime


def view(address, shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_byte * size).from_address(address), dtype).reshape(shape)


def _counted(function):
    @functools.wraps(function)
    def call(self, *arguments):
        self._calls[function.__name__] += 1
        self._threads.add(threading.get_ident())
        if function.__name__ in self._failing:
            return (self.cudaError_t.cudaErrorUnknown,)
        result = function(self, *arguments)
        return (self.cudaError_t.cudaSuccess, *([] if result is None else [result]))

    return call


class Cudart:
    cudaError_t = enum.IntEnum("cudaError_t", {"cudaSuccess": 0, "cudaErrorUnknown": 999})
    cudaMemcpyKind = enum.Enum("cudaMemcpyKind", "cudaMemcpyHostToDevice cudaMemcpyDeviceToHost")
    cudaStreamCaptureMode = enum.Enum("cudaStreamCaptureMode", "cudaStreamCaptureModeThreadLocal")
    cudaDeviceScheduleBlockingSync, cudaStreamNonBlocking, cudaHostAllocDefault = 4, 1, 0

    def __init__(self):
        self._calls, self._threads, self._failing = Counter(), set(), set()
        self._host, self._device, self._graphs = {}, {}, set()
        self._queue, self._capture, self._name = [], None, b"Orin"

    def _enqueue(self, work):
        (self._queue if self._capture is None else self._capture).append(work)

    def _allocate(self, pool, size):
        assert self._capture is None, "allocation during a capture"
        memory = np.full(size + 256, 0xAB, np.uint8)
        address = -(-memory.ctypes.data // 256) * 256
        pool[address] = memory
        return address

    @_counted
    def cudaSetDevice(self, device):
        assert device == 0

    @_counted
    def cudaSetDeviceFlags(self, flags):
        assert flags == self.cudaDeviceScheduleBlockingSync

    @_counted
    def cudaGetDeviceProperties(self, device):
        return types.SimpleNamespace(name=self._name, major=8, minor=7, multiProcessorCount=8)

    @_counted
    def cudaGetLastError(self):
        pass

    @_counted
    def cudaStreamCreateWithFlags(self, flags):
        return 7

    @_counted
    def cudaStreamDestroy(self, stream):
        pass

    @_counted
    def cudaHostAlloc(self, size, flags):
        return self._allocate(self._host, size)

    @_counted
    def cudaMalloc(self, size):
        return self._allocate(self._device, size)

    @_counted
    def cudaFreeHost(self, ptr):
        del self._host[ptr]

    @_counted
    def cudaFree(self, devPtr):
        del self._device[devPtr]

    @_counted
    def cudaMemcpyAsync(self, dst, src, count, kind, stream):
        up = kind is self.cudaMemcpyKind.cudaMemcpyHostToDevice
        assert (src if up else dst) in self._host
        assert (dst if up else src) in self._device
        self._enqueue(lambda: ctypes.memmove(dst, src, count))

    @_counted
    def cudaStreamSynchronize(self, stream):
        assert self._capture is None, "synchronisation during a capture"
        while self._queue:
            self._queue.pop(0)()

    @_counted
    def cudaStreamBeginCapture(self, stream, mode):
        assert stream, "the default stream cannot be captured"
        self._capture = []

    @_counted
    def cudaStreamEndCapture(self, stream):
        graph, self._capture = tuple(self._capture), None
        return graph

    @_counted
    def cudaGraphInstantiate(self, graph, flags):
        self._graphs.add(graph)
        return graph

    @_counted
    def cudaGraphDestroy(self, graph):
        pass

    @_counted
    def cudaGraphLaunch(self, graphExec, stream):
        assert graphExec in self._graphs
        self._queue += graphExec

    @_counted
    def cudaGraphExecDestroy(self, graphExec):
        self._graphs.remove(graphExec)


def make_tensorrt(cudart):
    """A module. `_failing` names calls that fail, and `_error` is added to every score."""
    trt = types.ModuleType("tensorrt")
    trt.__spec__ = importlib.machinery.ModuleSpec("tensorrt", None)
    trt.__version__, trt._failing, trt._error, trt._built = "10.3.0", set(), 0.0, []
    trt.NetworkDefinitionCreationFlag = enum.IntEnum("Flag", {"STRONGLY_TYPED": 1})
    trt.MemoryPoolType = enum.Enum("MemoryPoolType", "WORKSPACE")

    def fallible(failure):
        def decorate(function):
            @functools.wraps(function)
            def call(*arguments):
                cudart._threads.add(threading.get_ident())
                return failure if function.__name__ in trt._failing else function(*arguments)

            return call

        return decorate

    class Logger:
        WARNING = 2

        def __init__(self, min_severity):
            pass

    class INetworkDefinition:
        def get_input(self, index):
            sides = onnxruntime.InferenceSession(self._model).get_inputs()[index].shape
            return types.SimpleNamespace(shape=[s if isinstance(s, int) else -1 for s in sides])

    class OnnxParser:
        num_errors = 1

        def __init__(self, network, logger):
            self._network = network

        @fallible(False)
        def parse(self, model):
            self._network._model = model
            return True

        def get_error(self, index):
            return "In node 3 (Frobnicate): UNSUPPORTED_NODE"

    class IOptimizationProfile:
        def set_shape(self, input, min, opt, max):
            assert all(a <= b <= c for a, b, c in zip(min, opt, max, strict=True))

    class ITimingCache:
        @fallible(None)
        def serialize(self):
            return memoryview(self._content + b"+")

    class IBuilderConfig:
        _profile = None

        def set_memory_pool_limit(self, pool, pool_size):
            pass

        @fallible(-1)
        def add_optimization_profile(self, profile):
            self._profile = profile
            return 0

        @fallible(None)
        def create_timing_cache(self, serialized_timing_cache):
            (cache := ITimingCache())._content = serialized_timing_cache
            return cache

        @fallible(False)
        def set_timing_cache(self, cache, ignore_mismatch):
            self._timings = cache._content
            return True

    class Builder:
        def __init__(self, logger):
            pass

        @fallible(None)
        def create_network(self, flags):
            assert flags == 2
            return INetworkDefinition()

        @fallible(None)
        def create_builder_config(self):
            return IBuilderConfig()

        @fallible(None)
        def create_optimization_profile(self):
            return IOptimizationProfile()

        @fallible(None)
        def build_serialized_network(self, network, config):
            assert config._profile or -1 not in network.get_input(0).shape
            trt._built.append(config._timings)
            return memoryview(trt.__version__.encode() + b"|" + network._model)

    class IExecutionContext:
        def __init__(self, session):
            self._session, self._addresses, self._shapes = session, {}, None

        @fallible(False)
        def set_input_shape(self, name, shape):
            assert self._shapes is None, "a recorded graph freezes its context"
            outputs = self._session.run(None, {name: np.zeros(shape, np.uint8)})
            names = [output.name for output in self._session.get_outputs()]
            self._shapes = {n: o.shape for n, o in zip(names, outputs, strict=True)} | {name: shape}
            return True

        @fallible((1, -1, 4))
        def get_tensor_shape(self, name):
            return self._shapes[name]

        @fallible(False)
        def set_tensor_address(self, name, memory):
            assert memory in cudart._device
            self._addresses[name] = memory
            return True

        @fallible(False)
        def execute_async_v3(self, stream_handle):
            cudart._enqueue(self._infer)
            return True

        def _infer(self):
            image = view(self._addresses["image"], self._shapes["image"], np.uint8)
            for name in set(self._shapes) - {"image"}:
                [values] = self._session.run([name], {"image": image})
                error = trt._error if name == "scores" else 0
                view(self._addresses[name], self._shapes[name], np.float32)[:] = values + error

    class ICudaEngine:
        def __init__(self, model):
            self._session = onnxruntime.InferenceSession(model)
            self._names = [each.name for each in self._session.get_outputs()] + ["image"]

        @property
        def num_io_tensors(self):
            return len(self._names)

        def get_tensor_name(self, index):
            return self._names[index]

        @fallible(None)
        def create_execution_context(self):
            return IExecutionContext(self._session)

    class Runtime:
        def __init__(self, logger):
            pass

        @fallible(None)
        def deserialize_cuda_engine(self, serialized_engine):
            version, _, model = serialized_engine.partition(b"|")
            return ICudaEngine(model) if version.decode() == trt.__version__ else None

    for name, value in list(locals().items()):
        if isinstance(value, type):
            setattr(trt, name, value)
    return trt


def install(monkeypatch):
    cudart = Cudart()
    bindings = types.ModuleType("cuda.bindings")
    bindings.runtime, bindings.__spec__ = (
        cudart,
        importlib.machinery.ModuleSpec("cuda.bindings", None),
    )
    package = types.ModuleType("cuda")
    package.__spec__ = importlib.machinery.ModuleSpec("cuda", None)
    modules = {"tensorrt": make_tensorrt(cudart), "cuda": package, "cuda.bindings": bindings}
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)
    return types.SimpleNamespace(trt=modules["tensorrt"], cudart=cudart)
