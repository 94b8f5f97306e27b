"""A camera's side of an update: from an announcement to a release that has proved itself."""

import logging
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from trapline_edge.device.health import Vitals
from trapline_edge.device.updates import protocol
from trapline_edge.device.updates.assembly import ORDER_FILE, assemble, clear_away
from trapline_edge.device.updates.download import Download
from trapline_edge.device.updates.launcher import Launch, release_folder
from trapline_edge.device.updates.objects import Objects, Ref
from trapline_edge.device.updates.orders import Order, RefusedError, verify
from trapline_edge.device.updates.protocol import Chunk, Progress, Stage
from trapline_edge.errors import TraplineError
from trapline_edge.files import replacing
from trapline_edge.telemetry.courier import Parcel
from trapline_edge.telemetry.link import Received
from trapline_edge.values import Fault, RuntimeState

_log = logging.getLogger(__name__)

_LARGEST_ORDER = 200_000
_ROOM_TO_SWITCH = 12_000
"""Bytes of the day's budget, without which a new release could not show that it connects."""
_DISK_MARGIN = 50_000_000
_UNPACKED = 4
_TELLING = Fault.CAMERA_DOWN | Fault.SENSOR_FAILED | Fault.POWER_CONTROL_FAILED
"""Faults that a release can cause, unlike the weather's."""


