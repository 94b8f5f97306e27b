"""A camera and a listener, joined by the embedded broker."""

import queue
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from trapline_edge.config import BrokerSettings, Settings
from trapline_edge.errors import TraplineError
from trapline_edge.job import run_folder
from trapline_edge.reports.summary import Summary
from trapline_edge.telemetry.documents import EventDocument
from trapline_edge.telemetry.listener import Document, Listener
from trapline_station.broker import embedded_broker

_TIMEOUT = 30


def run_demo(
    folder: Path,
    bundle: Path | None,
    annotate: Path | None,
    on_progress: Callable[[int, int], None],
) -> tuple[Summary, list[str]]:
    """The run's summary, and a line for each event that the listener received."""
    heard: queue.SimpleQueue[Document] = queue.SimpleQueue()
    with embedded_broker() as url, tempfile.TemporaryDirectory() as state:
        broker = BrokerSettings(url=url, protocol="3.1.1")
        settings = Settings(device="demo", state=Path(state), bundle=bundle, broker=broker)
        listener = Listener(broker, heard.put)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(listener.run)
            try:
                if not listener.ready.wait(_TIMEOUT):
                    raise TraplineError("the listener could not reach the embedded broker")
                summary = run_folder(folder, settings, annotate=annotate, on_progress=on_progress)
                events = [heard.get(timeout=_TIMEOUT) for _ in range(summary.events)]
            except queue.Empty as error:
                raise TraplineError("an event did not reach the listener") from error
            finally:
                listener.stop()
    return summary, [_line(event) for event in events if isinstance(event, EventDocument)]


def _line(event: EventDocument) -> str:
    when = f"{event.time:%Y-%m-%d %H:%M:%S}" if event.time else "no time"
    what = ", ".join(
        f"{each.count} {each.species or each.kind} ({each.confidence:.0%})"
        for each in event.sightings
    )
    return f"  {event.event_id:<15} {when:<19}  {what}"
