"""A small grey copy of a frame, for comparing it with others from the same camera."""

import math
from functools import cached_property, lru_cache
from typing import cast

import cv2
import numpy as np

from trapline_edge.geometry import resize
from trapline_edge.values import NO_FAULT, Box, Fault, Floats, Pixels

SIZE = (160, 120)
_BANNER = slice(10, -10)
"""The rows between the camera's own captions, which are alike in every frame."""

# Medians, so that the animal itself does not count. Neighbours in a real burst stay under both
# limits about 97 times in 100; frames from different cameras differ in texture by 1.1 or more.
_LIGHT_LIMIT = 0.1
_TEXTURE_LIMIT = 0.7
_STIRRED = 6.0
_NOISE_FLOOR = 0.005
_PATCH, _SPOT = (12, 12), (7, 7)
_FEATURELESS, _DARK = 0.008, 16


class View:
    def __init__(self, grey: Pixels) -> None:
        self.grey = grey

    @classmethod
    def of(cls, pixels: Pixels) -> "View":
        return cls(cast(Pixels, cv2.cvtColor(resize(pixels, SIZE), cv2.COLOR_RGB2GRAY)))

    @classmethod
    def of_bgr(cls, pixels: Pixels) -> "View":
        return cls(cast(Pixels, cv2.cvtColor(resize(pixels, SIZE), cv2.COLOR_BGR2GRAY)))

    def light_between_captions(self) -> Floats:
        """Smoothed, and without the rows where a camera prints its clock."""
        return _smooth(self)[_BANNER]

    @cached_property
    def _coarse(self) -> tuple[Floats, Floats, float]:
        light = cast(
            Floats, cv2.resize(_light(self.grey[_BANNER]), (32, 25), interpolation=cv2.INTER_AREA)
        )
        texture = cast(Floats, light - cv2.blur(light, (5, 5)))
        return light, texture, _typical(texture)

    @property
    def fault(self) -> Fault:
        """Whether the picture shows nothing at all, as behind a leaf, mud or a failed flash."""
        light, texture, _ = self._coarse
        if np.abs(texture).mean() > _FEATURELESS and self.grey[_BANNER].max() > _DARK:
            return NO_FAULT
        return Fault.VIEW_BLACK if light.mean() < math.log(_DARK + 8) else Fault.VIEW_BLOCKED

    def same_scene(self, other: "View") -> bool:
        """False once the camera has been knocked, or day has turned to infrared."""
        contrast = max(0.002, (self._coarse[2] + other._coarse[2]) / 2)
        return _typical(self._coarse[1] - other._coarse[1]) <= _TEXTURE_LIMIT * contrast

    def same_moment(self, other: "View") -> bool:
        return _typical(self._coarse[0] - other._coarse[0]) <= _LIGHT_LIMIT and self.same_scene(
            other
        )

    def changes(self, other: "View", boxes: list[Box]) -> list[float]:
        """How much each box differs from `other`, as a multiple of how much the background does."""
        change, noise = self._change(other)
        return [cv2.mean(change[_window(box)])[0] / noise for box in boxes]

    def is_calm(self, other: "View") -> bool:
        """Whether no spot of the smallest animal's size differs much more than the rest."""
        change, noise = self._change(other)
        return float(cv2.blur(change[_BANNER], _SPOT).max()) <= _STIRRED * noise

    def _change(self, other: "View") -> tuple[Floats, float]:
        difference = _smooth(self) - _smooth(other)
        sample = difference[_BANNER][::4, ::4].ravel()
        exposure = np.partition(sample, sample.size // 2)[sample.size // 2]
        calm = sample.size * 3 // 4  # the rest may be the animal
        noise = np.partition(np.abs(sample - exposure), calm)[:calm].mean() + _NOISE_FLOOR
        return np.abs(difference - exposure), float(noise)

    def patch(self, box: Box) -> Floats:
        """The box's pattern, whatever the light: the dot product of two is their correlation."""
        patch = cv2.resize(
            _smooth(self)[_window(box)], _PATCH, interpolation=cv2.INTER_AREA
        ).ravel()
        patch = patch - patch.mean()
        return cast(Floats, patch / max(float(np.linalg.norm(patch)), 1e-6))


def _light(grey: Pixels) -> Floats:
    """Logarithms, so that a change of exposure is the same step everywhere."""
    return np.log(grey.astype(np.float32) + 8)


@lru_cache(maxsize=32)  # enough for a frame's neighbours, without holding a whole burst's
def _smooth(view: View) -> Floats:
    return cast(Floats, cv2.GaussianBlur(_light(view.grey), (0, 0), 0.8))


def _window(box: Box) -> tuple[slice, slice]:
    left, top = min(int(box.x * SIZE[0]), SIZE[0] - 2), min(int(box.y * SIZE[1]), SIZE[1] - 2)
    right = max(left + 2, math.ceil((box.x + box.width) * SIZE[0]))
    return slice(top, max(top + 2, math.ceil((box.y + box.height) * SIZE[1]))), slice(left, right)


def _typical(values: Floats) -> float:
    return float(np.partition(np.abs(values).ravel(), values.size // 2)[values.size // 2])
