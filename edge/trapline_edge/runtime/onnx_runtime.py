"""Graphs on the CPU, through ONNX Runtime."""

from collections.abc import Mapping
from pathlib import Path

import onnxruntime

from trapline_edge.bundle.manifest import INPUT
from trapline_edge.runtime.runner import RunnerError
from trapline_edge.values import Floats, Pixels


class OnnxRunner:
    """One thread a call by default: frames side by side waste less than a frame split up."""

    def __init__(self, model: Path | bytes, threads: int = 1) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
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
