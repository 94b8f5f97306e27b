"""Labelled frames' pixels, decoded once and at no more than training can use."""

import math
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from trapline_edge.capture.headers import read_frame
from trapline_edge.capture.picture import Picture, UnreadableError
from trapline_edge.errors import TraplineError
from trapline_edge.geometry import Size, crop, resize, size_of
from trapline_edge.values import Box, Pixels

_LONG_SIDE = 640
_SURROUNDINGS = 0.25
_CROP_SIDE = 288


@lru_cache(maxsize=3000)
def load(path: Path) -> Pixels:
    pixels = _decode(path, lambda size: _LONG_SIDE / max(size))
    scale = _LONG_SIDE / max(size_of(pixels))
    width, height = (max(1, round(side * scale)) for side in size_of(pixels))
    return resize(pixels, (width, height)) if scale < 1 else pixels


@lru_cache(maxsize=12000)
def load_around(path: Path, box: Box) -> tuple[Pixels, Box]:
    """The box in full detail with room to move it, and where it lies in those pixels."""
    left, top = (
        max(0, box.x - _SURROUNDINGS * box.width),
        max(0, box.y - _SURROUNDINGS * box.height),
    )
    right = min(1, box.x + (1 + _SURROUNDINGS) * box.width)
    bottom = min(1, box.y + (1 + _SURROUNDINGS) * box.height)
    width, height = right - left, bottom - top
    pixels = _decode(path, lambda size: _CROP_SIDE / max(size[0] * width, size[1] * height))
    inside = Box(
        (box.x - left) / width, (box.y - top) / height, box.width / width, box.height / height
    )
    return crop(pixels, Box(left, top, width, height), 0, (_CROP_SIDE, _CROP_SIDE)), inside


def _decode(path: Path, scale_for: Callable[[Size], float]) -> Pixels:
    try:
        frame = read_frame(path)
        width, height = (math.ceil(side * scale_for(frame.size)) for side in frame.size)
        return Picture(frame).decode((width, height))
    except UnreadableError as error:
        raise TraplineError(f"cannot read {path}: {error}") from error
