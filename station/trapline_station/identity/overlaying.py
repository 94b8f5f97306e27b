"""One coat bent onto another where their marks match, to see how exactly the two then agree.

Strangers' stripes can be laid roughly over each other, but their forks and ends cannot.
"""

from collections.abc import Sequence
from typing import cast

import cv2
import numpy as np
from scipy.linalg.lapack import sposv

from trapline_edge.values import Floats
from trapline_station.identity.marks import Marks
from trapline_station.identity.matching import Match

_SIDE = 160
"""Each crop is scaled to this many pixels squared."""
_CELL, _KNOT_GAP = 8, 28
_GRAIN, _FAINT = 2.5, 10.0
_SEED_STIFFNESS, _SEED_SLACK = (0.016, 0.008, 0.004, 0.002), 4.0
_ROUNDS, _STIFFNESS, _STRIDE, _UNRELATED = 5, 1e-4, 1.5, 0.3
_DAMPING = 1e-4
_FEWEST_MARKS, _BEST_CELLS = 3, 12
_ON_ANIMAL = 0.3


class Overlay:
    """Other views are bent onto this one, by a cubic B-spline through a lattice of knots."""

    def __init__(self, query: Marks) -> None:
        self._query, texture = query, _texture(query)
        self._cells = columns, rows = tuple(max(1, side // _CELL) for side in texture.shape[1::-1])
        self._size = columns * _CELL, rows * _CELL
        self._spans = [max(1, round(side / _KNOT_GAP)) for side in self._size]
        self._pattern, x, y, _ = _planes(texture[: self._size[1], : self._size[0]])
        self._by_pixel = [self._spline(np.arange(self._size[axis]), axis) for axis in (0, 1)]
        centres = _lattice(*(np.arange(count) * _CELL + (_CELL - 1) / 2 for count in self._cells))
        self._by_cell = self._surface(centres)
        gaps = zip(self._size, self._spans, strict=True)
        self._at_rest = _lattice(*(np.arange(-1, n + 2) * side / n for side, n in gaps))
        self._bending = _bending(*(spans + 3 for spans in self._spans))
        self._damping = _DAMPING * np.eye(len(self._at_rest), dtype=np.float32)
        self._strength = self._means(self._pattern**2)
        xx, xy, yy = (self._wide_means(each) for each in (x * x, x * y, y * y))
        # Where all edges run one way, agreement says less.
        one_way = np.minimum(np.hypot(xx - yy, 2 * xy) / (xx + yy + 1e-6), 1)
        self._allowance = 2 + 0.75 * np.log(1.02 - one_way)
        marked = query.places[query.weights > _ON_ANIMAL, :2] * _SIDE
        self._on_animal = (np.abs(centres[:, None] - marked) < _CELL).all(axis=2).any(axis=1)

    def fit(self, other: Marks, found: Match) -> float | None:
        """Of the part that agrees best: about 3 for a rough fit, and over 4 for an exact one."""
        if len(found.ours) < _FEWEST_MARKS:
            return None
        ends = self._query.places[found.ours, :2], other.places[found.theirs, :2]
        knots = self._seed(ends[0] * _SIDE, ends[1] * _SIDE, np.sqrt(found.worth))
        texture, ours = _texture(other), self._pattern
        for _ in range(_ROUNDS):
            knots = knots + _STRIDE * self._step(self._bent(texture, knots), knots)
        theirs = self._bent(texture, knots)[0]
        both, own, others = map(self._wide_means, (ours * theirs, ours**2, theirs**2))
        alike = np.minimum(both / (np.sqrt(np.abs(own * others)) + 0.003), 1)
        fits = (self._allowance - np.log(1.015 - alike)).ravel() * self._on_animal
        return float(np.sort(fits)[-_BEST_CELLS:].mean())

    def _seed(self, ours: Floats, theirs: Floats, worth: Floats) -> Floats:
        """Where each knot goes, to carry our marks to theirs. Odd ones lose their say."""
        follows, say = self._surface(ours), (worth := worth / worth.mean())
        for stiffness in _SEED_STIFFNESS:
            shifted = self._at_rest + say @ (theirs - ours) / say.sum()
            pulls = follows.T * say
            system = pulls @ follows + stiffness * self._bending + self._damping
            knots = shifted + _solve(system, pulls @ (theirs - follows @ shifted))
            misses = ((follows @ knots - theirs) ** 2).sum(axis=1)
            say = worth / (1 + misses / _SEED_SLACK**2) ** 2 + 1e-6
        return cast(Floats, knots)

    def _step(self, bent: Sequence[Floats], knots: Floats) -> Floats:
        """Of Lucas-Kanade, in which each cell pulls as far as it agrees already."""
        (theirs, x, y, _), ours, means = bent, self._pattern, self._means
        alike = means(ours * theirs) / (np.sqrt(self._strength * means(theirs * theirs)) + 0.03)
        say = np.maximum((alike + cv2.blur(alike, (3, 3))) / 2 - _UNRELATED, 0) / (1 - _UNRELATED)
        error, stiff = ours - theirs, _STIFFNESS * self._bending
        cells = say * np.array([*map(means, (x * x, x * y, y * y, x * error, y * error))])
        xx, xy, yy = self._by_cell.T * cells[:3].reshape(3, 1, -1) @ self._by_cell
        held = stiff + self._damping
        pull = cells[3:].reshape(2, -1) @ self._by_cell - knots.T @ stiff
        return _solve(np.block([[xx + held, xy], [xy, yy + held]]), pull.ravel()).reshape(2, -1).T

    def _bent(self, texture: Floats, knots: Floats) -> Sequence[Floats]:
        across, down = self._by_pixel
        x, y = down @ knots.T.reshape(2, down.shape[1], -1) @ across.T
        return _planes(cv2.remap(texture, x, y, cv2.INTER_LINEAR))

    def _spline(self, places: np.ndarray, axis: int) -> Floats:
        """How much each place along one axis follows each knot."""
        spans = self._spans[axis]
        apart = np.abs(places[:, None] / self._size[axis] * spans - np.arange(-1, spans + 2))
        shares = (np.maximum(2 - apart, 0) ** 3 - 4 * np.maximum(1 - apart, 0) ** 3) / 6
        return cast(Floats, shares.astype(np.float32))

    def _surface(self, places: Floats) -> Floats:
        across, down = (self._spline(places[:, axis], axis) for axis in (0, 1))
        return (down[:, :, None] * across[:, None]).reshape(len(places), -1)

    def _means(self, plane: Floats) -> Floats:
        return cast(Floats, cv2.resize(plane, self._cells, interpolation=cv2.INTER_AREA))

    def _wide_means(self, plane: Floats) -> Floats:
        return cast(Floats, cv2.blur(self._means(plane), (2, 2)))


def _texture(marks: Marks) -> Floats:
    """Its pattern without the light on it, and that pattern's slopes across and down."""
    grey = marks.scaled(_SIDE).astype(np.float32)
    detail = grey - cv2.GaussianBlur(grey, (0, 0), _GRAIN)
    pattern = detail / np.sqrt(cv2.GaussianBlur(detail**2, (0, 0), _GRAIN) + _FAINT**2)
    slopes = (cv2.Sobel(pattern, -1, *way, ksize=1, scale=0.5) for way in ((1, 0), (0, 1)))
    return cast(Floats, cv2.merge([pattern, *slopes, pattern]))  # four planes are remapped faster


def _planes(texture: np.ndarray) -> Sequence[Floats]:
    return cast(Sequence[Floats], cv2.split(texture))


def _lattice(*lines: np.ndarray) -> Floats:
    return np.stack(np.meshgrid(*lines), axis=-1).reshape(-1, 2).astype(np.float32)


def _bending(columns: int, rows: int) -> Floats:
    """The thin plate's energy, in terms of the knots."""
    across, down = ([np.diff(np.eye(count), n, 0) for n in range(3)] for count in (columns, rows))
    terms = (np.kron(down[n].T @ down[n], across[2 - n].T @ across[2 - n]) for n in (0, 1, 1, 2))
    return cast(Floats, np.asarray(sum(terms), np.float32))


def _solve(system: Floats, pulls: Floats) -> Floats:
    _, moves, failed = sposv(system, pulls)
    return np.zeros_like(pulls) if failed else cast(Floats, moves)