class Agent:
    """An errand of the uplink. `restart` ends the process, for the launcher to start the next."""

    def __init__(
        self, home: Path, camera: str, vitals: Vitals, restart: Callable[[], None]
    ) -> None:
        self._home, self._camera, self._vitals, self._restart = home, camera, vitals, restart
        self.topics = [protocol.topic(camera, channel) for channel in ("order", "chunk")]
        self._lock, self._launch = threading.RLock(), Launch.read(home)
        self._objects = Objects(home / "objects")
        self._download = Download(self._objects)
        self.on_trial = self._launch.trial is not None
        self._announced: Ref | None = None
        self._order: Order | None = None
        self._refusal = ""
        self._connected = False
        self._stage, self._percent, self._cause = Stage.FETCHING, 0, ""
        self._told: Progress | None = None
        self._preparing: threading.Thread | None = None
        self._sound_since: float | None = None
        self._probation = self._own_probation() if self.on_trial else 0.0

    @property
    def wants_call(self) -> bool:
        """A trial must connect, and how one ended is news."""
        progress = self._progress()
        ended = progress.stage in (Stage.RUNNING, Stage.FAILED) and progress != self._told
        news = ended and bool(self._told or self._launch.failure)
        return news or (self.on_trial and not self._connected)

    @property
    def is_expecting(self) -> bool:
        return self._download.is_expecting

    @property
    def is_preparing(self) -> bool:
        return bool(self._preparing and self._preparing.is_alive())

    def on_connect(self) -> None:
        self._told = None
        self._download.start_afresh()

    def receive(self, received: Received) -> None:
        """Raises WireError."""
        with self._lock:
            if received.topic != self.topics[0]:
                with suppress(OSError):  # the window times out, and the disk's room is looked at
                    self._download.take(Chunk.decode(received.payload))
            elif (announced := protocol.read_announcement(received.payload)) != self._announced:
                self._announced, self._order, self._refusal = announced, None, ""
                self._stage, self._percent, self._cause = Stage.FETCHING, 0, ""
                self._download.start_afresh()
            self._connected = True

    def next_parcel(self, room: float | None, largest: int) -> Parcel | None:
        """`room` is the bytes that a download may still spend today; with None, it only reports."""
        with self._lock:
            if self._told != (progress := self._progress()):
                self._told = progress
                return Parcel(
                    protocol.topic(self._camera, "progress"), progress.encode(largest), True
                )
            order = self._to_do()
            if not order or room is None or self.is_expecting or self.is_preparing:
                return None
            try:
                return self._advance(order, room, largest) or self._news(largest)
            except TraplineError as error:
                _log.warning("Refused an order: %s.", error)
                self._refusal = str(error)
            except OSError as error:
                self._wait(f"for its disk ({error.strerror})")
            return self._news(largest)

    def judge_trial(self) -> None:
        """Confirms this release, once it has been healthy and connected for long enough."""
        with self._lock, suppress(OSError):
            launch = self._launch
            if not self.on_trial or not launch.trial:
                return
            new = [word for word in self._troubles() if word not in launch.faults_before]
            doubt = ", ".join(new + ["it could not reach the broker"] * (not self._connected))
            if doubt != launch.doubt:
                launch.doubt = doubt
                launch.write(self._home)
            self._sound_since = None if doubt else self._sound_since or time.monotonic()
            if self._sound_since and time.monotonic() - self._sound_since >= self._probation:
                proved = replace(launch, previous=launch.current, current=launch.trial, trial=None)
                proved.write(self._home)
                self._launch, self.on_trial = proved, False
                _log.info("Order %d has proved itself.", proved.current)
                clear_away(self._home, proved)
                self._objects = Objects(self._objects.folder)
                self._download = Download(self._objects)

    def _news(self, largest: int) -> Parcel | None:
        return self.next_parcel(None, largest) if self._told != self._progress() else None

    def _to_do(self) -> Ref | None:
        launch, announced = self._launch, self._announced
        if not announced or launch.trial or self._refusal:
            return None
        settled = launch.failure or launch.current == launch.serial
        return None if announced.digest == launch.order and settled else announced

    def _advance(self, announced: Ref, room: float, largest: int) -> Parcel | None:
        if announced.size > _LARGEST_ORDER:
            raise RefusedError("its order is too large")
        if missing := self._download.missing([announced]):
            return self._fetch(missing[0], room, largest)
        order = self._order = self._order or self._accept(announced)
        battery = self._vitals.battery.percent
        if battery is not None and battery < order.terms.least_battery:
            return self._wait(f"for {order.terms.least_battery:.0f}% of battery")
        if missing := self._download.missing(list(order.parts.values())):
            return self._fetch(missing[0], room, largest)
        files = [
            ref for part in order.parts.values() for ref in self._objects.listing(part).values()
        ]
        missing = self._download.missing(files)
        needed = sum(ref.size for ref in missing)
        if shutil.disk_usage(self._home).free < _UNPACKED * needed + _DISK_MARGIN:
            return self._wait("for room on its disk")
        if missing:
            left = needed - self._objects.fetched(missing[0])
            self._percent = 100 - 100 * left // sum(ref.size for ref in set(files))
            return self._fetch(missing[0], room, largest)
        if room < _ROOM_TO_SWITCH:
            return self._wait("for its link's budget")
        self._stage, self._percent, self._cause = Stage.PREPARING, 100, ""
        self._preparing = threading.Thread(
            target=self._prepare, args=(announced, order), daemon=True
        )
        self._preparing.start()
        return None

    def _fetch(self, ref: Ref, room: float, largest: int) -> Parcel | None:
        if not (fetch := self._download.ask(ref, room, largest)):
            return self._wait("for its link's budget")
        self._stage, self._cause = Stage.FETCHING, ""
        return Parcel(protocol.topic(self._camera, "fetch"), fetch.encode())

    def _wait(self, cause: str) -> Parcel | None:
        self._stage, self._cause = Stage.WAITING, cause
        return None

    def _accept(self, announced: Ref) -> Order:
        trust, launch = self._home / "identity/root.json", self._launch
        order = verify(self._objects.read(announced), trusted := trust.read_bytes(), self._camera)
        if order.root != trusted:
            with replacing(trust) as file:
                file.write(order.root)
        if announced.digest != launch.order:
            if order.serial <= launch.serial:
                raise RefusedError(
                    f"it is order {order.serial}, and {launch.serial} has come since"
                )
            accepted = replace(launch, serial=order.serial, order=announced.digest, failure="")
            accepted.write(self._home)
            self._launch = accepted
        return order

    def _prepare(self, announced: Ref, order: Order) -> None:
        _log.info("Preparing order %d.", order.serial)
        outcome: dict[str, Any]
        try:
            assemble(self._home, order.serial, announced, order.parts)
            outcome = {"trial": order.serial, "trial_starts": 0, "trial_seconds": order.terms.trial}
            outcome |= {"faults_before": self._troubles(), "doubt": "it did not start in time"}
        except (TraplineError, OSError) as error:
            _log.warning("Order %d will not be tried: %s.", order.serial, error)
            outcome = {"failure": str(error)}
        with self._lock, suppress(OSError):
            if self._announced == announced:  # the rollout may have halted meanwhile
                (launch := replace(self._launch, **outcome)).write(self._home)
                self._launch = launch
                if launch.trial:
                    self._restart()

    def _progress(self) -> Progress:
        launch, announced = self._launch, self._announced
        if announced and (self._refusal or self._to_do()):
            about = launch.current, announced.digest[:16]
            if self._refusal:
                return Progress(*about, Stage.REFUSED, 0, self._refusal)
            return Progress(*about, self._stage, self._percent // 10 * 10, self._cause)
        stage = (
            Stage.ON_TRIAL if launch.trial else Stage.FAILED if launch.failure else Stage.RUNNING
        )
        return Progress(launch.current, launch.order[:16], stage, 0, launch.failure)

    def _troubles(self) -> list[str]:
        fell_back = self._vitals.runtime() is RuntimeState.FELL_BACK
        return (self._vitals.faults & _TELLING).words + ["tensorrt_failed"] * fell_back

    def _own_probation(self) -> float:
        document = release_folder(self._home, self._launch.serial) / ORDER_FILE
        trusted = (self._home / "identity/root.json").read_bytes()
        return verify(document.read_bytes(), trusted, self._camera).terms.probation
