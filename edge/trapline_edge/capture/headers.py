"""What a file is, learned without decoding it."""

import hashlib
import stat
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from trapline_edge.capture import video
from trapline_edge.capture.containers import read_container
from trapline_edge.capture.metadata import capture_time, orientation_of, read_tags
from trapline_edge.capture.picture import MAX_BYTES, UnreadableError, open_image, reading
from trapline_edge.values import Frame

_SAMPLE_BYTES = 8192


def read_frame(
    path: Path, name: str | None = None, copy_number: Callable[[str], int | str] = lambda _: 1
) -> Frame:
    """`copy_number` tells equal files apart, by their fingerprint. Raises UnreadableError."""
    with reading():
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):  # opening a pipe would wait for ever
            raise UnreadableError("not an ordinary file")
        if status.st_size == 0:
            raise UnreadableError("the file is empty")
        orientation, frame_rate = 1, None
        with path.open("rb") as file:
            if video.is_video(path.name):
                time = read_container(file).time
                size, frame_rate = video.measure(path)
            elif status.st_size > MAX_BYTES:
                raise UnreadableError(f"larger than the limit of {MAX_BYTES // 10**6} MB")
            else:
                image = open_image(file)
                time = capture_time(tags := read_tags(image))
                # Pillow turns a TIFF upright by itself.
                orientation = 1 if image.format == "TIFF" else orientation_of(tags)
                size = (image.height, image.width) if orientation >= 5 else image.size
            content = fingerprint(file, status.st_size)
    key = f"{content}-{copy_number(content)}"
    return Frame(
        path, name or path.name, key, status.st_size, size, orientation, time, frame_rate=frame_rate
    )


def fingerprint(file: BinaryIO, byte_count: int) -> str:
    """Of the length, start, middle and end, so that resuming does not read a whole card again."""
    digest = hashlib.sha256(str(byte_count).encode())
    for offset in (0, byte_count // 2, max(0, byte_count - _SAMPLE_BYTES)):
        file.seek(offset)
        digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:32]


def is_whole(path: Path) -> bool:
    """Whether a file has the end that its format promises, as one whose upload stalled has not."""
    try:
        with reading(), path.open("rb") as file:
            if video.is_video(path.name):
                return not read_container(file).cut_short and bool(video.measure(path))
            if path.stat().st_size > MAX_BYTES:
                return True
            image = open_image(file)
            if image.format not in ("JPEG", "MPO"):
                image.load()
                return True
            file.seek(0)
            data = file.read()
            # The thumbnail in the header has an end of its own, but that is before the last scan.
            return data.rfind(b"\xff\xd9") > data.rfind(b"\xff\xda")
    except UnreadableError:
        return False
