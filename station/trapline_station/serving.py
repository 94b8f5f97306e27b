"""The whole station in one: broker, ingest, alerts and pages."""

import logging
import multiprocessing
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

import uvicorn

from trapline_edge.cli import log_to_stderr
from trapline_edge.device.watchdog import Watchdog
from trapline_edge.errors import TraplineError
from trapline_edge.telemetry.address import is_loopback
from trapline_edge.toml_files import overridden
from trapline_station.alerts.destinations import destinations_of
from trapline_station.alerts.dispatch import Messenger, queue_alerts
from trapline_station.alerts.rules import Rules
from trapline_station.database.store import Store, open_store
from trapline_station.housekeeping import tidy_up
from trapline_station.individuals.registry import Registry
from trapline_station.ingest.worker import Worker
from trapline_station.records.accounts import list_users
from trapline_station.settings import StationSettings
from trapline_station.web.access import Station
from trapline_station.web.app import create_app

_log = logging.getLogger(__name__)

_FIRST_CONTACT, _SLOWEST_START = 10.0, 60.0
_CHORE_RETRY = 5.0


@dataclass(frozen=True)
class Running:
    store: Store
    pages: str
    broker: str


@contextmanager
def running(folder: Path, settings: StationSettings) -> Iterator[Running]:
    if settings.workers > 1 and not (settings.database and settings.broker.url):
        raise TraplineError("several workers need PostgreSQL, and a broker such as Mosquitto")
    with ExitStack() as stack:
        store = stack.enter_context(closing(open_store(folder, settings.database, create=True)))
        destinations = destinations_of(settings)
        door = stack.enter_context(_open_door(folder, store, settings))
        if not settings.broker.url:
            from trapline_station.broker import embedded_broker

            url = stack.enter_context(embedded_broker(settings.broker_port))
            settings = overridden(settings, {"broker.url": url, "broker.protocol": "3.1.1"})
        station = Station(store, settings, Registry(store, settings.bundle))
        rules, stop = Rules(settings.alerts), threading.Event()

        def look_for_silence() -> None:
            with store.write() as connection:
                rules.look_for_silence(connection)

        def keep_figures_ready() -> None:
            with store.read() as connection:
                station.ledger.snapshot(connection)

        chores: list[tuple[float, Callable[[], None]]] = [
            (0.3, partial(queue_alerts, store, destinations)),
            (min(10, max(1, settings.alerts.grace / 2)), look_for_silence),
            (1, partial(station.registry.catch_up, stop)),
            (10, keep_figures_ready),
            (60, partial(tidy_up, store)),
            *(
                (0.3, Messenger(store, each, settings.alerts.spacing).deliver)
                for each in destinations
            ),
        ]
        ready = _start_workers(stack, store, settings, chores)
        for every, chore in chores:
            thread = threading.Thread(target=_repeat, args=(chore, every, stop), daemon=True)
            thread.start()
            stack.callback(thread.join, 0.5)
        stack.callback(stop.set)
        pages = stack.enter_context(_serving_pages(station, door))
        if not all(each() for each in ready):
            _log.warning("The broker has not answered yet. The station will keep trying.")
        Watchdog().ready()
        yield Running(store, pages, str(settings.broker.url))


def _open_door(folder: Path, store: Store, settings: StationSettings) -> socket.socket:
    web = settings.web
    if not is_loopback(web.host):
        with store.read() as connection:
            if not any(user.is_admin for user in list_users(connection)):
                raise TraplineError(
                    f"beyond loopback the station needs logins: first run `trapline station user "
                    f"add NAME --role admin --data {folder}`"
                )
        if not web.certificate_file:
            _log.warning("Passwords will cross the network unencrypted: set web.certificate_file.")
    family = socket.AF_INET6 if ":" in web.host else socket.AF_INET
    try:
        door = socket.create_server((web.host, web.port), family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise TraplineError(f"cannot serve on {web.host}, port {web.port}: {cause}") from error
    door.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return door


@contextmanager
def _serving_pages(station: Station, door: socket.socket) -> Iterator[str]:
    web = station.settings.web
    config = uvicorn.Config(
        create_app(station),
        log_level="warning",
        server_header=False,
        ssl_certfile=web.certificate_file,
        ssl_keyfile=web.key_file,
        timeout_graceful_shutdown=5,
    )
    try:
        config.load()
    except OSError as error:
        raise TraplineError(f"cannot use {web.certificate_file} and its key: {error}") from error
    server, port = uvicorn.Server(config), door.getsockname()[1]
    thread = threading.Thread(target=server.run, args=([door],), name="pages", daemon=True)
    thread.start()
    try:
        while thread.is_alive() and not server.started:
            time.sleep(0.01)
        host = f"[{web.host}]" if ":" in web.host else web.host
        yield f"http{'s' * bool(web.certificate_file)}://{host}:{port}"
    finally:
        server.should_exit = True
        thread.join()


def _start_workers(
    stack: ExitStack,
    store: Store,
    settings: StationSettings,
    chores: list[tuple[float, Callable[[], None]]],
) -> list[Callable[[], bool]]:
    """Adds the chores that keep them running, and returns a way to ask each if it listens."""
    worker = Worker(store, settings)  # also for what it refuses, before any process starts
    if settings.workers == 1:
        chores.append((1, worker.run))
        stack.callback(worker.stop)
        return [partial(worker.ready.wait, _FIRST_CONTACT)]
    # Each times the broker itself, since a slow computer takes longer than that to start one.
    listening = [Future[bool]() for _ in range(settings.workers)]
    context, processes = multiprocessing.get_context("spawn"), {}

    def keep_running(index: int) -> None:
        ours, theirs = context.Pipe(duplex=False)
        process = context.Process(target=_work, args=(settings, index, theirs), daemon=True)
        process.start()
        processes[index] = process
        theirs.close()
        heard = False
        with ours, suppress(EOFError):
            heard = ours.recv()
        if not listening[index].done():
            listening[index].set_result(heard)
        process.join()

    def end_all() -> None:
        for process in list(processes.values()):
            process.kill()

    chores += [(1, partial(keep_running, index)) for index in range(settings.workers)]
    stack.callback(end_all)
    return [partial(_answer_of, each) for each in listening]


def _answer_of(worker: Future[bool]) -> bool:
    return bool(wait([worker], _SLOWEST_START).done) and worker.result()


def _work(settings: StationSettings, index: int, station: Connection) -> None:
    """In a process of its own, which ends with the station however that ends."""

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    log_to_stderr()
    threading.Thread(target=follow_parent, daemon=True).start()
    try:
        worker = Worker(Store(str(settings.database)), settings, index)
    except TraplineError as error:
        _log.warning("A worker will try again: %s.", " ".join(str(error).split()))
        time.sleep(_CHORE_RETRY)
        return

    def report_ready() -> None:
        station.send(worker.ready.wait(_FIRST_CONTACT))

    threading.Thread(target=report_ready, daemon=True).start()
    worker.run()


def _repeat(chore: Callable[[], None], every: float, stop: threading.Event) -> None:
    """No chore's failure may end the station: a database that was down comes back."""
    while not stop.is_set():
        try:
            chore()
        except Exception as error:
            if not stop.is_set():
                cause = str(getattr(error, "orig", repr(error))).splitlines()[0]
                _log.warning("Will try again after: %s.", cause)
            stop.wait(_CHORE_RETRY)
        else:
            stop.wait(every)
