"""`make fleet-drill`: five real cameras, Mosquitto with TLS, depot and station, on loopback."""

import csv
import json
import shutil
import threading
import time
from pathlib import Path

from support.brokers import PATIENCE, eventually
from support.command import PROGRAM, trapline
from support.fleets import wheel_with
from support.toys import TAXA, make_bundle, paint_visits
from trapline_deploy.ledger import running
from trapline_deploy.rollouts import plan_rollout
from trapline_deploy.status import describe_update

NAMES = ["canary", "ford", "gate", "ridge", "spring"]
CRASH = "\nimport threading, os\nthreading.Timer(0.3, os._exit, [7]).start()\n"


def test_the_fleet_drill(make_fleet, tmp_path):
    local = make_fleet(*NAMES).start_server()
    station = local.root / "server/station"
    local.spawn(PROGRAM, "station", "serve", "--data", station, "--port", "0")
    local.start_boards()
    stop, visits = threading.Event(), []

    def keep_animals_coming():
        while not stop.wait(3):
            for board in local.boards.values():
                paint_visits(board.card, 1, first=len(visits))
            visits.append(True)

    (animals := threading.Thread(target=keep_animals_coming)).start()
    try:
        for step in STEPS:
            began = time.monotonic()
            step(local)
            print(f"ok  {step.__name__.replace('_', ' ')} ({time.monotonic() - began:.0f} s)")
    finally:
        stop.set()
        animals.join()

    def stored():
        trapline(
            "station",
            "export",
            "--data",
            station,
            "--format",
            "csv",
            "--output",
            tmp_path / "e.csv",
        )
        return sorted(
            row["event_id"] for row in csv.DictReader((tmp_path / "e.csv").read_text().splitlines())
        )

    boards = local.boards.values()
    # By frames, since a visit that a restart falls in the middle of makes two events.
    in_events = "SELECT count(sequence) FROM frames"
    eventually(lambda: all(board.rows(in_events) == [(2 * len(visits),)] for board in boards))
    eventually(lambda: stored() == sorted(each for board in boards for each in board.event_ids()))
    print(f"ok  the station has all {len(stored())} events, each once")
    a_camera_is_confined_and_a_revoked_one_is_shut_out(local)
    print("ok  a camera is confined to its own topics, and a revoked one is shut out")


def releases(local):
    fleet = local.fleet
    return [running(fleet.ledger(), fleet.log_book(), name).release for name in NAMES]


def a_good_release_reaches_all_five(local):
    (watcher := local.client()).subscribes("trapline/+/update/#")
    taxa = (*TAXA[:2], TAXA[2].model_copy(update={"name": "jackal"}), TAXA[3])
    bundle = make_bundle(local.folder / "better", taxa=taxa)
    local.inventory["settings"] |= {"bundle": str(bundle.folder), "zone": "+03:00"}
    wheel = wheel_with(local.folder / "good.whl", {"job.py": "# mended\n"})
    local.command("renew", *NAMES, "--signing-keys")
    assert "Release 2" in local.release("--software", wheel)
    assert "has reached 5 of 5 cameras" in local.command("rollout")
    assert releases(local) == [2] * 5
    for board in local.boards.values():
        release = board.home / "releases" / str(board.launch.current)
        assert (release / "app/trapline_edge/job.py").read_text().endswith("# mended\n")
        assert (
            f"/{board.launch.current}/app" in Path(f"/proc/{child_of(board)}/environ").read_text()
        )
    fetches = [
        each.topic.split("/")[1] for each in watcher.messages if each.topic.endswith("fetch")
    ]
    assert fetches[: fetches.count("canary")] == ["canary"] * fetches.count("canary")
    sent = sum(
        len(each.payload) for each in watcher.messages if each.topic.endswith("ford/update/chunk")
    )
    assert sent < 50_000  # of 25 MB


def child_of(board):
    return (
        Path(f"/proc/{board.process.pid}/task/{board.process.pid}/children").read_text().split()[0]
    )


def refused(local, forge, cause):
    """As someone who has taken over the depot would, without the signing keys."""
    fleet, before = local.fleet, local.boards["canary"].launch.current
    with fleet.changing() as ledger:
        plan_rollout(fleet, ledger, ledger.releases[-1], [], [])
        forge(fleet, ledger.orders["canary"][-1], ledger)
    eventually(lambda: (book := fleet.log_book()).rollout == ledger.rollout.number and book.halted)
    assert cause in describe_update(fleet.ledger(), fleet.log_book(), "canary")
    assert (releases(local), local.boards["canary"].launch.current) == ([2] * 5, before)


def tampered_unsigned_and_replayed_releases_are_refused(local):
    def edit(change):
        def forge(fleet, issued, _ledger):
            document = json.loads(fleet.objects.read(issued.order))
            change(document["order"])
            issued.order = fleet.objects.add(json.dumps(document).encode())

        return forge

    def alter_a_file(fleet, issued, _ledger):
        path = fleet.objects.path(fleet.objects.listing(issued.parts["settings"])["trapline.toml"])
        path.write_bytes(path.read_bytes().replace(b"+04:00", b"+05:00"))

    def send_instead(camera, index):
        def forge(_fleet, issued, ledger):
            issued.order = ledger.orders[camera][index].order

        return forge

    local.inventory["settings"]["zone"] = "+04:00"
    local.release()
    refused(
        local, edit(lambda order: order["signed"].update(version=99)), "not signed by the fleet"
    )
    refused(local, edit(lambda order: order["signatures"].clear()), "not signed by the fleet")
    refused(local, alter_a_file, "does not match its signed digest")
    refused(local, send_instead("ford", 1), "meant for ford")
    refused(
        local, send_instead("canary", 0), "not signed by the fleet"
    )  # its key has been replaced
    refused(local, send_instead("canary", 1), "it is order 2, and 5 has come since")


