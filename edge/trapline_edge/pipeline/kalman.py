"""Following boxes through a video. A Kalman filter says where each should be next."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from trapline_edge.geometry import overlaps, to_box, to_corners
from trapline_edge.values import Box, Floats

# Standard deviations, as shares of the box's size.
_MEASURED, _WANDERS, _SPEEDS_UP, _FIRST_SPEED = 0.06, 0.025, 0.008, 0.1
_SAMPLED = 6.0
"""How much more happens between frames when only a few a second are seen."""
_DRAG = 0.9
"""An animal that is out of sight is more likely to have stopped than to have kept its pace."""
_ROUNDS = ((0.0, 0.3), (0.3, 0.25))
_LEAP = (1.0, 0.2)
"""How far boxes are grown, and the overlap that then makes a match. Only sampled video leaps."""
PATIENCE = 30


class Motion:
    """One box's centre and size, each with its own speed."""

    def __init__(self, box: Box, sampled: bool = False) -> None:
        self._pace = _SAMPLED if sampled else 1.0
        self._state = np.stack([_centred(box), np.zeros(4)], axis=1)
        self._doubt = np.diag([_MEASURED**2, (self._pace * _FIRST_SPEED) ** 2])
        self.missed = 0

    @property
    def box(self) -> Box:
        centre, size = self._state[:2, 0], np.maximum(self._state[2:, 0], 1e-6)
        return Box(*(centre - size / 2).tolist(), *size.tolist())

    def advance(self) -> None:
        # All four share one covariance, since every noise scales with the box.
        step = np.array([[1, 1], [0, _DRAG]])
        self._state = self._state @ step.T
        self._doubt = (
            step @ self._doubt @ step.T + np.diag([_WANDERS, _SPEEDS_UP]) ** 2 * self._pace**2
        )
        self.missed += 1

    def observe(self, box: Box) -> None:
        gain = self._doubt[:, 0] / (self._doubt[0, 0] + _MEASURED**2)
        self._state = self._state + np.outer(_centred(box) - self._state[:, 0], gain)
        self._doubt = self._doubt - np.outer(gain, self._doubt[0])
        self.missed = 0


class Tracker:
    def __init__(self, patience: int = PATIENCE, sampled: bool = False) -> None:
        """A track ends after `patience` frames in a row without its animal."""
        self.motions: dict[int, Motion] = {}
        self._patience, self._sampled, self._begun = patience, sampled, 0

    def step(self, boxes: Sequence[Box]) -> list[int]:
        """The track of each of the next frame's boxes, numbered from 1."""
        self.motions = {n: m for n, m in self.motions.items() if m.missed <= self._patience}
        for motion in self.motions.values():
            motion.advance()
        numbers, owners = list(self.motions), self._match(boxes)
        tracks = []
        for index, box in enumerate(boxes):
            if index in owners:
                tracks.append(numbers[owners[index]])
                self.motions[tracks[-1]].observe(box)
            else:
                self._begun += 1
                tracks.append(self._begun)
                self.motions[self._begun] = Motion(box, self._sampled)
        return tracks

    def _match(self, boxes: Sequence[Box]) -> dict[int, int]:
        expected = [motion.box for motion in self.motions.values()]
        # A track that was just seen has the better claim.
        staleness = np.array([motion.missed - 1 for motion in self.motions.values()])
        claim = 1 / (1 + 0.05 * staleness[:, None])
        owners: dict[int, int] = {}
        for reach, least in (*_ROUNDS, *[_LEAP] * self._sampled):
            fits = likeness(expected, boxes, reach)
            fits = np.where(fits >= least, fits * claim, 0)
            fits[list(owners.values())] = 0
            fits[:, list(owners)] = 0
            while fits.size and fits.max() > 0:
                track, index = divmod(int(fits.argmax()), len(boxes))
                owners[index], fits[track], fits[:, index] = track, 0, 0
        return owners


def likeness(first: Sequence[Box], second: Sequence[Box], reach: float) -> Floats:
    """Overlaps once each side has moved out by `reach` of its box, for animals that jump."""

    def grown(boxes: Sequence[Box]) -> Floats:
        corners = to_corners(boxes)
        sides = corners[:, 2:] - corners[:, :2]
        return cast(Floats, corners + reach * np.hstack([-sides, sides]))

    return overlaps(grown(first), grown(second))


def track_clip(frames: Sequence[Sequence[Box]], patience: int = PATIENCE) -> list[dict[int, Box]]:
    """Each frame's boxes by track, smoothed, with those that a track missed filled in."""
    tracker = Tracker(patience)
    tracked: list[dict[int, Box]] = []
    last_seen: dict[int, int] = {}
    for now, boxes in enumerate(frames):
        tracked.append({number: tracker.motions[number].box for number in tracker.step(boxes)})
        for number, box in tracked[now].items():
            then = last_seen.get(number, now)
            ends = to_corners([tracked[then][number], box])
            for between in range(then + 1, now):
                share = np.float32((between - then) / (now - then))
                tracked[between][number] = to_box(ends[0] + share * (ends[1] - ends[0]))
            last_seen[number] = now
    return tracked


def _centred(box: Box) -> Floats:
    return np.array([box.x + box.width / 2, box.y + box.height / 2, box.width, box.height])
