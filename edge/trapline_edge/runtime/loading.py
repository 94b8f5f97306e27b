"""A tested runner for each stage of a bundle: TensorRT where it works, else ONNX Runtime."""

import logging
import threading
from collections.abc import Mapping

from trapline_edge.bundle.folder import Bundle, BundleError
from trapline_edge.bundle.golden import check_golden
from trapline_edge.bundle.manifest import Graph, Stage
from trapline_edge.bundle.names import SCORES
from trapline_edge.config import RuntimeSettings
from trapline_edge.runtime.engine_builder import Shape
from trapline_edge.runtime.head_start import loaded_ahead, wants_gpu
from trapline_edge.runtime.onnx_runtime import OnnxRunner
from trapline_edge.runtime.runner import Runner, RunnerError
from trapline_edge.runtime.tensor_rt import TensorRt, TensorRtRunner
from trapline_edge.values import Floats, Pixels, RuntimeState

_log = logging.getLogger(__name__)


class Runners:
    """`retry` builds again an engine that failed lately."""

    def __init__(self, bundle: Bundle, settings: RuntimeSettings, retry: bool = False) -> None:
        self.by_stage: dict[str, Runner] = {}
        self.fallbacks: dict[str, str] = {}
        """Why each stage that should be on the GPU is not."""
        self._bundle = bundle
        self._engines: list[TensorRtRunner] = []
        self._tensorrt: TensorRt | None = None
        stages = bundle.manifest.stages.present()
        if wants_gpu(settings.use):
            try:
                self._tensorrt = TensorRt(settings.engine_cache, retry)
            except RunnerError as error:
                self._note_fallback(list(stages), error)
        try:
            for name, stage in stages.items():
                self.by_stage[name] = self._on_gpu(name, stage) or self.on_cpu(name)
        except BaseException:
            self.close()
            raise

    @property
    def state(self) -> RuntimeState:
        if self.fallbacks:
            return RuntimeState.FELL_BACK
        return RuntimeState.TENSORRT if self._tensorrt else RuntimeState.CPU

    def describe(self) -> str:
        if not self.fallbacks:
            return self._tensorrt.description if self._tensorrt else "ONNX Runtime on the CPU"
        causes = "; ".join(dict.fromkeys(self.fallbacks.values()))
        return f"fell back to the CPU for {', '.join(self.fallbacks)}: {causes}"

    def close(self) -> None:
        while self._engines:
            self._engines.pop().close()
        if self._tensorrt:
            self._tensorrt.close()

    def on_cpu(self, name: str, after: RunnerError | None = None) -> Runner:
        if after:
            self._note_fallback([name], after)
        stage = self._bundle.manifest.stages.present()[name]
        folder, graph = self._bundle.folder, stage.graphs.cpu
        try:
            if tested := loaded_ahead(folder / graph.model):
                _check_width(stage, tested[1])
                return tested[0]
            self._self_test(runner := OnnxRunner(folder / graph.model), stage, graph)
        except RunnerError as error:
            raise BundleError(self._bundle.folder, f"{name}: {error}") from error
        return runner

    def _on_gpu(self, name: str, stage: Stage) -> Runner | None:
        if not self._tensorrt:
            return None
        # A bundle that was never exported for a Jetson still runs there, in FP32.
        graph = stage.graphs.jetson or stage.graphs.master or stage.graphs.cpu
        try:
            engine = self._tensorrt.load(
                self._bundle.folder / graph.model,
                self._bundle.manifest.files[graph.model],
                input_shapes(stage),
                lambda runner: self._self_test(runner, stage, graph),
            )
        except RunnerError as error:
            self._note_fallback([name], error)
            return None
        self._engines.append(engine)
        return _WithFallback(self, name, engine)

    def _self_test(self, runner: Runner, stage: Stage, graph: Graph) -> None:
        _check_width(stage, check_golden(runner, self._bundle.folder / graph.golden))

    def _note_fallback(self, names: list[str], error: RunnerError) -> None:
        cause = " ".join(str(error).split())
        _log.warning("No TensorRT for %s (%s). Falling back to the CPU.", ", ".join(names), cause)
        self.fallbacks = self.fallbacks | dict.fromkeys(names, cause)


class _WithFallback:
    """A GPU that fails in the field costs speed, and not the frame."""

    def __init__(self, runners: Runners, name: str, engine: Runner) -> None:
        self._runners, self._name, self._engine = runners, name, engine
        self._cpu: Runner | None = None
        self._lock = threading.Lock()

    def run(self, images: Pixels) -> Mapping[str, Floats]:
        if not self._cpu:
            try:
                return self._engine.run(images)
            except RunnerError as error:
                with self._lock:
                    self._cpu = self._cpu or self._runners.on_cpu(self._name, after=error)
        return self._cpu.run(images)


def _check_width(stage: Stage, outputs: Mapping[str, Floats]) -> None:
    if stage.score_count not in (None, width := outputs[SCORES].shape[-1]):
        raise RunnerError(f"it gives {width} scores for {stage.score_count} classes")


def input_shapes(stage: Stage) -> list[Shape]:
    """Every shape that the camera gives the stage, the usual one first."""
    sizes = stage.input_sizes
    return [(batch, height, width, 3) for batch in stage.batches for width, height in sizes]
