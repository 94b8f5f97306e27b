"""The networks of the heads. Unlike a classifier, each keeps track of where things are."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate, normalize

from trapline_edge.bundle.manifest import MASK_STRIDE, PAIR_SIZE, HeadFacts
from trapline_edge.viewpoints import VIEWPOINTS, mirrored
from trapline_trainer.networks.classifiers import OnBackbone

_FINE, _MIDDLE, _COARSE = 64, 96, 960
"""The backbone's channels at strides 8, 16 and 32."""
_MIRRORED = {
    "viewpoint": [VIEWPOINTS.index(mirrored(each)) for each in VIEWPOINTS],
    "region": [2, 1, 0, 3],
}


class HeadNetwork(OnBackbone):
    def __init__(self, facts: HeadFacts, pretrained: bool = True) -> None:
        super().__init__(pretrained, classes=0)
        self._head = facts.head
        self.top = _TOPS.get(facts.head, _Summary)(facts)

    def logits(self, image: Tensor) -> Tensor:
        trunk = self.backbone
        maps = [trunk.blocks[:2](trunk.bn1(trunk.conv_stem(self.normalised(image))))]
        if self._head != "mask":
            maps.append(trunk.blocks[2](maps[0]))
            maps.append(trunk.blocks[3:](maps[1]))
        logits: Tensor = self.top(*maps).float()
        return logits

    def forward(self, image: Tensor) -> Tensor:
        if order := _MIRRORED.get(self._head):
            # With its mirror image, which steadies it, and lets no leaning to one side survive.
            both = self.scores(torch.cat([image.float(), image.float().flip(2)]))
            both = both.reshape(2, -1, len(order))
            return (both[0] + both[1][:, order]) / 2
        return self.scores(image)

    def scores(self, image: Tensor) -> Tensor:
        logits = self.logits(image)
        if self._head == "viewpoint":
            return logits.softmax(1)
        if self._head == "embedder":
            return normalize(logits)
        if self._head == "orientation":
            return logits / 4 + 0.5
        return logits if self._head == "region" else logits.sigmoid()


class _Summary(nn.Module):
    """A few numbers from the whole view."""

    def __init__(self, facts: HeadFacts) -> None:
        super().__init__()
        cells = facts.input_sizes[0][0] * facts.input_sizes[0][1] // 32**2
        self.middle = nn.Sequential(*_layer(nn.Conv2d(_MIDDLE, 8, 1)), nn.Flatten())
        self.coarse = nn.Sequential(*_layer(nn.Conv2d(_COARSE, 48, 1)), nn.Flatten())
        self.answer = nn.Sequential(
            *_layer(nn.Linear(cells * (4 * 8 + 48), 128)), nn.Linear(128, facts.score_count)
        )

    def forward(self, fine: Tensor, middle: Tensor, coarse: Tensor) -> Tensor:
        answer: Tensor = self.answer(torch.cat([self.middle(middle), self.coarse(coarse)], 1))
        return answer


class _Layout(nn.Module):
    """One linear layer on what lies where. With few labels, any more would learn the species."""

    def __init__(self, facts: HeadFacts) -> None:
        super().__init__()
        cells = facts.input_sizes[0][0] * facts.input_sizes[0][1] // 32**2
        self.answer = nn.Linear(cells * (_MIDDLE + _COARSE // 4), facts.score_count)
        nn.init.zeros_(self.answer.weight)

    def forward(self, fine: Tensor, middle: Tensor, coarse: Tensor) -> Tensor:
        pooled = [avg_pool2d(each, 2).flatten(1) for each in (middle, coarse)]
        answer: Tensor = self.answer(torch.cat(pooled, 1) / 4)
        return answer


class _Appearance(nn.Module):
    """One linear layer on pooled features, which keeps what the backbone knew of textures."""

    def __init__(self, facts: HeadFacts) -> None:
        super().__init__()
        cells = facts.input_sizes[0][0] * facts.input_sizes[0][1] // 64**2
        self.answer = nn.Linear(_COARSE + cells * _MIDDLE, facts.score_count)

    def forward(self, fine: Tensor, middle: Tensor, coarse: Tensor) -> Tensor:
        pooled = [coarse.mean((2, 3)), avg_pool2d(middle, 4).flatten(1)]
        answer: Tensor = self.answer(torch.cat(pooled, 1))
        return answer


class _Patches(nn.Module):
    """A score for each cell, from 47 pixels: too few to learn that animals are shaped as boxes."""

    def __init__(self, facts: HeadFacts) -> None:
        super().__init__()
        self.cells = _tower(_FINE, 1)

    def forward(self, fine: Tensor) -> Tensor:
        cells: Tensor = self.cells(fine).flatten(1)
        return cells


class _Edges(nn.Module):
    """The cells vote on where each edge lies, which is more exact than a number from the whole."""

    insets: Tensor

    def __init__(self, facts: HeadFacts) -> None:
        super().__init__()
        self.inputs = nn.ModuleList(nn.Conv2d(each, 48, 1) for each in (_FINE, _MIDDLE, _COARSE))
        self.votes = _tower(48, 4)
        steps = (torch.linspace(0, 1, side // MASK_STRIDE) for side in facts.input_sizes[0])
        xs, ys = torch.meshgrid(*steps, indexing="xy")
        self.register_buffer("insets", torch.stack([xs, ys, 1 - xs, 1 - ys]).flatten(1))

    def forward(self, fine: Tensor, middle: Tensor, coarse: Tensor) -> Tensor:
        joined = interpolate(self.inputs[2](coarse), scale_factor=2.0) + self.inputs[1](middle)
        joined = interpolate(joined, scale_factor=2.0) + self.inputs[0](fine)
        votes: Tensor = self.votes(joined.relu()).flatten(2).float().softmax(2)
        return (votes * self.insets).sum(2)


_TOPS = {"viewpoint": _Layout, "mask": _Patches, "region": _Edges, "embedder": _Appearance}


class Assigner(nn.Module):
    """Whether a part belongs to a body, from their boxes."""

    def __init__(self) -> None:
        super().__init__()
        inputs = PAIR_SIZE[0] * PAIR_SIZE[1] * 3
        self.layers = nn.Sequential(
            *_layer(nn.Linear(inputs, 64)), *_layer(nn.Linear(64, 64)), nn.Linear(64, 1)
        )

    def logits(self, image: Tensor) -> Tensor:
        logits: Tensor = self.layers((image.float().flatten(1) - 128) / 48).float()
        return logits

    def forward(self, image: Tensor) -> Tensor:
        return self.logits(image).sigmoid()


class Averaged(nn.Module):
    """An ensemble as one graph."""

    def __init__(self, members: Iterable[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    def forward(self, image: Tensor) -> Tensor:
        first, *others = (member(image) for member in self.members)
        total: Tensor = sum(others, first)
        return total / len(self.members) if others else total


def _tower(inputs: int, outputs: int) -> nn.Module:
    layers = (nn.Conv2d(each, 32, 3, padding=1) for each in (inputs, 32))
    return nn.Sequential(
        *(part for each in layers for part in _layer(each)), nn.Conv2d(32, outputs, 1)
    )


def _layer(weights: nn.Module) -> tuple[nn.Module, nn.Module]:
    return weights, nn.ReLU()