def halts_at_the_canary(local, cause):
    others = {name: board.launch for name, board in local.boards.items() if name != "canary"}
    complaint = local.halted_rollout()
    assert "halted at canary: failed" in complaint
    assert cause in complaint
    assert releases(local) == [2] * 5
    assert {name: local.boards[name].launch for name in others} == others
    assert local.status()["ford"]["update"].endswith("is held back")


def a_release_that_crashes_rolls_back(local):
    local.inventory["settings"]["zone"] = "+03:00"
    local.release("--software", wheel_with(local.folder / "a.whl", {"service/shift.py": CRASH}))
    halts_at_the_canary(local, "it ended with status 7")
    local.release("--software", wheel_with(local.folder / "b.whl", {"cli.py": "syntax error"}))
    halts_at_the_canary(local, "its self-test failed: SyntaxError")


def a_setting_that_cuts_the_link_rolls_back(local):
    local.inventory["settings"]["broker"] = {"url": "mqtts://127.0.0.1:1"}
    local.inventory["rollout"]["trial"] = 8
    local.release("--software", local.folder / "good.whl")
    halts_at_the_canary(local, "did not prove itself in 8 s")
    del local.inventory["settings"]["broker"]
    local.inventory["rollout"]["trial"] = PATIENCE


def a_kill_at_every_step_leaves_a_camera_that_starts(local):
    canary = local.boards["canary"]
    canary.kill()
    (steps := canary.home / "steps").touch()
    saboteur = Path(__file__).parents[1] / "support/saboteur"
    canary.environment = {"PYTHONPATH": str(saboteur), "SABOTEUR_HOME": str(canary.home)}
    local.inventory["settings"]["zone"] = "+06:00"
    number = int(local.release().split()[1].strip(","))
    deadline, kills = time.monotonic() + PATIENCE, 0
    local.command("rollout", "canary", "--wait", "0")
    canary.start()
    while releases(local)[0] != number:
        assert time.monotonic() < deadline, canary.log()
        if canary.process.poll() is not None:
            assert canary.process.returncode == -9, canary.log()
            deadline, kills = time.monotonic() + PATIENCE, kills + 1
            canary.start()
        elif canary.launch.failure and local.fleet.log_book().halted:  # three kills in one trial
            local.command("rollout", "canary", "--wait", "0")
            time.sleep(1)
        time.sleep(0.1)
    met = steps.read_text()
    steps.unlink()
    assert all(
        step in met for step in ("os.link", "doctor", "os.rename /releases", "shutil.rmtree")
    )
    assert kills == len(met.splitlines()) >= 15
    assert "Traceback" not in canary.log()
    print(f"    {kills} kills")


def a_rollback_takes_it_back(local):
    assert "The rollback has reached 1 of 1" in local.command("rollback")
    assert releases(local) == [2] * 5
    assert len(list(local.boards["canary"].home.glob("releases/*"))) == 2


def a_camera_is_confined_and_a_revoked_one_is_shut_out(local):
    local.boards["ford"].kill()
    ford, staff = local.client("ford"), local.client()
    assert ford.publishes("trapline/ford/status", b"online")
    theirs = ["gate/events", "gate/update/order", "ford/receipt", "ford/update/order"]
    assert not any(ford.publishes(f"trapline/{topic}", b"x") for topic in theirs)
    for topic in (
        "#",
        "trapline/+/heartbeat",
        "trapline/gate/#",
        "$share/a/trapline/+/events",
        "$SYS/#",
    ):
        ford.subscribes(topic)
    staff.publishes("trapline/gate/request")
    staff.publishes("trapline/ford/request")
    eventually(lambda: any(each.topic.endswith("request") for each in ford.messages))
    assert {each.topic.rsplit("/")[1] for each in ford.messages} == {"ford"}
    assert not local.client("ford", local.inventory["server"]["staff_port"]).is_in

    own = ("trust/cameras/ford.pem", "keys/cameras/ford.key")
    stolen = [shutil.copy(local.root / each, local.folder) for each in own]
    assert local.command("revoke", "ford") == "ford is revoked, and the broker refuses it.\n"
    assert not (ford.is_in and ford.publishes("trapline/ford/events"))
    assert not local.client("ford", files=stolen).is_in
    assert local.status()["ford"]["update"] == "revoked"
    local.boards["gate"].kill()
    assert local.client("gate").publishes("trapline/gate/status", b"online")


STEPS = [
    a_good_release_reaches_all_five,
    tampered_unsigned_and_replayed_releases_are_refused,
    a_release_that_crashes_rolls_back,
    a_setting_that_cuts_the_link_rolls_back,
    a_kill_at_every_step_leaves_a_camera_that_starts,
    a_rollback_takes_it_back,
]
