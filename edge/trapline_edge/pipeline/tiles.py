"""Very large frames, a tile at a time, with each animal counted once."""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from trapline_edge.geometry import Size, areas, intersections, size_of
from trapline_edge.values import Floats, Kind, Pixels

Found = tuple[Floats, Floats]
"""Corners as shares, and a score for each kind."""
Tile = tuple[int, int, int, int]
"""Left, top, right and bottom, in pixels."""

_OVERLAP = 0.25
_AT_EDGE = 0.02
_PIECE_OF_WHOLE, _SAME_ANIMAL = 0.6, 0.2


def nothing_found() -> Found:
    return np.zeros((0, 4), np.float32), np.zeros((0, len(Kind)), np.float32)


def lay_tiles(frame: Size, side: int) -> list[Tile]:
    """A grid that reaches every border, and a second that is shifted by half a tile."""
    width, height = (min(side, extent) for extent in frame)
    step = round(side * (1 - _OVERLAP))
    lasts = frame[0] - width, frame[1] - height
    grid = product(*([*range(0, last, step), last] for last in lasts))
    shifted = product(*(range(side // 2, last, step) or [last // 2] for last in lasts))
    return [(x, y, x + width, y + height) for x, y in dict.fromkeys([*grid, *shifted])]


def search_tiles(pixels: Pixels, side: int, find: Callable[[Pixels], Found]) -> Found:
    """What `find` gives for each tile, on the frame. Boxes that are whole may still repeat."""
    frame = np.array(size_of(pixels) * 2, np.float32)
    placed, scored, severed = [], [], []
    for left, top, right, bottom in lay_tiles(size_of(pixels), side):
        corners, scores = find(pixels[top:bottom, left:right])
        seams = np.array([left, top, right, bottom]) != frame * (0, 0, 1, 1)
        severed.append(((np.abs(corners - (0, 0, 1, 1)) < _AT_EDGE) & seams).any(axis=1))
        placed.append((corners * ((right - left, bottom - top) * 2) + (left, top) * 2) / frame)
        scored.append(scores)
    corners, scores = np.vstack(placed).astype(np.float32), np.vstack(scored)
    cut = np.concatenate(severed)
    whole, pieces, piece_scores = corners[~cut], corners[cut], scores[cut]
    # A piece matters only where no tile holds its animal whole, and about as surely.
    inside = intersections(pieces, whole) > _PIECE_OF_WHOLE * areas(pieces)[:, None]
    surely = scores[~cut].max(axis=1) >= piece_scores.max(axis=1, keepdims=True) / 2
    alone = ~(inside & surely).any(axis=1)
    joined = _joined(list(zip(pieces[alone], piece_scores[alone], strict=True)))
    return (
        np.vstack([whole, *(box for box, _ in joined)]),
        np.vstack([scores[~cut], *(row for _, row in joined)]),
    )


def _joined(pieces: Sequence[tuple[Floats, Floats]]) -> list[tuple[Floats, Floats]]:
    """Pieces that share ground, as one box around them with their best scores."""
    groups: list[tuple[Floats, Floats]] = []
    for box, scores in pieces:
        while groups:
            others = np.array([each for each, _ in groups])
            shares = intersections(box[None], others)[0] / np.minimum(
                areas(others), areas(box[None])
            )
            if shares.max() <= _SAME_ANIMAL:
                break
            other, its_scores = groups.pop(int(shares.argmax()))
            box = np.r_[np.minimum(box[:2], other[:2]), np.maximum(box[2:], other[2:])]
            scores = np.maximum(scores, its_scores)
        groups.append((box, scores))
    return groups
