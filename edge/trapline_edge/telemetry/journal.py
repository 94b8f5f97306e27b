"""The camera's record of every frame read and event made. The broker is only a pipe."""

import json
import secrets
import sqlite3
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from trapline_edge.errors import TraplineError
from trapline_edge.taxonomy import Name
from trapline_edge.telemetry.database import Database, add_to_note, highest_in, skip_to
from trapline_edge.telemetry.messages import Heartbeat, Receipt, Report, Spans, event_id, gaps
from trapline_edge.telemetry.records import EVENT, FINDING, read_portrait, write_portrait
from trapline_edge.telemetry.salvage import DAMAGED_AT
from trapline_edge.telemetry.stints import Stints
from trapline_edge.telemetry.watermark import Watermark, read_watermark, write_watermark
from trapline_edge.values import UNNAMED, Burst, Event, Failure, Finding, Frame, Portrait

FRAMES_SEEN = "frames_seen"
_RETIRED = "an earlier run read it, and the quota has since evicted what it found"


class Delivery(IntEnum):
    WAITING = 0
    SENT = 1
    """A broker took it, which is no promise that anyone has it."""
    STORED = 2


class Priority(IntEnum):
    URGENT = 0
    """People, vehicles and chosen species."""
    EVENT = 1
    HEALTH = 2
    PICTURE = 3


@dataclass(frozen=True)
class Entry:
    """What one burst adds to the journal."""

    findings: Sequence[tuple[Frame, Finding]]
    event: Event | None
    bundle: str
    signature: str
    priority: Priority = Priority.EVENT
    portrait: Portrait | None = None
    camera: str = "."
    scene: Mapping[str, bytes | None] | None = None
    """The slots of that camera's scene to write or, for None, to delete."""


class Recalled(NamedTuple):
    earlier: list[Burst]
    failures: list[Failure]
    fresh: list[Frame]
    """With each video that was read only in part."""


@dataclass(frozen=True)
class Reconciliation:
    """What a receipt showed."""

    stored: int
    requeued: int
    gone: Spans


