"""The marks that two views share, checked against each other's places."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from trapline_edge.values import Floats
from trapline_station.identity.marks import LENGTH, SIDE, Marks

Indices = NDArray[np.intp]

_RATIO, _MOST_GROWTH = 0.9, 0.7
_NEAR, _SAME_SPOT = 0.12, 0.01
_SLACK, _STRAIN, _WITNESSES = 0.008, 0.35, 3
_FEWEST_TO_ALIGN = 8
_CORE, _RIM = 0.9, 0.8
_RIGID, _LEVEL = 0.006, math.radians(1)
_MOSTLY, _STOOD_STILL = 0.6, 0.25


@dataclass(frozen=True, eq=False)
class Match:
    ours: Indices
    theirs: Indices
    worth: Floats
    """Of each pair of marks: more where it is close, unlike any other, and on the animal."""
    nearest: Floats
    """For every mark of ours, matched or not, how far it is from the likest of theirs."""

    @property
    def score(self) -> float:
        return float(self.worth.sum())

    def only(self, kept: NDArray[np.bool_]) -> "Match":
        return Match(self.ours[kept], self.theirs[kept], self.worth[kept], self.nearest)


def match(query: Marks, poses: Floats, other: Marks) -> Match:
    """`poses` are the query's, which are worth keeping between calls."""
    if min(len(query.places), len(other.places)) < 2:
        none, far = np.zeros(0, np.intp), np.ones(len(query.places), np.float32)
        return Match(none, none, np.zeros(0, np.float32), far)
    found = _nearest(query, poses, other)
    found = found.only(_agree(query.places[found.ours, :2], other.places[found.theirs, :2]))
    return _within_the_rim(query, other, found.only(~_scenery(query, other, found)))


def pose_change(query: Marks, other: Marks, found: Match) -> float | None:
    """From about 0.1 for one pose to 0.5 for very different ones; None with too few marks."""
    if len(found.ours) < _FEWEST_TO_ALIGN:
        return None
    places = query.places[found.ours, :2], other.places[found.theirs, :2]
    skewed, _ = cv2.estimateAffine2D(*places, ransacReprojThreshold=0.04, maxIters=200)
    rigid, _ = cv2.estimateAffinePartial2D(*places, ransacReprojThreshold=0.03, maxIters=200)
    if skewed is None or rigid is None:
        return None
    longest, shortest = np.linalg.svd(skewed[:, :2])[1]
    foreshortening = min(math.log((longest + 1e-6) / (shortest + 1e-6)), 0.6)
    size, flags = query.figure.shape[::-1], cv2.WARP_INVERSE_MAP
    aligned = cv2.warpAffine(other.figure, rigid * (1, 1, SIDE / 2), size, flags=flags)
    likeness = float(cv2.matchTemplate(aligned, query.figure, cv2.TM_CCOEFF_NORMED)[0, 0])
    return math.pow(1.02 - likeness, 0.6) * math.pow(0.05 + foreshortening, 0.4)


def _nearest(query: Marks, poses: Floats, other: Marks) -> Match:
    products = poses.reshape(-1, LENGTH) @ other.descriptors.T
    cosines = products.reshape(len(poses), len(query.places), -1).max(axis=0)
    ours, theirs = np.arange(len(cosines)), cosines.argmax(axis=1)
    mutual = cosines.max(axis=0)[theirs] == cosines[ours, theirs]
    nearest = _distances(cosines[ours, theirs])
    cosines[ours, theirs] = -1
    rivals = (_distances(cosines.max(axis=1)) + _distances(cosines.max(axis=0))[theirs]) / 2
    lead = 1 - nearest / np.maximum(rivals, 1e-6)
    growth = np.abs(np.log(query.places[:, 2] / other.places[theirs, 2]))
    closeness = np.clip(1.4 - nearest / 0.4, 0.1, 1)
    worth = 4 * lead**2 * closeness * np.sqrt(query.weights * other.weights[theirs])
    kept = mutual & (lead > 1 - _RATIO) & (growth < _MOST_GROWTH)
    return Match(ours, theirs, worth, nearest).only(kept)


def _agree(ours: Floats, theirs: Floats) -> NDArray[np.bool_]:
    """Marks that moved as their neighbours did. A body bends, so no one transform fits it all."""
    places, shifts = (each[:, 0] + 1j * each[:, 1] for each in (ours, theirs - ours))
    apart, strain = (np.abs(each[:, None] - each) for each in (places, shifts))
    witnesses = (apart < _NEAR) & (apart > _SAME_SPOT) & (strain < _SLACK + _STRAIN * apart)
    return np.asarray(witnesses.sum(axis=1) >= _WITNESSES)


def _scenery(query: Marks, other: Marks, found: Match) -> NDArray[np.bool_]:
    """What has not moved at all, around a middle that has changed, is the ground behind."""
    none = np.zeros(len(found.ours), bool)
    if len(found.ours) < _WITNESSES:
        return none
    places = query.places[found.ours, :2], other.places[found.theirs, :2]
    motion, fits = cv2.estimateAffinePartial2D(*places, ransacReprojThreshold=_RIGID, maxIters=50)
    if motion is None or abs(math.atan2(motion[1, 0], motion[0, 0])) > _LEVEL:
        return none
    still, core = fits.ravel() > 0, query.weights > _CORE
    held = np.isin(np.arange(len(core)), found.ours[still])
    inner, outer = (held[part].sum() / max(1, part.sum()) for part in (core, ~core))
    behind = found.worth[still].sum() > _MOSTLY * found.score and inner < min(outer, _STOOD_STILL)
    return ~none if behind else none


def _within_the_rim(query: Marks, other: Marks, found: Match) -> Match:
    """Marks that may be off the animal count for no more than those that are surely on it."""
    inner = np.minimum(query.weights[found.ours], other.weights[found.theirs]) > _RIM
    share = min(1, found.worth[inner].sum() / max(found.worth[~inner].sum(), 1e-9))
    found = replace(found, worth=np.where(inner, found.worth, found.worth * np.float32(share)))
    return found.only(found.worth > 0)


def _distances(cosines: Floats) -> Floats:
    return np.sqrt(np.maximum(2 - 2 * cosines, 0))
