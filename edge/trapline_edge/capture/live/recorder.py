"""A live camera as a source: triggered frames go to the shelf, and from there to the loop."""

import io
import logging
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
from PIL import ExifTags, Image

from trapline_edge.capture.headers import fingerprint, read_frame
from trapline_edge.capture.live.streams import Stream, StreamError, check_stream, open_stream
from trapline_edge.capture.live.triggers import Triggers
from trapline_edge.capture.location import without_secrets
from trapline_edge.capture.picture import UnreadableError, encode_jpeg
from trapline_edge.capture.source import IDLE, Batch
from trapline_edge.config import SourceSettings
from trapline_edge.device.clock import Clock
from trapline_edge.device.shelf import LIVE, Shelf, parse_name
from trapline_edge.errors import TraplineError
from trapline_edge.geometry import size_of
from trapline_edge.pipeline.view import View
from trapline_edge.values import NO_FAULT, Failure, Fault, Frame, Pixels

_log = logging.getLogger(__name__)

_CAMERA = "live"
_WAITING_FRAMES = 16
_FIRST_DELAY, _LONGEST_DELAY = 1.0, 60.0
_FROZEN = 600.0
"""Seconds of the very same picture, after which the camera is opened again."""
_BLIND_AFTER = 10.0
_WEDGED = 4
"""Stalls without a word from the driver, after which only a restart of the process can help."""


class _Shot(NamedTuple):
    pixels: Pixels
    time: datetime
    trusted: bool


class LiveSource:
    def __init__(
        self,
        settings: SourceSettings,
        burst_gap: float,
        clock: Clock,
        shelf: Shelf,
        left_over: Iterable[Path] | None,
        opener: Callable[[SourceSettings], Stream] = open_stream,
    ) -> None:
        """`left_over` are frames that an earlier run shelved. With None, nothing is shelved."""
        check_stream(settings)
        self._settings, self._burst_gap, self._clock = settings, burst_gap, clock
        self._shelf, self._left_over, self._opener = shelf, left_over, opener
        self._triggers = Triggers(settings)
        self._buffered = round(settings.before * settings.frames_per_second)
        self._waiting: queue.Queue[Frame] = queue.Queue(_WAITING_FRAMES + self._buffered)
        self._stopping = threading.Event()
        self._heard = time.monotonic()
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._work, name="recorder", daemon=True)
        self.faults = NO_FAULT
        self.streaming = False
        self.dropped = 0
        """Triggered frames that were let go because the loop was behind."""

    def batches(self) -> Iterator[Batch]:
        yield from self._read_left_over()
        self._heard = time.monotonic()
        self._thread.start()
        last_frame: float | None = None
        while not (self._stopping.is_set() and self._waiting.empty()):
            self._check_recorder()
            if frames := self._take():
                last_frame = time.monotonic()
                yield Batch(_CAMERA, frames)
            elif last_frame and time.monotonic() - last_frame >= self._burst_gap:
                last_frame = None
                yield Batch(_CAMERA, last=True)
            else:
                yield IDLE
        yield Batch(_CAMERA, last=True)

    def stop(self) -> None:
        self._stopping.set()

    def close(self) -> None:
        self.stop()
        if self._thread.is_alive():
            self._thread.join(2)
        self._triggers.close()

    def _take(self) -> list[Frame]:
        frames = []
        with suppress(queue.Empty):
            frames.append(self._waiting.get(timeout=1))
            frames += [self._waiting.get_nowait() for _ in range(self._waiting.qsize())]
        return frames

    def _check_recorder(self) -> None:
        if self._error:
            raise self._error
        patience = _WEDGED * self._settings.stall + 1 / self._settings.frames_per_second
        if time.monotonic() - self._heard > patience + _LONGEST_DELAY:
            raise TraplineError("the camera's driver hangs, and only a restart can free it")

    def _read_left_over(self) -> Iterator[Batch]:
        paths = iter(self._left_over or ())
        while (page := list(islice(paths, 256))) and not self._stopping.is_set():
            frames, failures = [], []
            for path in page:
                name = path.relative_to(self._shelf.root).as_posix()
                number, trusted = parse_name(name)
                try:
                    frame = read_frame(path, name)
                except UnreadableError as error:
                    failures.append(Failure(name, str(error)))
                else:
                    key = f"{frame.fingerprint}-{LIVE}{number}"
                    frames.append(replace(frame, key=key, time_trusted=trusted))
            yield Batch(_CAMERA, frames, failures)
        yield Batch(_CAMERA, last=not self._stopping.is_set())

    def _work(self) -> None:
        delay, where = _FIRST_DELAY, without_secrets(cast(str, self._settings.location))
        try:
            while not self._stopping.is_set():
                try:
                    with closing(self._opener(self._settings)) as stream:
                        self._record(stream, where)
                except StreamError as error:
                    if self.faults != Fault.CAMERA_DOWN:
                        _log.warning("No pictures from %s: %s. Trying again.", where, error)
                    delay = _FIRST_DELAY if self.streaming else min(2 * delay, _LONGEST_DELAY)
                    self.faults, self.streaming = Fault.CAMERA_DOWN, False
                    self._heard = time.monotonic()
                    self._stopping.wait(delay)
        except BaseException as error:
            self._error = error

    def _record(self, stream: Stream, where: str) -> None:
        before: deque[_Shot] = deque(maxlen=self._buffered)
        previous, changed, seeing = None, time.monotonic(), time.monotonic()
        for pixels in stream:
            if self._stopping.is_set():
                return
            if not self.streaming:
                _log.info("Watching %s.", where)
            now = self._heard = time.monotonic()
            shot, view = _Shot(pixels, *self._clock.now()), View.of_bgr(pixels)
            fault = view.fault
            seeing = seeing if fault else now
            self.faults, self.streaming = fault if now - seeing >= _BLIND_AFTER else NO_FAULT, True
            if fault or not previous or not np.array_equal(view.grey, previous.grey):
                previous, changed = view, now
            elif now - changed > _FROZEN:
                raise StreamError("its picture is frozen")
            lapsed = self._triggers.lapsed(now)
            if self._triggers.in_visit(view, now):
                while before:
                    self._keep(before.popleft())
                self._keep(shot)
            elif lapsed:
                before.clear()
                self._keep(shot)
            else:
                before.append(shot)

    def _keep(self, shot: _Shot) -> None:
        if self._waiting.full():
            self.dropped += 1
            return
        jpeg, number = _with_time(encode_jpeg(shot.pixels), shot.time), self._shelf.take_number()
        path = self._shelf.path(number, shot.trusted)
        shelved = self._left_over is not None and self._shelf.put(path, jpeg)
        self._waiting.put(
            Frame(
                path=path,
                file=path.relative_to(self._shelf.root).as_posix(),
                key=f"{fingerprint(io.BytesIO(jpeg), len(jpeg))}-{LIVE}{number}",
                byte_count=len(jpeg),
                size=size_of(shot.pixels),
                time=shot.time,
                time_trusted=shot.trusted,
                content=None if shelved else jpeg,
            )
        )


def _with_time(jpeg: bytes, time: datetime) -> bytes:
    """As EXIF, so that the shelf is a card that any program reads."""
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {
        ExifTags.Base.DateTimeOriginal: f"{time:%Y:%m:%d %H:%M:%S}",
        ExifTags.Base.OffsetTimeOriginal: time.isoformat()[19:],
    }
    data = exif.tobytes()
    return jpeg[:2] + b"\xff\xe1" + (len(data) + 2).to_bytes(2, "big") + data + jpeg[2:]
