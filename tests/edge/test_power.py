"""Sleeping, batteries and clocks. rtcwake, nvpmodel and every sensor are fakes."""

import json
import os
import signal
import time
import types
from contextlib import closing
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

from support.brokers import PATIENCE, Station
from support.command import refusal, trapline
from support.toys import paint_visits
from trapline_edge.config import PowerSettings
from trapline_edge.device import clock as clocks
from trapline_edge.device import timesheet
from trapline_edge.device.power import (
    Battery,
    PowerError,
    rest_after_waking,
    rest_now,
    set_power_mode,
)
from trapline_edge.device.sensors import SensorError, read_battery, read_temperature
from trapline_edge.telemetry.journal import Journal
from trapline_edge.values import Duty, Fault

SOLAR = {"power__profile": "solar", "source__watch": None}


@pytest.fixture
def alarm(camera):
    """A board that sleeps until `alarm.ring()`."""
    bell = camera.folder / "bell"
    script = f'until rm "{bell}" 2>/dev/null || ! kill -0 $PPID; do sleep 0.1; done'
    return types.SimpleNamespace(set=camera.fake_program("rtcwake", script), ring=bell.touch)


def test_the_solar_profile_wakes_reads_sends_and_sleeps(camera, card, broker, alarm):
    station = broker.watch(Station)
    paint_visits(card, 2)
    camera.start(**SOLAR).until(alarm.set)
    assert alarm.set() == ["--mode mem --seconds 3600"]
    assert station.until_stopped().stored == {1, 2}
    assert station.decoded("/heartbeat")[-1].next_contact == 3600 + 600
    paint_visits(card, 1, first=2)
    time.sleep(1)
    alarm.ring()
    camera.until(lambda: len(alarm.set()) == 2)
    assert station.until_stopped(2).sequences() == [1, 2, 3]
    stints = station.decoded("/effort")[-1].stints
    assert [stint.duty for stint in stints] == [Duty.ARMED, Duty.COVERED, Duty.ARMED]
    assert stints[1].seconds >= 1


def test_a_waking_ends_by_its_deadline_and_the_next_goes_on(camera, card, broker, alarm):
    spy = broker.watch()
    paint_visits(card, 50)
    camera.environment["PYTHONPATH"] = str(Path(__file__).parents[1] / "support/dawdler")
    camera.start(power__deadline=20, detection__workers=1, **SOLAR).until(alarm.set)
    done = camera.count("frames")
    assert 0 < done < 100
    assert Fault.DEADLINE_MISSED in spy.until_stopped().health().faults
    alarm.ring()
    camera.until(lambda: camera.count("frames") > done)


def test_work_that_hangs_is_cut_off_by_the_deadline(camera, broker, alarm):
    os.mkfifo(gauge := camera.folder / "gauge")  # it never answers, as a driver might not
    camera.start(power__deadline=5, power__battery_file=gauge, **SOLAR).until(alarm.set)
    alarm.ring()
    assert camera.process.wait(PATIENCE) == 1
    assert "did not end by its deadline" in camera.output()


def test_a_flat_battery_stops_the_work_until_it_has_recovered(camera, card, broker, alarm):
    spy = broker.watch()
    (gauge := camera.folder / "gauge").write_text("8\n")
    paint_visits(card, 1)
    camera.start(power__battery_file=gauge, **SOLAR)
    for wakings, (percent, events) in enumerate([(8, 0), (20, 0), (60, 1), (20, 1)], 1):
        if wakings > 1:
            gauge.write_text(f"{percent}\n")
            alarm.ring()
        camera.until(lambda wakings=wakings: len(alarm.set()) == wakings)
        health = spy.until_stopped(wakings).health()
        assert (health.battery, Fault.BATTERY_LOW in health.faults) == (percent, percent <= 25)
        assert len(spy.reports()) == events
    assert [int(call.split()[-1]) for call in alarm.set()] == [14400, 14400, 3600, 14400]


