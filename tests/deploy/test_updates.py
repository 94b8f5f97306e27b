"""Cameras that are off, asleep, short of battery or budget, or wrong about the time."""

import sqlite3
import subprocess
from contextlib import closing

from support.brokers import PATIENCE, eventually
from support.command import PROGRAM
from support.fleets import wheel_with
from support.toys import paint_visits
from trapline_deploy.status import describe_update
from trapline_edge.device.updates.protocol import Fetch


def state(local, name):
    return describe_update(local.fleet.ledger(), local.fleet.log_book(), name)


def test_a_camera_that_was_off_holds_up_no_one_and_catches_up(make_fleet):
    local = make_fleet("canary", "off", "other")
    local.inventory["rollout"] |= {"batch": 1, "answer_within": 1}
    local.start_server().start_boards().boards["off"].kill()
    for zone in ("+01:00", "+02:00"):
        local.inventory["settings"]["zone"] = zone
        local.release()
        local.command("renew", "off", "--signing-keys")
        local.command("rollout", "--wait", 0)
        eventually(lambda: state(local, "other") == "up to date")
    assert state(local, "off") == "release 3 waits for its next contact"
    assert not local.fleet.log_book().halted
    for process in (local.broker, local.depot):
        process.kill()
        process.wait()
    local.start_server().boards["off"].start()
    eventually(lambda: state(local, "off") == "up to date")
    assert local.status()["off"]["release"] == 3


def test_tls_works_whatever_the_cameras_clock_says(make_fleet):
    local = make_fleet("ridge").start_server().start_boards()
    (board := local.boards["ridge"]).kill()
    for year in ("1971", "2090"):
        doctor = [
            "faketime",
            f"{year}-01-01",
            PROGRAM,
            "doctor",
            "--config",
            board.home / "releases/1/trapline.toml",
        ]
        said = subprocess.run(doctor, capture_output=True, text=True).stdout
        assert f"{year}-01-01" in said
        assert "accepts a connection" in said


def test_an_update_waits_for_battery_and_budget_and_resumes_after_a_cut(make_fleet, tmp_path):
    local = make_fleet("ridge")
    (gauge := tmp_path / "gauge").write_text("40")
    local.inventory["settings"]["power"] = {"battery_file": str(gauge)}
    local.inventory["settings"]["link"] = {"daily_bytes": 500_000, "largest_payload": 1200}
    board = local.start_server().start_boards().boards["ridge"]
    (watcher := local.client()).subscribes("trapline/ridge/update/fetch")
    local.release("--software", wheel_with(tmp_path / "a.whl", {"job.py": "#" * 300_000}))
    local.command("rollout", "--wait", 0)
    eventually(lambda: state(local, "ridge") == "release 2 waits for 50% of battery")
    board.kill()
    gauge.write_text("90")
    board.start()
    eventually(lambda: state(local, "ridge") == "release 2 waits for its link's budget")
    board.kill()
    [partial] = board.home.glob("objects/*.partial")
    reached, asked = partial.stat().st_size, len(watcher.messages)
    assert 100_000 < reached < 250_000
    with closing(sqlite3.connect(board.home / "state/journal.sqlite")) as journal, journal:
        journal.execute("UPDATE notes SET value = value - 1 WHERE name = 'budget_day'")
    board.start()
    eventually(lambda: state(local, "ridge") == "up to date")
    assert Fetch.decode(watcher.messages[asked].payload).offset == reached


def test_a_solar_camera_updates_when_it_wakes(make_fleet):
    local = make_fleet("ridge")
    local.inventory["settings"]["power"] = {"profile": "solar", "sleep": "idle", "wake_every": 6}
    paint_visits(local.boards["ridge"].card, 1)
    local.start_server().start_boards()
    local.inventory["settings"]["power"]["wake_every"] = 3600
    local.release()
    assert "has reached 1 of 1" in local.command("rollout", "--wait", PATIENCE)
    eventually(lambda: "Sleeping for 3600 s" in local.boards["ridge"].log())


def test_a_release_that_blinds_the_camera_or_migrated_its_journal_is_survived(make_fleet, tmp_path):
    local = make_fleet("ridge")
    board = local.start_server().start_boards().boards["ridge"]
    paint_visits(board.card, 2)
    eventually(lambda: len(board.event_ids()) == 2)
    before = board.event_ids()
    newer = 'MIGRATIONS += ("ALTER TABLE events ADD COLUMN more;",)\nFORMAT_VERSION += 1\n'
    local.inventory["cameras"]["ridge"]["settings"]["source"]["location"] = "/nowhere"
    local.inventory["rollout"]["trial"] = 15
    local.release("--software", wheel_with(tmp_path / "a.whl", {"telemetry/schema.py": newer}))
    assert "did not prove itself in 15 s: camera_down" in local.halted_rollout()
    paint_visits(board.card, 1, first=2)
    eventually(lambda: len(board.event_ids()) == 3)
    assert board.event_ids()[:2] == before


def test_the_depot_hands_a_camera_no_file_of_anothers(make_fleet):
    local = make_fleet("ridge", "ford").start_server().start_boards()
    for board in local.boards.values():
        board.kill()
    local.inventory["settings"]["zone"] = "+01:00"
    local.release()
    local.command("rollout", "--canary", "ridge", "--canary", "ford", "--wait", 0)
    eventually(lambda: local.fleet.log_book().waves)
    (ford := local.client("ford")).subscribes("trapline/ford/update/chunk")
    orders = local.fleet.ledger().orders
    wanted = [orders[name][-1].parts["settings"].digest for name in ("ridge", "ford")]
    for payload in (b"junk", *(Fetch(digest, 0, 1000, 1).encode() for digest in wanted)):
        ford.publishes("trapline/ford/update/fetch", payload)
    [chunk] = eventually(lambda: ford.messages)
    assert chunk.payload[1:5].hex() == wanted[1][:8]
