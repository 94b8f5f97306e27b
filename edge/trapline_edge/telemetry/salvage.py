"""A new journal, from whatever a damaged one still gives up."""

import json
import logging
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from trapline_edge.taxonomy import Name
from trapline_edge.telemetry.database import FILE_NAME, claim, explained, migrate, skip_to
from trapline_edge.telemetry.records import EVENT, FINDING, read_portrait
from trapline_edge.telemetry.watermark import read_watermark
from trapline_edge.values import Duty

_log = logging.getLogger(__name__)

DAMAGED_AT = "damaged_at"
KEPT_NAME = "journal.damaged"

_PAGE = 4096
_Row = tuple[Any, ...]
_UNREADABLE = (sqlite3.Error, ValueError, TypeError, IndexError, OverflowError)
# What can be learned again (scenes, the list of files, the list of pictures) is left behind.
_CHECKS: dict[str, Callable[[_Row], object]] = {
    "camera": lambda row: (row[0].to_bytes(3, "big"), row[1].encode(), row[3] + row[4] + 0),
    "events": lambda row: (
        EVENT.validate_json(row[3]),
        range(2).index(row[1]),
        range(3).index(row[2]),
        len(row) > 4 and row[4] and read_portrait(row[4]),
    ),
    "frames": lambda row: (json.loads(row[1]), FINDING.validate_json(row[5])),
    "names": lambda row: Name.model_validate_json(row[2]),
    "retired": lambda row: None,
    "failures": lambda row: json.loads(row[0]),
    "notes": lambda row: row[1] + 0,
    "stints": lambda row: (Duty(row[1]), row[2].to_bytes(4, "big"), row[3].to_bytes(4, "big")),
}


def salvage(folder: Path) -> None:
    """The damaged file is kept beside the new one. A kill on the way leaves it to be done again."""
    path, fresh = folder / FILE_NAME, folder / "journal.new"
    with explained(folder), closing(claim(folder)):
        fresh.unlink(missing_ok=True)
        try:
            with closing(sqlite3.connect(fresh)) as new:
                migrate(new, 0)
                _mend_first_pages(path, fresh)
                with closing(sqlite3.connect(path)) as old:
                    _copy(old, new, folder)
                (kept,) = new.execute("SELECT count(*) FROM events").fetchone()
        except BaseException:
            fresh.unlink(missing_ok=True)
            raise
        for ending in ("-wal", "-shm"):
            Path(f"{path}{ending}").unlink(missing_ok=True)
        (folder / KEPT_NAME).unlink(missing_ok=True)
        with suppress(OSError):  # some file systems have no links, and the copy is only a courtesy
            (folder / KEPT_NAME).hardlink_to(path)
        fresh.replace(path)
    _log.warning("The journal was damaged. A new one holds the %d events that it gave up.", kept)


def _mend_first_pages(path: Path, fresh: Path) -> None:
    """The first page says where the tables begin, which is the same in every journal."""
    with suppress(*_UNREADABLE), closing(sqlite3.connect(path)) as old:
        old.execute("PRAGMA writable_schema = ON")
        old.execute("SELECT 1 FROM events, camera, frames LIMIT 0")
        return
    first = bytearray(fresh.read_bytes()[:_PAGE])
    first[28:32] = bytes(4)  # "take the length from the file"
    with path.open("r+b") as file:
        file.write(first)


def _copy(old: sqlite3.Connection, new: sqlite3.Connection, folder: Path) -> None:
    with suppress(sqlite3.Error):
        old.execute("PRAGMA writable_schema = ON")  # lets a file that was cut short be read
    with new:
        for table, check in _CHECKS.items():
            width = len(new.execute(f"SELECT * FROM {table}").description)
            for row in _rows(old, table):
                with suppress(*_UNREADABLE, AttributeError):
                    check(row)
                    values = (*row, *[None] * width)[:width]
                    new.execute(f"INSERT INTO {table} VALUES ({','.join('?' * width)})", values)
        counted = False
        for row in _rows(old, "sqlite_sequence"):
            with suppress(*_UNREADABLE):
                skip_to(new, *row)
                counted = True
        if not counted and not read_watermark(folder):
            new.execute("DELETE FROM camera")  # a new epoch, as no one knows which numbers are used
        new.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (DAMAGED_AT, int(time.time())))


def _rows(old: sqlite3.Connection, table: str) -> Iterator[_Row]:
    """Steps over what cannot be read, in strides that grow while it lasts."""
    if table == "names":  # it has no row numbers
        with suppress(*_UNREADABLE):
            yield from old.execute("SELECT * FROM names")
        return
    # One row a query, because the driver reads ahead and would lose the row before each fault.
    query = f"SELECT rowid, * FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT 1"
    reached = misses = 0
    while reached < 1 << 40:
        try:
            if not (row := old.execute(query, (reached,)).fetchone()):
                return
        except _UNREADABLE:
            misses += 1
            reached += 1 + misses // 100 if misses < 5000 else reached
        else:
            reached, misses = max(row[0], reached + 1), 0
            yield row[1:]
