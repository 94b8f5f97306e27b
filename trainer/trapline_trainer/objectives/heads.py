"""The heads' objectives. A view is moved, mirrored or turned, and its target goes with it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, softplus

from trapline_edge.bundle.manifest import MASK_STRIDE, HeadFacts
from trapline_edge.geometry import crop, marked, resize, to_box, to_corners, window
from trapline_edge.values import Box, Floats, Pixels, Turn
from trapline_edge.viewpoints import VIEWPOINTS, YAWS, mirrored, neighbours
from trapline_labels.evaluation.heads import FIELDS, Animal
from trapline_labels.frames import viewpoint_of
from trapline_trainer.augment import balanced_chances, relight
from trapline_trainer.fitting import Objective
from trapline_trainer.networks.heads import HeadNetwork
from trapline_trainer.pictures import load, load_around
from trapline_trainer.workers import tensor

RATES = {"backbone.conv_stem": 0, "backbone.bn1": 0, "backbone": 3e-4, "": 1.5e-3}

Drawn = tuple[Pixels, Floats]

_CUTTING_IN = 4.0
_NEIGHBOURLY = 0.1
_TRUSTED, _CONTRADICTED = 0.8, 0.95
_VIEWS_OF_EACH = 4
_BLOTS = 10
_DOUBTED = 0.4
"""The weight of a cell in a box, which may be ground, against one that surely is."""


@dataclass(frozen=True)
class _View:
    pixels: Pixels
    seen: Box
    """What it shows of the frame."""
    mirror: bool
    quarter_turns: int

    def place(self, points: Sequence[float]) -> Floats:
        """Points on the frame, as rows of x and y in this view."""
        placed = (np.reshape(points, (-1, 2)) - self.seen[:2]) / self.seen[2:]
        if self.mirror:
            placed[:, 0] = 1 - placed[:, 0]
        for _ in range(self.quarter_turns):
            placed = np.c_[placed[:, 1], 1 - placed[:, 0]]
        return cast(Floats, placed.astype(np.float32))


def plain_view(facts: HeadFacts, animal: Animal) -> Pixels:
    if facts.marks_box:
        return marked(load(animal.frame.path), animal.box, facts.input_sizes[0])
    return crop(*load_around(animal.frame.path, animal.box), facts.margin, facts.input_sizes[0])


def head_objective(facts: HeadFacts, animals: Sequence[Animal]) -> Objective[list[Drawn]]:
    draw_one, loss = _LESSONS[facts.head]
    field = FIELDS[facts.head][0]
    balanced = facts.head in ("aoi", "census")
    chances = balanced_chances([getattr(a.label, field) for a in animals]) if balanced else None
    individuals = defaultdict(list)
    for each in animals:
        individuals[each.label.individual].append(each)
    groups = list(individuals.values())

    def draw(rng: Generator, count: int) -> list[Drawn]:
        if facts.head != "embedder":
            chosen = rng.choice(len(animals), count, p=chances)
            return [draw_one(facts, animals[each], rng) for each in chosen]
        return [
            (draw_one(facts, groups[group][each], rng)[0], np.array([group], np.float32))
            for group in rng.permutation(len(groups))[: count // _VIEWS_OF_EACH]
            for each in rng.integers(len(groups[group]), size=_VIEWS_OF_EACH)
        ]

    def batch_loss(network: HeadNetwork, batch: Sequence[Drawn]) -> Tensor:
        views, targets = (tensor(np.stack(column)) for column in zip(*batch, strict=True))
        return loss(network, views, targets.float())

    return Objective(draw, batch_loss)


def _varied(
    facts: HeadFacts,
    animal: Animal,
    rng: Generator,
    slip: float = 0.08,
    mirror: bool = True,
    turn: bool = False,
    blur: bool = True,
) -> _View:
    box, size = animal.box, facts.input_sizes[0]
    corners = to_corners([box])[0] + rng.uniform(-slip, slip, 4) * (box[2:] * 2)
    seen = window(to_box(corners), facts.margin)
    pixels, inside = load_around(animal.frame.path, box)
    scale = np.divide(inside[2:], box[2:])
    shown = Box(*(np.subtract(seen[:2], box[:2]) * scale + inside[:2]), *(scale * seen[2:]))
    view = crop(pixels, shown, 0, size)
    if blur and rng.random() < 0.3:
        shrink = rng.uniform(0.35, 0.7)
        view = resize(resize(view, (int(size[0] * shrink), int(size[1] * shrink))), size)
    view = relight(view, rng, harsh=False, blur=blur)
    mirror, turns = mirror and rng.random() < 0.5, int(rng.integers(4)) * turn
    return _View(np.rot90(view[:, ::-1] if mirror else view, turns), seen, mirror, turns)


def _viewpoint(facts: HeadFacts, animal: Animal, rng: Generator) -> Drawn:
    view, target = _varied(facts, animal, rng, slip=0.15), np.zeros(len(VIEWPOINTS), np.float32)
    if viewpoint := viewpoint_of(animal.label.viewpoint):
        viewpoint = mirrored(viewpoint) if view.mirror else viewpoint
        target[[VIEWPOINTS.index(each) for each in neighbours(viewpoint)]] = _NEIGHBOURLY
        target[VIEWPOINTS.index(viewpoint)] = 1 - target.sum()
    else:  # what nobody could tell teaches it to be unsure
        target[:YAWS] = 1 / YAWS
    return view.pixels, target


def _census(facts: HeadFacts, animal: Animal, rng: Generator) -> Drawn:
    # Blur is one of the things that it judges.
    view = _varied(facts, animal, rng, blur=False)
    return view.pixels, np.array([animal.label.census], np.float32)


def _aoi(facts: HeadFacts, animal: Animal, rng: Generator) -> Drawn:
    lit = relight(resize(load(animal.frame.path), facts.input_sizes[0]), rng, False, blur=False)
    view = marked(lit, animal.box, facts.input_sizes[0])
    return view[:, :: rng.choice([1, -1])], np.array([animal.label.of_interest], np.float32)


def _region(facts: HeadFacts, animal: Animal, rng: Generator) -> Drawn:
    view = _varied(facts, animal, rng, turn=rng.random() < 0.5)
    corners = view.place(to_corners([cast(Box, animal.label.region)])[0].tolist())
    return view.pixels, np.clip(np.r_[corners.min(axis=0), 1 - corners.max(axis=0)], 0, 1)


def _orientation(facts: HeadFacts, animal: Animal, rng: Generator) -> Drawn:
    view = _varied(facts, animal, rng, turn=True)
    centre, top, right = view.place(cast(Turn, animal.label.turn))
    return view.pixels, np.r_[centre, top, 2 * centre - right if view.mirror else right]


def _embedding(facts: HeadFacts, animal: Animal, rng: Generator) -> Drawn:
    # Never mirrored: the two flanks carry different marks.
    return _varied(facts, animal, rng, mirror=False).pixels, np.zeros(0, np.float32)


def _mask(facts: HeadFacts, animal: Animal, rng: Generator) -> Drawn:
    """Cells in any box count as animal. Scenery from beside it is pasted over parts of the view:
    boxes alone never show ground that touches the animal, and the mask would spill over it."""
    usual, size = window(animal.box, facts.margin), facts.input_sizes[0]
    sides = np.minimum(np.multiply(usual[2:], rng.uniform(0.85, 1.15)), 1)
    frame, shown = load(animal.frame.path), []
    for reach in (0.3, 1.5):
        seen = Box(
            *np.clip(usual[:2] + rng.uniform(-reach, reach, 2) * sides, 0, 1 - sides), *sides
        )
        boxed = np.zeros(size[::-1], np.uint8)
        for corners in to_corners(animal.frame.boxes):
            near, far = np.rint((corners.reshape(2, 2) - seen[:2]) / sides * size).astype(int)
            cv2.rectangle(boxed, near.tolist(), far.tolist(), (255,), -1)
        shown.append((crop(frame, seen, 0, size), boxed))
    (view, boxed), (beside, also_boxed) = shown
    blots = cv2.resize(rng.random((_BLOTS, _BLOTS)), size, interpolation=cv2.INTER_CUBIC)
    pasted = ((blots > rng.uniform(0.3, 0.7)) & (also_boxed == 0)).astype(np.float32)
    pasted = cv2.GaussianBlur(pasted, (0, 0), rng.uniform(0.5, 1.5))
    view = cast(Pixels, cv2.blendLinear(beside, view, pasted, 1 - pasted))
    cells = resize(boxed * (pasted < 0.5), (size[0] // MASK_STRIDE, size[1] // MASK_STRIDE))
    step = rng.choice([1, -1])
    return relight(view, rng, harsh=False)[:, ::step], (cells[:, ::step] > 127).ravel().astype(
        np.float32
    )


def _on_logits(
    loss: Callable[[Tensor, Tensor], Tensor], network: HeadNetwork, views: Tensor, targets: Tensor
) -> Tensor:
    return loss(network.logits(views), targets)


def _on_scores(
    loss: Callable[[Tensor, Tensor], Tensor], network: HeadNetwork, views: Tensor, targets: Tensor
) -> Tensor:
    return loss(network.scores(views), targets)


def lopsided_loss(insets: Tensor, targets: Tensor) -> Tensor:
    """Losing some of the marks costs more than keeping some of the scenery."""
    errors = insets - targets
    return 100 * (errors.square() * torch.where(errors > 0, _CUTTING_IN, 1.0)).mean()


def cleaned_loss(logits: Tensor, in_box: Tensor) -> Tensor:
    """Once the network is mostly right, a cell that it firmly contradicts takes its answer."""
    belief = logits.detach().sigmoid()
    trusted = ((belief > 0.5) == (in_box > 0.5)).float().mean() > _TRUSTED
    flipped = trusted & ((belief - in_box).abs() > _CONTRADICTED)
    cleaned = torch.where(flipped, 1 - in_box, in_box)
    return binary_cross_entropy_with_logits(logits, cleaned, pos_weight=logits.new_tensor(_DOUBTED))


def _point_loss(points: Tensor, targets: Tensor) -> Tensor:
    return 10 * torch.nn.functional.smooth_l1_loss(points, targets, beta=0.05)


def _triplet_loss(embeddings: Tensor, names: Tensor) -> Tensor:
    """Every triplet of the batch. The hardest alone would draw all embeddings to one point."""
    likeness, same = embeddings @ embeddings.T, names == names.T
    own = same & ~torch.eye(len(names), dtype=torch.bool, device=names.device)
    leads = likeness[:, :, None] - likeness[:, None, :]
    return softplus(-8 * leads)[own[:, :, None] & ~same[:, None, :]].mean()


_Draw = Callable[[HeadFacts, Animal, Generator], Drawn]
_LESSONS: dict[str, tuple[_Draw, Callable[[HeadNetwork, Tensor, Tensor], Tensor]]] = {
    "viewpoint": (_viewpoint, partial(_on_logits, cross_entropy)),
    "mask": (_mask, partial(_on_logits, cleaned_loss)),
    "aoi": (_aoi, partial(_on_logits, binary_cross_entropy_with_logits)),
    "census": (_census, partial(_on_logits, binary_cross_entropy_with_logits)),
    "region": (_region, partial(_on_scores, lopsided_loss)),
    "orientation": (_orientation, partial(_on_scores, _point_loss)),
    "embedder": (_embedding, partial(_on_scores, _triplet_loss)),
}
