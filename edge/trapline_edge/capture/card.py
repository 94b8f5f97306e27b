"""A folder as a source: read once, or watched while a trail camera fills it."""

import os
import threading
import time
from collections import Counter
from collections.abc import Iterator
from datetime import tzinfo
from pathlib import Path
from typing import Literal

from trapline_edge.capture.folder import (
    PICTURES,
    Entry,
    camera_of,
    root_of,
    suffix_of,
    walk,
)
from trapline_edge.capture.headers import is_whole
from trapline_edge.capture.index import FileIndex, stamp_of
from trapline_edge.capture.source import IDLE, Batch
from trapline_edge.capture.video import VIDEOS
from trapline_edge.telemetry.database import Database
from trapline_edge.values import NO_FAULT, Failure, Fault

Mode = Literal["all", "new", "watch"]
"""Every file; the files that the journal lacks; or those, and then whatever arrives."""

STALLED_UPLOAD = 600.0
"""Seconds after which a file that lacks its end is taken to be cut short."""
_POLL = 1.0
_REST_PER_LISTING = 300
"""Listing everything again takes one part in this many of the time, however large the folder."""
_PAGE = 1000


class CardSource:
    def __init__(
        self,
        source: Path,
        database: Database,
        mode: Mode = "all",
        zone: tzinfo | None = None,
        settle: float = 0.0,
        burst_gap: float = 0.0,
    ) -> None:
        # A service outlasts its card, which may be pulled, or mounted late.
        self.root = root_of(source) if mode == "all" or source.is_file() else source.resolve()
        self._only = source.name if source.is_file() else None
        self._index = FileIndex(database, self.root, zone, again=mode == "all")
        self._mode, self._settle, self._burst_gap = mode, settle, burst_gap
        self.faults = NO_FAULT
        self.total = 0
        """How many files are to be read, once the first batch has come."""
        self.passed_over: Counter[str] = Counter()
        """Files that are neither pictures nor videos, by suffix."""
        self._stopping = threading.Event()
        self._folders: dict[Path, int] = {}
        """With when each last changed, or 0 to list it again."""
        self._entered: set[Path] = set()
        self._unlisted: dict[Path, Failure] = {}
        self._unsettled: dict[Path, tuple[str, float]] = {}
        self._stirred: dict[str, float] = {}
        """When each camera's folder last changed."""
        self._full_listing_due = 0.0

    def batches(self) -> Iterator[Batch]:
        in_burst: set[str] = set()
        while True:
            reported = set(self._unlisted)
            yield from self._list()
            self.total = self._index.waiting() + len(self._unlisted)
            unlisted = [cause for folder, cause in self._unlisted.items() if folder not in reported]
            yield Batch("", failures=unlisted)
            for failures in self._index.read_headers():
                yield Batch("", failures=failures)
            while page := self._index.take():
                camera, frames, more = page
                last = not more and self._is_quiet(camera)
                in_burst = in_burst - {camera} if last else in_burst | {camera}
                yield Batch(camera, frames, last=last)
                if more and self._stopping.is_set():
                    return
            ending = self._mode != "watch" or self._stopping.wait(_POLL)
            for camera in [each for each in in_burst if ending or self._is_quiet(each)]:
                in_burst.remove(camera)
                yield Batch(camera, last=True)
            if ending:
                return

    def stop(self) -> None:
        self._stopping.set()

    def close(self) -> None:
        pass

    def _is_quiet(self, camera: str) -> bool:
        waited = time.monotonic() - self._stirred.get(camera, -float("inf"))
        return self._mode != "watch" or waited >= self._burst_gap + self._settle

    def _list(self) -> Iterator[Batch]:
        """A folder that has not changed is listed seldom: only for a file rewritten in place."""
        began = time.monotonic()
        if not self.root.is_dir():
            self.faults, self._full_listing_due = Fault.CAMERA_DOWN, 0
            return
        tops = [folder for folder, known in self._folders.items() if _changed_at(folder) != known]
        if whole := began >= self._full_listing_due or not all(map(Path.is_dir, tops)):
            tops, self._folders, self._entered, self._unlisted = [self.root], {}, set(), {}
        counts: Counter[str] = Counter()
        for top in tops:
            for folder, files in walk(top, self._entered, self._note_unlisted):
                yield from self._list_folder(folder, files, counts)
                if self._only:
                    break
        if whole:
            self._index.forget_other_folders(self._folders)
            self.passed_over = counts
            ended = time.monotonic()
            self._full_listing_due = ended + _REST_PER_LISTING * (ended - began)
        self.faults = Fault.CAMERA_DOWN if self.root in self._unlisted else NO_FAULT

    def _list_folder(
        self, folder: Path, files: Iterator[Entry], others: Counter[str]
    ) -> Iterator[Batch]:
        changed = _changed_at(folder)
        # A file system's clock is coarse, so a change just after this listing may not move it.
        self._folders[folder] = changed if abs(time.time() - changed / 1e9) > 3 else 0
        unsettled = {p: self._unsettled.pop(p) for p in list(self._unsettled) if p.parent == folder}
        new, present = [], 0
        for entry in files:
            suffix = suffix_of(entry.name)
            if self._only and entry.name != self._only:
                continue
            if suffix not in PICTURES and suffix not in VIDEOS and not self._only:
                others[suffix] += 1
                continue
            try:
                status = entry.stat()
            except OSError:  # reading it will name the cause
                status = os.stat_result([0] * 10)
            if self._index.knows(folder, entry.name, stamp := stamp_of(status)):
                present += 1
            elif self._mode != "watch" or self._has_settled(Path(entry), status, unsettled):
                new.append((entry.name, stamp))
                present += 1
            if len(new) == _PAGE:
                self._index.add(folder, new)
                new = []
                yield IDLE
        self._index.add(folder, new)
        self._index.forget_missing(folder, present, self._only)

    def _has_settled(
        self, path: Path, status: os.stat_result, earlier: dict[Path, tuple[str, float]]
    ) -> bool:
        now, camera = time.monotonic(), camera_of(path.parent, self.root)
        stamp, since = earlier.get(path, ("", now))
        if stamp != stamp_of(status):
            age = 0 if stamp else max(0, time.time() - max(status.st_mtime, status.st_ctime))
            since = now - age
            self._stirred[camera] = max(since, self._stirred.get(camera, since))
        still = now - since
        if still >= STALLED_UPLOAD or (still >= self._settle and is_whole(path)):
            return True
        self._unsettled[path], self._folders[path.parent] = (stamp_of(status), since), 0
        return False

    def _note_unlisted(self, folder: Path, error: OSError) -> None:
        name = folder.relative_to(self.root).as_posix()
        self._unlisted[folder] = Failure(name, f"the folder cannot be listed: {error.strerror}")


def _changed_at(folder: Path) -> int:
    try:
        return folder.stat().st_mtime_ns or 1
    except OSError:
        return -1
