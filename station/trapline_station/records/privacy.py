"""What is held back unless an admin chooses otherwise: exact positions, and pictures of people."""

import math
from dataclasses import dataclass
from typing import Protocol

_METRES_A_DEGREE = 111_700


class Placed(Protocol):
    @property
    def latitude(self) -> float: ...
    @property
    def longitude(self) -> float: ...


@dataclass(frozen=True)
class Position:
    latitude: float
    longitude: float
    coarsened: bool
    uncertainty_metres: int | None


@dataclass(frozen=True)
class Disclosure:
    grid: float
    """Degrees. A fixed grid, because random noise could be averaged away."""
    exact_positions: bool = False
    people: bool = False

    def position(self, place: Placed) -> Position:
        if self.exact_positions:
            return Position(place.latitude, place.longitude, False, None)
        latitude, longitude = (
            max(-limit, min(round(round(value / self.grid) * self.grid, 6), limit)) + 0.0
            for value, limit in ((place.latitude, 90), (place.longitude, 180))
        )
        # The same for the whole cell, so that it tells nothing of where in it the camera is.
        corner = math.ceil(self.grid / math.sqrt(2) * _METRES_A_DEGREE)
        return Position(latitude, longitude, True, corner)
