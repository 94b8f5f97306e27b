"""A folder's files, listed and ordered on disk, so that a million need no more memory than ten."""

import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from enum import IntEnum
from itertools import count
from pathlib import Path

from pydantic import TypeAdapter

from trapline_edge.capture.clock import Reading, counter_follows_time, judge
from trapline_edge.capture.folder import camera_of, natural_key
from trapline_edge.capture.headers import read_frame
from trapline_edge.capture.picture import UnreadableError
from trapline_edge.capture.video import is_video
from trapline_edge.geometry import Size
from trapline_edge.telemetry.database import Database
from trapline_edge.times import zoned
from trapline_edge.values import Failure, Frame

_PAGE = 256
_ZERO = datetime(1970, 1, 1)
_UNTIMED = 1 << 62
_ONE_FILE = "WHERE folder = ? AND name = ?"


class _State(IntEnum):
    LISTED = 0
    READ = 1
    """Its header is known, and its time is not yet judged."""
    QUEUED = 2
    OFFERED = 3
    DONE = 4


@dataclass(frozen=True)
class _Header:
    byte_count: int
    size: Size
    orientation: int
    time: datetime | None
    frame_rate: float | None
    era: int = 0
    doubted_until: datetime | None = None


_HEADER = TypeAdapter(_Header)


