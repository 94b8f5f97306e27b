"""The camera's record of every frame read and event made. The broker is only a pipe."""

import json
import secrets
import sqlite3
import threading
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from trapline_edge.errors import TraplineError, explain
from trapline_edge.taxonomy import Name
from trapline_edge.telemetry.messages import Heartbeat, Receipt, Report, Spans, event_id, gaps
from trapline_edge.values import UNNAMED, Burst, Event, Finding, Frame, Kind, RuntimeState

FORMAT_VERSION = 1
FILE_NAME = "journal.sqlite"

_SCHEMA = f"""
BEGIN;
CREATE TABLE camera (
    epoch INTEGER NOT NULL, device TEXT NOT NULL, has_sent INTEGER NOT NULL DEFAULT 0,
    beat INTEGER NOT NULL DEFAULT 0, answered_beat INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE events (
    sequence INTEGER PRIMARY KEY AUTOINCREMENT, priority INTEGER NOT NULL,
    delivery INTEGER NOT NULL DEFAULT 0, event TEXT NOT NULL
);
CREATE INDEX events_by_delivery ON events (delivery, priority, sequence);
CREATE TABLE frames (
    key TEXT PRIMARY KEY, file TEXT NOT NULL, bundle TEXT NOT NULL, signature TEXT NOT NULL,
    sequence INTEGER, finding TEXT NOT NULL
);
CREATE TABLE names (
    bundle TEXT NOT NULL, taxon INTEGER NOT NULL, name TEXT NOT NULL, PRIMARY KEY (bundle, taxon)
) WITHOUT ROWID;
CREATE TABLE scenes (
    camera TEXT NOT NULL, slot TEXT NOT NULL, content BLOB NOT NULL, PRIMARY KEY (camera, slot)
);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_EVENT = TypeAdapter(Event)
_FINDING = TypeAdapter(Finding)


class Delivery(IntEnum):
    WAITING = 0
    SENT = 1
    """A broker took it, which is no promise that anyone has it."""
    STORED = 2


@dataclass(frozen=True)
class Reconciliation:
    """What a receipt showed."""

    stored: int
    requeued: int
    gone: Spans


class Journal:
    """Safe to share between threads. With no folder, it lasts as long as the process."""

    def __init__(self, folder: Path | None, device: str | None, default_device: str) -> None:
        self.folder = folder
        self._lock = threading.RLock()
        with self._explained():
            self._claim = _claim(folder) if folder else None
            path = folder / FILE_NAME if folder else ""
            self._database = sqlite3.connect(path, check_same_thread=False)
        try:
            self._prepare()
            self.epoch, self.device = self._identify(device, default_device)
        except TraplineError:
            self.close()
            raise

    def close(self) -> None:
        with self._lock:
            self._database.close()
            if self._claim:
                self._claim.close()

    def commit(
        self,
        findings: Sequence[tuple[Frame, Finding]],
        event: Event | None,
        bundle: str,
        signature: str,
        scenes: Mapping[str, Mapping[str, bytes | None]] | None = None,
    ) -> Burst:
        """A burst's frames, its event and what it taught its camera's scene: all, or none."""
        with self._transaction() as database:
            for camera, slots in (scenes or {}).items():
                for slot, content in slots.items():
                    key = json.dumps(camera), slot
                    database.execute("DELETE FROM scenes WHERE camera = ? AND slot = ?", key)
                    if content:
                        database.execute("INSERT INTO scenes VALUES (?, ?, ?)", (*key, content))
            sequence = None
            if event:
                priority = int(event.sightings[0].kind is Kind.ANIMAL)
                sequence = database.execute(
                    "INSERT INTO events (priority, event) VALUES (?, ?)",
                    (priority, _EVENT.dump_json(event).decode()),
                ).lastrowid
            for frame, finding in findings:
                record = _FINDING.dump_json(finding, exclude_defaults=True).decode()
                # As JSON, because a file's name need not be valid Unicode.
                row = (frame.key, json.dumps(frame.file), bundle, signature, sequence, record)
                database.execute("INSERT INTO frames VALUES (?, ?, ?, ?, ?, ?)", row)
        return Burst(tuple(findings), bundle, signature, event, self._event_id(sequence))

    def recall(self, frames: Sequence[Frame]) -> tuple[list[Burst], list[Frame]]:
        """What earlier runs found in these frames, and the frames that they did not read."""
        query = "SELECT bundle, signature, sequence, finding FROM frames WHERE key = ?"
        known, fresh, bursts = defaultdict(list), [], []
        with self._transaction() as database:
            for frame in frames:
                if row := database.execute(query, (frame.key,)).fetchone():
                    known[row[:3]].append((frame, _FINDING.validate_json(row[3])))
                else:
                    fresh.append(frame)
            for (bundle, signature, sequence), findings in known.items():
                row = database.execute(
                    "SELECT event FROM events WHERE sequence = ?", (sequence,)
                ).fetchone()
                event = row and _EVENT.validate_json(row[0])
                identity = self._event_id(sequence)
                bursts.append(Burst(tuple(findings), bundle, signature, event, identity, True))
        return bursts, fresh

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

    def waiting(self, limit: int) -> list[Report]:
        """People and vehicles first, then oldest first."""
        with self._transaction() as database:
            rows = database.execute(
                "SELECT sequence, event FROM events WHERE delivery = ? "
                "ORDER BY priority, sequence LIMIT ?",
                (Delivery.WAITING, limit),
            )
            return [Report(self.epoch, number, _EVENT.validate_json(text)) for number, text in rows]

    def count(self, delivery: Delivery) -> int:
        return self._number("SELECT count(*) FROM events WHERE delivery = ?", delivery)

    def begin_sending(self) -> None:
        """Binds the journal to its device name."""
        with self._transaction() as database:
            database.execute("UPDATE camera SET has_sent = 1 WHERE has_sent = 0")

    def mark_sent(self, sequences: Collection[int]) -> None:
        with self._transaction() as database:
            database.executemany(
                "UPDATE events SET delivery = max(delivery, ?) WHERE sequence = ?",
                ((Delivery.SENT, sequence) for sequence in sequences),
            )

    def next_heartbeat(self, runtime: RuntimeState) -> Heartbeat:
        with self._transaction() as database:
            database.execute("UPDATE camera SET beat = beat + 1")
            (beat,) = database.execute("SELECT beat FROM camera").fetchone()
            return Heartbeat(self.epoch, beat, self._highest(), runtime)

    @property
    def awaits_receipt(self) -> bool:
        """Whether a station has answered before, and has not answered the last heartbeat."""
        return bool(self._number("SELECT answered_beat BETWEEN 1 AND beat - 1 FROM camera"))

    def reconcile(self, receipt: Receipt) -> Reconciliation | None:
        """Queue again all that the station lacks. None if the receipt says nothing new."""
        with self._transaction() as database:
            beat, answered = database.execute("SELECT beat, answered_beat FROM camera").fetchone()
            if receipt.epoch != self.epoch or not answered < receipt.beat <= beat:
                return None
            database.execute("UPDATE camera SET answered_beat = ?", (receipt.beat,))
            through = min(receipt.through, self._highest())
            lacking = gaps(receipt.stored, through)
            held = gaps(lacking, through)
            update = (
                "UPDATE events SET delivery = :new "
                "WHERE sequence BETWEEN :first AND :last AND delivery != :new"
            )
            for spans, new in ((held, Delivery.STORED), (lacking, Delivery.WAITING)):
                rows = ({"new": new, "first": first, "last": last} for first, last in spans)
                database.executemany(update, rows)
            kept = self._kept(lacking)
            gone = gaps(tuple(sorted(held + kept)), through)
            return Reconciliation(_total(held), _total(kept), gone)

    def _kept(self, spans: Spans) -> Spans:
        """The runs within `spans` that the journal still has."""
        query = """
            SELECT min(sequence), max(sequence) FROM (
                SELECT sequence, sequence - row_number() OVER (ORDER BY sequence) AS run
                FROM events WHERE sequence BETWEEN ? AND ?
            ) GROUP BY run
        """
        return tuple(run for span in spans for run in self._database.execute(query, span))

    def _highest(self) -> int:
        query = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'events'"
        return int(self._database.execute(query).fetchone()[0])

    def _prepare(self) -> None:
        with self._transaction() as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise TraplineError(
                    f"the journal in {self.folder} has format {version}, and this Trapline reads "
                    f"{FORMAT_VERSION}: upgrade Trapline"
                )
            database.execute("PRAGMA journal_mode = WAL")
            # A number that was sent must survive a power cut, or it would be used again.
            database.execute("PRAGMA synchronous = FULL")
            if version == 0:
                database.executescript(_SCHEMA)

    def _identify(self, device: str | None, default_device: str) -> tuple[int, str]:
        with self._transaction() as database:
            database.execute(
                "INSERT INTO camera (epoch, device) SELECT ?, ? "
                "WHERE NOT EXISTS (SELECT 1 FROM camera)",
                (secrets.randbits(24), default_device),
            )
            epoch, known, has_sent = database.execute(
                "SELECT epoch, device, has_sent FROM camera"
            ).fetchone()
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

    def _number(self, query: str, *parameters: int) -> int:
        with self._transaction() as database:
            return int(database.execute(query, parameters).fetchone()[0])

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._explained(), self._database:
            yield self._database

    @contextmanager
    def _explained(self) -> Iterator[None]:
        where = f"the journal in {self.folder or 'the temporary folder'}"
        try:
            yield
        except ValidationError as error:
            raise TraplineError(f"{where} has a damaged record: {explain(error)}") from error
        except (sqlite3.Error, OSError) as error:
            cause = getattr(error, "strerror", error)
            raise TraplineError(f"cannot use {where}: {cause}") from error


def _claim(folder: Path) -> sqlite3.Connection:
    """Two runs on one journal would each make every event. This lock dies with its process."""
    folder.mkdir(parents=True, exist_ok=True)
    claim = sqlite3.connect(folder / "journal.lock", timeout=0, check_same_thread=False)
    try:
        claim.execute("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        claim.close()
        if "locked" in str(error):
            raise TraplineError(f"another run is using the journal in {folder}") from error
        raise
    return claim


def _total(spans: Spans) -> int:
    return sum(last - first + 1 for first, last in spans)
