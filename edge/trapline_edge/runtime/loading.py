"""A tested runner for each stage of a bundle."""

from trapline_edge.bundle.folder import Bundle, BundleError
from trapline_edge.bundle.golden import check_golden
from trapline_edge.runtime.onnx_runtime import OnnxRunner
from trapline_edge.runtime.runner import Runner, RunnerError


def load_runners(bundle: Bundle) -> dict[str, Runner]:
    runners: dict[str, Runner] = {}
    for name, stage in bundle.manifest.stages.present().items():
        try:
            runners[name] = OnnxRunner(bundle.folder / stage.graphs.cpu.model)
            check_golden(runners[name], bundle.folder / stage.graphs.cpu.golden)
        except RunnerError as error:
            raise BundleError(bundle.folder, f"{name}: {error}") from error
    return runners