def test_a_board_that_cannot_sleep_says_so_and_stops_cleanly(camera, broker):
    camera.fake_program("rtcwake", "echo 'no permission' >&2; exit 1")
    camera.start(**SOLAR).says("rtcwake failed: no permission")
    camera.process.send_signal(signal.SIGINT)
    assert camera.process.wait(PATIENCE) == 0


def test_outside_its_hours_the_camera_says_when_it_will_be_back(camera, card, broker):
    spy, now = broker.watch(), datetime.now(timezone(timedelta(hours=3)))
    hours = f"{now + timedelta(hours=2):%H:%M}-{now + timedelta(hours=4):%H:%M}"
    paint_visits(card, 1)
    camera.start(zone="+03:00", power__active=[hours]).says("Sleeping")
    assert spy.until_stopped().decoded("/heartbeat")[-1].next_contact == pytest.approx(7800, abs=90)
    assert spy.reports() == []
    camera.stop()


def test_hours_may_cross_midnight_and_an_untrusted_clock_ignores_them():
    settings = PowerSettings(profile="solar", active=("18:00-06:00", "12:00 – 12:30"))
    rests = {
        hour: rest_now(settings, Battery(), datetime(2026, 5, 1, hour)) / 3600
        for hour in (0, 6, 12, 13, 18, 23)
    }
    assert rests == {0: 0, 6: 6, 12: 0, 13: 5, 18: 0, 23: 0}
    assert rest_now(settings, Battery(), None) == 0
    assert rest_after_waking(settings, Battery(), datetime(2026, 5, 1, 5, 30)) == 6.5 * 3600


@pytest.mark.parametrize(("said", "percent"), [("12.3 V", 50), ("12,55", 75), ("14.4", 100)])
def test_a_command_can_give_the_battery_in_volts(said, percent):
    settings = PowerSettings(battery_command=("echo", said), battery_empty=11.8, battery_full=12.8)
    assert read_battery(settings) == percent


@pytest.mark.parametrize("command", [("false",), ("echo", "busy"), ("nowhere",), ("echo", "0")])
def test_a_bad_reading_is_a_fault_and_not_a_flat_battery(command):
    with pytest.raises(SensorError):
        read_battery(PowerSettings(battery_command=command, battery_empty=11.8, battery_full=12.8))


def test_the_temperature_is_the_hottest_zone_that_is_on(tmp_path):
    for number, text in enumerate(["47600\n", "51200\n", "-256000\n", ""]):
        (zone := tmp_path / f"sys/class/thermal/thermal_zone{number}").mkdir(parents=True)
        (zone / "temp").write_text(text)
    assert read_temperature(tmp_path) == 51


def test_a_power_mode_is_found_by_its_name(camera, tmp_path, monkeypatch):
    (tmp_path / "etc").mkdir()
    modes = "< POWER_MODEL ID=1 NAME=25W >\n< POWER_MODEL ID=3 NAME=7W >\n"
    modes += "# < POWER_MODEL ID=9 NAME=7W >"
    (tmp_path / "etc/nvpmodel.conf").write_text(modes)
    script = (
        f'[ "$2" = 1 ] && echo 25W > {tmp_path}/mode; echo NV Power Mode: $(cat {tmp_path}/mode)'
    )
    calls = camera.fake_program("nvpmodel", script)
    monkeypatch.setenv("PATH", camera.environment["PATH"])
    set_power_mode("25 w", tmp_path)
    set_power_mode("25W", tmp_path)
    assert calls() == ["-q", "-m 1", "-q", "-q"]
    with pytest.raises(PowerError, match="needs a reboot: run `sudo nvpmodel -m 3`"):
        set_power_mode("7W", tmp_path)
    with pytest.raises(PowerError, match="it has 25W, 7W"):
        set_power_mode("MAXN", tmp_path)


