"""An animal's pattern, as local features that need no training."""

import math
import struct
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from trapline_edge.geometry import resize, size_of
from trapline_edge.values import Floats, Pixels

SIDE = 256
"""Each crop is scaled to this many pixels squared, and lengths are shares of it."""
LENGTH = 128
_MOST_MARKS = 500
_LEVELS = 512
_LEANS, _TURNS = (15, 345), (0.65, 1.5)
_REACH = 0.85
_DISTINCT = 0.012
"""The contrast of a mark that is more than noise or a JPEG's blocks."""
_MIDDLE, _PLAIN, _PLAINER = 0.9, 6.0, 0.7
"""A plain middle's contrast, in grey levels and as a share of its surroundings'."""

# As the station's database holds them, so a change needs a migration.
_HEADER = struct.Struct("<Hd")
_MARK = np.dtype(
    [
        ("places", "<f4", 3),
        ("weights", "<f4"),
        ("contrasts", "<f4"),
        ("octaves", "<i4"),
        ("codes", "u1", LENGTH),
    ]
)


@dataclass(frozen=True, eq=False)
class Marks:
    """The strongest first."""

    places: Floats
    """x, y and size."""
    weights: Floats
    """How surely each lies on the animal."""
    contrasts: Floats
    octaves: NDArray[np.int32]
    codes: NDArray[np.uint8]
    grey: NDArray[np.uint8]
    """The scaled crop, as a JPEG."""
    detail: float
    """Under 1 for a crop that had to be enlarged."""

    @cached_property
    def descriptors(self) -> Floats:
        return _unit(self.codes.astype(np.float32))

    def poses(self) -> Floats:
        """Its descriptors as they are, leaning either way, and turned towards and from the lens."""
        grey = self.scaled(SIDE)
        poses = [self.descriptors[None], _describe(grey, self.places, self.octaves, _LEANS)]
        for wider in map(math.sqrt, _TURNS):
            turned = cv2.resize(grey, None, fx=wider, fy=1 / wider, interpolation=cv2.INTER_CUBIC)
            places = self.places * np.array((wider, 1 / wider, 1), np.float32)
            poses.append(_describe(cast(Pixels, turned), places, self.octaves, (0,)))
        return np.concatenate(poses)

    def scaled(self, side: int) -> Pixels:
        """The crop, as `side` pixels squared or fewer."""
        grey, scale = cast(Pixels, cv2.imdecode(self.grey, cv2.IMREAD_GRAYSCALE)), side / SIDE
        return cast(Pixels, cv2.resize(grey, None, None, scale, scale, cv2.INTER_AREA))

    @cached_property
    def stripes(self) -> float:
        """How much each mark's edges run one way: about 0.3 for spots, and 0.5 for a zebra."""
        directions = (self.descriptors**2).reshape(-1, 16, 8).sum(axis=1)
        agreement = np.abs(directions @ np.exp(0.5j * np.pi * np.arange(8)))
        return float(agreement @ self.weights**2 / max(float((self.weights**2).sum()), 1e-9))

    @cached_property
    def pattern(self) -> float:
        """How many distinct marks are on the animal."""
        return float((self.weights**2 * (self.contrasts > _DISTINCT)).sum())

    @cached_property
    def figure(self) -> Floats:
        """At half size, how patterned each place is: the animal's shape, without its marks."""
        grey = cast(Pixels, cv2.imdecode(self.grey, cv2.IMREAD_REDUCED_GRAYSCALE_2))
        detail = grey - cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 2)
        return cast(Floats, cv2.GaussianBlur(np.abs(detail), (0, 0), 2.5))

    @property
    def shape(self) -> float:
        """The crop's width over its height."""
        return float(self.figure.shape[1] / self.figure.shape[0])

    def shares(self) -> Floats:
        """Where each lies, as shares of the crop."""
        return cast(Floats, self.places[:, :2] * (SIDE / 2) / self.figure.shape[::-1])

    def packed(self) -> bytes:
        rows = np.empty(len(self.places), _MARK)
        for name in _MARK.names or ():
            rows[name] = getattr(self, name)
        return _HEADER.pack(len(rows), self.detail) + rows.tobytes() + self.grey.tobytes()

    @classmethod
    def unpacked(cls, content: bytes) -> "Marks":
        count, detail = _HEADER.unpack_from(content)
        rows = np.frombuffer(content, _MARK, count, _HEADER.size)
        grey = np.frombuffer(content, np.uint8, offset=_HEADER.size + rows.nbytes)
        return cls(
            **{name: rows[name].copy() for name in _MARK.names or ()}, grey=grey, detail=detail
        )


