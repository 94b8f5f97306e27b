"""A census: who was seen on which occasion, and the estimates for each species and flank."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from trapline_station.census.estimators import Estimate, chapman, darroch, lincoln_petersen
from trapline_station.census.sightings import Occasion, Sighting

_CLOSED_DAYS, _FEW_RESIGHTINGS = 60, 7


@dataclass(frozen=True)
class Group:
    """One species from one side, since two flanks cannot be matched."""

    species: str
    flank: str | None
    captures: list[tuple[int, Sighting]]
    """Each with its occasion, from 0."""

    @property
    def title(self) -> str:
        return f"{self.species}, {self.flank} flank" if self.flank else self.species

    def histories(self) -> dict[str, set[int]]:
        seen = defaultdict(set)
        for occasion, sighting in self.captures:
            seen[str(sighting.individual)].add(occasion)
        return dict(sorted(seen.items()))


@dataclass(frozen=True)
class Population:
    species: str
    flank: str | None
    individuals: int
    by_occasion: list[int]
    resighted: int
    """Individuals that were seen on more than one occasion."""
    estimates: list[Estimate]
    note: str | None


@dataclass(frozen=True)
class Census:
    occasions: list[str]
    sightings: int
    left_out: dict[str, int]
    populations: list[Population]
    warnings: list[str]


def take_census(
    sightings: Sequence[Sighting], occasions: Sequence[Occasion]
) -> tuple[Census, list[Group]]:
    left_out = Counter({"with no time": 0, "of no known individual": 0, "outside the occasions": 0})
    groups: dict[tuple[str, str], Group] = {}
    for each in sightings:
        day = each.time.date() if each.time else None
        within = [n for n, one in enumerate(occasions) if day and one.first <= day <= one.last]
        if not day:
            left_out["with no time"] += 1
        elif not within:
            left_out["outside the occasions"] += 1
        elif not each.individual:
            left_out["of no known individual"] += 1
        else:
            group = groups.setdefault(
                (each.species, each.flank or ""), Group(each.species, each.flank, [])
            )
            group.captures.append((within[0], each))
    ordered = [groups[key] for key in sorted(groups)]
    warnings = []
    if (days := (occasions[-1].last - occasions[0].first).days + 1) > _CLOSED_DAYS:
        warnings.append(
            f"The occasions span {days} days. Births, deaths and moves in that time break the "
            "assumption of a closed population, and mostly make the estimate too high."
        )
    if len(ordered) > len({group.species for group in ordered}):
        warnings.append("Each flank estimates the whole population: do not add them.")
    populations = [_population(group, occasions) for group in ordered]
    return Census(
        list(map(str, occasions)), len(sightings), dict(left_out), populations, warnings
    ), ordered


def _population(group: Group, occasions: Sequence[Occasion]) -> Population:
    histories = list(group.histories().values())
    counts = [sum(n in each for each in histories) for n in range(len(occasions))]
    resighted = sum(len(each) > 1 for each in histories)
    estimates, note = [], None
    if not resighted:
        note = "There is no estimate, because no individual was seen on more than one occasion."
        if sum(map(bool, counts)) == 1:
            note = "There is no estimate, because all its sightings are from one occasion."
    elif len(counts) == 2:
        estimates = [
            method(counts[0], counts[1], resighted) for method in (lincoln_petersen, chapman)
        ]
    else:
        estimates = [darroch(counts, len(histories))]
    if 0 < resighted < _FEW_RESIGHTINGS:
        note = "With so few resightings the estimate is rough"
        note += ", and Chapman's is the less biased." if len(counts) == 2 else "."
    facts = len(histories), counts, resighted, estimates, note
    return Population(group.species, group.flank, *facts)
