"""When to work and when to sleep, and the commands that put the board in a state."""

import re
import subprocess
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from trapline_edge.config import PowerSettings
from trapline_edge.device.board import ROOT, read_system_file
from trapline_edge.times import parse_hours

_LOW_STRETCH = 4
_FLAT_SLEEP = 3600.0
_DAY = timedelta(days=1)
_RTCWAKE_MODES = {"suspend": "mem", "off": "off"}
_COMMAND_TIMEOUT = 60


class PowerError(Exception):
    """Its message is the cause."""


@dataclass(frozen=True)
class Battery:
    percent: int | None = None
    low: bool = False
    flat: bool = False
    """From `critical` until it is over `low` again, so that the camera does not flicker."""

    def after(self, percent: int | None, settings: PowerSettings) -> "Battery":
        if percent is None:
            return Battery()
        low = percent <= settings.low
        return Battery(percent, low, percent <= settings.critical or (self.flat and low))


def rest_now(settings: PowerSettings, battery: Battery, now: datetime | None) -> float:
    """Seconds for which the camera should not work. With no time to trust, every hour is active."""
    if battery.flat:
        return max(_FLAT_SLEEP, settings.wake_every * _LOW_STRETCH * (settings.profile == "solar"))
    return _until_active(settings, now) if now else 0.0


def rest_after_waking(settings: PowerSettings, battery: Battery, now: datetime | None) -> float:
    """Of the solar profile, when a waking's work is done."""
    rest = settings.wake_every * (_LOW_STRETCH if battery.low else 1)
    return rest + rest_now(settings, Battery(), now and now + timedelta(seconds=rest))


def active_share(settings: PowerSettings) -> float:
    minutes = (datetime.min + timedelta(minutes=minute) for minute in range(1440))
    return sum(not _until_active(settings, minute) for minute in minutes) / 1440


def _until_active(settings: PowerSettings, now: datetime) -> float:
    waits = []
    for hours in settings.active:
        start, end = (datetime.combine(now, each, now.tzinfo) for each in parse_hours(hours))
        inside = (now - start) % _DAY < ((end - start) % _DAY or _DAY)
        waits.append(0.0 if inside else ((start - now) % _DAY).total_seconds())
    return min(waits, default=0.0)


def sleep_board(kind: str, seconds: float) -> None:
    """Sets the real-time clock's alarm, and returns once the board wakes. Raises PowerError."""
    _run("rtcwake", "--mode", _RTCWAKE_MODES[kind], "--seconds", str(round(seconds)), timeout=None)


def set_power_mode(name: str, root: Path = ROOT) -> None:
    """By name, since each board numbers its modes differently. Raises PowerError."""
    config = read_system_file(root / "etc/nvpmodel.conf")
    found = re.findall(r"^\s*<\s*POWER_MODEL\s+ID=(\d+)\s+NAME=([^\s>]+)", config, re.MULTILINE)
    modes = {mode.upper(): number for number, mode in found}
    if (wanted := name.upper().replace(" ", "")) not in modes:
        raise PowerError(
            f"this board has no power mode {name!r}; it has {', '.join(modes) or 'none'}"
        )
    if wanted not in _run("nvpmodel", "-q").upper().split():
        _run("nvpmodel", "-m", modes[wanted])
        if wanted not in _run("nvpmodel", "-q").upper().split():
            raise PowerError(f"mode {name} needs a reboot: run `sudo nvpmodel -m {modes[wanted]}`")


def _run(*command: str, timeout: float | None = _COMMAND_TIMEOUT) -> str:
    try:
        # "no" answers nvpmodel's offer to reboot.
        done = subprocess.run(
            command, input="no\n", capture_output=True, text=True, timeout=timeout
        )
    except (OSError, subprocess.SubprocessError) as error:
        raise PowerError(f"cannot run {command[0]}: {error}") from error
    if done.returncode:
        raise PowerError(f"{command[0]} failed: {' '.join(done.stderr.split())}")
    return done.stdout
