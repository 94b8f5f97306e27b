"""NVIDIA's real builder, on the CPU."""

import warnings

import pytest

from trapline_edge.runtime.engine_builder import build_engine
from trapline_edge.runtime.loading import input_shapes


def builds(bundle, name):
    trt = pytest.importorskip("tensorrt_rtx_bindings", reason="it is for x86-64 Linux")
    stage = bundle.manifest.stages.present()[name]
    model = (bundle.folder / stage.graphs.jetson.model).read_bytes()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # it has no use for a timing cache
        plan, _ = build_engine(trt, model, input_shapes(stage), b"")
    return len(plan) > len(model) / 4
