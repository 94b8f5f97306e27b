"""The journal's SQLite file: opening it, keeping room for it, and naming what went wrong."""

import errno
import json
import os
import shutil
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import ValidationError

from trapline_edge.errors import TraplineError, explain
from trapline_edge.telemetry.schema import FORMAT_VERSION, MIGRATIONS

FILE_NAME = "journal.sqlite"
MEGABYTE = 1 << 20

_RESERVE = 16 * MEGABYTE
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EIO)
_DAMAGE = ("no such table", "no such column", "could not decode", "unsupported file format")
_WAL_PAGES = 200


class DamagedJournalError(TraplineError):
    pass


class NewerJournalError(TraplineError):
    pass


class DiskError(TraplineError):
    """The journal's disk is full, failing or read-only."""


class Database:
    """Safe to share between threads. With no folder, it lasts as long as the process."""

    def __init__(self, folder: Path | None, keep_reserve: bool = False) -> None:
        self.folder = folder
        self._reserve = folder / "journal.reserve" if folder and keep_reserve else None
        self._lock = threading.RLock()
        self._inside = False
        self._opened: list[sqlite3.Connection] = []
        try:
            with explained(folder):
                self._open()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        with self._lock:
            while self._opened:
                self._opened.pop().close()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """One that is begun inside another is part of it."""
        with self._lock:
            if self._inside:
                yield self._connection
                return
            self._inside = True
            try:
                with explained(self.folder), self._connection:
                    self._give_up_reserve()
                    yield self._connection
            finally:
                self._inside = False

    def number(self, query: str, *parameters: object) -> int:
        with self.transaction() as database:
            row = database.execute(query, parameters).fetchone()
            return int(row[0] or 0) if row else 0

    def note(self, name: str) -> int:
        return self.number("SELECT value FROM notes WHERE name = ?", name)

    def set_note(self, name: str, value: int) -> None:
        with self.transaction() as database:
            database.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (name, value))

    def used_bytes(self) -> int:
        pages = self.number("PRAGMA page_count") - self.number("PRAGMA freelist_count")
        return pages * self.number("PRAGMA page_size")

    def refill_reserve(self) -> bool:
        """Sets space aside that a full disk gives back to the journal. False while it is short."""
        if not self._reserve:
            return True
        with self._lock, suppress(OSError):
            disk = shutil.disk_usage(self._reserve.parent)
            wanted = min(_RESERVE, disk.total // 4)
            with self._reserve.open("ab") as file:
                lacking = wanted - file.tell()
                if lacking <= 0:
                    return True
                if disk.free < lacking + 2 * MEGABYTE:
                    return False
                for _ in range(-(-lacking // MEGABYTE)):
                    file.write(os.urandom(MEGABYTE))  # which no file system can compress
                return True
        return False

    def is_cramped(self) -> bool:
        """Whether the reserve is nearly used up."""
        if not self._reserve:
            return False
        left = self._reserve.stat().st_size if self._reserve.exists() else 0
        return left + shutil.disk_usage(self._reserve.parent).free < 2 * MEGABYTE

    def _give_up_reserve(self) -> None:
        """A little at a time, because whatever filled the disk may take what is freed."""
        if self._reserve and shutil.disk_usage(self._reserve.parent).free < MEGABYTE // 2:
            with suppress(FileNotFoundError):
                os.truncate(self._reserve, max(0, self._reserve.stat().st_size - MEGABYTE))

    def _open(self) -> None:
        if self.folder:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._give_up_reserve()
            self._opened.append(claim(self.folder))
        path = self.folder / FILE_NAME if self.folder else ""
        self._connection = database = sqlite3.connect(path, check_same_thread=False)
        self._opened.append(database)
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise NewerJournalError(
                f"the journal in {self.folder} has format {version}, and this Trapline reads "
                f"{FORMAT_VERSION}: upgrade Trapline"
            )
        database.execute("PRAGMA journal_mode = WAL")
        # A number that was sent must survive a power cut, or it would be used again.
        database.execute("PRAGMA synchronous = FULL")
        database.execute(f"PRAGMA wal_autocheckpoint = {_WAL_PAGES}")
        migrate(database, version)


def migrate(database: sqlite3.Connection, version: int) -> None:
    if scripts := "".join(MIGRATIONS[version:]):
        database.executescript(f"BEGIN; {scripts} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;")


def add_to_note(database: sqlite3.Connection, name: str, amount: int) -> None:
    database.execute(
        "INSERT INTO notes VALUES (?, ?) ON CONFLICT DO UPDATE SET value = value + excluded.value",
        (name, amount),
    )


def highest_in(database: sqlite3.Connection, table: str) -> int:
    """The highest number that a table has ever given out."""
    query = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = ?"
    return int(database.execute(query, (table,)).fetchone()[0])


def skip_to(database: sqlite3.Connection, table: str, highest: int) -> None:
    if highest > highest_in(database, table):
        database.execute("DELETE FROM sqlite_sequence WHERE name = ?", (table,))
        database.execute("INSERT INTO sqlite_sequence VALUES (?, ?)", (table, highest))


def claim(folder: Path) -> sqlite3.Connection:
    """Two runs on one journal would each make every event. This lock dies with its process."""
    lock = sqlite3.connect(folder / "journal.lock", timeout=0, check_same_thread=False)
    try:
        lock.execute("PRAGMA journal_mode = OFF")  # so that it needs no space
        lock.execute("BEGIN EXCLUSIVE")
    except sqlite3.DatabaseError as error:
        lock.close()
        if "locked" in str(error):
            raise TraplineError(f"another run is using the journal in {folder}") from error
        if "not a database" not in str(error):
            raise
        os.truncate(folder / "journal.lock", 0)
        return claim(folder)
    return lock


@contextmanager
def explained(folder: Path | None) -> Iterator[None]:
    where = f"the journal in {folder or 'the temporary folder'}"
    try:
        yield
    except ValidationError as error:
        raise DamagedJournalError(f"{where} has a damaged record: {explain(error)}") from error
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise DamagedJournalError(f"{where} has a damaged record") from error
    except (sqlite3.Error, OSError) as error:
        cause = getattr(error, "strerror", error)
        raise _kind_of(error, folder)(f"cannot use {where}: {cause}") from error


def _kind_of(error: sqlite3.Error | OSError, folder: Path | None) -> type[TraplineError]:
    if isinstance(error, OSError):
        return DiskError if error.errno in _DISK_ERRORS else TraplineError
    words = str(error).lower()
    if type(error) in (sqlite3.DatabaseError, sqlite3.IntegrityError) or words.startswith(_DAMAGE):
        return DamagedJournalError
    if "disk" in words:
        return DiskError
    if folder and folder.is_dir():
        disk = os.statvfs(folder)
        if disk.f_flag & os.ST_RDONLY or not disk.f_bavail or (disk.f_files and not disk.f_favail):
            return DiskError
    return TraplineError
