"""What a link really carries, both ways: the kernel's own count for each connection."""

import socket
import struct
import sys
import threading
from contextlib import suppress

CAN_METER = sys.platform == "linux"

# Linux's tcp_info: bytes received, segments out, segments in, and bytes sent with those sent again.
_TCP_INFO = struct.Struct("128xQII56xQ")
_HEADERS = {socket.AF_INET: 52, socket.AF_INET6: 72}
"""IP and TCP, with timestamps."""
_DIAL = 300
"""The name's look-up, the options of the first packets, and the last few after a hang-up."""
_FAILED_HANDSHAKE = 6000


class Meter:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ended = 0
        self._socket: socket.socket | None = None

    @property
    def total(self) -> int:
        with self._lock:
            return self._ended + self._current()

    def attach(self, connection: socket.socket) -> None:
        """By a descriptor of its own, so that the count can be read after paho has hung up."""
        with self._lock:
            self._socket = socket.fromfd(connection.fileno(), connection.family, connection.type)
            self._ended += _DIAL

    def detach(self) -> None:
        with self._lock:
            if self._socket:
                with suppress(OSError):
                    self._socket.shutdown(socket.SHUT_RDWR)
                self._ended += self._current()
                self._socket.close()
                self._socket = None

    def charge_failure(self, in_handshake: bool) -> None:
        """A connection that was never made cannot be asked, so it is charged generously."""
        with self._lock:
            self._ended += _FAILED_HANDSHAKE if in_handshake else _DIAL

    def _current(self) -> int:
        if not (self._socket and CAN_METER):
            return 0
        info = self._socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
        received, segments_out, segments_in, sent = _TCP_INFO.unpack(info)
        return int(received + sent + _HEADERS[self._socket.family] * (segments_out + segments_in))
