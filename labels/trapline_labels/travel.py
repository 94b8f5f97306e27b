"""Flanks for free: an animal that walks across the frame faces the way that it goes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from trapline_edge.capture.folder import natural_key
from trapline_edge.values import Box
from trapline_labels.frames import LabelledFrame

_STRIDE = 0.15
"""As a share of its length."""
_LEVEL, _SIDE_ON, _EDGE = 2.0, 0.75, 0.01


def with_travel_labels(frames: Sequence[LabelledFrame]) -> list[LabelledFrame]:
    """A lone animal with no viewpoint gets a side, where the frames around it agree on one."""
    bursts = defaultdict(list)
    for frame in sorted(frames, key=lambda frame: natural_key(frame.path.name)):
        if frame.burst and len(frame.annotations) == len(frame.boxes) == 1:
            bursts[frame.burst].append(frame)
    sides: dict[Path, str] = {}
    for burst in bursts.values():
        boxes = [frame.boxes[0] for frame in burst]
        steps = [_heading(*pair) for pair in pairwise(boxes)]
        for number, (frame, box) in enumerate(zip(burst, boxes, strict=True)):
            around = set(steps[max(0, number - 1) : number + 1])
            if len(around) == 1 and (side := around.pop()) and box.width > _SIDE_ON * box.height:
                sides[frame.path] = side
    return [
        replace(frame, annotations=(replace(frame.annotations[0], viewpoint=sides[frame.path]),))
        if frame.path in sides and not frame.annotations[0].viewpoint
        else frame
        for frame in frames
    ]


def _heading(before: Box, after: Box) -> str | None:
    """By the slower of its two ends, since a box also grows when its animal turns or comes near."""
    ends = [(before.x, after.x), (before.x + before.width, after.x + after.width)]
    moves = [new - old for old, new in ends if _EDGE < (old + new) / 2 < 1 - _EDGE]
    rise = abs(after.y + after.height - before.y - before.height)
    least = max(_STRIDE * max(before.width, after.width), _LEVEL * rise)
    if moves and min(moves) > least:
        return "right"
    return "left" if moves and max(moves) < -least else None
