"""ONNX to a TensorRT engine, with only the calls that versions 10.3 to 11 share."""

import logging
from collections.abc import Sequence
from functools import cache
from typing import Any, TypeVar

from trapline_edge.bundle.names import INPUT
from trapline_edge.runtime.runner import RunnerError

Shape = tuple[int, ...]
_Value = TypeVar("_Value")

_log = logging.getLogger(__name__)

_WORKSPACE = 1 << 30
"""The default is all memory, which a Jetson shares with everything else."""


def required(value: _Value | None, action: str) -> _Value:
    """TensorRT signals failure with None or False, and gives its reason to the logger."""
    if value is None or value is False:
        raise RunnerError(f"TensorRT could not {action}")
    return value


@cache
def logger_for(trt: Any) -> Any:
    """One for the process: TensorRT keeps the first that it is given."""
    return trt.Logger(trt.Logger.WARNING)


def build_engine(
    trt: Any, model: bytes, shapes: Sequence[Shape], timings: bytes
) -> tuple[bytes, bytes]:
    """An engine for inputs of `shapes`, tuned for the first, and the timings with its own added."""
    builder = required(trt.Builder(logger_for(trt)), "make a builder")
    # The flag's bit differs between versions. Strong typing takes precision from the graph.
    flags = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
    network = required(builder.create_network(flags), "make a network")
    parser = required(trt.OnnxParser(network, logger_for(trt)), "make a parser")
    if not parser.parse(model):
        causes = [str(parser.get_error(index)) for index in range(parser.num_errors)]
        raise RunnerError(f"TensorRT could not read the graph: {'; '.join(causes[:3])}")

    config = required(builder.create_builder_config(), "configure a build")
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, _WORKSPACE)
    if -1 in tuple(network.get_input(0).shape):
        profile = required(builder.create_optimization_profile(), "make a profile")
        least, most = (tuple(map(bound, zip(*shapes, strict=True))) for bound in (min, max))
        profile.set_shape(INPUT, least, shapes[0], most)
        required(config.add_optimization_profile(profile) >= 0, "use the input shapes")

    timing_cache = config.create_timing_cache(timings)
    if timing_cache is None or not config.set_timing_cache(timing_cache, False):
        _log.info("The stored timings do not fit this GPU, so they are measured again.")
        timing_cache = required(config.create_timing_cache(b""), "make a timing cache")
        required(config.set_timing_cache(timing_cache, False), "use a timing cache")

    plan = required(builder.build_serialized_network(network, config), "build the engine")
    return bytes(plan), bytes(required(timing_cache.serialize(), "save its timings"))
