"""Tells systemd that the camera is alive, so that it is restarted when it is not."""

import os
import socket
import time
from contextlib import suppress


class Watchdog:
    """Does nothing outside a systemd unit."""

    def __init__(self) -> None:
        self._address = os.environ.get("NOTIFY_SOCKET", "")
        self._every = int(os.environ.get("WATCHDOG_USEC", 0)) / 1e6 / 4
        self._fed = 0.0

    def ready(self) -> None:
        self._notify("READY=1")

    def stopping(self) -> None:
        self._notify("STOPPING=1")

    def feed(self) -> None:
        if self._every and time.monotonic() - self._fed >= self._every:
            self._fed = time.monotonic()
            self._notify("WATCHDOG=1")

    def _notify(self, state: str) -> None:
        if self._address:
            abstract = self._address.startswith("@")
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, suppress(OSError):
                sender.setblocking(False)
                sender.sendto(
                    state.encode(), "\0" + self._address[1:] if abstract else self._address
                )
