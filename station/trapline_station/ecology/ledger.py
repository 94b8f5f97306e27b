"""Every observation and stint, as arrays. Only a camera that has changed is read again."""

import threading
from collections import defaultdict
from dataclasses import dataclass, fields
from datetime import timedelta, timezone, tzinfo
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
from sqlalchemy import Connection, select

from trapline_edge.times import zoned
from trapline_edge.values import Duty
from trapline_station.database.store import pages
from trapline_station.database.tables import cameras, observations, stints
from trapline_station.ecology.measures import Integers, Mask, time_before, united
from trapline_station.records.deployments import Deployment, by_camera, list_deployments
from trapline_station.records.observations import DISCARDED
from trapline_station.records.seconds import from_clock, now, offset_of

_EFFORT = [int(duty) for duty in Duty if duty.is_effort]
_ANY_ZONE = 14 * 3600
_SLACK = 120
"""Seconds by which an event may miss its stint, since two clocks are involved."""

Intervals = tuple[Integers, Integers]
"""Starts and ends."""
Subject = tuple[int, str | None]
"""Kind and species."""


@dataclass(frozen=True)
class Records:
    """A column for each fact, in order of subject and time within each site."""

    subject: Integers
    timed: Mask
    start: Integers
    """On the local clock."""
    end: Integers
    count: Integers
    reviewed: Mask
    badly_timed: Mask
    in_effort: Mask

    @classmethod
    def joined(cls, parts: list["Records"]) -> "Records":
        parts = parts or [_records([], {}, None)]
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))


@dataclass(frozen=True)
class Site:
    """A deployment, or a camera that has none."""

    camera: str
    deployment: Deployment | None
    records: Records
    worked: Intervals | None
    """In UTC. None if nothing was journalled."""
    zone: tzinfo

    @property
    def label(self) -> str:
        return self.deployment.label if self.deployment else self.camera

    def effort(self, assume_dates: bool) -> Intervals | None:
        if self.worked or not (assume_dates and (placed := self.deployment)):
            return self.worked
        return np.array([placed.start]), np.array(
            [max(placed.start, min(placed.end or now(), now()))]
        )

    def instant(self, local: int) -> int:
        return local - (offset_of(zoned(from_clock(local), self.zone)) or 0)


@dataclass(frozen=True)
class Snapshot:
    sites: list[Site]
    records: Records
    site_of: Integers
    subjects: list[Subject]
    outside: int
    """Observations that lie in none of their camera's deployments."""


class Ledger:
    """Safe to share between threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._cameras: dict[str, tuple[int, list[Site], int]] = {}
        self._subjects: dict[Subject, int] = {}
        self._snapshot: Snapshot | None = None

    def refresh(self, connection: Connection) -> None:
        with self._lock:
            versions = connection.execute(select(cameras.c.name, cameras.c.version)).all()
            stale = {n: v for n, v in versions if v > self._cameras.get(n, (-1,))[0]}
            for page in pages(stale, 20):
                self._read(connection, {name: stale[name] for name in page})
                self._snapshot = None

    def snapshot(self, connection: Connection) -> Snapshot:
        self.refresh(connection)
        with self._lock:
            if not self._snapshot:
                sites = [site for _, (_, own, _) in sorted(self._cameras.items()) for site in own]
                sizes = [len(site.records.subject) for site in sites]
                self._snapshot = Snapshot(
                    sites,
                    Records.joined([site.records for site in sites]),
                    np.repeat(np.arange(len(sites)), sizes),
                    list(self._subjects),
                    sum(outside for *_, outside in self._cameras.values()),
                )
            return self._snapshot

    def _read(self, connection: Connection, versions: dict[str, int]) -> None:
        seen = observations.c
        columns = seen["camera", "deployment", "kind", "species", "local_time", "utc_offset"]
        columns_too = seen["duration", "count", "reviewed", "badly_timed"]
        query = select(*columns, *columns_too).where(
            seen.camera.in_(versions), seen.kind != DISCARDED
        )
        rows: dict[str, dict[int | None, list[Any]]] = {
            name: defaultdict(list) for name in versions
        }
        for row in connection.execute(query).all():
            rows[row[0]][row[1]].append(row[2:])
        query = select(*stints.c["camera", "start", "seconds", "duty"])
        query = query.where(stints.c.camera.in_(versions), stints.c.time_trusted)
        journalled = {
            name: np.array([row[1:] for row in own])
            for name, own in groupby(
                connection.execute(query.order_by(stints.c.camera)), itemgetter(0)
            )
        }
        placed = by_camera(list_deployments(connection, versions))
        for name, version in versions.items():
            sites = []
            for deployment in [*placed[name]] if placed[name] else (None,):
                own = rows[name].pop(deployment.id if deployment else None, [])
                offset = next((row[3] for row in own if row[3] is not None), 0)
                zone = deployment.time_zone if deployment else timezone(timedelta(seconds=offset))
                worked = _worked(journalled.get(name), deployment)
                sites.append(
                    Site(name, deployment, _records(own, self._subjects, worked), worked, zone)
                )
            self._cameras[name] = version, sites, sum(map(len, rows[name].values()))


def _records(rows: list[Any], subjects: dict[Subject, int], worked: Intervals | None) -> Records:
    numbered = [
        (
            subjects.setdefault((kind, species), len(subjects)),
            time is not None,
            time or 0,
            offset is None,
            offset or 0,
            *rest,
        )
        for kind, species, time, offset, *rest in rows
    ]
    table = np.array(numbered, np.int64).reshape(-1, 9)
    subject, timed, start, zoneless, offset, duration, count, reviewed, badly_timed = table[
        np.lexsort(table.T[2::-1])
    ].T
    in_effort = np.zeros(len(subject), bool)
    if worked:
        instant, slack = start - offset, np.where(zoneless, _ANY_ZONE, _SLACK)
        before, after = (
            time_before(*worked, at) for at in (instant - slack, instant + duration + slack)
        )
        in_effort = (after > before) | (badly_timed > 0)
    return Records(
        subject.copy(),
        timed > 0,
        start.copy(),
        start + duration,
        count.copy(),
        reviewed > 0,
        badly_timed > 0,
        in_effort,
    )


def _worked(journalled: Integers | None, deployment: Deployment | None) -> Intervals | None:
    if journalled is None:
        return None
    starts, ends = journalled[:, 0], journalled[:, 0] + journalled[:, 1]
    if deployment:
        starts, ends = (np.clip(each, deployment.start, deployment.end) for each in (starts, ends))
    if not (ends > starts).any():
        return None
    counted = np.isin(journalled[:, 2], _EFFORT)
    return united(starts[counted], ends[counted])
