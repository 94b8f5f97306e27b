"""Toy heads: real ONNX graphs that give fixed answers, or read the crop's colour."""

import numpy as np

from support import toys
from trapline_edge.bundle.manifest import HeadFacts
from trapline_edge.viewpoints import VIEWPOINTS
from trapline_export.writer import StageDraft, write_bundle

SIDE = 32


def head(name, bias, weights=None, **facts):
    """Its scores are `bias`, plus `weights` times the crop's mean red, green and blue."""
    count = len(bias)
    model = toys.graph(
        f"""head (uint8[n, {SIDE}, {SIDE}, 3] image) => (float[n, {count}] scores) {{ {toys.UNIT}
        mean = ReduceMean <axes = [2, 3], keepdims = 0> (unit)
        scores = Gemm (mean, weights, bias) }}""",
        weights=np.array(weights or np.zeros((3, count)), np.float32),
        bias=np.array(bias, np.float32),
    )
    common = {"architecture": "toy", "licence": "Apache-2.0", "input_sizes": ((SIDE, SIDE),)}
    graphs = {"master": (model, "fp32"), "cpu": (model, "fp32")}
    golden = np.zeros((SIDE, SIDE, 3), np.uint8)
    return StageDraft(HeadFacts(head=name, margin=0, **common, **facts), graphs, golden)


def facing(**scores):
    return [scores.get(each.replace("-", "_"), 0) for each in VIEWPOINTS]


def heads():
    """The census score is the crop's redness."""
    return {
        "viewpoint": head("viewpoint", facing(left=0.5, front_left=0.4, top=0.1), threshold=0.8),
        "census": head("census", [0], [[1], [0], [0]], threshold=0.8),
        "aoi": head("aoi", [0.2]),
        "region": head("region", [0.25, 0, 0.25, 0]),
        "orientation": head("orientation", [0.5, 0.5, 1, 0.5, 0.5, 1]),
        "mask": head("mask", [1, 1, 0, 0] * 4),
        "embedder": head("embedder", [0.5, -0.25] * 64, length=128, space=0xABCD),
    }


def make_bundle(folder, *names):
    drafts = toys.drafts() | {name: draft for name, draft in heads().items() if name in names}
    return write_bundle(folder, "toy", drafts, toys.TAXA, "A toy.\n").folder
