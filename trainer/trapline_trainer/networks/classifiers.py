"""The whole-image classifier and the crop classifier, on a timm backbone."""

from collections.abc import Iterable
from typing import Any

import timm
import torch
from torch import Tensor, nn

BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"


class OnBackbone(nn.Module):
    mean: Tensor
    scale: Tensor

    def __init__(self, pretrained: bool, classes: int) -> None:
        super().__init__()
        self.backbone: Any = timm.create_model(BACKBONE, pretrained=pretrained, num_classes=classes)
        settings: Any = self.backbone.pretrained_cfg
        self.register_buffer("mean", torch.tensor(settings["mean"]).reshape(3, 1, 1) * 255)
        self.register_buffer("scale", 1 / (torch.tensor(settings["std"]).reshape(3, 1, 1) * 255))

    def normalised(self, image: Tensor) -> Tensor:
        return (image.float().permute(0, 3, 1, 2) - self.mean) * self.scale

    def features(self, image: Tensor) -> Tensor:
        maps: Tensor = self.backbone.forward_features(self.normalised(image))
        return maps


class WholeImageClassifier(OnBackbone):
    """Scores each cell of a coarse grid, so that boxes can teach it where to look."""

    def __init__(self, outputs: int = 1, pretrained: bool = True) -> None:
        super().__init__(pretrained, classes=0)
        self.cells = nn.Conv2d(self.backbone.num_features, outputs, 1)
        nn.init.zeros_(self.cells.weight)
        nn.init.constant_(self.cells.bias, -2.0)  # type: ignore[arg-type]

    def cell_logits(self, image: Tensor) -> Tensor:
        logits: Tensor = self.cells(self.features(image)).float()
        return logits

    def forward(self, image: Tensor) -> Tensor:
        return self.cell_logits(image).amax((2, 3)).sigmoid()


class CropClassifier(OnBackbone):
    """A choice among classes, or with one output a yes or no."""

    def __init__(self, outputs: int, pretrained: bool = True) -> None:
        super().__init__(pretrained, outputs)
        self._outputs = outputs
        nn.init.zeros_(self.backbone.get_classifier().weight)

    def logits(self, image: Tensor) -> Tensor:
        logits: Tensor = self.backbone.forward_head(self.features(image)).float()
        return logits

    def forward(self, image: Tensor) -> Tensor:
        logits = self.logits(image)
        return logits.softmax(1) if self._outputs > 1 else logits.sigmoid()


class Ensemble(nn.Module):
    """Several models as one graph, their scores side by side."""

    def __init__(self, members: Iterable[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    def forward(self, image: Tensor) -> Tensor:
        return torch.cat([member(image) for member in self.members], 1)
