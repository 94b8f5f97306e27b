"""A clean stop for commands that run until they are told to end."""

import math
import signal
import threading
import time

LONGEST_WAIT = 1.0
"""For the main thread. Python handles signals only there, and not every signal wakes it."""


def stop_on_signal() -> threading.Event:
    """Set by SIGTERM or Ctrl-C. A second Ctrl-C does not wait."""
    stop = threading.Event()

    def ask(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        # From a thread, since this one may be holding the event's lock.
        threading.Thread(target=stop.set).start()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, ask)
    return stop


def wait_for(event: threading.Event, seconds: float = math.inf) -> None:
    until = time.monotonic() + seconds
    while (left := until - time.monotonic()) > 0 and not event.wait(min(left, LONGEST_WAIT)):
        pass
