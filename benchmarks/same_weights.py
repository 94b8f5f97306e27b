"""The starter's localizer alone, at one input size, for Trapline and for the peer.

python benchmarks/same_weights.py FOLDER
"""

import sys
from dataclasses import replace
from pathlib import Path

import onnx
import torch

from trapline_edge.bundle.folder import open_bundle
from trapline_export.masters import simplified, trace_graph
from trapline_export.stage import MasterStage
from trapline_export.writer import StageDraft, write_bundle
from trapline_trainer.lessons.localizer import starting_network

SIDE = 416


class _AsYoloV5(torch.nn.Module):
    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        corners, scores = self.network(images.permute(0, 2, 3, 1) * 255)
        near, far, best = corners[..., :2], corners[..., 2:], scores.amax(2, keepdim=True)
        return torch.cat([(near + far) / 2, far - near, best, scores / (best + 1e-9)], 2)


if __name__ == "__main__":
    folder, starter = Path(sys.argv[1]), open_bundle()
    draft = StageDraft.of(starter, "localizer")
    stage = MasterStage.of(draft)
    stage = replace(stage, facts=stage.facts.model_copy(update={"input_sizes": ((SIDE, SIDE),)}))
    for precision in ("int8", "fp32"):
        drafts = {"localizer": stage.draft({"cpu": precision})}
        write_bundle(folder / precision, precision, drafts, starter.manifest.taxa, "")
    network, example = _AsYoloV5(starting_network(draft)), torch.zeros(1, 3, SIDE, SIDE)
    (folder / "peer").mkdir()
    onnx.save(
        simplified(trace_graph(network, example, "images", ["output"], {})),
        folder / "peer/model.onnx",
    )