@pytest.fixture
def board(monkeypatch):
    """A clock that no time server holds, and that the test sets."""
    board = types.SimpleNamespace(wall=1_800_000_000.0, up=50.0, synchronised=False)
    monkeypatch.setattr(clocks, "time", types.SimpleNamespace(time=lambda: board.wall))
    monkeypatch.setattr(clocks, "is_synchronised", lambda: board.synchronised)
    for module in (clocks, timesheet):
        monkeypatch.setattr(module, "uptime", lambda: board.up)

    def passes(seconds):
        board.wall, board.up = board.wall + seconds, board.up + seconds

    board.passes = passes
    return board


def test_a_clock_that_is_unset_guessed_or_behind_is_untrusted(board, tmp_path):
    assert clocks.Clock(None, tmp_path).now()[1]
    (behind := clocks.Clock(None, tmp_path)).has_shown(board.wall + 3600)
    (rtc := tmp_path / "sys/class/rtc/rtc0").mkdir(parents=True)
    (rtc / "since_epoch").write_text("55\n")
    guessed = clocks.Clock(None, tmp_path)
    assert not behind.now()[1]
    assert not guessed.now()[1]
    board.synchronised = True
    assert guessed.now()[1]
    board.wall = 55
    assert not clocks.Clock(None, tmp_path).now()[1]


def test_effort_keeps_its_length_through_a_jump_and_a_kill(board, tmp_path):
    with closing(Journal(None, "cam", "cam")) as journal:
        sheet = timesheet.Timesheet(journal, clocks.Clock(None, tmp_path))
        for seconds, jump in [(0, 0), (100, 0), (20, -86400), (70, 0), (30, 0)]:
            board.passes(seconds)
            board.wall += jump
            sheet.record(Duty.ARMED)
        board.passes(5000)  # killed, and then started again
        board.synchronised = True
        sheet = timesheet.Timesheet(journal, clocks.Clock(None, tmp_path))
        sheet.wake(covered=True)
        sheet.record(Duty.ARMED)
        sheet.end(sleep=3600)
        board.passes(90_000)  # far past its alarm, so it was dead
        sheet.wake(covered=True)
        stints = journal.stints.unsent(0, 9).stints
    assert [(each.seconds, each.time_trusted) for each in stints] == [
        (120, True),
        (70, False),
        (0, True),
    ]


def test_the_estimate_matches_a_worked_example():
    given = [
        "--power",
        "solar",
        "--triggers",
        "100",
        "--frames",
        "3.6",
        "--frames-per-second",
        "1",
        "--working-watts",
        "10",
        "--idle-watts",
        "5",
        "--sleep-watts",
        "0.5",
        "--wake-seconds",
        "400",
        "--battery-wh",
        "250",
        "--usable",
        "0.8",
        "--panel-watts",
        "5",
        "--sun-hours",
        "2",
        "--panel-yield",
        "0.7",
    ]
    answer = json.loads(trapline("estimate", *given, "--json"))
    # 0.1 h of work; 21.6 wakings of 400 s are 2.4 h; the other 21.5 h are sleep.
    used = 0.1 * 10 + 2.4 * 5 + 21.5 * 0.5
    assert answer["days_without_sun"] == pytest.approx(200 / used)
    assert answer["days"] == pytest.approx(200 / (used - 7))
    assert "It lasts 8.4 days with no sun, and 11.9 with the panel." in trapline("estimate", *given)


def test_the_estimate_tells_what_was_measured_from_what_was_assumed(toy_bundle, tmp_path):
    bench = tmp_path / "bench.json"
    bench.write_text(trapline("bench", "--bundle", toy_bundle, "--seconds", "0", "--json"))
    lines = trapline("estimate", "--bench", bench, "--panel-watts", "100").splitlines()
    assert "measured on a computer that is not a Jetson" in lines[3]
    assert "assumed: a guess" in lines[6]
    assert lines[-1].endswith("The panel gives more than it uses.")
    bench.write_text("{}")
    assert "is not from `trapline bench --json`" in refusal("estimate", "--bench", bench)
