"""What each head's scores mean. Training and evaluation read them through the same code."""

from dataclasses import replace
from typing import cast

import numpy as np

from trapline_edge.bundle.manifest import MASK_STRIDE, HeadFacts
from trapline_edge.embeddings import Embedding
from trapline_edge.geometry import Size, resize, to_box, to_corners, window
from trapline_edge.values import Anatomy, Box, Detection, Floats, Mask, Pixels, Turn
from trapline_edge.viewpoints import SIDES, VIEWPOINTS, Viewpoint, side_of

_FLANKS = np.array([[side_of(each) == side for side in SIDES] for each in VIEWPOINTS], np.float32)
_THINNEST = 0.05


def with_answer(animal: Detection, facts: HeadFacts, scores: Floats) -> Detection:
    anatomy, seen = animal.anatomy or Anatomy(), window(animal.box, facts.margin)
    match facts.head:
        case "viewpoint":
            return replace(animal, viewpoint=read_viewpoint(facts, scores))
        case "aoi":
            anatomy = replace(anatomy, of_interest=bool(scores[0] >= facts.threshold))
        case "census":
            passes = bool(scores[0] >= facts.threshold)
            anatomy = replace(anatomy, census=passes, census_score=round(float(scores[0]), 3))
        case "region":
            anatomy = replace(anatomy, region=read_region(facts, scores, animal.box))
        case "orientation":
            anatomy = replace(anatomy, turn=read_turn(scores, seen))
        case "mask":
            anatomy = replace(anatomy, mask=_read_mask(facts, scores, animal.box, seen))
        case "embedder":
            embedding = Embedding(facts.space or 0, facts.threshold, scores)
            anatomy = replace(anatomy, embedding=embedding.packed().hex())
    return replace(animal, anatomy=anatomy)


def side_scores(scores: Floats) -> Floats:
    """How likely the left and the right flank are, from any yaw that shows it."""
    return scores @ _FLANKS


def read_viewpoint(facts: HeadFacts, scores: Floats) -> Viewpoint | None:
    if not facts.sides_only and scores.max() >= facts.threshold:
        return VIEWPOINTS[int(scores.argmax())]
    sides = side_scores(scores)
    return SIDES[int(sides.argmax())] if sides.max() >= facts.threshold else None


def read_region(facts: HeadFacts, scores: Floats, box: Box) -> Box:
    """The scores are how far in from each edge of the crop the region begins."""
    inset = scores - np.float32(facts.slack)
    near = np.minimum(inset[:2], 1 - _THINNEST)
    corners = _on_frame(
        np.r_[near, np.maximum(1 - inset[2:], near + _THINNEST)], window(box, facts.margin)
    )
    limits = to_corners([box])[0]
    inside = to_box(np.clip(corners, np.tile(limits[:2], 2), np.tile(limits[2:], 2)))
    return inside if inside.width * inside.height > 0 else box


def read_turn(scores: Floats, seen: Box) -> Turn:
    return Turn(*_on_frame(scores, seen).tolist())


def paint_mask(mask: Mask, size: Size) -> Pixels:
    """Over its box, at any size: 1 on the animal and 0 elsewhere."""
    cells = np.array([[cell == "1" for cell in row] for row in mask.rows], np.uint8)
    return (resize(cells * np.uint8(255), size) > 127).astype(np.uint8)


def _read_mask(facts: HeadFacts, scores: Floats, box: Box, seen: Box) -> Mask:
    """Whatever lies outside its own box is another animal."""
    cells = scores.reshape(-1, facts.input_sizes[0][0] // MASK_STRIDE)
    ys, xs = ((np.arange(count) + 0.5) / count for count in cells.shape)
    (left, top), (right, bottom) = (to_corners([box]).reshape(2, 2) - seen[:2]) / seen[2:]
    on = (cells >= facts.threshold) & np.outer(
        (top < ys) & (ys < bottom), (left < xs) & (xs < right)
    )
    return Mask(seen, tuple("".join(np.where(row, "1", "0")) for row in on))


def _on_frame(points: Floats, seen: Box) -> Floats:
    return cast(Floats, (points.reshape(-1, 2) * seen[2:] + seen[:2]).ravel())
