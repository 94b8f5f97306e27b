"""The localizer: YOLOX-tiny's trunk with a head for presence, box and kind."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, max_pool2d

STRIDES = (8, 16, 32)
KIND_COUNT = 3
_HEAD_WIDTH = 96


class ConvBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
        self.bn = nn.BatchNorm2d(outputs, eps=1e-3)
        self.activation: nn.Module = nn.ReLU()

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.activation(self.bn(self.conv(x)))
        return y


class Bottleneck(nn.Module):
    def __init__(self, width: int, residual: bool) -> None:
        super().__init__()
        self.conv1 = ConvBlock(width, width)
        self.conv2 = ConvBlock(width, width, 3)
        self.residual = residual

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.conv2(self.conv1(x))
        return x + y if self.residual else y


class CrossStage(nn.Module):
    def __init__(self, inputs: int, outputs: int, depth: int = 1, residual: bool = False) -> None:
        super().__init__()
        half = outputs // 2
        self.conv1 = ConvBlock(inputs, half)
        self.conv2 = ConvBlock(inputs, half)
        self.conv3 = ConvBlock(outputs, outputs)
        self.m = nn.Sequential(*(Bottleneck(half, residual) for _ in range(depth)))

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.conv3(torch.cat([self.m(self.conv1(x)), self.conv2(x)], 1))
        return y


class PyramidPool(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1 = ConvBlock(width, width // 2)
        self.conv2 = ConvBlock(width * 2, width)

    def forward(self, x: Tensor) -> Tensor:
        pooled = [self.conv1(x)]
        for _ in range(3):  # chained 5×5 pools equal 5, 9 and 13, for less work
            pooled.append(max_pool2d(pooled[-1], 5, 1, 2))
        y: Tensor = self.conv2(torch.cat(pooled, 1))
        return y


class Trunk(nn.Module):
    """CSPDarknet and its path-aggregation neck, named as in YOLOX checkpoints."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = ConvBlock(3, 24, 6, 2)
        self.dark2 = nn.Sequential(ConvBlock(24, 48, 3, 2), CrossStage(48, 48, 1, True))
        self.dark3 = nn.Sequential(ConvBlock(48, 96, 3, 2), CrossStage(96, 96, 3, True))
        self.dark4 = nn.Sequential(ConvBlock(96, 192, 3, 2), CrossStage(192, 192, 3, True))
        self.dark5 = nn.Sequential(
            ConvBlock(192, 384, 3, 2), PyramidPool(384), CrossStage(384, 384)
        )
        self.lateral_conv0 = ConvBlock(384, 192)
        self.C3_p4 = CrossStage(384, 192)
        self.reduce_conv1 = ConvBlock(192, 96)
        self.C3_p3 = CrossStage(192, 96)
        self.bu_conv2 = ConvBlock(96, 96, 3, 2)
        self.C3_n3 = CrossStage(192, 192)
        self.bu_conv1 = ConvBlock(192, 192, 3, 2)
        self.C3_n4 = CrossStage(384, 384)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        fine = self.dark3(self.dark2(self.stem(x)))
        middle = self.dark4(fine)
        coarse = self.lateral_conv0(self.dark5(middle))
        middle = self.reduce_conv1(self.C3_p4(torch.cat([_doubled(coarse), middle], 1)))
        fine = self.C3_p3(torch.cat([_doubled(middle), fine], 1))
        middle = self.C3_n3(torch.cat([self.bu_conv2(fine), middle], 1))
        return fine, middle, self.C3_n4(torch.cat([self.bu_conv1(middle), coarse], 1))


