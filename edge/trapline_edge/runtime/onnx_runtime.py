"""Graphs on the CPU, through ONNX Runtime."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import onnxruntime

from trapline_edge.bundle.names import INPUT
from trapline_edge.runtime.runner import RunnerError
from trapline_edge.values import Floats, Pixels


class OnnxRunner:
    """One thread a call by default: frames side by side waste less than a frame split up."""

    def __init__(self, model: Path | bytes, threads: int = 1) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        if threads == 1:  # the camera's stages take turns, so they can use the same memory
            _share_memory()
            options.add_session_config_entry("session.use_env_allocators", "1")
            options.enable_mem_pattern = False
        options.log_severity_level = 4  # failures arrive as exceptions
        try:
            self._session = onnxruntime.InferenceSession(
                model, options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # its errors share no narrower base
            raise RunnerError(f"ONNX Runtime cannot load the graph: {error}") from error
        self._outputs = [output.name for output in self._session.get_outputs()]

    def run(self, images: Pixels) -> Mapping[str, Floats]:
        try:
            values = self._session.run(self._outputs, {INPUT: images})
        except Exception as error:
            raise RunnerError(f"ONNX Runtime cannot run the graph: {error}") from error
        return dict(zip(self._outputs, values, strict=True))


@cache
def _share_memory() -> None:
    kind, place = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, onnxruntime.OrtMemType.DEFAULT
    as_needed = onnxruntime.OrtArenaCfg({"arena_extend_strategy": 1})
    onnxruntime.create_and_register_allocator(
        onnxruntime.OrtMemoryInfo("Cpu", kind, 0, place), as_needed
    )
