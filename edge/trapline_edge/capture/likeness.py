"""Whether two frames show one scene in one light, for cards whose frames have no time."""

from dataclasses import dataclass

import cv2
import numpy as np

from trapline_edge.geometry import resize
from trapline_edge.values import Floats, Pixels

# Medians, so that the animal itself does not count. Neighbours in a real burst stay under both
# limits about 97 times in 100; frames from different cameras differ in texture by 1.1 or more.
_LIGHT_LIMIT = 0.1
_TEXTURE_LIMIT = 0.7


@dataclass(frozen=True)
class Likeness:
    light: Floats
    texture: Floats

    @classmethod
    def of(cls, pixels: Pixels) -> "Likeness":
        banner = pixels.shape[0] // 12  # the camera's own caption is alike in every frame
        small = resize(pixels[banner : pixels.shape[0] - banner], (32, 24))
        light = np.log(cv2.cvtColor(small, cv2.COLOR_RGB2GRAY).astype(np.float32) + 8)
        return cls(light, (light - cv2.blur(light, (5, 5))).astype(np.float32))

    def matches(self, other: "Likeness") -> bool:
        contrast = max(0.002, (_typical(self.texture) + _typical(other.texture)) / 2)
        return (
            _typical(self.light - other.light) <= _LIGHT_LIMIT
            and _typical(self.texture - other.texture) <= _TEXTURE_LIMIT * contrast
        )


def _typical(values: Floats) -> float:
    return float(np.median(np.abs(values)))
