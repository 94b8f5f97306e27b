"""Detection histories, as occupancy models take them."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Annotated

import numpy as np
from pydantic import Field

from trapline_edge.errors import TraplineError
from trapline_edge.taxonomy import Name, tidy
from trapline_edge.values import Kind
from trapline_station.ecology.ledger import Snapshot
from trapline_station.ecology.measures import NIGHT, time_before
from trapline_station.ecology.survey import Doubts, Scope, doubts_of, is_species
from trapline_station.records.feed import day_span
from trapline_station.records.seconds import from_clock, in_zone

_MOST_OCCASIONS = 2000


class HistoryScope(Scope):
    species: Annotated[str, Field(min_length=1, max_length=200)]
    occasion_days: Annotated[int, Field(ge=1, le=366)] = 7


@dataclass(frozen=True)
class SiteHistory:
    site: str
    place: str | None
    detected: list[int | None]
    """None where no effort is known, even if the species was seen: absences there are unknown."""
    trap_nights: list[float | None]


@dataclass(frozen=True)
class Histories:
    species: str
    occasions: list[date]
    """Each one's first day."""
    sites: list[SiteHistory]
    doubts: Doubts
    """Badly timed observations are left out."""


def histories(snapshot: Snapshot, taxa: Mapping[str, Name], scope: HistoryScope) -> Histories:
    name = tidy(scope.species)
    labels = [species or Kind(kind).word for kind, species in snapshot.subjects]
    if name not in (*labels, *taxa, *(kind.word for kind in Kind)):
        raise TraplineError(f"no camera or reviewer has named a {scope.species!r}")
    subject = labels.index(name) if name in labels else -1
    sites = [site for site in snapshot.sites if scope.camera in (None, site.camera)]
    efforts = [site.effort(scope.assume_dates) for site in sites]
    days = [
        in_zone(int(moment), site.zone).date()
        for site, effort in zip(sites, efforts, strict=True)
        if effort and len(effort[0])
        for moment in (effort[0][0], effort[1][-1] - 1)
    ]
    first, last = (
        scope.first_day or min(days, default=None),
        scope.last_day or max(days, default=None),
    )
    count = max(0, (last - first).days // scope.occasion_days + 1) if first and last else 0
    if count > _MOST_OCCASIONS:
        raise TraplineError(f"that makes {count:,} occasions, and {_MOST_OCCASIONS:,} is the most")
    start, end = (each or 0 for each in day_span(first, last))
    edges = np.minimum(start + np.arange(count + 1) * scope.occasion_days * NIGHT, max(start, end))
    instants: dict[object, np.ndarray] = {}  # by zone, which most sites share
    rows, seen_in_all, unreviewed, badly_timed = [], 0, 0, 0
    for site, effort in zip(sites, efforts, strict=True):
        records = site.records
        own = records.subject == subject
        seen_in_all += int(own.sum())
        unreviewed += int((own & ~records.reviewed).sum())
        badly_timed += int((own & records.badly_timed).sum())
        seen = np.diff(np.searchsorted(records.start[own & ~records.badly_timed], edges)).tolist()
        nights: list[float | None] = [None] * count
        if effort:
            if site.zone not in instants:
                instants[site.zone] = np.array([site.instant(edge) for edge in edges.tolist()])
            nights = (np.diff(time_before(*effort, instants[site.zone])) / NIGHT).round(3).tolist()
        detected = [int(n > 0) if worked else None for n, worked in zip(seen, nights, strict=True)]
        place = site.deployment.place if site.deployment else None
        rows.append(SiteHistory(site.label, place, detected, nights))
    occasions = [from_clock(edge).date() for edge in edges[:-1].tolist()]
    unnamed = name not in ("person", "vehicle") and not is_species(taxa.get(name))
    doubts = doubts_of(seen_in_all, unreviewed, seen_in_all * unnamed, badly_timed)
    return Histories(name, occasions, rows, doubts)
