"""A camera and a station, joined by the embedded broker."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import select

from trapline_edge.config import load_settings
from trapline_edge.errors import TraplineError
from trapline_edge.job import run_folder
from trapline_edge.reports.summary import Summary
from trapline_station.database.tables import cameras
from trapline_station.ingest.cards import read_state
from trapline_station.ingest.importing import import_card
from trapline_station.records.privacy import Disclosure
from trapline_station.records.views import EventView, Viewer
from trapline_station.serving import Running, running
from trapline_station.settings import load_station_settings

_TIMEOUT = 60


@dataclass(frozen=True)
class Demo:
    summary: Summary
    received: list[str]
    """A line for each event that the station stored."""
    pages: str


@contextmanager
def run_demo(
    folder: Path,
    bundle: Path | None,
    annotate: Path | None,
    port: int,
    on_progress: Callable[[int, int], None],
) -> Iterator[Demo]:
    """Its pages are served until the block ends, and then nothing of it is kept."""
    with tempfile.TemporaryDirectory() as scratch:
        data, state = Path(scratch, "station"), Path(scratch, "camera")
        ports = {"web.port": port, "broker_port": 0}
        with running(data, load_station_settings(data, ports)) as station:
            link = {"broker.url": station.broker, "broker.protocol": "3.1.1"}
            settings = load_settings(
                None, link | {"device": "demo", "state": state, "bundle": bundle}
            )
            summary = run_folder(folder, settings, annotate=annotate, on_progress=on_progress)
            received = _received(station, summary.events)
            import_card(
                station.store, read_state(state, None)
            )  # for the pictures, as from its card
            yield Demo(summary, list(map(_line, received)), station.pages)


def _received(station: Running, count: int) -> list[EventView]:
    deadline = time.monotonic() + _TIMEOUT
    while time.monotonic() < deadline:
        with station.store.read() as connection:
            if sum(connection.scalars(select(cameras.c.events))) >= count:
                events = Viewer(connection, Disclosure(1)).every()
                return sorted(events, key=lambda event: int(event.event_id.rpartition("-")[2]))
        time.sleep(0.05)
    raise TraplineError("an event did not reach the station")


def _line(event: EventView) -> str:
    when = f"{event.time:%Y-%m-%d %H:%M:%S}" if event.time else "no time"
    what = ", ".join(
        f"{each.count} {each.species or each.kind} ({each.confidence:.0%})" for each in event.model
    )
    return f"  {event.event_id:<15} {when:<19}  {what}"
