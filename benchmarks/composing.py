"""Real zebras composed into real empty frames, so that every label is known exactly.

The labels are synthetic. Each individual, and each background frame, is in one split alone.
"""

import json
import math
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from trapline_labels.datasets import read_dataset

Image = NDArray[Any]

SIZE = (640, 480)
FRAMES = {"train": 600, "val": 120, "test": 250}
_BACKGROUNDS = ("jura", "caltech-mixed", "nacti-deployment")
_WIDTH = 256
_LAYERS = ("body", "flank", "head", "hind legs")


@dataclass(frozen=True)
class CutOut:
    individual: str
    pixels: Image
    layers: Image
    """A mask for each of `_LAYERS`."""


@dataclass
class Placed:
    individual: str
    layers: Image
    whole: Image
    """Each layer's area before anything hid it."""
    turned_box: list[float]
    clear: bool
    """Sharp, and seen from the side."""


def compose(data: Path, folder: Path) -> None:
    (folder / "images").mkdir(parents=True, exist_ok=True)
    rng, zebras = np.random.default_rng(0), _cut_outs(data)
    names = sorted({each.individual for each in zebras})
    empties = [
        frame.path
        for name in _BACKGROUNDS
        for frame in read_dataset(data / name).frames
        if not frame.annotations
    ]
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for split, places in {"train": (0, 1, 2, 3), "val": (4,), "test": (5, 6)}.items():
        cast = [each for each in zebras if names.index(each.individual) % 7 in places]
        # In runs of twelve, so that a burst is seldom parted.
        scenes = [path for number, path in enumerate(empties) if number // 12 % 7 in places]
        for _ in range(FRAMES[split]):
            pixels, animals = _frame(scenes[rng.integers(len(scenes))], cast, rng)
            name = f"images/{len(images):04}.jpg"
            cv2.imwrite(str(folder / name), pixels, [cv2.IMWRITE_JPEG_QUALITY, 85])
            annotations += [_labels(each) | {"image_id": name} for each in animals]
            facts = {"width": SIZE[0], "height": SIZE[1], "split": split, "seq_id": name}
            images.append({"id": name, "file_name": name} | facts)
    content = {"images": images, "annotations": annotations}
    content["categories"] = [{"id": 1, "name": "zebra"}]
    (folder / "labels.json").write_text(json.dumps(content))


def _cut_outs(data: Path) -> list[CutOut]:
    photographs = defaultdict(list)
    for frame in read_dataset(data / "zebra").frames:
        photographs[str(frame.annotations[0].individual)].append(frame.path)
    found = (_cut_out(name, path) for name, paths in photographs.items() for path in paths)
    return [each for each in found if each]


def _cut_out(individual: str, path: Path) -> CutOut | None:
    """A coat is less yellow than grass. None where the outcome is not shaped like a zebra."""
    pixels = _read(path)
    pixels = _shrunk(pixels, _WIDTH / pixels.shape[1])
    yellow = cv2.GaussianBlur(cv2.cvtColor(pixels, cv2.COLOR_BGR2Lab)[..., 2], (0, 0), 1)
    coat = cv2.threshold(yellow, 0, 1, cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU)[1]
    coat = _largest(cv2.morphologyEx(coat, cv2.MORPH_CLOSE, _disc(5)))
    outlines = cv2.findContours(coat, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    body = cv2.fillPoly(coat, outlines, (1,))
    x, y, width, height = cv2.boundingRect(body)
    body, pixels = body[y : y + height, x : x + width], pixels[y : y + height, x : x + width]
    trunk = body * (np.arange(width) > 0.27 * width)  # from the shoulder back
    flank = _largest(cv2.morphologyEx(trunk, cv2.MORPH_OPEN, _disc(int(0.25 * height) | 1)))
    whole = 0.8 * _WIDTH < width < 0.99 * _WIDTH and 1.05 < width / height < 1.6
    if not (whole and 0.33 < body.mean() < 0.52 and 0.45 < flank.sum() / body.sum() < 0.75):
        return None
    _, top, _, depth = cv2.boundingRect(flank)
    head, legs = body.copy(), body.copy()
    head[:, int(0.18 * width) :] = legs[:, : int(0.6 * width)] = legs[: top + depth] = 0
    return CutOut(
        individual, pixels, np.dstack([body, flank, _largest(head), legs]) * np.uint8(255)
    )


def _frame(background: Path, cast: list[CutOut], rng: Generator) -> tuple[Image, list[Placed]]:
    scene = cv2.resize(_read(background), SIZE, interpolation=cv2.INTER_AREA)
    while True:
        pixels, animals = scene.astype(np.float32), list[Placed]()
        for _ in range(rng.choice([1, 2, 3], p=[0.4, 0.35, 0.25])):
            animal, paint = _place(cast[rng.integers(len(cast))], scene, rng)
            _cover(pixels, paint, animal.layers[..., 0], animals)
            animals.append(animal)
            if rng.random() < 0.2 and (flank := cv2.boundingRect(animal.layers[..., 1].copy()))[2]:
                # Some other part of the scene stands in front of it, as a bush would.
                centre = np.add(flank[:2], np.multiply(flank[2:], rng.uniform(0.25, 0.75, 2)))
                bush = np.zeros(SIZE[::-1], np.uint8)
                sides = np.multiply(flank[2:], rng.uniform(0.6, 1.2, 2))
                cv2.ellipse(
                    bush, (centre.tolist(), sides.tolist(), rng.uniform(0, 180)), (255,), -1
                )
                _cover(pixels, np.roll(scene, rng.integers(100, 500), axis=1), bush, animals)
        if all(_visible(each)[0] > 0.4 for each in animals):
            return pixels.clip(0, 255).astype(np.uint8), animals


def _place(zebra: CutOut, scene: Image, rng: Generator) -> tuple[Placed, Image]:
    height, width = zebra.pixels.shape[:2]
    scale = rng.uniform(100, 330) / width
    squash = rng.uniform(0.3, 0.45) if rng.random() < 0.12 else 1.0
    blur = rng.uniform(4, 7) * scale if rng.random() < 0.12 else 0.0
    degrees = rng.uniform(-180, 180) if rng.random() < 0.4 else rng.uniform(-12, 12)
    centre = np.multiply(SIZE, rng.uniform(0.12, 0.88, 2))
    turning = cv2.getRotationMatrix2D((0, 0), -degrees, 1)[:, :2]
    linear = turning * (scale * squash * rng.choice([1, -1]), scale)
    matrix = np.c_[linear, centre - linear @ (width / 2, height / 2)]
    paint = cv2.GaussianBlur(zebra.pixels, (0, 0), max(0.3, 0.45 / scale, blur / scale))
    paint = cv2.warpAffine(paint, matrix, SIZE, borderMode=cv2.BORDER_REPLICATE).astype(np.float32)
    if np.ptp(scene[::8, ::8], axis=2).mean() < 4:  # infrared
        paint[:] = paint.mean(axis=2, keepdims=True)
    paint *= np.clip(scene.mean() / 110, 0.5, 1.2) * rng.uniform(0.8, 1.2)
    whole = zebra.layers.sum(axis=(0, 1)) / 255 * scale**2 * squash
    turned_box = [*centre.tolist(), width * scale * squash, height * scale, degrees]
    layers = cv2.warpAffine(zebra.layers, matrix, SIZE)
    return Placed(zebra.individual, layers, whole, turned_box, squash == 1 and not blur), paint


def _cover(pixels: Image, paint: Image, cover: Image, behind: list[Placed]) -> None:
    soft = cv2.GaussianBlur(np.ascontiguousarray(cover), (0, 0), 0.8)[..., None] / np.float32(255)
    pixels += soft * (paint - pixels)
    for each in behind:
        each.layers[cover > 127] = 0


def _labels(animal: Placed) -> dict[str, Any]:
    masks = [(animal.layers[..., each] > 127).astype(np.uint8) for each in range(len(_LAYERS))]
    (x, y, width, height), flank, *parts = map(cv2.boundingRect, masks)
    seen = _visible(animal)
    off_centre = np.abs(np.divide((x + width / 2, y + height / 2), SIZE) - 0.5).max()
    large = width * height > 0.05 * math.prod(SIZE)
    outlines = cv2.findContours(masks[0], cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    labels = {
        "category_id": 1,
        "bbox": [x, y, width, height],
        "individual": animal.individual,
        "interest": bool(large and off_centre < 0.27 and animal.clear and seen[0] > 0.75),
        "turned_box": animal.turned_box,
        "segmentation": [(each.ravel() + 0.5).tolist() for each in outlines if len(each) > 2],
        "parts": [
            {"name": name, "bbox": box}
            for name, box, share in zip(_LAYERS[2:], parts, seen[2:], strict=True)
            if share > 0.5 and min(box[2:]) > 3
        ],
    }
    if animal.clear and seen[1] > 0.9:
        return labels | {"census": True, "census_region": flank}
    # Between the two, people would not agree either.
    return labels | ({"census": False} if not animal.clear or seen[1] < 0.7 else {})


def _visible(animal: Placed) -> Image:
    return np.asarray(np.divide(cv2.sumElems(animal.layers), 255 * np.maximum(animal.whole, 1)))


def _read(path: Path) -> Image:
    return np.asarray(cv2.imread(str(path)))


def _shrunk(pixels: Image, scale: float) -> Image:
    return cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def _disc(side: int) -> Image:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))


def _largest(mask: Image) -> Image:
    count, labels, facts, _ = cv2.connectedComponentsWithStats(mask)
    return (
        (labels == 1 + facts[1:, cv2.CC_STAT_AREA].argmax()).astype(np.uint8) if count > 1 else mask
    )
