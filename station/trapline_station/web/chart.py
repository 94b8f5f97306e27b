"""A map with no tiles, so that it works offline and tells no tile server where the cameras are."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from trapline_station.records.privacy import Position

WIDTH, HEIGHT = 640, 400
_MARGIN = 48
_METRES_A_DEGREE = 111_195
_LEAST_SPAN = 0.005


class Marked(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def state(self) -> str: ...
    @property
    def position(self) -> Position | None: ...


@dataclass(frozen=True)
class Pin:
    x: float
    y: float
    marks: list[Marked]
    """All at one position, as coarsened ones often are."""


@dataclass(frozen=True)
class Chart:
    pins: list[Pin]
    meridians: list[tuple[float, str]]
    parallels: list[tuple[float, str]]
    bar: tuple[float, str]
    coarsened: bool


def draw_chart(marks: Sequence[Marked]) -> Chart | None:
    places = defaultdict(list)
    for mark in marks:
        if mark.position:
            places[mark.position].append(mark)
    if not places:
        return None
    norths, easts = [p.latitude for p in places], [p.longitude for p in places]
    if max(easts) - min(easts) > 180:  # across the date line
        easts = [each % 360 for each in easts]
    north, east = (max(norths) + min(norths)) / 2, (max(easts) + min(easts)) / 2
    squeeze = max(math.cos(math.radians(north)), 0.01)
    coarsened = any(place.coarsened for place in places)
    least = 0.3 if coarsened else _LEAST_SPAN
    scale = min(
        (WIDTH - 2 * _MARGIN) / max((max(easts) - min(easts)) * squeeze, least),
        (HEIGHT - 2 * _MARGIN) / max(max(norths) - min(norths), least),
    )

    def x(longitude: float) -> float:
        return round(WIDTH / 2 + (longitude - east) * squeeze * scale, 1)

    def y(latitude: float) -> float:
        return round(HEIGHT / 2 - (latitude - north) * scale, 1)

    metres = _round_step(WIDTH / 4 / scale * _METRES_A_DEGREE)
    length = f"{metres / 1000:,g} km" if metres >= 1000 else f"{metres:g} m"
    return Chart(
        [Pin(x(e), y(n), at) for e, n, at in zip(easts, norths, places.values(), strict=True)][
            ::-1
        ],
        [
            (x(at), _degrees((at + 180) % 360 - 180, "EW"))
            for at in _lines(east, WIDTH / squeeze / scale)
        ],
        [(y(at), _degrees(at, "NS")) for at in _lines(north, HEIGHT / scale) if abs(at) <= 90],
        (round(metres / _METRES_A_DEGREE * scale, 1), length),
        coarsened,
    )


def _round_step(most: float) -> float:
    power = 10.0 ** math.floor(math.log10(most))
    return max(step * power for step in (1, 2, 5) if step * power <= most * 1.000001)


def _lines(middle: float, span: float) -> list[float]:
    step = _round_step(span / 3)
    first, last = (
        math.ceil((middle - span * 0.45) / step),
        math.floor((middle + span * 0.42) / step),
    )
    return [number * step for number in range(first, last + 1)]


def _degrees(value: float, hemispheres: str) -> str:
    return f"{abs(round(value, 6)):g}° {hemispheres[value < 0]}"
