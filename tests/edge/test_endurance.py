"""Drills that CI runs short, and `make endurance` at full length."""

import random
import time
from contextlib import closing
from datetime import timedelta

import pytest

from support.brokers import Station
from support.events import fill
from support.toys import FOX, NOON, paint, paint_visits
from trapline_edge.telemetry.journal import Journal

FULL = pytest.mark.endurance


@pytest.mark.parametrize("kills", [10, pytest.param(200, marks=FULL)])
def test_kills_at_random_moments_lose_no_event_and_make_none_twice(camera, card, broker, kills):
    station, rng, visits = broker.watch(Station), random.Random(0), 0
    for _ in range(kills):
        paint_visits(card, count := rng.randrange(5, 30), first=visits)
        visits += count
        goal = camera.count("events") + rng.randrange(1, count)
        camera.start(source__settle=0)
        if rng.random() < 0.25:  # while it starts, opens its journal or lists the folder
            time.sleep(rng.uniform(0, 0.8))
        else:
            camera.until(lambda goal=goal: camera.count("events") >= goal)
            time.sleep(rng.uniform(0, 0.02))
        camera.kill()
    camera.start().until(lambda: len(station.stored) >= visits)
    camera.stop()
    # A message may come twice, and is then the same event under the same number.
    events = sorted({(report.sequence, report.event.time) for report in station.reports()})
    assert events == [(n + 1, NOON + timedelta(minutes=10 * n)) for n in range(visits)]
    assert {report.event.frames for report in station.reports()} == {2}
    assert (camera.count("events"), camera.count("frames")) == (visits, 2 * visits)


def test_an_outage_of_100_000_events_drains_in_order_in_bounded_memory(camera, stopped_broker):
    def urgent(sequence):
        return sequence % 97 == 0

    with closing(Journal(camera.state, "cam", "cam")) as journal:
        fill(journal, 100_000, urgent)
    camera.start().says("No link")
    memory = [camera.resources()[0]]
    station = stopped_broker.start().watch(Station)
    camera.until(
        lambda: memory.append(camera.resources()[0]) or len(station.stored) == 100_000, 180
    )
    camera.stop()
    first_heard = list(dict.fromkeys(station.sequences()))
    assert first_heard == sorted(range(1, 100_001), key=lambda sequence: not urgent(sequence))
    assert max(memory) - memory[0] < 20


def assert_flat(samples):
    """From a tenth of the way on, once caches have filled."""
    memory, files = zip(*samples[len(samples) // 10 :], strict=True)
    print(f"{memory[0]:.0f} to {max(memory):.0f} MB, {min(files)} to {max(files)} open files")
    assert max(memory) - memory[0] < 10
    assert max(files) - min(files) <= 6


@FULL
def test_memory_and_open_files_stay_flat_over_100_000_watched_files(camera, card, broker, tmp_path):
    data = paint(tmp_path / "frame.jpg", {(3, 3): FOX}, 0, scale=1).read_bytes()
    camera.start(source__settle=0, detection__burst_gap=0)
    samples = []
    for thousand in range(100):
        (folder := tmp_path / "upload").mkdir()
        for number in range(1000 * thousand, 1000 * thousand + 1000):
            time_taken = f"{NOON + timedelta(minutes=number // 5):%Y:%m:%d %H:%M:%S}"
            stamped = data.replace(b"2026:05:01 12:00:00", time_taken.encode())
            (folder / f"{number}.jpg").write_bytes(stamped)
        (card / "DCIM").mkdir(exist_ok=True)
        folder.rename(card / f"DCIM/{100 + thousand}MEDIA")
        camera.until(
            lambda done=1000 * thousand + 900: time.sleep(0.1) or camera.count("frames") > done
        )
        samples.append(camera.resources())
    assert_flat(samples)


@FULL
def test_memory_files_and_disk_stay_flat_over_100_000_live_frames(camera, broker):
    source = "gst:videotestsrc is-live=true pattern=ball foreground-color=0xffff0000"
    camera.start(
        source__location=f"{source} ! video/x-raw,framerate=600/1",
        source__watch=None,
        source__size=[160, 120],
        source__frames_per_second=120,
        source__before=0,
        storage__quota="40 MB",
    )
    samples, query = [], "SELECT value FROM notes WHERE name = 'frames_seen'"
    while sum(row[0] for row in camera.rows(query)) < 100_000:
        time.sleep(2)
        samples.append(camera.resources())
    camera.stop()
    assert_flat(samples)
    kept = sum(path.stat().st_size for path in camera.state.rglob("*") if path.is_file())
    assert kept - (camera.state / "journal.reserve").stat().st_size < 45e6
