"""Individuals, their sightings and people's decisions, as they are shown."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, and_, func, select

from trapline_edge.telemetry.messages import event_id
from trapline_station.census.sightings import Sighting
from trapline_station.database.tables import (
    decisions,
    deployments,
    events,
    individuals,
    observations,
    photographs,
    sightings,
)
from trapline_station.identity.roster import label
from trapline_station.records.changes import NotFoundError
from trapline_station.records.privacy import Disclosure, Position
from trapline_station.records.seconds import from_clock, in_zone

NO_ANIMAL, WITHDRAWN = "its event shows no animal", "withdrawn"

_TIME = func.coalesce(observations.c.local_time, photographs.c.local_time)
_JOINED = sightings.outerjoin(photographs).outerjoin(
    observations, and_(observations.c.event == sightings.c.event, observations.c.ordinal == 0)
)


@dataclass(frozen=True)
class SightingView:
    id: int
    individual: int | None
    species: str | None
    flank: str | None
    time: datetime | None
    """As its clock showed it, after any correction."""
    camera: str | None
    event_id: str | None
    photograph: str | None
    position: Position | None
    unidentified: str | None
    """Why, if it is."""


@dataclass(frozen=True)
class IndividualView:
    id: int
    label: str
    name: str | None
    species: str | None
    sightings: int
    first_seen: datetime | None
    last_seen: datetime | None
    portrait: int
    """One of its sightings."""


@dataclass(frozen=True)
class DecisionView:
    id: int
    verdict: str
    first: list[int]
    second: list[int]
    firm: bool
    author: str
    made: datetime
    undone: datetime | None
    undone_by: str | None


def list_sightings(
    connection: Connection,
    disclosure: Disclosure,
    *where: ColumnElement[bool],
    limit: int | None = None,
) -> list[SightingView]:
    """The latest to arrive first."""
    place = (
        func.coalesce(*(t.c[n] for t in (deployments, photographs))).label(n)
        for n in ("latitude", "longitude")
    )
    query = select(
        *sightings.c["id", "individual", "species", "flank", "flaw"],
        *events.c["camera", "epoch", "sequence"],
        *(photographs.c.name, observations.c.badly_timed, _TIME.label("time"), *place),
    ).select_from(
        _JOINED.outerjoin(events, events.c.id == sightings.c.event).outerjoin(
            deployments, deployments.c.id == observations.c.deployment
        )
    )
    return [
        SightingView(
            row.id,
            row.individual,
            row.species,
            row.flank,
            None if row.time is None or row.badly_timed else from_clock(row.time),
            row.camera,
            row.camera and event_id(row.camera, row.epoch, row.sequence),
            row.name,
            None if row.latitude is None else disclosure.position(row),
            row.flaw,
        )
        for row in connection.execute(
            query.where(*where).order_by(sightings.c.id.desc()).limit(limit)
        )
    ]


def list_individuals(connection: Connection, number: int | None = None) -> list[IndividualView]:
    chosen = sightings.c.individual == number if number else sightings.c.individual.is_not(None)
    groups = sightings.c["individual", "species"]
    figures = func.count(), func.min(_TIME), func.max(_TIME), func.min(sightings.c.id)
    query = select(*groups, *figures).select_from(_JOINED).where(chosen).group_by(*groups)
    parts = defaultdict(list)
    for row in connection.execute(query.order_by(sightings.c.individual)):
        parts[row.individual].append(row)
    if number and not parts:
        raise NotFoundError(f"there is no individual {number}")
    named = select(individuals).where(individuals.c.name.is_not(None))
    names = {row.id: row.name for row in connection.execute(named)}
    return [_individual(each, names.get(each), rows) for each, rows in parts.items()]


def successor(connection: Connection, number: int) -> int | None:
    """The individual that one which is no more was merged into."""
    query = select(sightings.c.history).where(
        sightings.c.individual.is_not(None), sightings.c.history.contains(str(number))
    )
    histories = (each for each in map(json.loads, connection.scalars(query)) if number in each)
    return next((to for to, _ in Counter(each[-1] for each in histories).most_common(1)), None)


def list_decisions(
    connection: Connection, limit: int, about: Collection[int] | None = None
) -> list[DecisionView]:
    """The latest first."""
    listed: list[DecisionView] = []
    for row in connection.execute(select(decisions).order_by(decisions.c.id.desc())):
        said = json.loads(row.content)
        if about is None or not {*said["first"], *said["second"]}.isdisjoint(about):
            facts = said["verdict"], said["first"], said["second"], said["firm"], row.author
            undone = row.undone and in_zone(row.undone)
            listed.append(DecisionView(row.id, *facts, in_zone(row.made), undone, row.undone_by))
        if len(listed) == limit:
            break
    return listed


def census_sightings(connection: Connection) -> list[Sighting]:
    """Each has its individual's species, and its flank where that is not in doubt."""
    real = (sightings.c.flaw.is_distinct_from(each) for each in (NO_ANIMAL, WITHDRAWN))
    found = list_sightings(connection, Disclosure(1), *real)
    species = {each.id: each.species for each in list_individuals(connection)}
    flanks = _flanks(connection)

    def sighting(each: SightingView) -> Sighting:
        if not each.individual:
            return Sighting(None, each.species or "animal", each.flank, each.time, each.camera)
        flank = flanks.get(each.individual, each.flank)
        name = species[each.individual] or "animal"
        return Sighting(label(each.individual), name, flank, each.time, each.camera)

    return list(map(sighting, reversed(found)))


def _flanks(connection: Connection) -> dict[int, str]:
    """For individuals that are known from one side, since marks match only on one."""
    groups = sightings.c["individual", "flank", "guessed"]
    query = select(*groups, func.count()).where(sightings.c.flank.is_not(None)).group_by(*groups)
    stated, guessed = defaultdict(set), defaultdict[int, Counter[str]](Counter)
    for row in connection.execute(query):
        individual, flank, is_guess, count = (row[n] for n in range(4))
        if is_guess:
            guessed[individual][flank] = count
        else:
            stated[individual].add(flank)
    usual = {
        each: votes.most_common(1)[0][0] for each, votes in guessed.items() if each not in stated
    }
    return usual | {each: min(sides) for each, sides in stated.items() if len(sides) == 1}


def _individual(number: int, name: str | None, rows: Sequence[Any]) -> IndividualView:
    times = [from_clock(each) for row in rows for each in row[3:5] if each is not None]
    species = max(rows, key=lambda row: (row.species is not None, row[2])).species
    span = min(times, default=None), max(times, default=None)
    count, portrait = sum(row[2] for row in rows), min(row[5] for row in rows)
    return IndividualView(number, label(number), name, species, count, *span, portrait)
