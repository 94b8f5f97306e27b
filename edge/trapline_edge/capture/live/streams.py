"""RTSP, V4L2 and GStreamer, each as a stream of BGR frames at the rate that is asked for."""

import os
import selectors
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Generator
from fractions import Fraction
from typing import cast

import cv2
import numpy as np

from trapline_edge.capture.location import without_secrets
from trapline_edge.capture.video import quieten
from trapline_edge.config import SourceSettings
from trapline_edge.errors import TraplineError
from trapline_edge.values import Pixels

Stream = Generator[Pixels, None, None]
_GSTREAMER = "gst-launch-1.0"


class StreamError(Exception):
    """The camera did not open, or stopped. The message is the cause."""


def check_stream(settings: SourceSettings) -> None:
    """At start-up, for what no waiting will put right."""
    if _pipeline(settings) and not shutil.which(_GSTREAMER):
        raise TraplineError(f"this source needs {_GSTREAMER}: install gstreamer1.0-tools")


def open_stream(settings: SourceSettings) -> Stream:
    """It ends only with a StreamError, at the latest when the camera has stalled."""
    if pipeline := _pipeline(settings):
        return _from_gstreamer(pipeline, settings)
    return _from_opencv(settings)


def _from_opencv(settings: SourceSettings) -> Stream:
    quieten()
    location, (width, height) = cast(str, settings.location), settings.size
    if location.startswith("/dev/"):
        os.environ.setdefault("OPENCV_VIDEOIO_V4L_SELECT_TIMEOUT", str(round(settings.stall)))
        capture = cv2.VideoCapture(os.path.realpath(location), cv2.CAP_V4L2)
        capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))  # USB 2 carries no more
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, width)
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, height)
    else:
        # UDP drops packets on a weak link, and the smears would look like motion.
        os.environ.setdefault("OPENCV_FFMPEG_CAPTURE_OPTIONS", "rtsp_transport;tcp")
        limit = round(1000 * settings.stall)
        options = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, limit, cv2.CAP_PROP_READ_TIMEOUT_MSEC, limit]
        capture = cv2.VideoCapture(location, cv2.CAP_FFMPEG, options)
    try:
        if not capture.isOpened():
            raise StreamError("it cannot be opened")
        due, period = 0.0, 1 / settings.frames_per_second
        while capture.grab():  # every frame, or the stream would fall behind
            if (now := time.monotonic()) >= due:
                due = max(due + period, now + period / 2)
                if (pixels := capture.retrieve()[1]) is not None:
                    yield cast(Pixels, pixels)
        raise StreamError("it stopped sending")
    finally:
        capture.release()


def _pipeline(settings: SourceSettings) -> list[str] | None:
    scheme, _, rest = cast(str, settings.location).partition(":")
    if scheme.lower() == "csi":
        if not (sensor := rest.strip("/") or "0").isdigit():
            raise TraplineError(f"{settings.location!r} is not of the form csi://0")
        width, height = settings.size
        scaled = f"video/x-raw,format=BGRx,width={width},height={height}"
        return ["nvarguscamerasrc", f"sensor-id={sensor}", "!", "nvvidconv", "!", scaled]
    if scheme.lower() != "gst":
        return None
    try:
        return shlex.split(rest) or None
    except ValueError as error:
        raise TraplineError(f"the GStreamer pipeline cannot be read: {error}") from error


def _from_gstreamer(pipeline: list[str], settings: SourceSettings) -> Stream:
    """In a process of its own: pip's OpenCV has no GStreamer, and a wedged one can be killed."""
    width, height = settings.size
    rate = Fraction(settings.frames_per_second).limit_denominator(100)
    reading, writing = os.pipe()  # not standard output, where NVIDIA's source prints its news
    tail = (
        f"! videorate drop-only=true ! video/x-raw,framerate={rate.numerator}/{rate.denominator} "
        f"! videoconvert ! videoscale ! video/x-raw,format=BGRx,width={width},height={height},"
        f"pixel-aspect-ratio=1/1 ! fdsink fd={writing}"
    )
    with (
        os.fdopen(reading, "rb", buffering=0) as pipe,
        tempfile.TemporaryFile() as complaints,
        selectors.DefaultSelector() as selector,
    ):
        try:
            process = subprocess.Popen(
                [_GSTREAMER, "-q", *pipeline, *tail.split()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=complaints,
                pass_fds=[writing],
            )
        finally:
            os.close(writing)
        selector.register(pipe, selectors.EVENT_READ)
        try:
            while True:
                frame = np.empty((height, width, 4), np.uint8)
                unfilled = frame.data.cast("B")
                while unfilled:
                    if not selector.select(settings.stall + 1 / settings.frames_per_second):
                        raise StreamError("it stopped sending")
                    if not (count := pipe.readinto(unfilled)):
                        complaints.seek(0)
                        said = complaints.readline(300).decode(errors="replace").strip()
                        raise StreamError(without_secrets(said) or "its pipeline ended")
                    unfilled = unfilled[count:]
                yield cast(Pixels, cv2.cvtColor(frame, cv2.COLOR_BGRA2BGR))
        finally:
            process.kill()
            process.wait()