def find_marks(pixels: Pixels, mask: Pixels | None = None) -> Marks:
    """Without a `mask`, of any size, the animal is taken to fill the middle of the crop."""
    scale = SIDE / math.sqrt(pixels.shape[0] * pixels.shape[1])
    width, height = (min(max(round(side * scale), 16), 4 * SIDE) for side in size_of(pixels))
    grey = cast(Pixels, cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY))
    if scale < 1:
        grey = resize(grey, (width, height))
    else:
        grey = cast(Pixels, cv2.resize(grey, (width, height), interpolation=cv2.INTER_CUBIC))
    grey = _stretched(grey)
    # Upright, so the copies that SIFT makes for each strong direction are one mark.
    points = list({(each.pt, each.size): each for each in _sift().detect(grey)}.values())
    places = np.array([(*each.pt, each.size) for each in points], np.float32).reshape(-1, 3)
    contrasts = np.array([each.response for each in points], np.float32)
    weights = _on_animal((places[:, :2] / (width, height)).astype(np.float32), mask)
    if mask is None and _is_plain_amid_scenery(grey):
        weights[:] = 0
    kept = np.argsort(-contrasts * weights, kind="stable")
    kept = kept[weights[kept] > 0][:_MOST_MARKS]
    places = (places[kept] / SIDE).astype(np.float32)
    octaves = np.array([each.octave for each in points], np.int32)[kept]
    codes = np.minimum(np.rint(_describe(grey, places, octaves, (0,))[0] * _LEVELS), 255)
    jpeg = cv2.imencode(".jpg", grey, [cv2.IMWRITE_JPEG_QUALITY, 90])[1]
    facts = places, weights[kept], contrasts[kept], octaves, codes.astype(np.uint8)
    return Marks(*facts, jpeg, min(1, 1 / scale))


def _stretched(grey: Pixels) -> Pixels:
    """So that dusk and haze keep their marks; but only so far, or noise would become some."""
    low, high = np.percentile(grey[::4, ::4], (0.5, 99.5))
    gain = min(3.0, 230 / max(high - low, 1))
    if gain <= 1:
        return grey
    return cast(Pixels, np.clip((grey - low) * gain + 12, 0, 255).astype(np.uint8))


def _is_plain_amid_scenery(grey: Pixels) -> bool:
    """Then its marks are leaves and outlines, however many there are."""
    small = cv2.resize(grey, None, None, 0.5, 0.5, cv2.INTER_AREA).astype(np.float32)
    detail = cv2.GaussianBlur(small, (0, 0), 0.7) - cv2.GaussianBlur(small, (0, 0), 3)
    contrast = cv2.GaussianBlur(np.abs(detail), (0, 0), 3).ravel()
    shares = np.indices(small.shape)[::-1].reshape(2, -1).T / small.shape[::-1]
    middle = _on_animal(shares, None) > _MIDDLE
    coat, scenery = np.median(contrast[middle]), np.median(contrast[~middle])
    return bool(coat < min(_PLAIN, _PLAINER * scenery))


def _on_animal(shares: Floats, mask: Pixels | None) -> Floats:
    if mask is None:
        distance = (((shares - (0.5, 0.45)) / 0.5) ** 2).sum(axis=1)
        return cast(Floats, np.exp(-(distance**2)).astype(np.float32))
    soft = cv2.blur(resize(mask.astype(np.float32), (64, 64)), (3, 3))
    columns, rows = np.clip(shares * 64, 0, 63).astype(int).T
    return cast(Floats, soft[rows, columns])


def _describe(
    grey: Pixels, places: Floats, octaves: NDArray[np.int32], angles: tuple[int, ...]
) -> Floats:
    """RootSIFT, for each angle."""
    if not len(places):
        return np.zeros((len(angles), 0, LENGTH), np.float32)
    rows = list(zip((places * SIDE).tolist(), octaves.tolist(), strict=True))
    points = [
        cv2.KeyPoint(x, y, size * _REACH, angle, 0, octave)
        for angle in angles
        for (x, y, size), octave in rows
    ]
    return _unit(np.sqrt(_sift().compute(grey, points)[1])).reshape(len(angles), -1, LENGTH)


def _sift() -> cv2.SIFT:
    # Stripes are edges, which SIFT would mostly throw away.
    return cv2.SIFT.create(0, 3, 0.02, 40, 1.6)


def _unit(rows: Floats) -> Floats:
    return cast(Floats, rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-9))
