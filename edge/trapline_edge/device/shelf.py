"""A live camera's frames on disk. It has no other copy, and these are the only files we delete."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from trapline_edge.files import replacing

LIVE = "live"
"""Marks the key of a frame that no card will ever bring again."""

_NAME = re.compile(r"(\d{9})(-untrusted)?\.jpg")
_PER_FOLDER = 1000
_KEEP_FREE = 500_000_000


class Shelf:
    """Frames go by a running number, so that their order holds whatever the clock does."""

    def __init__(self, state: Path) -> None:
        self.root = state.resolve() / "frames"
        self._next = 1 + max((number for number, _ in self.files(last_only=True)), default=0)

    def spare_bytes(self, margins: float = 1) -> int:
        """What frames may still take of the disk; negative when they should give some back."""
        disk = shutil.disk_usage(self.root.parent)
        return disk.free - round(margins * min(_KEEP_FREE, disk.total // 20))

    def take_number(self) -> int:
        self._next += 1
        return self._next - 1

    def skip_past(self, number: int) -> None:
        self._next = max(self._next, number + 1)

    def path(self, number: int, time_trusted: bool = True) -> Path:
        name = f"{number:09}{'' if time_trusted else '-untrusted'}.jpg"
        return self.root / f"{number // _PER_FOLDER:06}" / name

    def put(self, path: Path, jpeg: bytes) -> bool:
        """False if the disk has no room for it."""
        with suppress(OSError):
            # Half of the margin, so that a burst can be stored before others make room for it.
            if self.spare_bytes(margins=0.5) >= len(jpeg):
                with replacing(path) as file:
                    file.write(jpeg)
                return True
        return False

    def remove(self, number: int) -> None:
        for trusted in (True, False):
            self.path(number, trusted).unlink(missing_ok=True)
        if number // _PER_FOLDER < self._next // _PER_FOLDER:
            with suppress(OSError):
                self.path(number).parent.rmdir()

    def files(self, last_only: bool = False) -> Iterator[tuple[int, Path]]:
        """In order. It clears away what a kill left half written."""
        folders = sorted(self.root.glob("[0-9]" * 6))
        for folder in folders[-2:] if last_only else folders:
            for name in sorted(os.listdir(folder)):  # noqa: PTH208 (a Path for each is slow)
                if found := _NAME.fullmatch(name):
                    yield int(found[1]), folder / name
                elif last_only and name.endswith(".partial"):
                    with suppress(OSError):
                        (folder / name).unlink()


def parse_name(name: str) -> tuple[int, bool]:
    """A frame's number, and whether its time is trusted."""
    found = _NAME.fullmatch(name.rpartition("/")[2])
    assert found
    return int(found[1]), not found[2]
