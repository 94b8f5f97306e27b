"""Keeping the state folder within its quota, by giving up what is worth least."""

import logging
import random
import shutil
from collections.abc import Iterator
from enum import IntEnum
from pathlib import Path

from trapline_edge.config import StorageSettings
from trapline_edge.device.health import EVENTS_LOST, PICTURES_LOST
from trapline_edge.device.shelf import LIVE, Shelf, parse_name
from trapline_edge.telemetry.database import MEGABYTE, add_to_note
from trapline_edge.telemetry.journal import Delivery, Journal, Priority
from trapline_edge.values import Burst, Failure

_log = logging.getLogger(__name__)

_DISK_SHARE = 0.8
_STEP = 200
_RECENT_FRAMES = 400
"""More than a burst. Their records say that a restart need not read them again."""


class Worth(IntEnum):
    DISCARD = 0
    SAMPLED = 1
    """A discard that is spared, so that misses can be audited."""
    ANIMAL = 2
    URGENT = 3


class Storage:
    def __init__(self, journal: Journal, settings: StorageSettings, shelf: Shelf) -> None:
        self._database, self._settings, self._shelf = journal.database, settings, shelf
        disk = shutil.disk_usage(shelf.root.parent)
        self._quota = settings.quota or _DISK_SHARE * disk.total
        self._held = self._database.number("SELECT sum(bytes) FROM pictures")
        shelf.skip_past(self._database.number("SELECT max(number) FROM pictures"))

    def unfiled(self) -> Iterator[Path]:
        """Frames on the shelf that were never judged, or whose verdict was not written down."""
        for number, path in self._shelf.files():
            if not self._database.number("SELECT 1 FROM pictures WHERE number = ?", number):
                yield path

    def file(self, result: Burst | Failure) -> int:
        """Writes down what a live camera's frames are worth, and returns their bytes."""
        if isinstance(result, Failure):
            names, sequence = [result.file], None
        else:
            names = [frame.file for frame, _ in result.findings]
            sequence = int(result.event_id.rpartition("-")[2]) if result.event_id else None
        query = "SELECT ? - priority FROM events WHERE sequence = ?"
        worth = self._database.number(query, Worth.URGENT, sequence)
        # Whole bursts are sampled, since a missed animal shows best beside its neighbours.
        worth = worth or int(random.random() < self._settings.audit_share)
        rows = []
        for number, trusted in map(parse_name, names):
            if (path := self._shelf.path(number, trusted)).exists():
                rows.append((number, path.stat().st_size, worth, sequence))
        with self._database.transaction() as database:
            database.executemany("INSERT OR REPLACE INTO pictures VALUES (?, ?, ?, ?)", rows)
            if sequence and len(rows) < len(names):
                add_to_note(database, PICTURES_LOST, len(names) - len(rows))
        self._held += (added := sum(row[1] for row in rows))
        return added

    def make_room(self, added: int = 0) -> bool:
        """False while the disk is too full. `added` is what the last burst took."""
        self._evict_pictures(self._held + self._database.used_bytes() - self._quota)
        while self._database.used_bytes() > self._quota and self._evict_records():
            pass
        # Something else may be filling the disk, and it must not be fed the whole survey.
        if (short := -self._shelf.spare_bytes()) > 0:
            freed = self._evict_pictures(short, Worth.DISCARD)
            self._evict_pictures(min(short, added) - freed)
        if not (reserved := self._database.refill_reserve()) and self._database.is_cramped():
            self._evict_pictures(2 * MEGABYTE)
        return reserved and self._shelf.spare_bytes() >= 0

    def _evict_pictures(self, wanted: float, most: Worth = Worth.URGENT) -> int:
        freed = 0
        while freed < wanted and (candidates := self._least_worth(most)):
            gone, lost = [], 0
            for number, size, worth in candidates:
                if freed < wanted:
                    self._shelf.remove(number)
                    gone.append((number,))
                    freed, lost = freed + size, lost + (worth >= Worth.ANIMAL)
            with self._database.transaction() as database:
                database.executemany("DELETE FROM pictures WHERE number = ?", gone)
                add_to_note(database, PICTURES_LOST, lost)
            if lost:
                _log.warning("Storage is full: deleted %d pictures of events.", lost)
        self._held -= freed
        return freed

    def _least_worth(self, most: Worth) -> list[tuple[int, int, int]]:
        """Oldest first, and those of events that still wait only when no others are left."""
        # The sample ages with the animals' pictures, or it would be gone before anyone came.
        for worths in ((Worth.DISCARD,) * 2, (Worth.SAMPLED, Worth.ANIMAL), (Worth.URGENT,) * 2):
            for waiting in (False, True) if worths[1] <= most else ():
                query = (
                    "SELECT number, bytes, worth FROM pictures LEFT JOIN events USING (sequence) "
                    "WHERE worth = ? AND coalesce(delivery = ?, 0) = ? ORDER BY number LIMIT ?"
                )
                with self._database.transaction() as database:
                    rows = [
                        row
                        for worth in set(worths)
                        for row in database.execute(
                            query, (worth, Delivery.WAITING, waiting, _STEP)
                        )
                    ]
                if rows:
                    return sorted(rows)[:_STEP]
        return []

    def _evict_records(self) -> bool:
        """One step: frames' findings, then delivered events, then events that wait."""
        with self._database.transaction() as database:
            old = "SELECT rowid FROM frames WHERE rowid <= (SELECT max(rowid) FROM frames) - ?"
            chosen = f"FROM frames WHERE rowid IN ({old} ORDER BY rowid LIMIT {_STEP})"
            # A user's file stays on its card, and must not make its event again.
            retire = f"INSERT OR IGNORE INTO retired SELECT key {chosen} AND key NOT LIKE ?"
            database.execute(retire, (_RECENT_FRAMES, f"%-{LIVE}%"))
            if database.execute(f"DELETE {chosen}", (_RECENT_FRAMES,)).rowcount:
                return True
            for delivery in (Delivery.STORED, Delivery.SENT, Delivery.WAITING):
                if delivery is Delivery.WAITING:
                    # They go only if they are what fills the quota.
                    query = "SELECT total(length(event)) + total(length(portrait)) FROM events"
                    if database.execute(query).fetchone()[0] < self._quota / 2:
                        break
                for priority in (Priority.EVENT, Priority.URGENT):
                    evicted = database.execute(
                        "DELETE FROM events WHERE sequence IN (SELECT sequence FROM events "
                        "WHERE delivery = ? AND priority = ? ORDER BY sequence LIMIT ?)",
                        (delivery, priority, _STEP),
                    ).rowcount
                    if evicted and delivery is Delivery.WAITING:
                        add_to_note(database, EVENTS_LOST, evicted)
                        _log.warning("Storage is full: lost %d events that were not sent.", evicted)
                    if evicted:
                        return True
        return False
