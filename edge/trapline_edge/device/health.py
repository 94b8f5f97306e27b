"""What the heartbeat says of the camera."""

import logging
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from trapline_edge.config import PowerSettings
from trapline_edge.device.power import Battery
from trapline_edge.device.sensors import SensorError, read_battery, read_temperature
from trapline_edge.telemetry.database import MEGABYTE
from trapline_edge.telemetry.journal import FRAMES_SEEN, Delivery, Journal
from trapline_edge.telemetry.messages import Health
from trapline_edge.telemetry.salvage import DAMAGED_AT
from trapline_edge.values import NO_FAULT, Fault, RuntimeState

_log = logging.getLogger(__name__)

FRAMES_DROPPED, PICTURES_LOST, EVENTS_LOST = "frames_dropped", "pictures_lost", "events_lost"
_DAMAGE_REPORTED_FOR = 7 * 86400


class Vitals:
    """Outlasts each journal, so that it can say what happened to the last one."""

    def __init__(
        self,
        settings: PowerSettings,
        folder: Path | None,
        bundle: str,
        runtime: Callable[[], RuntimeState] = lambda: RuntimeState.CPU,
    ) -> None:
        self._settings, self._folder, self._bundle = settings, folder, bundle
        self.runtime = runtime
        self.faults = NO_FAULT
        self.battery = Battery()

    def flag(self, which: Fault, present: Fault | bool) -> None:
        """Of the faults in `which`, those in `present` hold now; True stands for all of them."""
        holding = which if present is True else which & Fault(present)
        self.faults = self.faults & ~which | holding

    def read_battery(self) -> None:
        try:
            percent, worked = read_battery(self._settings), True
        except SensorError as error:
            _log.warning("Working on as if the battery were full: %s.", error)
            percent, worked = None, False
        self.battery = self.battery.after(percent, self._settings)
        self.flag(Fault.BATTERY_LOW, self.battery.low)
        self.flag(Fault.SENSOR_FAILED, not worked)

    def health(self, journal: Journal) -> Health:
        note = journal.database.note
        damaged = note(DAMAGED_AT) and time.time() - note(DAMAGED_AT) < _DAMAGE_REPORTED_FOR
        disk = self._folder if self._folder and self._folder.is_dir() else Path.home().anchor
        return Health(
            runtime=self.runtime(),
            faults=self.faults | (Fault.JOURNAL_DAMAGED if damaged else NO_FAULT),
            bundle=self._bundle,
            battery=self.battery.percent,
            temperature=read_temperature(),
            free_megabytes=shutil.disk_usage(disk).free // MEGABYTE,
            backlog=journal.count(Delivery.WAITING),
            frames_seen=note(FRAMES_SEEN),
            frames_failed=journal.database.number("SELECT count(*) FROM failures"),
            frames_dropped=note(FRAMES_DROPPED),
            pictures_lost=note(PICTURES_LOST),
            events_lost=note(EVENTS_LOST),
        )
