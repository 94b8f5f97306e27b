"""A clean stop for commands that run until they are told to end."""

import signal
import threading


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
