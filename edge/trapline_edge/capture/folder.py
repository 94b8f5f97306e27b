"""A folder tree as cameras, each with its frames in the order that they were taken."""

import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

from trapline_edge.capture.metadata import capture_time, orientation_of, read_tags
from trapline_edge.capture.picture import MAX_BYTES, UnreadableError, open_image, reading
from trapline_edge.errors import TraplineError
from trapline_edge.values import Failure, Frame

PICTURES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp"}
_LITTER = {"$recycle.bin", "system volume information", "__macosx", "@eadir", "lost+found"}
_LITTER |= {"thumbs.db", "desktop.ini"}
_SAMPLE_BYTES = 8192


@dataclass
class Card:
    """What a source holds, by name alone."""

    root: Path
    cameras: dict[str, list[Path]] = field(default_factory=dict)
    """By folder."""
    unreadable_folders: list[Failure] = field(default_factory=list)
    passed_over: Counter[str] = field(default_factory=Counter)
    """Files that are not pictures, by suffix."""

    def __len__(self) -> int:
        return sum(map(len, self.cameras.values())) + len(self.unreadable_folders)

    def name_of(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()


def list_card(source: Path) -> Card:
    """A folder is one camera, except that the folders of one DCIM are one together."""
    if source.is_file():
        return Card(source.parent, {".": [source]})
    if not source.is_dir():
        raise TraplineError(f"there is no folder {source}")
    card = Card(source.resolve())
    cameras = defaultdict(list)
    for folder, names in _walk(card):
        camera = folder.parent if folder.parent.name.upper() == "DCIM" else folder
        for path in (folder / name for name in names):
            if path.suffix.lower() in PICTURES:
                cameras[os.path.relpath(camera, card.root)].append(path)
            else:
                card.passed_over[path.suffix.lower()] += 1
    card.cameras = dict(cameras)
    return card


def read_cameras(card: Card) -> Iterator[tuple[str, list[Frame], list[Failure]]]:
    """Each camera's folder, frames and failures. Frames go by time, and without one by name."""
    copies: Counter[str] = Counter()
    for camera, paths in card.cameras.items():
        frames, failures = [], []
        for path in paths:
            try:
                frames.append(_read_header(path, card.name_of(path), copies))
            except UnreadableError as error:
                failures.append(Failure(card.name_of(path), str(error)))
        frames.sort(key=lambda frame: (frame.time or datetime.max).replace(tzinfo=None))
        yield camera, frames, failures


def read_frame(path: Path) -> Frame:
    """One file on its own. Raises UnreadableError."""
    return _read_header(path, path.name, Counter())


def _walk(card: Card) -> Iterator[tuple[Path, list[str]]]:
    def note(error: OSError) -> None:
        cause = f"the folder cannot be listed: {error.strerror}"
        card.unreadable_folders.append(Failure(card.name_of(Path(error.filename)), cause))

    seen = set()
    for folder, folders, names in os.walk(card.root, onerror=note, followlinks=True):
        real = Path(folder).resolve()
        if real in seen:  # a link back to somewhere already listed
            folders.clear()
            continue
        seen.add(real)
        folders[:] = _in_natural_order(folders)
        yield Path(folder), _in_natural_order(names)


def natural_key(name: str) -> tuple[str, str]:
    """Puts IMG_9 before IMG_10."""
    return re.sub(r"\d+", lambda run: run[0].zfill(20), name.casefold()), name


def _in_natural_order(names: list[str]) -> list[str]:
    """Without litter."""
    return sorted((n for n in names if n[0] != "." and n.lower() not in _LITTER), key=natural_key)


def _read_header(path: Path, name: str, copies: Counter[str]) -> Frame:
    with reading():
        byte_count = path.stat().st_size
        if byte_count == 0:
            raise UnreadableError("the file is empty")
        if byte_count > MAX_BYTES:
            raise UnreadableError(f"larger than the limit of {MAX_BYTES // 10**6} MB")
        with path.open("rb") as file:
            image = open_image(file)
            tags = read_tags(image)
            fingerprint = _fingerprint(file, byte_count)
    copies[fingerprint] += 1  # equal files on one card are still separate frames
    # Pillow turns a TIFF upright by itself.
    orientation = 1 if image.format == "TIFF" else orientation_of(tags)
    return Frame(
        path=path,
        file=name,
        key=f"{fingerprint}-{copies[fingerprint]}",
        byte_count=byte_count,
        size=(image.height, image.width) if orientation >= 5 else image.size,
        orientation=orientation,
        time=capture_time(tags),
    )


def _fingerprint(file: BinaryIO, byte_count: int) -> str:
    """Of the length, start, middle and end, so that resuming does not read a whole card again."""
    digest = hashlib.sha256(str(byte_count).encode())
    for offset in (0, byte_count // 2, max(0, byte_count - _SAMPLE_BYTES)):
        file.seek(offset)
        digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:32]