class Localizer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.trunk = Trunk()
        self.stems = nn.ModuleList(ConvBlock(width, _HEAD_WIDTH) for width in (96, 192, 384))
        self.box_towers = nn.ModuleList(_tower() for _ in STRIDES)
        self.box_outputs = nn.ModuleList(nn.Conv2d(_HEAD_WIDTH, 5, 1) for _ in STRIDES)
        # The finest level borrows its kind from the next: a tower there is 14% of the network.
        self.kind_towers = nn.ModuleList(_tower() for _ in STRIDES[1:])
        self.renew_kinds(KIND_COUNT)

    def renew_kinds(self, count: int) -> None:
        widths = (len(tower.get_parameter("1.conv.weight")) for tower in self.kind_towers)
        self.kind_outputs = nn.ModuleList(nn.Conv2d(width, count, 1) for width in widths)

    def predict(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each cell's corners in pixels, presence logit and kind logits."""
        levels = self.trunk(image.float().permute(0, 3, 1, 2))
        levels = [stem(level) for stem, level in zip(self.stems, levels, strict=True)]
        kinds = [self.kind_outputs[i](self.kind_towers[i](x)) for i, x in enumerate(levels[1:])]
        kinds.insert(0, _doubled(kinds[0]))
        corners, presence = [], []
        for i, level in enumerate(levels):
            cells = _as_rows(self.box_outputs[i](self.box_towers[i](level)).float())
            centre = (cells[..., :2] + cell_origins(*level.shape[2:]).to(cells)) * STRIDES[i]
            half = cells[..., 2:4].clamp(max=6).exp() * (STRIDES[i] / 2)
            corners.append(torch.cat([centre - half, centre + half], 2))
            presence.append(cells[..., 4:])
        kind_logits = torch.cat([_as_rows(kind.float()) for kind in kinds], 1)
        return torch.cat(corners, 1), torch.cat(presence, 1), kind_logits

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        corners, presence, kinds = self.predict(image)
        # The best kind keeps the whole score: doubt about the kind is no doubt about presence.
        return corners, presence.sigmoid() * (kinds - kinds.amax(2, keepdim=True)).exp()

    def use_activation(self, activation: nn.Module) -> None:
        for block in self.modules():
            if isinstance(block, ConvBlock):
                block.activation = activation

    def load_megadetector_lite(self, source: Mapping[str, Tensor]) -> None:
        """Take every layer that the one-class YOLOX-tiny checkpoint has, and its SiLU."""
        self.use_activation(nn.SiLU())
        prefixes = {
            "backbone.backbone.stem.conv.": "trunk.stem.",
            "backbone.backbone.": "trunk.",
            "backbone.": "trunk.",
            "head.stems.": "stems.",
            "head.reg_convs.": "box_towers.",
            "head.cls_convs.1.": "kind_towers.0.",
            "head.cls_convs.2.": "kind_towers.1.",
        }
        state = self.state_dict()
        for name, value in source.items():
            if prefix := next((old for old in prefixes if name.startswith(old)), None):
                state[prefixes[prefix] + name.removeprefix(prefix)] = value
        # YOLOX stacks the four pixel phases before a 3×3 convolution; that is one 6×6 of stride 2.
        phases = state["trunk.stem.conv.weight"].reshape(24, 2, 2, 3, 3, 3)
        state["trunk.stem.conv.weight"] = phases.permute(0, 3, 4, 2, 5, 1).reshape(24, 3, 6, 6)
        for level in range(len(STRIDES)):
            for part in ("weight", "bias"):
                state[f"box_outputs.{level}.{part}"] = torch.cat(
                    [source[f"head.{head}_preds.{level}.{part}"] for head in ("reg", "obj")]
                )
        self.load_state_dict(state)


def cell_origins(height: int, width: int) -> Tensor:
    """The (x, y) index of each cell of a feature map, row by row."""
    xs = torch.arange(width).float().reshape(1, -1).expand(height, width)
    ys = torch.arange(height).float().reshape(-1, 1).expand(height, width)
    return torch.stack([xs, ys], 2).reshape(-1, 2)


def _tower() -> nn.Module:
    return nn.Sequential(*(ConvBlock(_HEAD_WIDTH, _HEAD_WIDTH, 3) for _ in range(2)))


def _doubled(x: Tensor) -> Tensor:
    y: Tensor = interpolate(x, scale_factor=2.0)
    return y


def _as_rows(x: Tensor) -> Tensor:
    return x.flatten(2).transpose(1, 2)
