"""A full disk and a damaged journal, on a real file system and against a real broker."""

import random
import shutil
import sqlite3
from contextlib import closing, suppress

import pytest

from support.brokers import Station
from support.events import fill
from support.toys import paint_visits
from trapline_edge.telemetry.journal import Delivery, Journal
from trapline_edge.values import Fault

BALL = {
    "source__location": "gst:videotestsrc is-live=true pattern=ball foreground-color=0xffff0000",
    "source__watch": None,
    "source__size": [320, 240],
    "source__triggers": ["timelapse"],
    "source__timelapse_every": 2.5,
}


def fill_up(disk):
    with suppress(OSError), (disk / "hog").open("ab", buffering=0) as hog:
        while True:
            hog.write(bytes(4096))


def test_a_disk_that_fills_is_reported_and_costs_no_event(camera, card, broker, small_disk):
    station = broker.watch(Station)
    paint_visits(card, 1)
    camera.start(state=small_disk / "state").until(station.reports)
    fill_up(small_disk)
    paint_visits(card, 20, first=1)
    camera.until(lambda: len(station.stored) == 21 and Fault.DISK_FULL in station.health().faults)
    camera.kill()
    fill_up(small_disk)
    paint_visits(card, 1, first=21)
    camera.start().until(lambda: len(station.stored) == 22)
    (small_disk / "hog").unlink()
    camera.until(lambda: not station.health().faults)
    camera.stop()
    assert len({report.epoch for report in station.reports()}) == 1


def test_with_no_room_at_all_files_wait_and_the_fault_is_reported(camera, card, broker, small_disk):
    spy = broker.watch()
    fill_up(small_disk)
    paint_visits(card, 2)
    camera.start(state=small_disk / "state").until(lambda: Fault.DISK_FULL in spy.health().faults)
    (small_disk / "hog").unlink()
    camera.until(lambda: len(spy.reports()) == 2 and not spy.health().faults)
    assert "Events    2 (" in camera.stop()


def test_with_no_room_at_all_a_live_camera_still_sees(camera, stopped_broker, small_disk):
    fill_up(small_disk)
    camera.start(state=small_disk / "state", **BALL).says(" red fox", 2)
    (small_disk / "hog").unlink()
    camera.until(lambda: camera.count("events") >= 2)  # what no broker took is carried over
    spy = stopped_broker.start().watch()
    camera.until(lambda: len(spy.reports()) >= 3)
    camera.stop()


def overwrite(path, start, length):
    with path.open("r+b") as file:
        file.seek(start)
        file.write(random.Random(0).randbytes(length))


DAMAGE = {
    "header": (lambda path: overwrite(path, 0, 200), 3000),
    "first page": (lambda path: overwrite(path, 0, 4096), 3000),
    "middle": (lambda path: overwrite(path, path.stat().st_size // 2, 20_000), 2850),
    "cut short": (lambda path: path.write_bytes(path.read_bytes()[:-200_000]), 2000),
    "a record": (
        lambda path: path.write_bytes(path.read_bytes().replace(b'"frames":1', b'"frames":?', 5)),
        2995,
    ),
    "all": (lambda path: overwrite(path, 0, path.stat().st_size), 0),
    "emptied": (lambda path: path.write_bytes(b""), 0),
}


@pytest.mark.parametrize(("damage", "saved"), DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_journal_gives_up_what_it_can_and_reuses_no_number(
    camera, card, broker, damage, saved
):
    with closing(Journal(camera.state, "cam", "cam")) as journal:
        fill(journal, 3000)
        journal.begin_sending()
    damage(camera.state / "journal.sqlite")
    station = broker.watch(Station)
    paint_visits(card, 1)
    camera.start().until(lambda: 3001 in station.stored)
    camera.until(lambda: Fault.JOURNAL_DAMAGED in station.health().faults)
    camera.stop()
    assert {report.epoch for report in station.until_stopped().reports()} == {journal.epoch}
    assert len(station.stored) > saved
    spans = [span for gone in station.decoded("/gone") for span in gone.spans]
    gone = {number for first, last in spans for number in range(first, last + 1)}
    assert gone == set(range(1, 3002)) - station.stored


def test_a_journal_damaged_while_in_use_leaves_the_camera_running(camera, card, broker):
    station = broker.watch(Station)
    paint_visits(card, 2)
    camera.start().until(lambda: len(station.stored) == 2)
    with closing(sqlite3.connect(camera.state / "journal.sqlite")) as journal:
        journal.execute("DROP TABLE scenes")
    paint_visits(card, 1, first=2)
    camera.until(lambda: 3 in station.stored and Fault.JOURNAL_DAMAGED in station.health().faults)
    camera.stop()
    assert (camera.count("events"), station.until_stopped().stored) == (3, {1, 2, 3})


def test_a_single_run_mends_its_journal_and_keeps_the_damaged_one(card, run, tmp_path):
    (state := tmp_path / "state").mkdir()
    (state / "journal.sqlite").write_bytes(b"garbage" * 1000)
    (state / "journal.lock").write_bytes(b"garbage" * 1000)
    assert run(paint_visits(card, 2), state=state).events == 2
    assert (state / "journal.damaged").read_bytes().endswith(b"garbage" * 100)


def test_a_journal_restored_from_a_copy_reuses_no_number(card, run, broker, tmp_path):
    spy, settings = broker.watch(), {"state": tmp_path / "s", "broker__url": broker.url}
    run(paint_visits(card, 1), **settings)
    shutil.copy(tmp_path / "s/journal.sqlite", tmp_path / "copy")
    run(paint_visits(tmp_path / "second", 2, first=1), **settings)
    shutil.copy(tmp_path / "copy", tmp_path / "s/journal.sqlite")
    run(paint_visits(tmp_path / "third", 1, first=3), **settings)
    assert spy.until_stopped(3).sequences() == [1, 2, 3, 4]
    with closing(Journal(tmp_path / "s", None, "cam")) as journal:
        assert journal.count(Delivery.WAITING) == 0
