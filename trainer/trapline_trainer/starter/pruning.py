"""A narrower localizer with nearly the same answers, by the optimal brain surgeon's method.

When a channel goes, the layers that read it are refitted to those that are left. Their errors are
weighed by how much they move the answers, so there is no training and no need of labels.
"""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from trapline_trainer.networks.localizer import ConvBlock, CrossStage, Localizer

_GROUP = 16
"""Channels go so many at a time, which is the width of a CPU's kernels."""
_LEAST_KEPT = 1 / 3
"""What these frames do not need, a user's own may, in training."""
_PLACES, _BOX_WEIGHT, _RIDGE = 512, 4.0, 1e-3
_FIRST_TAG = 2**20


class _Reader:
    """A convolution, and what is known of its inputs and of the cost of its errors."""

    def __init__(self, conv: nn.Conv2d, tags: Tensor, cells: int) -> None:
        self.conv, self.tags, self.work = conv, tags, cells * conv.weight.numel()
        self.taps = conv.weight[0, 0].numel()
        # The last column is what must be added to its bias.
        self.weights = pad(conv.weight.detach().flatten(1), (0, 1)).double()
        self.moments = torch.zeros(2 * self.weights.shape[1:], dtype=torch.float64)
        self.stakes = torch.zeros(2 * self.weights.shape[:1], dtype=torch.float64)

    def observe(self, inputs: Tensor, slopes: Tensor) -> None:
        """Of a sample of places, mostly those that matter."""
        slopes = slopes.permute(0, 2, 3, 1)
        sway = slopes.norm(dim=3) + 1e-20
        places = torch.multinomial(sway.flatten(), _PLACES, replacement=True)
        image, row, column = torch.unravel_index(places, sway.shape)
        side, stride = self.conv.kernel_size[0], self.conv.stride[0]
        padded = pad(inputs, [(side - 1) // 2] * 4)
        windows = padded.unfold(2, side, stride).unfold(3, side, stride)
        rows = pad(windows[image, :, row, column].flatten(1), (0, 1), value=1)
        self.moments += (rows.T * (sway.flatten()[places] * sway.sum() / _PLACES)) @ rows
        self.stakes += slopes.flatten(0, 2).T @ slopes.flatten(0, 2)

    def prepare(self, images: int) -> None:
        moments = self.moments / self.stakes.trace().clamp(min=1e-30)
        ridge = _RIDGE * (moments.diag() + 1e-4 * moments.diag().mean())
        self.inverse, self.stakes = (moments + ridge.diag()).inverse(), self.stakes / images

    def columns(self, channels: Tensor) -> Tensor:
        """Of its weights, a row for each of these tags."""
        _, inputs = (channels[:, None] == self.tags).nonzero(as_tuple=True)
        return (inputs[:, None] * self.taps + torch.arange(self.taps)).reshape(len(channels), -1)

    def costs(self, channels: Tensor) -> Tensor:
        columns = self.columns(channels)
        weights, staked = self.weights[:, columns], (self.stakes @ self.weights)[:, columns]
        spreads: Tensor = self.inverse[columns[:, :, None], columns[:, None]].inverse()
        return (torch.einsum("oci,ocj->cij", weights, staked) * spreads).sum((1, 2))

    def without(self, channel: Tensor) -> None:
        [own] = self.columns(channel[None])
        shares = torch.linalg.solve(self.inverse[own][:, own], self.inverse[own])
        self.weights = self.weights - self.weights[:, own] @ shares
        self.inverse = self.inverse - self.inverse[:, own] @ shares


@dataclass
class _Writer:
    block: ConvBlock
    tags: Tensor
    """A number of its own for each channel."""


def pruned(network: Localizer, batches: Iterable[Tensor], price: float) -> Localizer:
    """`price` is the loss in each image that is worth a billion multiplications."""
    network = deepcopy(network).eval()
    writers, readers = _wiring(network)
    _observe(network, readers, batches)
    # What is added to another layer's output must keep its width.
    stages = [each for each in network.modules() if isinstance(each, CrossStage)]
    added = {each.conv1 for each in stages if each.m[0].residual}
    gone = [torch.zeros(0, dtype=torch.long)]
    for writer in writers:
        own = [each for each in readers.values() if writer.tags[0] in each.tags]
        if own and writer.block not in added:
            work = readers[writer.block.conv].work / len(writer.tags)
            work += sum(r.work * int((r.tags == writer.tags[0]).sum()) / len(r.tags) for r in own)
            gone.append(_dispensable(writer.tags, own, price * work / 1e9))
    _cut(writers, readers, torch.cat(gone))
    return network


@torch.no_grad()
def _wiring(network: Localizer) -> tuple[list[_Writer], dict[nn.Module, _Reader]]:
    """Who reads each channel, found by sending its tag in place of its values."""
    writers: list[_Writer] = []
    readers: dict[nn.Module, _Reader] = {}

    def write(block: ConvBlock, _: object, output: Tensor) -> Tensor:
        first = int(writers[-1].tags[-1]) + 1 if writers else _FIRST_TAG
        writers.append(_Writer(block, tags := first + torch.arange(output.shape[1])))
        return tags[:, None, None].float().expand_as(output)

    def read(conv: nn.Conv2d, inputs: tuple[Tensor], output: Tensor) -> None:
        readers[conv] = _Reader(conv, inputs[0][0, :, 0, 0].long(), output[0, 0].numel())

    handles = [
        each.register_forward_hook(hook)
        for kind, hook in ((ConvBlock, write), (nn.Conv2d, read))
        for each in network.modules()
        if isinstance(each, kind)
    ]
    network.predict(torch.zeros(1, 320, 416, 3))
    for handle in handles:
        handle.remove()
    return writers, readers


def _observe(
    network: Localizer, readers: dict[nn.Module, _Reader], batches: Iterable[Tensor]
) -> None:
    seen: dict[nn.Module, tuple[Tensor, Tensor]] = {}
    handles = [
        conv.register_forward_hook(lambda conv, ins, out: seen.update({conv: (ins[0], out)}))
        for conv in readers
    ]
    count = 0
    for images in batches:
        jolt = _jolt(*network.predict(images.float().requires_grad_()))
        slopes = torch.autograd.grad(jolt, [seen[conv][1] for conv in readers])
        for (conv, reader), slope in zip(readers.items(), slopes, strict=True):
            reader.observe(seen[conv][0].detach(), slope)
        count += len(images)
    for handle, reader in zip(handles, readers.values(), strict=True):
        handle.remove()
        reader.prepare(count)


def _jolt(corners: Tensor, presence: Tensor, kinds: Tensor) -> Tensor:
    """A random push on each answer, whose squared slopes are the curvature of their loss."""
    belief, shares = presence.detach().sigmoid(), kinds.detach().softmax(2)
    sides = (corners[..., 2:] - corners[..., :2]).detach().repeat(1, 1, 2).clamp(min=8)
    answers = torch.cat([presence, _BOX_WEIGHT * corners / sides, kinds.log_softmax(2)], 2)
    weights = belief * torch.cat([1 - belief, torch.ones_like(corners), shares], 2)
    return (answers * weights.sqrt() * torch.randn_like(answers)).sum()


def _dispensable(tags: Tensor, readers: list[_Reader], worth: float) -> Tensor:
    """The channels that cost less than they are `worth`, with the readers refitted without them."""
    kept = tags
    while (width := (len(kept) - 1) // _GROUP * _GROUP) >= _LEAST_KEPT * len(tags):
        before = [(each.weights, each.inverse) for each in readers]
        left, loss = kept, 0.0
        while len(left) > width:
            cost, cheapest = torch.stack([each.costs(left) for each in readers]).sum(0).min(0)
            for reader in readers:
                reader.without(left[cheapest])
            left, loss = left[left != left[cheapest]], loss + float(cost)
        if loss > worth * (len(kept) - width):
            for reader, state in zip(readers, before, strict=True):
                reader.weights, reader.inverse = state
            break
        kept = left
    return tags[~torch.isin(tags, kept)]


@torch.no_grad()
def _cut(writers: list[_Writer], readers: dict[nn.Module, _Reader], gone: Tensor) -> None:
    for reader in readers.values():
        conv, weights = reader.conv, reader.weights.float()
        kernel = weights[:, :-1].reshape(conv.weight.shape)
        conv.weight.data = kernel[:, ~torch.isin(reader.tags, gone)]
        if conv.bias is not None:
            conv.bias += weights[:, -1]
    for writer in writers:
        conv, norm = writer.block.conv, writer.block.bn
        assert norm.running_mean is not None
        norm.running_mean -= readers[conv].weights[:, -1]
        for each in writer.block.state_dict(keep_vars=True).values():
            if each.ndim:
                each.data = each.data[~torch.isin(writer.tags, gone)]
