"""Made-up animals, netted like a giraffe or with a leopard's rosettes, before real scenery."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image
from scipy.spatial import KDTree

_COAT, _CROP = (440, 300), (340, 240)
_INDIVIDUALS, _VIEWS = 25, 4


def made_up(data: Path, netted: bool, hardship: float, seed: int) -> Iterator[tuple[bytes, str]]:
    """JPEGs, each with its individual. A `hardship` of 2 doubles their turning and their blur."""
    rng = np.random.default_rng([seed, netted, int(hardship)])
    scenes = sorted((data / "missouri/images").glob("*/*0001.JPG"))
    for individual in range(_INDIVIDUALS):
        coat = _coat(rng, netted)
        for _ in range(_VIEWS):
            with Image.open(scenes[rng.integers(len(scenes))]) as scene:
                left, top = int(rng.integers(200)), int(rng.integers(40, 200))
                behind = scene.convert("L").resize(_CROP, box=(left, top, left + 400, top + 300))
            grey = _view(rng, coat, np.asarray(behind), hardship).clip(0, 255).astype(np.uint8)
            Image.fromarray(grey).save(file := io.BytesIO(), "JPEG", quality=50)
            yield file.getvalue(), str(individual)


def _coat(rng: np.random.Generator, netted: bool) -> Any:
    def noise(grain: float) -> Any:
        return cv2.GaussianBlur(rng.normal(size=_COAT[::-1]), (0, 0), grain)

    centres = np.zeros((1, 2))
    for place in rng.uniform(0, _COAT, (4000, 2)):
        if np.hypot(*(centres - place).T).min() > (34 if netted else 17) * rng.uniform(0.8, 1.3):
            centres = np.vstack([centres, place])
    places = np.dstack([each + 25 * noise(4) for each in np.indices(_COAT[::-1])[::-1]])
    nearest, second = np.moveaxis(KDTree(centres).query(places, 2)[0], -1, 0)
    if netted:
        return np.where(second - nearest < 6, 210.0, 90.0)
    return np.where((nearest < 7) & (nearest > 3 + 20 * noise(2)), 50.0, 170.0)


def _view(rng: np.random.Generator, coat: Any, behind: Any, hardship: float) -> Any:
    """The coat around an egg, which is turned, tilted, stretched, shaded and blurred."""

    def wrapped(along: Any, turn: float, scale: float, middle: float) -> Any:
        angle = np.arcsin(np.clip(0.9 * along, -1, 1)) + rng.normal(0, turn)
        stretch = cv2.resize(rng.normal(size=(4, 5)), _CROP, interpolation=cv2.INTER_CUBIC)
        return (middle + scale * angle + 4 * hardship * stretch).astype(np.float32)

    y, x = np.indices(_CROP[::-1])
    x = (x - rng.normal(170, 7 * hardship)) / rng.uniform(145 - 30 * hardship, 150)
    y = (y - rng.normal(110, 5 * hardship)) / rng.uniform(72 - 10 * hardship, 80)
    tilt = rng.normal(0, 0.12)
    x, y = x + tilt * y / 2, y - 2 * tilt * x
    maps = wrapped(x, 0.25 * hardship, 125, 220), wrapped(y, 0.1, 90, 150)
    body = cv2.remap(cv2.GaussianBlur(coat, (0, 0), 1), *maps, cv2.INTER_LINEAR, borderValue=130)
    body = body * (1 - 0.25 * y - 0.2 * x * rng.normal()) * rng.uniform(0.4, 1)
    grey = np.where(x**2 + y**2 < 1, body, behind)
    blurred = cv2.GaussianBlur(grey, (0, 0), hardship * rng.uniform(0.5, 1.5))
    return blurred + rng.normal(0, 3.5 * hardship, grey.shape)
