"""The service on a folder that a trail camera fills."""

import os
import shutil
import socket
import time

from support.brokers import PATIENCE, Station
from support.command import images_of, refusal
from support.toys import DEER, FOX, PERSON, paint, paint_visits
from trapline_edge.values import Duty, Fault, Kind


def test_files_are_read_as_they_arrive_and_never_changed(camera, card, broker, tmp_path):
    spy = broker.watch()
    paint_visits(card, 2)
    camera.start("--output", tmp_path / "out.json").until(lambda: len(spy.reports()) == 2)
    paint(card / "2026/05/02/new.jpg", {(1, 1): DEER}, 9000)
    before = {path: path.stat().st_mtime_ns for path in card.rglob("*")}
    camera.until(lambda: len(spy.reports()) == 3)
    assert "Events    3 (2 red fox, 1 deer)" in camera.stop()
    assert {path: path.stat().st_mtime_ns for path in card.rglob("*")} == before
    assert len(images_of(tmp_path / "out.json")) == 5
    assert spy.until_stopped().health().frames_seen == 5
    assert "deer" in (camera.state / "trapline.log").read_text()


def test_a_half_written_file_is_waited_for(camera, card, broker, tmp_path):
    spy = broker.watch()
    whole = paint(tmp_path / "whole.jpg", {(1, 1): FOX}, 0).read_bytes()
    (card / "slow.jpg").write_bytes(whole[:3000])
    (card / "allocated.jpg").write_bytes(whole[:3000] + bytes(len(whole) - 3000))
    paint(card / "quick.jpg", {(1, 1): DEER}, 9000)
    camera.start().until(lambda: len(spy.reports()) == 1)
    for name in ("slow.jpg", "allocated.jpg"):
        (card / name).write_bytes(whole)
    camera.until(lambda: camera.count("frames") == 3)
    assert "Failures  0" in camera.stop()


def test_a_burst_that_arrives_slowly_and_out_of_order_is_one_event(camera, card, broker):
    spy = broker.watch()
    camera.start(detection__burst_gap=8).until(lambda: spy.payloads("/heartbeat"))
    for second in (2, 0, 1):
        paint(card / f"{second}.jpg", {(second, 1): FOX}, second)
        time.sleep(1.2)
    [report] = camera.until(spy.reports)
    assert (report.event.frames, report.event.duration, report.event.time.second) == (3, 2, 0)


def test_a_renamed_file_is_not_read_again_and_a_rewritten_one_is(camera, card, broker):
    spy = broker.watch()
    paint(card / "upload.jpg", {(1, 1): FOX}, 0)
    camera.start().until(spy.reports)
    (card / "upload.jpg").rename(card / "latest.jpg")
    time.sleep(2.5)
    paint(card / "latest.jpg", {(1, 1): DEER}, 9000)
    camera.until(lambda: len(spy.reports()) >= 2)
    assert "Events    2 (1 red fox, 1 deer)" in camera.stop()


def test_a_person_is_alerted_before_the_burst_ends(camera, card, broker):
    spy = broker.watch()
    for second in range(3):
        paint(card / f"{second}.jpg", {(second, 1): PERSON}, second)
    camera.start(detection__burst_gap=600).until(lambda: spy.payloads("/alerts"))
    assert (camera.count("events"), spy.reports()) == (0, [])
    camera.stop()
    [alert], [report] = spy.until_stopped().decoded("/alerts"), spy.reports()
    assert (alert.kind, alert.sequence) == (Kind.PERSON, report.sequence)


def test_a_pulled_card_is_reported_and_is_no_effort(camera, card, broker, tmp_path):
    station = broker.watch(Station)
    paint_visits(card, 1)
    camera.start().until(station.reports)
    shutil.move(card, tmp_path / "pocket")
    camera.until(lambda: Fault.CAMERA_DOWN in station.health().faults)
    shutil.move(tmp_path / "pocket", card)
    camera.until(lambda: not station.health().faults)
    camera.stop()
    stints = station.until_stopped().decoded("/effort")[-1].stints
    assert [stint.duty for stint in stints] == [Duty.ARMED, Duty.BLIND, Duty.ARMED]
    assert all(stint.finished and stint.time_trusted for stint in stints)
    assert [each.start + each.seconds for each in stints[:2]] == [each.start for each in stints[1:]]
    assert abs(stints[0].start - time.time()) < 120
    assert station.sequences() == [1]


def test_a_black_view_is_reported_until_it_clears(camera, card, broker):
    spy = broker.watch()
    for second in range(3):
        paint(card / f"{second}.jpg", {}, second, ground=2)
    camera.start().until(lambda: Fault.VIEW_BLACK in spy.health().faults)
    paint(card / "clear.jpg", {(1, 1): FOX}, 9000)
    camera.until(lambda: spy.reports() and not spy.health().faults)


def test_systemd_is_told_that_it_is_ready_alive_and_stopping(camera, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(name := f"\0trapline-test-{os.getpid()}")
        systemd.settimeout(PATIENCE)
        camera.environment |= {"NOTIFY_SOCKET": "@" + name[1:], "WATCHDOG_USEC": "2000000"}
        camera.start(broker__url=None)
        heard = [systemd.recv(99) for _ in range(4)]
        camera.stop()
        while heard[-1] != b"STOPPING=1":
            heard.append(systemd.recv(99))
    assert heard.count(b"READY=1") == 1
    assert heard.count(b"WATCHDOG=1") >= 3


def test_a_service_refuses_what_no_waiting_will_mend(card, tmp_path):
    (tmp_path / "file").touch()
    assert "Not a directory" in refusal("run", card, "--watch", "--state", tmp_path / "file/state")
    assert "name a SOURCE" in refusal("run")
    assert "secret" not in refusal("run", "http://me:secret@camera/video")
