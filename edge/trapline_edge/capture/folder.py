"""The folders and files of a card."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from trapline_edge.capture.headers import read_frame
from trapline_edge.capture.location import without_secrets
from trapline_edge.capture.picture import UnreadableError
from trapline_edge.capture.source import Batch
from trapline_edge.errors import TraplineError
from trapline_edge.values import Failure

PICTURES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp"}
_LITTER = {"$recycle.bin", "system volume information", "__macosx", "@eadir", "lost+found"}
_LITTER |= {"thumbs.db", "desktop.ini"}

Entry = os.DirEntry[str]


def root_of(source: Path) -> Path:
    if not source.exists():
        raise TraplineError(f"there is no folder {without_secrets(str(source))}")
    return source.resolve() if source.is_dir() else source.parent.resolve()


def walk(
    top: Path, seen: set[Path], on_error: Callable[[Path, OSError], None]
) -> Iterator[tuple[Path, Iterator[Entry]]]:
    """Each folder with its files, which must be read in turn. It enters no folder in `seen`."""

    def files(folder: Path, inner: list[Path]) -> Iterator[Entry]:
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if entry.name[0] == "." or entry.name.lower() in _LITTER:
                        continue
                    if entry.is_dir():
                        inner.append(Path(entry))
                    else:
                        yield entry
        except OSError as error:
            on_error(folder, error)

    seen.add(top.resolve())
    inner: list[Path] = []
    yield top, files(top, inner)
    for folder in sorted(inner, key=lambda path: natural_key(path.name)):
        if folder.resolve() not in seen:  # a link may lead back to somewhere already listed
            yield from walk(folder, seen, on_error)


def camera_of(folder: Path, root: Path) -> str:
    """A folder is one camera, except that the folders of one DCIM are one together."""
    return os.path.relpath(folder.parent if folder.parent.name.upper() == "DCIM" else folder, root)


def suffix_of(name: str) -> str:
    return os.path.splitext(name)[1].lower()  # noqa: PTH122 (a Path for each file is slow)


def natural_key(name: str) -> tuple[str, str]:
    """Puts IMG_9 before IMG_10."""
    return re.sub(r"\d+", lambda run: run[0].zfill(20), name.casefold()), name


@dataclass
class Card:
    """A folder's still pictures by name, for the workstation's tools."""

    root: Path
    cameras: dict[str, list[Path]]

    def __len__(self) -> int:
        return sum(map(len, self.cameras.values()))


def list_card(source: Path) -> Card:
    def refuse(folder: Path, error: OSError) -> None:
        raise TraplineError(f"{folder} cannot be listed: {error.strerror}")

    root = root_of(source)
    if source.is_file():
        return Card(root, {".": [root / source.name]})
    cameras = defaultdict(list)
    for folder, files in walk(root, set(), refuse):
        names = [entry.name for entry in files if suffix_of(entry.name) in PICTURES]
        for name in sorted(names, key=natural_key):
            cameras[camera_of(folder, root)].append(folder / name)
    return Card(root, dict(cameras))


def read_cameras(card: Card) -> Iterator[Batch]:
    """Each camera whole. Frames go by time, and without one by name."""
    copies: Counter[str] = Counter()

    def copy_number(fingerprint: str) -> int:
        copies[fingerprint] += 1
        return copies[fingerprint]

    for camera, paths in card.cameras.items():
        frames, failures = [], []
        for path in paths:
            name = path.relative_to(card.root).as_posix()
            try:
                frames.append(read_frame(path, name, copy_number))
            except UnreadableError as error:
                failures.append(Failure(name, str(error)))
        frames.sort(key=lambda frame: (frame.time or datetime.max).replace(tzinfo=None))
        placed = [replace(frame, place=place) for place, frame in enumerate(frames)]
        yield Batch(camera, placed, failures, last=True)
