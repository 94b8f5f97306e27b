"""Estimates of a closed population, each with a 95% interval. All need a resighting."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass

_Z = 1.96


@dataclass(frozen=True)
class Estimate:
    method: str
    animals: int
    low: int
    """Never under the number that were seen."""
    high: int
    margin: int | None = None
    """Of a symmetric interval, before its low end was raised."""


def lincoln_petersen(first: int, second: int, both: int) -> Estimate:
    variance = first * second * (first - both) * (second - both) / both**3
    return _symmetric("Lincoln-Petersen", first * second / both, variance, first + second - both)


def chapman(first: int, second: int, both: int) -> Estimate:
    product = (first + 1) * (second + 1)
    variance = product * (first - both) * (second - both) / ((both + 1) ** 2 * (both + 2))
    return _symmetric("Chapman", product / (both + 1) - 1, variance, first + second - both)


def darroch(counts: Sequence[int], seen: int) -> Estimate:
    """Model Mt, in which each occasion has its own chance of a sighting, by profile likelihood."""

    def likelihood(size: int) -> float:
        ways = math.lgamma(size + 1) - math.lgamma(size - seen + 1)
        return ways + sum(
            share * math.log(share / size) for n in counts for share in (n, size - n) if share
        )

    best = _first_from(seen, lambda size: likelihood(size + 1) <= likelihood(size))
    floor = likelihood(best) - _Z**2 / 2
    low = _first_from(seen, lambda size: size >= best or likelihood(size) >= floor)
    high = _first_from(best, lambda size: likelihood(size + 1) < floor)
    return Estimate("Darroch's Mt", best, low, high)


def _symmetric(method: str, animals: float, variance: float, seen: int) -> Estimate:
    margin = _Z * math.sqrt(variance)
    low = max(seen, round(animals - margin))
    return Estimate(method, round(animals), low, round(animals + margin), round(margin))


def _first_from(start: int, holds: Callable[[int], bool]) -> int:
    """Of something that holds from some number on."""
    reach = 1
    while not holds(start + reach):
        reach *= 2
    return start + bisect_left(range(start, start + reach), True, key=holds)
