"""The tracker's part: it goes on from a person's box for as long as it is sure."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from trapline_edge.geometry import crop, to_box, to_corners
from trapline_edge.pipeline.kalman import Motion, likeness
from trapline_edge.values import Box, Pixels
from trapline_station.clips.steps import Pause

_REACH, _FITS, _RIVAL, _SAME = 0.3, 0.3, 0.7, 0.7
_PATCH, _SEARCH, _LOOKS_ALIKE = 48, 1.0, 0.7


@dataclass(frozen=True)
class Moment:
    found: Sequence[Box]
    """By the localizer."""
    taken: Sequence[Box]
    """By other individuals."""
    pixels: Callable[[], Pixels]


def follow(start: Moment, box: Box, moments: Iterable[Moment]) -> tuple[list[Box], Pause | None]:
    motion, followed = Motion(box, sampled=True), list[Box]()
    known = start, box
    for moment in moments:
        motion.advance()
        fits = likeness([motion.box], moment.found, _REACH)[0]
        best, second = [*sorted(fits.tolist(), reverse=True), 0.0, 0.0][:2]
        if best >= _FITS and second >= _RIVAL * best:
            return followed, "two animals"
        if best >= _FITS:
            known = moment, (box := moment.found[int(fits.argmax())])
        elif alike := _by_looks(crop(known[0].pixels(), known[1], 0, (_PATCH,) * 2), box, moment):
            box = alike
        else:
            return followed, "lost"
        if (likeness([box], moment.taken, 0) > _SAME).any():
            return followed, "taken"
        motion.observe(box)
        followed.append(box)
    return followed, None


def _by_looks(patch: Pixels, last: Box, moment: Moment) -> Box | None:
    """For an animal that the localizer misses. The patch is never the tracker's own guess."""
    sides = np.array(last[2:])
    near = np.maximum(last[:2] - _SEARCH * sides, 0)
    far = np.minimum(last[:2] + (1 + _SEARCH) * sides, 1)
    width, height = np.maximum(np.rint((far - near) / sides * _PATCH), _PATCH).astype(int).tolist()
    around = crop(moment.pixels(), to_box(np.r_[near, far]), 0, (width, height))
    _, best, _, place = cv2.minMaxLoc(cv2.matchTemplate(around, patch, cv2.TM_CCOEFF_NORMED))
    if best < _LOOKS_ALIKE or patch.std(axis=(0, 1)).max() < 1:  # a flat patch matches anything
        return None
    x, y = (near + np.divide(place, (width, height)) * (far - near)).tolist()
    return to_box(np.clip(to_corners([last._replace(x=x, y=y)])[0], 0, 1))
