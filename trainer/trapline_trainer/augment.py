"""Random changes of view and light."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import cast

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from trapline_edge.geometry import PAD_GREY, Size, areas, crop, resize, size_of, to_corners
from trapline_edge.values import Box, Floats, Pixels
from trapline_labels.frames import Annotation, LabelledFrame
from trapline_trainer.pictures import load

_LEAST_VISIBLE = 0.15
_LEAST_SIDE = 3
_MOST_ZOOM = 5.0
_FEW_EXAMPLES = 10
_DAYLIGHT = 60


@dataclass(frozen=True)
class Sample:
    pixels: Pixels
    corners: Floats
    """In these pixels."""
    annotations: tuple[Annotation, ...]
    """Of each box."""


def relight(pixels: Pixels, rng: Generator, harsh: bool = True, blur: bool = True) -> Pixels:
    """Exposure, colour cast, infrared grey and blur; with `harsh`, some dusk, fog and glare."""
    levels = (np.arange(256)[:, None] / 255) ** np.exp(rng.uniform(-0.4, 0.4))
    levels = levels * np.exp(rng.uniform(-0.35, 0.3) + rng.uniform(-0.1, 0.1, 3))
    # A frame that is dark already would lose its animal.
    weather = rng.random() if harsh and pixels[::8, ::8].mean() > _DAYLIGHT else 1.0
    if weather < 0.15:
        levels = levels * rng.uniform(0.2, 0.5) * np.exp(rng.uniform(-0.3, 0.3, 3))
    elif weather < 0.3:
        clear = rng.uniform(0.2, 0.6)
        levels = levels * clear + (1 - clear) * rng.uniform(0.3, 0.6) * rng.uniform(0.85, 1.15, 3)
    elif weather < 0.36:
        levels = (levels - 0.15) * rng.uniform(1.5, 2.2)
    table = np.clip(levels * 255 + rng.uniform(-5, 10), 0, 255).astype(np.uint8)
    lit = cv2.LUT(pixels, table[:, None])
    if rng.random() < 0.25:
        lit = cv2.cvtColor(cv2.cvtColor(lit, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    if rng.random() < 0.2 and blur:
        lit = cv2.GaussianBlur(lit, (0, 0), rng.uniform(0.4, 1.4))
    return cast(Pixels, lit)


def reframe(
    frame: LabelledFrame, size: Size, zoom: tuple[float, float], rng: Generator, close: bool = False
) -> Sample:
    """The frame zoomed, squashed, tilted, shifted, perhaps mirrored, and relit.

    With `close`, part of one subject fills the view, as when it comes right up to the lens.
    """
    source = load(frame.path)
    boxed = tuple(each for each in frame.annotations if each.box)
    corners = to_corners(frame.boxes) * (size_of(source) * 2)
    scale = np.sqrt(np.prod(size) / np.prod(size_of(source))) * np.exp(rng.uniform(*np.log(zoom)))
    squash = np.exp(rng.uniform(-0.15, 0.2)) ** np.array([1, -1])
    shift = (size - scale * squash * size_of(source)) * rng.random(2)
    if close and boxed:
        near, far = corners[rng.integers(len(boxed))].reshape(2, 2)
        scale = min(_MOST_ZOOM, max(scale, rng.uniform(0.9, 2.2) * min(size / (far - near))))
        target = near + (far - near) * rng.uniform(0.2, 0.8, 2)
        shift = size * rng.uniform(0.2, 0.8, 2) - scale * squash * target
    if scale < 0.7:  # a warp samples too sparsely to shrink by much
        source = resize(
            source, (max(1, round(source.shape[1] * scale)), max(1, round(source.shape[0] * scale)))
        )
        corners, scale = to_corners(frame.boxes) * (size_of(source) * 2), 1.0
    tilt = rng.uniform(-0.05, 0.05)
    linear = np.array([[1, -tilt], [tilt, 1]]) * scale * squash
    if rng.random() < 0.5:
        linear[0], shift[0] = -linear[0], size[0] - shift[0]
    pixels = cv2.warpAffine(
        relight(source, rng), np.c_[linear, shift], size, borderValue=(PAD_GREY,) * 3
    )

    middles = (corners[:, :2] + corners[:, 2:]) / 2 @ linear.T + shift
    halves = (corners[:, 2:] - corners[:, :2]) / 2 * np.abs(linear.diagonal())
    whole = np.hstack([middles - halves, middles + halves]).astype(np.float32)
    seen = np.clip(whole, 0, np.array(size * 2, np.float32))
    visible = areas(seen) > _LEAST_VISIBLE * np.minimum(areas(whole), np.prod(size) / 2)
    visible &= (seen[:, 2:] - seen[:, :2]).min(axis=1) >= _LEAST_SIDE
    return Sample(cast(Pixels, pixels), seen[visible], tuple(compress(boxed, visible)))


def mosaic(frames: Sequence[LabelledFrame], size: Size, rng: Generator) -> Sample:
    """Four frames in one view, so that a scene cannot give away what stands in it."""
    x, y = (int(side * rng.uniform(0.35, 0.65)) for side in size)
    cells = [(0, 0, x, y), (x, 0, size[0], y), (0, y, x, size[1]), (x, y, *size)]
    pixels = np.empty((size[1], size[0], 3), np.uint8)
    corners = []
    annotations: list[Annotation] = []
    for frame, (left, top, right, bottom) in zip(frames, cells, strict=True):
        part = reframe(frame, (right - left, bottom - top), (1.0, 2.0), rng)
        pixels[top:bottom, left:right] = part.pixels
        corners.append(part.corners + np.array((left, top) * 2, np.float32))
        annotations += part.annotations
    return Sample(pixels, np.concatenate(corners), tuple(annotations))


def varied_crop(pixels: Pixels, box: Box, margin: float, size: Size, rng: Generator) -> Pixels:
    """As a localizer might have boxed it, from any distance and in any light."""
    left, top, right, bottom = rng.uniform(-0.12, 0.15, 4) * ((box.width, box.height) * 2)
    moved = Box(box.x - left, box.y - top, box.width + left + right, box.height + top + bottom)
    varied = crop(pixels, moved, margin, size)
    if rng.random() < 0.3:
        shrink = rng.uniform(0.3, 0.7)
        varied = resize(resize(varied, (int(size[0] * shrink), int(size[1] * shrink))), size)
    varied = relight(varied, rng, harsh=False)
    return varied[:, ::-1] if rng.random() < 0.5 else varied


def balanced_chances(classes: Sequence[object]) -> NDArray[np.float64]:
    """How often to draw each example, so that no class gets over four times the rarest's share."""
    counts = Counter(classes)
    ceiling = 4 * max(min(counts.values()), _FEW_EXAMPLES)
    chances = np.array([min(1, ceiling / counts[each]) for each in classes])
    return cast(NDArray[np.float64], chances / chances.sum())
