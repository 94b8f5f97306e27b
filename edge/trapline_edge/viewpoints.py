"""Which side of an animal the camera sees. One that faces the picture's left shows its left."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal, get_args

Viewpoint = Literal[
    "left",
    "front-left",
    "front",
    "front-right",
    "right",
    "back-right",
    "back",
    "back-left",
    "top",
    "bottom",
]
VIEWPOINTS: tuple[Viewpoint, ...] = get_args(Viewpoint)
"""The yaws come first, in order around the animal."""
YAWS = 8
SIDES: tuple[Viewpoint, ...] = ("left", "right")

_AGREED = 2 / 3


def side_of(viewpoint: str | None) -> Viewpoint | None:
    return next((side for side in SIDES if viewpoint and viewpoint.endswith(side)), None)


def mirrored(viewpoint: Viewpoint) -> Viewpoint:
    number = VIEWPOINTS.index(viewpoint)
    return VIEWPOINTS[(4 - number) % YAWS] if number < YAWS else viewpoint


def neighbours(viewpoint: Viewpoint) -> tuple[Viewpoint, ...]:
    """Those 45° to either side."""
    number = VIEWPOINTS.index(viewpoint)
    return tuple(VIEWPOINTS[(number + step) % YAWS] for step in (-1, 1) if number < YAWS)


def agreed(viewpoints: Iterable[Viewpoint | None]) -> Viewpoint | None:
    """What two in three of those that are known say, or failing that the side that they do."""
    known = [each for each in viewpoints if each]
    for votes in (Counter(known), Counter(map(side_of, known))):
        for winner, count in votes.most_common(1):
            if count >= _AGREED * len(known):
                return winner
    return None
