"""Times the station: 1,000 simulated cameras on Mosquitto, then its pages at a million events."""

import argparse
import random
import resource
import socket
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from sqlalchemy import func, select

from trapline_edge.bundle.folder import open_bundle
from trapline_edge.telemetry import messages, wire
from trapline_edge.telemetry.wire.fields import varint
from trapline_edge.values import Box, Duty, Event, Kind, Sighting
from trapline_station.database.store import open_store
from trapline_station.database.tables import cameras

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.brokers import Mosquitto
from support.postgres import Postgres
from support.stations import Base

_START, _DAYS = datetime(2026, 1, 10), 100
_TAXA = open_bundle().manifest.taxa
_SEEN = [number for number, taxon in enumerate(_TAXA) if taxon.rank == "species"][:15]
_AHEAD = 900
"""Messages that may wait for the station. Mosquitto drops what is past 1,000."""
_PAGES = (
    "/",
    "/events",
    "/events?camera=cam0500",
    f"/events?species={_TAXA[_SEEN[-1]].name}",
    "/events?kind=person&review=kept",
    "/events?kind=animal&review=unreviewed",
    "/events?first_day=2026-02-01&last_day=2026-03-01",
    f"/events?camera=cam0007&species={_TAXA[_SEEN[0]].name}&first_day=2026-01-01",
    "/events?kind=vehicle&first_day=2026-01-01",
    "/events/cam0500-000001-1",
    "/review",
    "/cameras/cam0500",
    "/deployments",
    "/alerts",
    "/ecology",
    "/ecology?independence=60&first_day=2026-02-01",
    f"/ecology/histories?species={_TAXA[_SEEN[0]].name}",
    "/api/cameras",
    "/api/ecology",
)


class Camera:
    """A connection of its own. It writes MQTT by hand, since 1,000 clients would take a core."""

    def __init__(self, number: int, port: int, events: int) -> None:
        self.name, self._sequence, self._random = f"cam{number:04}", 0, random.Random(number)
        self._step = timedelta(days=_DAYS) / events
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._send(0x10, b"\0\4MQTT\4\2\0\0" + _text(self.name))

    def publish(self, channel: str, message: messages.Message, retain: bool = False) -> None:
        self._send(
            0x32 | retain, _text(f"trapline/{self.name}/{channel}") + b"\0\1" + wire.encode(message)
        )

    def next_report(self) -> messages.Report:
        self._sequence += 1
        when = (_START + self._step * (self._sequence - self._random.random())).replace(
            microsecond=0
        )
        taxon = self._random.choices(_SEEN, [1 / rank for rank in range(1, len(_SEEN) + 1)])[0]
        kind, taxon = (Kind.PERSON, 0) if self._random.random() < 0.01 else (Kind.ANIMAL, taxon)
        seen = Sighting(kind, taxon, 1, 0.9, 0.8 * bool(taxon), (Box(0.2, 0.4, 0.2, 0.2),))
        return messages.Report(1, self._sequence, Event(when, 4, 3, "0a0b0c0d", (seen,)))

    def introduce(self) -> None:
        for taxon in _SEEN:
            naming = messages.Naming("0a0b0c0d", taxon, _TAXA[taxon])
            self.publish(f"names/0a0b0c0d/{taxon}", naming, retain=True)
        first = int(_START.timestamp())
        days = (messages.Stint(n + 1, Duty.ARMED, first + 86400 * n, 86000) for n in range(_DAYS))
        self.publish("effort", messages.Effort(1, 0, tuple(days)))
        health = messages.Health(battery=self._random.randrange(30, 100))
        self.publish("heartbeat", messages.Heartbeat(1, 1, 0, health, 3600), retain=True)

    def close(self) -> None:
        self._socket.close()

    def _send(self, first: int, body: bytes) -> None:
        self._socket.sendall(bytes([first]) + varint(len(body)) + body)


def _text(text: str) -> bytes:
    return len(text).to_bytes(2, "big") + text.encode()


def flood(fleet: list[Camera], rounds: int, batch: int, stored: Callable[[], int]) -> float:
    """Events a second, from the first one sent until the last is committed."""
    sent = first = known = stored()
    began = time.perf_counter()
    for camera in fleet * rounds:
        while sent - known >= _AHEAD * batch:
            time.sleep(0.02)
            known = stored()
        reports = tuple(camera.next_report() for _ in range(batch))
        camera.publish("events", messages.Backlog(reports) if batch > 1 else reports[0])
        sent += batch
    while stored() < sent:
        time.sleep(0.02)
    return (sent - first) / (time.perf_counter() - began)


def timings(base: Any) -> Iterator[tuple[str, list[float]]]:
    for page in _PAGES:
        took = []
        for _ in range(7):
            began = time.perf_counter()
            assert base.http.get(page, follow_redirects=True).is_success, page
            took.append(1000 * (time.perf_counter() - began))
        yield page, took


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgresql", action="store_true")
    parser.add_argument("--workers", default="1")
    parser.add_argument("--events", type=int, default=1000, help="for each camera")
    parser.add_argument("--keep", type=Path, help="a new folder to leave the station in")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        broker = Mosquitto(Path(scratch)).start()
        stack.callback(broker.stop)
        database = None
        if options.postgresql:
            database = stack.enter_context(closing(Postgres(durable=True))).new_database()
        base = Base(options.keep or Path(scratch, "station"), database, broker)
        stack.callback(base.stop)
        base.spawn("--broker", broker.url, "--workers", options.workers).serving()
        store = stack.enter_context(closing(open_store(base.folder, database)))

        def total(column: Any) -> int:
            with store.read() as connection:
                return int(connection.scalar(select(column)) or 0)

        fleet = [
            stack.enter_context(closing(Camera(n, broker.port, options.events)))
            for n in range(1000)
        ]
        rows = (
            f"{c.name},{-1 - random.random():.5f},{36 + random.random():.5f},UTC,2026-01-01"
            for c in fleet
        )
        sheet = "\n".join(["camera,latitude,longitude,zone,start", *rows])
        assert base.http.post("/api/deployments/import", content=sheet).is_success
        for number, camera in enumerate(fleet, 1):
            camera.introduce()
            while total(func.count(cameras.c.heartbeat)) < number - 30:
                time.sleep(0.02)

        def stored() -> int:
            return total(func.sum(cameras.c.events))

        singles = options.events // 20
        print(f"One event a message, at first: {flood(fleet, singles, 1, stored):,.0f} a second")
        rounds = (options.events - 2 * singles) // 10
        print(f"Backlogs of ten: {flood(fleet, rounds, 10, stored):,.0f} a second")
        print(f"One event a message, at last: {flood(fleet, singles, 1, stored):,.0f} a second")
        began = time.perf_counter()
        base.get("ecology")
        waited = time.perf_counter() - began
        print(f"{stored():,} events. The first figures after the flood took {waited:.1f} s.")
        print("median  worst ms")
        for page, took in timings(base):
            print(f"{statistics.median(took):6.0f} {max(took):6.0f}  {page}")
        status = Path(f"/proc/{base.process.pid}/status").read_text().splitlines()
        print(*(line for line in status if line.startswith("VmHWM")))


if __name__ == "__main__":
    main()
