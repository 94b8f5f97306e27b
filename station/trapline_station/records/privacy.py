"""What is held back unless an admin chooses otherwise: exact positions, and pictures of people."""

import math
from dataclasses import dataclass

from trapline_station.records.deployments import Deployment

_METRES_A_DEGREE = 111_700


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

    def position(self, deployment: Deployment) -> Position:
        if self.exact_positions:
            return Position(deployment.latitude, deployment.longitude, False, None)
        latitude, longitude = (
            max(-limit, min(round(round(value / self.grid) * self.grid, 6), limit)) + 0.0
            for value, limit in ((deployment.latitude, 90), (deployment.longitude, 180))
        )
        # The same for the whole cell, so that it tells nothing of where in it the camera is.
        corner = math.ceil(self.grid / math.sqrt(2) * _METRES_A_DEGREE)
        return Position(latitude, longitude, True, corner)
