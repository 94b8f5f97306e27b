"""A service's log, which must not fill the disk however long it runs."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

_FILE_BYTES = 1_000_000
_LINES, _WINDOW = 30, 600.0


class Throttle(logging.Filter):
    """Lets through thirty lines of each kind in ten minutes, and then says how many it held."""

    def __init__(self) -> None:
        super().__init__()
        self._kinds: dict[object, tuple[float, int]] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if not hasattr(record, "let_through"):  # judged once, whichever handlers it reaches
            kind, now = record.msg, time.monotonic()
            began, count = self._kinds.get(kind, (now, 0))
            if now - began > _WINDOW:
                if count > _LINES:
                    record.msg = f"{kind} ({count - _LINES:,} more like it were not logged.)"
                began, count = now, 0
            self._kinds[kind] = began, count + 1
            record.let_through = count < _LINES
        return bool(vars(record)["let_through"])


class _File(RotatingFileHandler):
    def handleError(self, record: logging.LogRecord) -> None:  # noqa: N802
        """A full disk is reported by the heartbeat, and not by a traceback for each line."""


@contextmanager
def bounded_log(folder: Path) -> Iterator[None]:
    logger, throttle = logging.getLogger("trapline_edge"), Throttle()
    file = _File(folder / "trapline.log", "a", _FILE_BYTES, 1, "utf-8", True, "backslashreplace")
    file.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logger.addHandler(file)
    for handler in logger.handlers:
        handler.addFilter(throttle)
    try:
        yield
    finally:
        for handler in logger.handlers:
            handler.removeFilter(throttle)
        logger.removeHandler(file)
        with suppress(OSError):
            file.close()
