"""The one way to the catalogue, for the station's threads. Nothing heavy loads until needed."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import select

from trapline_edge.bundle.folder import open_bundle
from trapline_edge.errors import TraplineError
from trapline_station.database.store import Store
from trapline_station.database.tables import sightings, studies

if TYPE_CHECKING:
    from trapline_station.identity.photographs import Photographer
    from trapline_station.individuals.arrivals import Upload
    from trapline_station.individuals.keeper import Keeper

_PATIENCE = 30


class BusyError(TraplineError):
    pass


class Registry:
    def __init__(self, store: Store, bundle: Path | None) -> None:
        self._store, self._bundle = store, open_bundle(bundle) if bundle else None
        self._keeper: Keeper | None = None
        self._lock, self._queue = threading.Lock(), threading.Lock()

    @contextmanager
    def keeper(self) -> Iterator["Keeper"]:
        from trapline_station.individuals.keeper import Keeper

        # Whoever waits holds the queue, so a backlog of crops cannot keep a person out.
        with self._queue:
            if not self._lock.acquire(timeout=_PATIENCE):
                raise BusyError("the catalogue is still being read: try again in a minute")
        try:
            self._keeper = self._keeper or Keeper(self._store)
            yield self._keeper
        except TraplineError:
            raise  # a refusal, which changed nothing
        except BaseException:
            self._keeper = None
            raise
        finally:
            self._lock.release()

    def catch_up(self, stop: threading.Event) -> None:
        with self._store.read() as connection:
            waiting = (
                select(each.c.waiting).filter_by(waiting=True) for each in (studies, sightings)
            )
            unread = select(sightings.c.id).filter_by(flaw=None)
            queries = (*waiting, *([] if self._keeper else [unread]))
            if not any(connection.scalar(each.limit(1)) for each in queries):
                return
        from trapline_station.individuals.arrivals import take_study

        while not stop.is_set():
            with self.keeper() as keeper:
                if not (
                    keeper.take_sighting() or take_study(self._store, lambda: self._photographer)
                ):
                    return

    def add_photograph(self, path: Path, upload: "Upload") -> int:
        from trapline_station.individuals.arrivals import take_photograph

        with self.keeper() as keeper:
            number = take_photograph(self._store, self._photographer, path, upload)
            while keeper.take_sighting():
                pass
        return number

    @cached_property
    def _photographer(self) -> "Photographer":
        from trapline_station.identity.photographs import Photographer

        return Photographer(self._bundle or open_bundle())