class Journal:
    """Safe to share between threads. With no folder, it lasts as long as the process."""

    def __init__(
        self,
        folder: Path | None,
        device: str | None,
        default_device: str,
        keep_reserve: bool = False,
    ) -> None:
        self.folder = folder
        self.database = Database(folder, keep_reserve)
        self.stints = Stints(self.database)
        self._transaction = self.database.transaction
        try:
            self.epoch, self.device = self._identify(device, default_device)
        except TraplineError:
            self.close()
            raise

    def close(self) -> None:
        self.database.close()

    def commit(self, entry: Entry) -> Burst:
        """A burst's frames, its event and what it taught its camera's scene: all, or none."""
        with self._transaction() as database:
            for slot, content in (entry.scene or {}).items():
                key = json.dumps(entry.camera), slot
                database.execute("DELETE FROM scenes WHERE camera = ? AND slot = ?", key)
                if content:
                    database.execute("INSERT INTO scenes VALUES (?, ?, ?)", (*key, content))
            sequence = None
            if entry.event:
                text = EVENT.dump_json(entry.event).decode()
                sequence = database.execute(
                    "INSERT INTO events (priority, event, portrait) VALUES (?, ?, ?)",
                    (entry.priority, text, entry.portrait and write_portrait(entry.portrait)),
                ).lastrowid
            for frame, finding in entry.findings:
                record = FINDING.dump_json(finding, exclude_defaults=True).decode()
                # As JSON, because a file's name need not be valid Unicode.
                names = (frame.key, json.dumps(frame.file), entry.bundle, entry.signature)
                row = (*names, sequence, record, frame.number)
                database.execute("INSERT OR REPLACE INTO frames VALUES (?, ?, ?, ?, ?, ?, ?)", row)
                # One damaged frame still counts against its video.
                spared = None if frame.number is None else frame.fingerprint
                database.execute(
                    "DELETE FROM failures WHERE file = ? AND NOT coalesce(fingerprint = ?, 0)",
                    (names[1], spared),
                )
            add_to_note(database, FRAMES_SEEN, len(entry.findings))
        identity = self._event_id(sequence)
        return Burst(tuple(entry.findings), entry.bundle, entry.signature, entry.event, identity)

    def note_failure(self, failure: Failure) -> None:
        with self._transaction() as database:
            row = json.dumps(failure.file), failure.fingerprint, failure.cause
            database.execute("INSERT OR REPLACE INTO failures VALUES (?, ?, ?)", row)

    def recall(self, frames: Sequence[Frame]) -> Recalled:
        """What earlier runs found in these frames, and the frames that they did not read."""
        query = (
            "SELECT bundle, signature, sequence, finding, key, number FROM frames "
            "WHERE key = :key OR key BETWEEN :key || '@' AND :key || 'A' ORDER BY number"
        )
        known, recalled = defaultdict(list), Recalled([], [], [])
        with self._transaction() as database:
            for frame in frames:
                rows = database.execute(query, {"key": frame.key}).fetchall()
                for *burst, finding, key, number in rows:
                    read = frame if number is None else replace(frame, key=key, number=number)
                    known[tuple(burst)].append((read, FINDING.validate_json(finding)))
                if cause := _earlier_failure(database, frame, bool(rows)):
                    recalled.failures.append(Failure(frame.file, cause, frame.fingerprint))
                if not any(row[4] == frame.key for row in rows) and cause != _RETIRED:
                    recalled.fresh.append(frame)
            for (bundle, signature, sequence), findings in known.items():
                row = database.execute(
                    "SELECT event FROM events WHERE sequence = ?", (sequence,)
                ).fetchone()
                event, identity = row and EVENT.validate_json(row[0]), self._event_id(sequence)
                burst = Burst(tuple(findings), bundle, signature, event, identity, True)
                recalled.earlier.append(burst)
        return recalled

    def scene(self, camera: str) -> dict[str, bytes]:
        with self._transaction() as database:
            query = "SELECT slot, content FROM scenes WHERE camera = ?"
            return dict(database.execute(query, (json.dumps(camera),)))

    def learn_names(self, bundle: str, taxa: Sequence[Name]) -> None:
        """Kept here, so that events can be named after their bundle has been replaced."""
        fields = set(Name.model_fields)
        rows = ((bundle, i, taxon.model_dump_json(include=fields)) for i, taxon in enumerate(taxa))
        with self._transaction() as database:
            database.executemany("INSERT OR IGNORE INTO names VALUES (?, ?, ?)", rows)

    def name(self, bundle: str, taxon: int) -> Name | None:
        if taxon == UNNAMED:
            return None
        with self._transaction() as database:
            query = "SELECT name FROM names WHERE bundle = ? AND taxon = ?"
            row = database.execute(query, (bundle, taxon)).fetchone()
            return Name.model_validate_json(row[0]) if row else None

    def portrait(self, sequence: int) -> Portrait | None:
        with self._transaction() as database:
            query = "SELECT portrait FROM events WHERE sequence = ?"
            row = database.execute(query, (sequence,)).fetchone()
            return read_portrait(row[0]) if row and row[0] else None

    def waiting(self, priority: Priority, limit: int) -> list[Report]:
        """Oldest first."""
        with self._transaction() as database:
            rows = database.execute(
                "SELECT sequence, event FROM events WHERE delivery = ? AND priority = ? "
                "ORDER BY sequence LIMIT ?",
                (Delivery.WAITING, priority, limit),
            )
            return [Report(self.epoch, number, EVENT.validate_json(text)) for number, text in rows]

    def count(self, delivery: Delivery) -> int:
        return self.database.number("SELECT count(*) FROM events WHERE delivery = ?", delivery)

    @property
    def highest(self) -> int:
        with self._transaction() as database:
            return highest_in(database, "events")

    def begin_sending(self) -> None:
        """Binds the journal to its device name, and its numbers so far to their events."""
        with self._transaction() as database:
            database.execute("UPDATE camera SET has_sent = 1 WHERE has_sent = 0")
            mark = Watermark(self.epoch, *(highest_in(database, t) for t in ("events", "stints")))
            if self.folder and mark != read_watermark(self.folder):
                write_watermark(self.folder, mark)

    def mark_sent(self, sequences: Collection[int]) -> None:
        with self._transaction() as database:
            database.executemany(
                "UPDATE events SET delivery = max(delivery, ?) WHERE sequence = ?",
                ((Delivery.SENT, sequence) for sequence in sequences),
            )

    def next_heartbeat(self) -> Heartbeat:
        with self._transaction() as database:
            database.execute("UPDATE camera SET beat = beat + 1")
            (beat,) = database.execute("SELECT beat FROM camera").fetchone()
            return Heartbeat(self.epoch, beat, highest_in(database, "events"))

    @property
    def awaits_receipt(self) -> bool:
        """Whether a station has answered before, and has not answered the last heartbeat."""
        return bool(self.database.number("SELECT answered_beat BETWEEN 1 AND beat - 1 FROM camera"))

    def reconcile(self, receipt: Receipt) -> Reconciliation | None:
        """Queue again all that the station lacks. None if the receipt says nothing new."""
        with self._transaction() as database:
            beat, answered = database.execute("SELECT beat, answered_beat FROM camera").fetchone()
            if receipt.epoch != self.epoch or not answered < receipt.beat <= beat:
                return None
            database.execute("UPDATE camera SET answered_beat = ?", (receipt.beat,))
            through = min(receipt.through, highest_in(database, "events"))
            lacking = gaps(receipt.stored, through)
            held = gaps(lacking, through)
            update = (
                "UPDATE events SET delivery = :new "
                "WHERE sequence BETWEEN :first AND :last AND delivery != :new"
            )
            for spans, new in ((held, Delivery.STORED), (lacking, Delivery.WAITING)):
                rows = ({"new": new, "first": first, "last": last} for first, last in spans)
                database.executemany(update, rows)
            kept = _kept(database, lacking)
        self.stints.resend_after(receipt.stints)
        gone = gaps(tuple(sorted(held + kept)), through)
        return Reconciliation(_total(held), _total(kept), gone)

    def _identify(self, device: str | None, default_device: str) -> tuple[int, str]:
        with self._transaction() as database:
            mark = read_watermark(self.folder) if self.folder else None
            database.execute(
                "INSERT INTO camera (epoch, device) SELECT ?, ? "
                "WHERE NOT EXISTS (SELECT 1 FROM camera)",
                (mark.epoch if mark else secrets.randbits(24), default_device),
            )
            epoch, known, has_sent = database.execute(
                "SELECT epoch, device, has_sent FROM camera"
            ).fetchone()
            if mark and mark.epoch == epoch:
                if mark.events > highest_in(database, "events"):
                    row = DAMAGED_AT, int(time.time())
                    database.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", row)
                skip_to(database, "events", mark.events)
                skip_to(database, "stints", mark.stints)
            if device and device != known:
                if has_sent:
                    raise TraplineError(
                        f"the journal in {self.folder} has sent events as {known!r}, not "
                        f"{device!r}: keep that name, or give this device a --state of its own"
                    )
                database.execute("UPDATE camera SET device = ?", (device,))
        return epoch, device or known

    def _event_id(self, sequence: int | None) -> str | None:
        return event_id(self.device, self.epoch, sequence) if sequence else None


def _earlier_failure(database: sqlite3.Connection, frame: Frame, read: bool) -> str | None:
    if database.execute("SELECT 1 FROM retired WHERE key = ?", (frame.key,)).fetchone():
        return _RETIRED
    if not (read and frame.frame_rate):
        return None
    query = "SELECT cause FROM failures WHERE fingerprint = ?"
    row = database.execute(query, (frame.fingerprint,)).fetchone()
    return row[0] if row else None


def _kept(database: sqlite3.Connection, spans: Spans) -> Spans:
    """The runs within `spans` that the journal still has."""
    query = """
        SELECT min(sequence), max(sequence) FROM (
            SELECT sequence, sequence - row_number() OVER (ORDER BY sequence) AS run
            FROM events WHERE sequence BETWEEN ? AND ?
        ) GROUP BY run
    """
    return tuple(run for span in spans for run in database.execute(query, span))


def _total(spans: Spans) -> int:
    return sum(last - first + 1 for first, last in spans)
