"""Random changes of view and light."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from trapline_edge.geometry import PAD_GREY, Size, areas, resize, size_of, to_corners
from trapline_edge.values import Floats, Pixels
from trapline_labels.coco import LabelledFrame
from trapline_trainer.pictures import load

_LEAST_VISIBLE = 0.15
_LEAST_SIDE = 3


@dataclass(frozen=True)
class View:
    pixels: Pixels
    corners: Floats
    """In the view's pixels."""
    kinds: NDArray[np.int64]
    """From zero."""


def relight(pixels: Pixels, rng: Generator) -> Pixels:
    """Exposure, colour cast, infrared grey and blur."""
    levels = (np.arange(256)[:, None] / 255) ** np.exp(rng.uniform(-0.4, 0.4))
    levels = levels * np.exp(rng.uniform(-0.35, 0.3) + rng.uniform(-0.1, 0.1, 3))
    table = np.clip(levels * 255 + rng.uniform(-10, 15), 0, 255).astype(np.uint8)
    lit = cv2.LUT(pixels, table[:, None])
    if rng.random() < 0.25:
        lit = cv2.cvtColor(cv2.cvtColor(lit, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    if rng.random() < 0.2:
        lit = cv2.GaussianBlur(lit, (0, 0), rng.uniform(0.4, 1.4))
    return cast(Pixels, lit)


def reframe(frame: LabelledFrame, size: Size, zoom: tuple[float, float], rng: Generator) -> View:
    """The frame zoomed, squashed, shifted, perhaps mirrored, and relit."""
    source = load(frame.path)
    width, height = size_of(source)
    scale = np.sqrt(size[0] * size[1] / (width * height)) * np.exp(rng.uniform(*np.log(zoom)))
    squash = np.exp(rng.uniform(-0.15, 0.2))
    scaled = max(8, round(width * scale * squash)), max(8, round(height * scale / squash))
    shift = np.round((np.array(size) - scaled) * rng.random(2))
    pixels = cv2.warpAffine(
        relight(resize(source, scaled), rng),
        np.array([[1, 0, shift[0]], [0, 1, shift[1]]]),
        size,
        flags=cv2.INTER_NEAREST,
        borderValue=(PAD_GREY,) * 3,
    )
    whole = (to_corners(frame.boxes) * (scaled * 2) + np.tile(shift, 2)).astype(np.float32)
    corners = np.clip(whole, 0, np.array(size * 2, np.float32))
    visible = areas(corners) > _LEAST_VISIBLE * areas(whole)
    visible &= (corners[:, 2:] - corners[:, :2]).min(axis=1) >= _LEAST_SIDE
    if rng.random() < 0.5:
        pixels = cv2.flip(pixels, 1)
        corners[:, [0, 2]] = size[0] - corners[:, [2, 0]]
    kinds = np.array([annotation.kind - 1 for annotation in frame.annotations], np.int64)
    return View(cast(Pixels, pixels), corners[visible], kinds[visible])


def mosaic(frames: Sequence[LabelledFrame], size: Size, rng: Generator) -> View:
    """Four frames in one view, so that a scene cannot give away what stands in it."""
    x, y = (int(side * rng.uniform(0.35, 0.65)) for side in size)
    cells = [(0, 0, x, y), (x, 0, size[0], y), (0, y, x, size[1]), (x, y, *size)]
    pixels = np.empty((size[1], size[0], 3), np.uint8)
    corners, kinds = [], []
    for frame, (left, top, right, bottom) in zip(frames, cells, strict=True):
        view = reframe(frame, (right - left, bottom - top), (1.1, 2.0), rng)
        pixels[top:bottom, left:right] = view.pixels
        corners.append(view.corners + np.array((left, top) * 2, np.float32))
        kinds.append(view.kinds)
    return View(pixels, np.concatenate(corners), np.concatenate(kinds))
