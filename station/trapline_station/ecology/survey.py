"""A survey's figures, each with how far it can be trusted."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field

from trapline_edge.taxonomy import Name
from trapline_edge.values import Kind
from trapline_station.ecology.ledger import Site, Snapshot
from trapline_station.ecology.measures import (
    NIGHT,
    Diversity,
    Integers,
    Mask,
    diversity,
    independent,
    time_before,
)
from trapline_station.records.feed import Day, Words, day_span

_SPECIES_RANKS = ("species", "subspecies", "other")


class Scope(BaseModel):
    camera: Words = None
    first_day: Day = None
    last_day: Day = None
    independence: Annotated[int, Field(ge=0, le=10_080)] = 30
    """Minutes."""
    assume_dates: bool = False
    """Where no effort was journalled, take it that the camera worked throughout its deployment."""


@dataclass(frozen=True)
class Doubts:
    """Shares of the observations behind a figure."""

    unreviewed: float | None
    unnamed: float | None
    """Animals that are not named to species."""
    badly_timed: float | None


@dataclass(frozen=True)
class SpeciesFigures:
    name: str
    kind: str
    scientific_name: str | None
    is_species: bool
    observations: int
    independent_events: int
    rated_events: int
    """Those within known effort, which are all that the rate can count."""
    per_100_trap_nights: float | None
    sites: int
    by_hour: list[int]
    """Independent events whose time is trusted, by the local clock."""
    doubts: Doubts


@dataclass(frozen=True)
class SiteFigures:
    site: str
    camera: str
    place: str | None
    trap_nights: float | None
    independent_events: int
    """Of animals."""
    per_100_trap_nights: float | None
    diversity: Diversity
    doubts: Doubts


@dataclass(frozen=True)
class Survey:
    trap_nights: float | None
    sites_without_effort: int
    independent_events: int
    """Of animals."""
    rated_events: int
    per_100_trap_nights: float | None
    diversity: Diversity
    by_hour: list[int]
    doubts: Doubts
    outside_deployments: int
    """Observations that are in no figure, whatever the scope."""
    species: list[SpeciesFigures]
    sites: list[SiteFigures]


def survey(snapshot: Snapshot, taxa: Mapping[str, Name], scope: Scope) -> Survey:
    records, site_of = snapshot.records, snapshot.site_of
    width, height = len(snapshot.subjects), len(snapshot.sites)
    cell = site_of * width + records.subject
    wanted = np.array([scope.camera in (None, site.camera) for site in snapshot.sites], bool)
    start, end = day_span(scope.first_day, scope.last_day)
    chosen = wanted[site_of]
    if start is not None:
        chosen &= records.timed & (records.start >= start)
    if end is not None:
        chosen &= records.timed & (records.start < end)
    apart = independent(
        2 * cell + records.timed, records.start, records.end, 60 * scope.independence
    )
    counted = chosen & (apart | ~records.timed)  # with no time, each must count as one

    nights = [
        _nights(site, scope) if w else None for site, w in zip(snapshot.sites, wanted, strict=True)
    ]
    known = np.array([bool(each) for each in nights], bool)
    assumed = known & np.array([site.worked is None for site in snapshot.sites], bool)
    total_nights = sum(filter(None, nights)) if any(n is not None for n in nights) else None

    def tally(mask: Mask) -> Integers:
        """By site and subject."""
        return np.bincount(cell[mask], minlength=width * height).reshape(height, width)

    seen, events = tally(chosen), tally(counted)
    unreviewed = seen - tally(chosen & records.reviewed)
    badly_timed = tally(chosen & records.badly_timed)
    rated = np.where(assumed[:, None], events, tally(counted & records.in_effort)) * known[:, None]
    clocked = counted & ~records.badly_timed
    hour = records.subject[clocked] * 24 + records.start[clocked] // 3600 % 24
    hours = np.bincount(hour, minlength=24 * width).reshape(width, 24)
    names = [taxa.get(species or "") for _, species in snapshot.subjects]
    is_animal = np.array([kind == Kind.ANIMAL for kind, _ in snapshot.subjects], bool)
    named_fully = np.array(list(map(is_species, names)), bool)
    doubted = np.stack([seen, unreviewed, seen * (is_animal & ~named_fully), badly_timed])

    by_subject, by_site = doubted.sum(axis=1).T.tolist(), doubted[..., is_animal].sum(axis=2).T
    species = [
        SpeciesFigures(
            name=named or Kind(kind).word,
            kind=Kind(kind).word,
            scientific_name=(name.scientific_name or None) if name else None,
            is_species=bool(named_fully[column]),
            observations=by_subject[column][0],
            independent_events=int(events[:, column].sum()),
            rated_events=int(rated[:, column].sum()),
            per_100_trap_nights=_rate(int(rated[:, column].sum()), total_nights),
            sites=int(np.count_nonzero(seen[:, column])),
            by_hour=hours[column].tolist(),
            doubts=doubts_of(*by_subject[column]),
        )
        for column, ((kind, named), name) in enumerate(zip(snapshot.subjects, names, strict=True))
        if by_subject[column][0]
    ]
    animals, rated_animals = (each[:, is_animal].sum(axis=1).tolist() for each in (events, rated))
    of_species, site_doubts = events[:, named_fully].tolist(), by_site.tolist()
    sites = [
        SiteFigures(
            site=site.label,
            camera=site.camera,
            place=site.deployment.place if site.deployment else None,
            trap_nights=nights[row],
            independent_events=animals[row],
            per_100_trap_nights=_rate(rated_animals[row], nights[row]),
            diversity=diversity(of_species[row]),
            doubts=doubts_of(*site_doubts[row]),
        )
        for row, site in enumerate(snapshot.sites)
        if wanted[row]
    ]
    return Survey(
        trap_nights=total_nights,
        sites_without_effort=sum(each.trap_nights is None for each in sites),
        independent_events=sum(animals),
        rated_events=sum(rated_animals),
        per_100_trap_nights=_rate(sum(rated_animals), total_nights),
        diversity=diversity(events[:, named_fully].sum(axis=0).tolist()),
        by_hour=hours[is_animal].sum(axis=0).tolist(),
        doubts=doubts_of(*by_site.sum(axis=0).tolist()),
        outside_deployments=snapshot.outside,
        species=sorted(species, key=lambda each: (-each.independent_events, each.name)),
        sites=sites,
    )


def is_species(name: Name | None) -> bool:
    """A name that a reviewer typed has no rank, and is taken for a species."""
    return bool(name and name.rank in _SPECIES_RANKS)


def _nights(site: Site, scope: Scope) -> float | None:
    if (effort := site.effort(scope.assume_dates)) is None:
        return None
    if not (scope.first_day or scope.last_day):
        return float((effort[1] - effort[0]).sum()) / NIGHT
    start, end = day_span(scope.first_day, scope.last_day)
    edges = [
        0 if start is None else site.instant(start),
        2**40 if end is None else site.instant(end),
    ]
    return max(0, int(np.diff(time_before(*effort, np.array(edges)))[0])) / NIGHT


def _rate(events: int, nights: float | None) -> float | None:
    return 100 * events / nights if nights else None


def doubts_of(observations: int, *doubted: int) -> Doubts:
    return Doubts(*(count / observations if observations else None for count in doubted))
