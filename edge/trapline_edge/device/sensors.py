"""The battery's charge and the board's temperature."""

import math
import re
import subprocess
from pathlib import Path

from trapline_edge.config import PowerSettings
from trapline_edge.device.board import ROOT, read_system_file

_COMMAND_TIMEOUT = 10
_NUMBER = re.compile(r"-?\d+(?:[.,]\d+)?")


class SensorError(Exception):
    """Its message is the cause."""


def read_battery(settings: PowerSettings) -> int | None:
    """In percent, or None if there is no battery to read. Raises SensorError."""
    try:
        if settings.battery_file:
            text = settings.battery_file.read_text(errors="replace")
        elif command := settings.battery_command:
            text = subprocess.run(
                command, capture_output=True, timeout=_COMMAND_TIMEOUT, check=True
            ).stdout.decode(errors="replace")
        else:
            return None
    except (OSError, subprocess.SubprocessError) as error:
        raise SensorError(f"cannot read the battery: {error}") from error
    if not (number := _NUMBER.search(text)):
        raise SensorError(f"the battery's reading {text[:40]!r} has no number")
    span = settings.battery_full - settings.battery_empty
    share = (float(number[0].replace(",", ".")) - settings.battery_empty) / span
    # Far off the scale is a wrong unit or a dead sensor, and must not put the camera to sleep.
    if not (math.isfinite(share) and -2 <= share <= 4):
        raise SensorError(f"the battery's reading {number[0]} is far from battery_empty and _full")
    return round(100 * min(max(share, 0), 1))


def read_temperature(root: Path = ROOT) -> int | None:
    """The hottest part of the board, in Celsius. A part that is switched off reads as nonsense."""
    texts = map(read_system_file, root.glob("sys/class/thermal/thermal_zone*/temp"))
    degrees = [round(int(text) / 1000) for text in texts if re.fullmatch(r"-?\d+", text)]
    return max((each for each in degrees if -60 <= each <= 150), default=None)
