"""Live cameras. RTSP and GStreamer are real; the GPIO pins and the V4L2 device are fakes."""

import itertools
import signal
import subprocess
import sys
import threading
import time
import types
from contextlib import closing
from datetime import datetime, timezone
from pathlib import Path

import cv2
import numpy as np
import pytest

from support.brokers import free_port
from trapline_edge.capture.headers import read_frame
from trapline_edge.capture.live import recorder, streams
from trapline_edge.capture.live.recorder import LiveSource
from trapline_edge.capture.live.triggers import Motion
from trapline_edge.config import SourceSettings
from trapline_edge.device.clock import Clock
from trapline_edge.device.shelf import Shelf
from trapline_edge.errors import TraplineError
from trapline_edge.pipeline.view import View
from trapline_edge.values import Duty, Fault

BALL = "gst:videotestsrc is-live=true pattern=ball foreground-color=0xffff0000"
LIVE = {"source__watch": None, "source__size": [320, 240], "source__frames_per_second": 5}
GROUND = cv2.resize(np.random.default_rng(0).integers(40, 200, (30, 40, 3), np.uint8), (640, 480))


def scene(animal=None, light=1.0, seed=0):
    noise = np.random.default_rng(seed).normal(0, 3, GROUND.shape)
    pixels = np.clip(GROUND * light + noise, 0, 255).astype(np.uint8)
    if animal is not None:
        pixels[200:240, 40 * animal : 40 * animal + 40] = 15
    return pixels


class RtspServer:
    def __init__(self):
        self.port = free_port()

    def start(self):
        script = Path(__file__).parents[1] / "support/rtsp_server.py"
        self.process = subprocess.Popen(["/usr/bin/python3", "-I", script, str(self.port)])

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def rtsp():
    (server := RtspServer()).start()
    yield server
    server.kill()


def test_an_rtsp_stream_is_read_cut_and_picked_up_again(camera, broker, rtsp):
    spy = broker.watch()
    address = f"rtsp://admin:hunter2@127.0.0.1:{rtsp.port}/ball"
    camera.start(source__location=address, source__stall=2, **LIVE)
    for number, cut in enumerate([signal.SIGKILL, signal.SIGSTOP], 1):  # hung up, and wedged
        kept = len(list(camera.state.glob("frames/*/*.jpg")))
        camera.until(lambda kept=kept: len(list(camera.state.glob("frames/*/*.jpg"))) > kept + 5)
        camera.until(lambda: not spy.health().faults)
        rtsp.process.send_signal(cut)
        camera.until(lambda: Fault.CAMERA_DOWN in spy.health().faults)
        camera.until(lambda number=number: len(spy.reports()) >= number)
        rtsp.kill()
        rtsp.start()
    camera.says("Watching rtsp://127.0.0.1", 3)
    camera.until(lambda: camera.rows("SELECT duty FROM stints")[-1][0] == Duty.ARMED)
    assert "hunter2" not in camera.stop() + (camera.state / "trapline.log").read_text()
    duties = [row[0] for row in camera.rows("SELECT duty FROM stints")]
    assert duties[-5:] == [Duty.ARMED, Duty.BLIND, Duty.ARMED, Duty.BLIND, Duty.ARMED]


def test_gstreamer_frames_are_kept_as_a_card_and_survive_a_kill(camera, broker):
    spy = broker.watch()
    camera.start(source__location=BALL, zone="+05:30", detection__burst_gap=600, **LIVE)
    camera.until(lambda: len(list(camera.state.glob("frames/*/*.jpg"))) >= 6)
    camera.kill()
    assert camera.count("events") == 0
    kept = sorted(camera.state.glob("frames/*/*.jpg"))
    frame = read_frame(kept[0])
    assert (frame.size, frame.time.isoformat()[-6:]) == ((320, 240), "+05:30")
    assert abs(datetime.now(timezone.utc) - frame.time).total_seconds() < 120

    camera.start(source__location="gst:videotestsrc is-live=true pattern=smpte75")
    [report] = camera.until(spy.reports)
    camera.stop()
    assert (report.event.time, report.event.frames) == (frame.time, len(kept))
    assert camera.count("pictures") == len(kept)


def test_a_broken_pipeline_is_reported_with_its_cause(camera, broker):
    spy = broker.watch()
    camera.start(source__location="csi://0", **LIVE)
    camera.until(lambda: Fault.CAMERA_DOWN in spy.health().faults)
    assert 'no element "nvarguscamerasrc"' in camera.stop()


