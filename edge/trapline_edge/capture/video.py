"""Video files, as a few frames for each second."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import cast

import cv2

from trapline_edge.capture.containers import QUICKTIME_BOXES, read_container
from trapline_edge.capture.picture import (
    UnreadableError,
    check_size,
    encode_jpeg,
    reading,
    with_content,
)
from trapline_edge.geometry import Size
from trapline_edge.values import Failure, Frame, Pixels

VIDEOS = {".avi", ".mp4", ".mov", ".m4v", ".asf", ".wmv", ".mkv", ".webm", ".mpg", ".mpeg", ".3gp"}
VIDEOS |= {".mts", ".m2ts"}
_MOTION_JPEG = {cv2.VideoWriter.fourcc(*name) for name in ("MJPG", "mjpg", "jpeg")}
_MAGIC = {0: (b"RIFF", b"0&\xb2u", b"\x1aE\xdf\xa3", b"\0\0\1", b"G"), 4: (b"G",)}
_USUAL_RATE = 30.0


def is_video(name: str) -> bool:
    return name[name.rfind(".") :].lower() in VIDEOS


def quieten() -> None:
    """FFmpeg would write a line for each damaged block, and OpenCV would print a URL's login."""
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    utilities = getattr(cv2, "utils")  # noqa: B009 (OpenCV's stubs lack it)
    getattr(utilities, "logging", cv2).setLogLevel(0)  # JetPack 6's OpenCV has it at the top


def measure(path: Path) -> tuple[Size, float]:
    """Its upright size and its frame rate."""
    with _opened(path) as capture:
        width, height = (
            int(capture.get(side)) for side in (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT)
        )
        check_size((width, height))
        rate = capture.get(cv2.CAP_PROP_FPS)
        return (width, height), rate if 0 < rate < 1e6 else _USUAL_RATE


def seconds_in(path: Path) -> float:
    """As its header says."""
    with reading(), _opened(path) as capture:
        return capture.get(cv2.CAP_PROP_FRAME_COUNT) / (
            capture.get(cv2.CAP_PROP_FPS) or _USUAL_RATE
        )


def sample(clip: Frame, per_second: float, after: int = -1) -> Iterator[Frame | Failure]:
    """Its frames after number `after`. The last takes the clip's own key, if the clip is whole."""
    held = None
    try:
        for place, frame in enumerate(_frames(clip, per_second)):
            if cast(int, frame.number) > after:
                yield from [held] if held else []
                held = replace(frame, place=place)
    except UnreadableError as error:
        yield from [held] if held else []
        yield Failure(clip.file, str(error), clip.fingerprint)
    else:
        yield from [replace(held, key=clip.key)] if held else []


def with_pixels(frame: Frame) -> Frame:
    """A video's frame that was recalled from the journal, read again. Raises UnreadableError."""
    if frame.number is None or frame.content:
        return frame
    with reading(), _opened(frame.path) as capture:
        packed = _hand_over_packets(capture)
        if all(capture.grab() for _ in range(frame.number + 1)):
            return with_content(frame, _jpeg(capture, packed))
    raise UnreadableError("the video ends early")


def _frames(clip: Frame, per_second: float) -> Iterator[Frame]:
    rate = cast(float, clip.frame_rate)
    with reading(), _opened(clip.path) as capture:
        promised = capture.get(cv2.CAP_PROP_FRAME_COUNT) / rate
        packed = _hand_over_packets(capture)
        number, second, due = 0, 0.0, 0.0
        while capture.grab():
            second = max(capture.get(cv2.CAP_PROP_POS_MSEC) / 1000, number / rate)
            if second + 1e-3 >= due:
                due = max(due + 1 / per_second, second + 0.5 / per_second)
                time = clip.time and clip.time + timedelta(seconds=int(second))
                frame = replace(clip, key=f"{clip.key}@{number}", number=number, time=time)
                yield with_content(frame, _jpeg(capture, packed))
            number += 1
        if not number:
            raise UnreadableError("the video has no frame that can be decoded")
        with clip.path.open("rb") as file:
            cut_short = read_container(file).cut_short
        # A sound track may outlast the pictures a little.
        if cut_short or second + 2 / rate + min(1, promised / 10) < promised:
            raise UnreadableError(f"damaged or cut short after {second:.0f} s")


@contextmanager
def _opened(path: Path) -> Iterator[cv2.VideoCapture]:
    quieten()
    with path.open("rb") as file:
        head = file.read(8)
        # FFmpeg goes by content, and would follow a playlist to other files.
        known = head[4:] in QUICKTIME_BOXES or any(
            head.startswith(m, at) for at, m in _MAGIC.items()
        )
        # By descriptor, since OpenCV cannot take a name that is not Unicode.
        name = (
            str(path.absolute()) if str(path.absolute()).isascii() else f"/dev/fd/{file.fileno()}"
        )
        capture = cv2.VideoCapture(name, cv2.CAP_FFMPEG) if known else cv2.VideoCapture()
        try:
            if not capture.isOpened():
                raise UnreadableError("not a video, or damaged or cut short")
            capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
            yield capture
        finally:
            capture.release()


def _hand_over_packets(capture: cv2.VideoCapture) -> bool:
    """Motion JPEG's packets are pictures. So only sampled ones are decoded, each in its format."""
    upright = not capture.get(cv2.CAP_PROP_ORIENTATION_META)
    is_jpeg = int(capture.get(cv2.CAP_PROP_FOURCC)) in _MOTION_JPEG
    return upright and is_jpeg and capture.set(cv2.CAP_PROP_FORMAT, -1)


def _jpeg(capture: cv2.VideoCapture, packed: bool) -> bytes:
    decoded, pixels = capture.retrieve()
    if not decoded:
        raise UnreadableError("a frame cannot be decoded")
    return pixels.tobytes() if packed else encode_jpeg(cast(Pixels, pixels))
