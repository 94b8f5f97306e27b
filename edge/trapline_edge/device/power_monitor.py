"""The Jetson's own power monitor."""

import statistics
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from trapline_edge.device.board import ROOT, read_system_file

_LABELS = "sys/bus/i2c/drivers/ina3221/*/hwmon/hwmon*/in*_label"
_WHOLE_MODULE = "VDD_IN"
"""The other rails are parts of this one, so adding them would count twice."""
_INTERVAL = 0.05


@dataclass(frozen=True)
class PowerMonitor:
    millivolts: Path
    milliamps: Path

    def watts(self) -> float:
        return int(self.millivolts.read_text()) * int(self.milliamps.read_text()) / 1e6

    def mean_watts_during(self, work: Callable[[], object]) -> float:
        readings, done = [self.watts()], threading.Event()

        def sample() -> None:
            while not done.wait(_INTERVAL):
                readings.append(self.watts())

        sampler = threading.Thread(target=sample, name="power")
        sampler.start()
        try:
            work()
        finally:
            done.set()
            sampler.join()
        return statistics.fmean(readings[1:] or readings)


def find_power_monitor(root: Path = ROOT) -> PowerMonitor | None:
    for label in sorted(root.glob(_LABELS)):
        channel = label.name.removeprefix("in").removesuffix("_label")
        files = [label.with_name(f"{quantity}{channel}_input") for quantity in ("in", "curr")]
        if read_system_file(label) == _WHOLE_MODULE and all(map(read_system_file, files)):
            return PowerMonitor(*files)
    return None
