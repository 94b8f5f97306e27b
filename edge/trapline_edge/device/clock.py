"""The board's own clock, and whether to believe it."""

import ctypes
import sys
import time
from datetime import datetime, timedelta, timezone, tzinfo
from pathlib import Path

from trapline_edge.device.board import ROOT, read_system_file

_WRITTEN = datetime(2026, 1, 1, tzinfo=timezone.utc).timestamp()
"""No clock that shows a time before this program existed has been set."""
_JUMP = 60.0
_RTC_SLACK = 15 * 3600
"""The hardware clock may keep local time."""
_UNSYNCHRONISED = 5


def uptime() -> float:
    """Seconds that no one can set, and that run on through a suspend."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


def is_synchronised() -> bool:
    """Whether NTP or GPS holds the kernel's clock. An empty request only reads its state."""
    if sys.platform != "linux":
        return True
    return bool(0 <= ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(512)) < _UNSYNCHRONISED)


class Clock:
    def __init__(self, zone: tzinfo | None, root: Path = ROOT) -> None:
        self._zone = zone
        self._offset = time.time() - uptime()
        rtc = read_system_file(root / "sys/class/rtc/rtc0/since_epoch")
        # After a power cut with no backup cell, the system only guesses, from a file's date.
        self._doubted = rtc.isdigit() and abs(int(rtc) - time.time()) > _RTC_SLACK
        self.jumps = 0

    def has_shown(self, earlier: float) -> None:
        """A time that it is known to have reached before."""
        self._doubted |= time.time() < earlier - _JUMP

    def now(self) -> tuple[datetime, bool]:
        """In whole seconds in the camera's zone, and whether it can be trusted."""
        seconds = time.time()
        if abs(seconds - uptime() - self._offset) > _JUMP:
            self._doubted, self.jumps = True, self.jumps + 1
        self._offset = seconds - uptime()
        self._doubted = self._doubted and not is_synchronised()
        moment = datetime.fromtimestamp(max(int(seconds), 86400), timezone.utc)
        offset = moment.astimezone(self._zone).utcoffset() or timedelta()
        return moment.astimezone(timezone(offset)), seconds >= _WRITTEN and not self._doubted