def test_a_v4l2_camera_is_asked_for_motion_jpeg_at_the_set_size(monkeypatch):
    asked = {}

    class Device:
        def __init__(self, *opened):
            asked["opened"] = opened

        isOpened = release = lambda self: True  # noqa: N815
        set = staticmethod(asked.__setitem__)
        grab = staticmethod(iter([True, False]).__next__)
        retrieve = staticmethod(lambda: (True, GROUND))

    monkeypatch.setattr(cv2, "VideoCapture", Device)
    stream = streams.open_stream(SourceSettings(location="/dev/video7", size=(640, 480)))
    assert next(stream) is GROUND
    with pytest.raises(streams.StreamError, match="stopped"):
        next(stream)
    assert asked["opened"] == ("/dev/video7", cv2.CAP_V4L2)
    assert (asked[cv2.CAP_PROP_FRAME_WIDTH], asked[cv2.CAP_PROP_FRAME_HEIGHT]) == (640, 480)


def test_motion_is_an_animal_and_not_noise_or_a_cloud():
    motion = Motion(0.002)
    lights = [1, 1, 0.9, 0.7, 0.5, 0.5, 0.8, 1]
    calm = [motion.sees(View.of_bgr(scene(None, x, seed))) for seed, x in enumerate(lights)]
    assert not any(calm)
    assert motion.sees(View.of_bgr(scene(animal=3)))


@pytest.fixture
def record(tmp_path, monkeypatch):
    """Plays frames, a second apart by the recorder's own clock, and returns those that it kept."""

    def record(frames, patient=True, **changes):
        settings = SourceSettings(location="/dev/video0", frames_per_second=1, **changes)
        now, played = [1000.0], threading.Event()
        monkeypatch.setattr(recorder, "time", types.SimpleNamespace(monotonic=lambda: now[0]))

        def play(_):
            for index, pixels in enumerate(frames):
                now[0] += 1
                pixels[:16, :16] = 2 * index  # where a camera prints its clock
                yield pixels
                time.sleep(0.01 * patient)
            source.stop()
            played.set()

        source = LiveSource(settings, 60, Clock(None), Shelf(tmp_path), [], play)
        kept = []
        with closing(source):
            for batch in source.batches():
                kept += batch.frames
                assert patient or not kept or played.wait(30)
        source.kept = [round(cv2.imread(str(frame.path))[:16, :16].mean() / 2) for frame in kept]
        return source

    return record


def test_motion_keeps_the_frames_from_before_it(record):
    frames = [scene(seed=i) for i in range(10)] + [scene(3), scene(4)]
    frames += [scene(seed=i) for i in range(20)]
    kept = record(frames, before=3, after=2).kept
    assert kept == list(range(7, kept[-1] + 1))
    assert 13 <= kept[-1] <= 20


def test_a_time_lapse_keeps_one_frame_in_each_interval(record):
    frames = [scene(i % 9) for i in range(12)]
    assert record(frames, triggers=("timelapse",), timelapse_every=5).kept == [0, 5, 10]


def test_a_pir_pulse_between_two_frames_triggers(record, monkeypatch):
    edges, freed = {}, []
    gpio = types.SimpleNamespace(BOARD=10, IN=1, RISING=31, input=lambda pin: 0)
    gpio.setmode = gpio.setup = lambda *_: None
    gpio.add_event_detect = lambda pin, edge, callback, bouncetime: edges.update({pin: callback})
    gpio.cleanup = freed.append
    monkeypatch.setitem(sys.modules, "Jetson", types.SimpleNamespace(GPIO=gpio))

    def frames():
        for index in range(12):
            if index == 6:
                edges[7](7)
            yield scene(index % 9)

    kept = record(frames(), triggers=("pir",), pir_pin=7, before=1, after=2).kept
    assert (kept, freed) == ([5, 6, 7, 8], [7])


def test_without_gpio_the_pir_trigger_is_refused(record):
    with pytest.raises(TraplineError, match="PIR sensor on pin 7"):
        record([], triggers=("pir",), pir_pin=7)


def test_a_slow_loop_thins_the_stream_and_counts_what_it_dropped(record):
    source = record([scene(i % 9) for i in range(100)], patient=False, before=0)
    assert source.dropped >= 60
    assert len(source.kept) + source.dropped == 99


@pytest.mark.parametrize(("level", "fault"), [(3, Fault.VIEW_BLACK), (120, Fault.VIEW_BLOCKED)])
def test_a_view_that_stays_blank_is_a_fault(record, level, fault):
    def blank(count):
        return [np.full_like(GROUND, level) for _ in range(count)]

    assert not record([scene(), *blank(5)], triggers=("timelapse",)).faults
    assert record([scene(), *blank(12)], triggers=("timelapse",)).faults == fault


def test_a_frozen_picture_opens_the_camera_again(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "_FROZEN", 0.05)
    opened = []

    def frozen(_):
        opened.append(True)
        yield from itertools.repeat(GROUND)

    settings = SourceSettings(location="/dev/video0")
    with closing(LiveSource(settings, 60, Clock(None), Shelf(tmp_path), [], frozen)) as source:
        assert any(len(opened) > 1 for _ in itertools.islice(source.batches(), 30))