def stamp_of(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


class FileIndex:
    """It lasts with the journal, so a camera that wakes reads only the headers of new files."""

    def __init__(self, database: Database, root: Path, zone: tzinfo | None, again: bool) -> None:
        """With `again`, files that the journal already holds are offered too."""
        self._transaction, self._number = database.transaction, database.number
        self._root, self._zone, self._again = root, zone, again
        self._places: dict[bytes, Iterator[int]] = defaultdict(count)
        with self._transaction() as connection:
            connection.execute("DELETE FROM files WHERE header IS NULL")  # failures get another try
            connection.execute(
                "UPDATE files SET state = ? WHERE state BETWEEN ? AND ?",
                (_State.QUEUED, _State.OFFERED, _State.DONE if again else _State.OFFERED),
            )
            self._pass_over_known(connection)

    def knows(self, folder: Path, name: str, stamp: str) -> bool:
        query = f"SELECT stamp = ? FROM files {_ONE_FILE}"
        return bool(self._number(query, stamp, self._key(folder), os.fsencode(name)))

    def add(self, folder: Path, files: Iterable[tuple[str, str]]) -> None:
        """Names with their stamps."""
        key, camera = self._key(folder), os.fsencode(camera_of(folder, self._root))
        parts = [natural_key(part)[0] for part in folder.relative_to(self._root).parts]
        rows = [
            (key, os.fsencode(name), stamp, camera, _rank(parts, name), _State.LISTED)
            for name, stamp in files
        ]
        with self._transaction() as database:
            database.executemany(
                "INSERT OR REPLACE INTO files (folder, name, stamp, camera, rank, state) "
                "VALUES (?, ?, ?, ?, ?, ?)",
                rows,
            )

    def forget_missing(self, folder: Path, present: int, only: str | None = None) -> None:
        """So that a file which was renamed is not taken for a second copy."""
        key = self._key(folder)
        if self._number("SELECT count(*) FROM files WHERE folder = ?", key) <= present:
            return
        with self._transaction() as database:
            names = database.execute("SELECT name FROM files WHERE folder = ?", (key,))
            gone = [
                (key, name)
                for (name,) in names
                if (only and name != os.fsencode(only))
                or not os.path.lexists(folder / os.fsdecode(name))
            ]
            database.executemany(f"DELETE FROM files {_ONE_FILE}", gone)

    def forget_other_folders(self, folders: Iterable[Path]) -> None:
        kept = set(map(self._key, folders))
        with self._transaction() as database:
            listed = database.execute("SELECT DISTINCT folder FROM files").fetchall()
            gone = [row for row in listed if row[0] not in kept]
            database.executemany("DELETE FROM files WHERE folder = ?", gone)

    def read_headers(self) -> Iterator[list[Failure]]:
        """Of the new files, a page at a time. Then they are queued."""
        query = (
            "SELECT folder, name FROM files WHERE state = ? ORDER BY camera, place, rank LIMIT ?"
        )
        while True:
            with self._transaction() as database:
                rows = database.execute(query, (_State.LISTED, _PAGE)).fetchall()
                outcomes = [self._read_header(database, *row) for row in rows]
            if not rows:
                break
            yield [failure for failure in outcomes if failure]
        while (camera := self._first_camera(_State.READ)) is not None:
            self._judge_times(camera)

    def take(self) -> tuple[str, list[Frame], bool] | None:
        """The next camera, a page of its frames in the order taken, and whether it has more."""
        if (camera := self._first_camera(_State.QUEUED)) is None:
            return None
        with self._transaction() as database:
            rows = database.execute(
                "SELECT folder, name, fingerprint, copy, header FROM files "
                "WHERE state = ? AND camera = ? ORDER BY place, rank LIMIT ?",
                (_State.QUEUED, camera, _PAGE + 1),
            ).fetchall()
            offered = ((_State.OFFERED, *row[:2]) for row in rows[:_PAGE])
            database.executemany(f"UPDATE files SET state = ? {_ONE_FILE}", offered)
            places = self._places[camera]
            frames = [self._frame(*row, place=next(places)) for row in rows[:_PAGE]]
        return os.fsdecode(camera), frames, len(rows) > _PAGE

    def waiting(self) -> int:
        return self._number("SELECT count(*) FROM files WHERE state <= ?", _State.QUEUED)

    def _read_header(
        self, database: sqlite3.Connection, folder: bytes, name: bytes
    ) -> Failure | None:
        def next_copy(fingerprint: str) -> int:  # equal files on one card are separate frames
            query = "SELECT coalesce(max(copy), 0) + 1 FROM files WHERE fingerprint = ?"
            return int(database.execute(query, (fingerprint,)).fetchone()[0])

        file = _file_name(folder, name)
        try:
            frame = read_frame(self._root / file, file, next_copy)
        except UnreadableError as error:
            database.execute(f"UPDATE files SET state = ? {_ONE_FILE}", (_State.DONE, folder, name))
            return Failure(file, str(error))
        header = _Header(
            frame.byte_count, frame.size, frame.orientation, frame.time, frame.frame_rate
        )
        database.execute(
            f"UPDATE files SET state = ?, fingerprint = ?, copy = ?, header = ? {_ONE_FILE}",
            (_State.READ, *frame.key.split("-"), _HEADER.dump_json(header), folder, name),
        )
        return None

    def _judge_times(self, camera: bytes) -> None:
        with self._transaction() as database:
            timed = (each for *_, each in _unjudged(database, camera) if each)
            heed_counter = counter_follows_time(timed)
            previous = _last_judged(database, camera)
            for row, header, reading in _unjudged(database, camera):
                place = _UNTIMED
                if reading:
                    previous = reading = judge(previous, reading, heed_counter)
                    header = replace(header, era=reading.era, doubted_until=reading.doubted_until)
                    place = reading.era << 32 | int((reading.time - _ZERO).total_seconds())
                database.execute(
                    "UPDATE files SET state = ?, place = ?, header = ? WHERE rowid = ?",
                    (_State.QUEUED, place, _HEADER.dump_json(header), row),
                )
            self._pass_over_known(database)

    def _pass_over_known(self, database: sqlite3.Connection) -> None:
        if not self._again:
            database.execute(
                "UPDATE files SET state = ? WHERE state = ? AND ("
                "fingerprint || '-' || copy IN (SELECT key FROM frames) OR "
                "fingerprint || '-' || copy IN (SELECT key FROM retired))",
                (_State.DONE, _State.QUEUED),
            )

    def _first_camera(self, state: _State) -> bytes | None:
        with self._transaction() as database:
            query = "SELECT min(camera) FROM files WHERE state = ?"
            camera: bytes | None = database.execute(query, (state,)).fetchone()[0]
            return camera

    def _frame(
        self, folder: bytes, name: bytes, fingerprint: str, copy: int, text: str, *, place: int
    ) -> Frame:
        header, file = _HEADER.validate_json(text), _file_name(folder, name)
        reading = _reading(file, header)
        return Frame(
            path=self._root / file,
            file=file,
            key=f"{fingerprint}-{copy}",
            byte_count=header.byte_count,
            size=header.size,
            orientation=header.orientation,
            time=header.time and zoned(header.time, self._zone),
            time_trusted=not reading or reading.trusted,
            frame_rate=header.frame_rate,
            place=place,
        )

    def _key(self, folder: Path) -> bytes:
        """Relative, so that the card may be mounted anywhere."""
        return os.fsencode(folder.relative_to(self._root))


def _rank(folders: list[str], name: str) -> bytes:
    """Natural order with the videos apart, since they may keep another time than stills."""
    return os.fsencode("\0".join([str(is_video(name)), *folders, *natural_key(name)]))


def _file_name(folder: bytes, name: bytes) -> str:
    return os.fsdecode(name if folder == b"." else folder + b"/" + name)


def _reading(file: str, header: _Header) -> Reading | None:
    if not header.time:
        return None
    return Reading(file, header.time.replace(tzinfo=None), header.era, header.doubted_until)


def _unjudged(
    database: sqlite3.Connection, camera: bytes
) -> Iterator[tuple[int, _Header, Reading | None]]:
    query = (
        "SELECT rank, rowid, folder, name, header FROM files INDEXED BY files_by_state "
        "WHERE state = ? AND camera = ? AND place IS NULL AND (rank, rowid) > (?, ?) "
        "ORDER BY rank, rowid LIMIT ?"
    )
    reached = (b"", 0)
    while rows := database.execute(query, (_State.READ, camera, *reached, _PAGE)).fetchall():
        for _, row, folder, name, text in rows:
            header = _HEADER.validate_json(text)
            yield row, header, _reading(_file_name(folder, name), header)
        reached = rows[-1][:2]


def _last_judged(database: sqlite3.Connection, camera: bytes) -> Reading | None:
    """The timed file just before the first that is not yet judged."""
    row = database.execute(
        "SELECT folder, name, header FROM files INDEXED BY files_by_rank "
        "WHERE camera = :camera AND place < :untimed AND rank < ("
        "  SELECT min(rank) FROM files WHERE state = :read AND camera = :camera AND place IS NULL"
        ") ORDER BY rank DESC LIMIT 1",
        {"camera": camera, "untimed": _UNTIMED, "read": _State.READ},
    ).fetchone()
    return row and _reading(_file_name(*row[:2]), _HEADER.validate_json(row[2]))
