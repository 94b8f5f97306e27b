"""How pixels are fitted to a network and boxes are mapped back. Training uses the same code."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, cast

import cv2
import numpy as np

from trapline_edge.values import Box, Floats, Pixels, Turn

Size = tuple[int, int]
"""Width, height."""
Fit = Literal["letterbox", "stretch"]

PAD_GREY = 114


def size_of(pixels: Pixels) -> Size:
    return pixels.shape[1], pixels.shape[0]


def resize(pixels: Pixels, size: Size) -> Pixels:
    # Halving first is as free of aliasing as area sampling, at a fraction of its cost.
    while pixels.shape[1] >= 2 * size[0] and pixels.shape[0] >= 2 * size[1]:
        even = pixels[: pixels.shape[0] // 2 * 2, : pixels.shape[1] // 2 * 2]
        pixels = cast(Pixels, cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    return cast(Pixels, cv2.resize(pixels, size, interpolation=cv2.INTER_LINEAR))


@dataclass(frozen=True)
class Placement:
    """Where a frame lies in a network's input: `content` lies in the middle of `canvas`."""

    canvas: Size
    content: Size

    @classmethod
    def choose(cls, frame: Size, canvases: Sequence[Size], fit: Fit) -> "Placement":
        """The canvas nearest to the frame's shape, so that little work is spent on padding."""
        shape = frame[0] / frame[1]
        canvas = min(canvases, key=lambda size: abs(math.log(size[0] / size[1] / shape)))
        if fit == "stretch":
            return cls(canvas, canvas)
        scale = min(canvas[0] / frame[0], canvas[1] / frame[1])
        return cls(canvas, (max(1, round(frame[0] * scale)), max(1, round(frame[1] * scale))))

    @property
    def offset(self) -> Size:
        return (self.canvas[0] - self.content[0]) // 2, (self.canvas[1] - self.content[1]) // 2

    def apply(self, pixels: Pixels) -> Pixels:
        content = resize(pixels, self.content)
        left, top = self.offset
        right, bottom = np.subtract(self.canvas, self.content) - self.offset
        padded = cv2.copyMakeBorder(
            content, top, bottom, left, right, cv2.BORDER_CONSTANT, value=(PAD_GREY,) * 3
        )
        return cast(Pixels, padded)

    def to_frame(self, corners: Floats) -> Floats:
        """Corners in canvas pixels, as shares of the frame."""
        inside = corners - np.array(self.offset * 2, np.float32)
        return np.clip(inside / np.array(self.content * 2, np.float32), 0, 1)


def crop(pixels: Pixels, box: Box, margin: float, size: Size) -> Pixels:
    """The box and a margin around it, cut at the frame's edge and stretched to `size`."""
    width, height = size_of(pixels)
    columns = _span(box.x, box.width, margin, width)
    return resize(pixels[_span(box.y, box.height, margin, height), columns], size)


def window(box: Box, margin: float) -> Box:
    """What `crop` shows."""
    reach = margin * np.array([-box.width, -box.height, box.width, box.height], np.float32)
    return to_box(np.clip(to_corners([box])[0] + reach, 0, 1))


def marked(pixels: Pixels, box: Box, size: Size) -> Pixels:
    """The whole frame at `size`, dimmed outside the box."""
    small = resize(pixels, size)
    inside = _span(box.y, box.height, 0, size[1]), _span(box.x, box.width, 0, size[0])
    dimmed = small // np.uint8(4)
    dimmed[inside] = small[inside]
    return dimmed


def turn_of(measures: Sequence[float], frame: Size) -> Turn:
    """From centre x and y, width and height in pixels, and degrees clockwise."""
    x, y, width, height, degrees = measures
    sine, cosine = math.sin(math.radians(degrees)), math.cos(math.radians(degrees))
    reach = np.array([[0, 0], [sine * height, -cosine * height], [cosine * width, sine * width]])
    return Turn(*((reach / 2 + (x, y)) / frame).ravel().tolist())


def measures_of(turn: Turn, frame: Size) -> tuple[float, float, float, float, float]:
    """The inverse of `turn_of`. Both edges have a say in the angle, the longer reach more."""
    centre, top, right = np.reshape(turn, (3, 2)) * frame
    (up_x, up_y), (along_x, along_y) = top - centre, right - centre
    degrees = math.degrees(math.atan2(along_y + up_x, along_x - up_y))
    sides = 2 * math.hypot(along_x, along_y), 2 * math.hypot(up_x, up_y)
    return float(centre[0]), float(centre[1]), *sides, degrees


def upright(pixels: Pixels, turn: Turn, inner: Box | None = None) -> Pixels:
    """The turned box, stood upright; or as much of that view as holds `inner`."""
    x, y, width, height, degrees = measures_of(turn, size_of(pixels))
    rotation = cv2.getRotationMatrix2D((x, y), degrees, 1)
    near, far = np.array([x - width / 2, y - height / 2]), np.array([x + width / 2, y + height / 2])
    if inner:
        corners = (to_corners([inner])[0] * (size_of(pixels) * 2))[[[0, 1], [2, 1], [2, 3], [0, 3]]]
        turned = corners @ rotation[:, :2].T + rotation[:, 2]
        near, far = np.clip([turned.min(axis=0), turned.max(axis=0)], near, far)
    rotation[:, 2] -= near
    size = np.maximum(np.rint(far - near), 1).astype(int).tolist()
    return cast(Pixels, cv2.warpAffine(pixels, rotation, size, borderValue=(PAD_GREY,) * 3))


def _span(start: float, length: float, margin: float, extent: int) -> slice:
    first = min(max(math.floor((start - margin * length) * extent), 0), extent - 1)
    return slice(first, max(math.ceil((start + (1 + margin) * length) * extent), first + 1))


def to_corners(boxes: Sequence[Box]) -> Floats:
    rows = [(box.x, box.y, box.x + box.width, box.y + box.height) for box in boxes]
    return np.array(rows, np.float32).reshape(-1, 4)


def to_box(corners: Floats) -> Box:
    left, top, right, bottom = corners.tolist()
    return Box(left, top, right - left, bottom - top)


def areas(corners: Floats) -> Floats:
    return (corners[:, 2] - corners[:, 0]) * (corners[:, 3] - corners[:, 1])


def intersections(first: Floats, second: Floats) -> Floats:
    """The area shared by each of `first` (rows) with each of `second` (columns)."""
    near = np.maximum(first[:, None, :2], second[None, :, :2])
    far = np.minimum(first[:, None, 2:], second[None, :, 2:])
    shared: Floats = np.maximum(far - near, 0).prod(axis=2)
    return shared


def overlaps(first: Floats, second: Floats) -> Floats:
    """Intersection over union, laid out as `intersections`."""
    shared = intersections(first, second)
    union: Floats = np.maximum(areas(first)[:, None] + areas(second) - shared, 1e-12)
    return cast(Floats, shared / union)
