"""Over real SSH, into a throwaway root whose real systemd runs the hardened unit."""

import subprocess
from contextlib import closing

import pytest

from support.brokers import eventually, free_port
from support.command import start
from support.throwaway import USER, ThrowawayRoot
from support.toys import paint_visits
from trapline_deploy.board import board_files

OURS = (
    "/opt/trapline /var/lib/trapline /etc/systemd/system /etc/tmpfiles.d /etc/passwd /usr/local/bin"
)
FINGERPRINT = f"""
    find {OURS} -path '*/state' -prune -o -name __pycache__ -prune -o ! -type d -printf '%p %C@\\n'
    systemctl show trapline --property=InvocationID
"""


@pytest.fixture
def board(tmp_path):
    with closing(ThrowawayRoot(tmp_path)) as board:
        if not board.boot():
            pytest.skip("needs the right to mount an overlay")
        yield board


def test_a_board_is_provisioned_and_a_second_run_changes_nothing(make_fleet, board):
    local = make_fleet("ridge", "dead")
    paint_visits(board.root / "srv/card", 2)
    board.run("chmod -R a+rX /srv")
    local.inventory |= {"platform": "this", "ssh_key": str(board.key)}
    for name, port in (("ridge", board.port), ("dead", free_port())):
        local.inventory["cameras"][name] = {"ssh": f"{USER}@127.0.0.1:{port}"}
    local.inventory["settings"]["source"]["location"] = "/srv/card"
    local.save()
    (staff := local.start_server().client()).subscribes("trapline/ridge/events")

    stock = board.run(FINGERPRINT)
    assert "would change the user trapline" in local.command("provision", "ridge", "--dry-run")
    assert board.run(FINGERPRINT) == stock

    said, complaint = (first := start("fleet", "provision", "--fleet", local.root)).communicate()
    assert (first.returncode, complaint) == (1, "Error: could not provision dead\n"), said
    assert "dead: FAILED: Could not connect" in said
    assert "passes its self-test" in said
    assert "accepts a connection" in said
    eventually(lambda: len(staff.messages) == 2)
    assert board.run("ps -o user= -p $(systemctl show trapline -p MainPID --value)") == "trapline\n"
    assert (
        board.run("find /var/lib/trapline /home -name '*.key' -perm /077; ls -A /home/*/.trap*")
        == ""
    )
    assert "system-site-packages = true" in board.run(
        "cat /var/lib/trapline/environments/*/pyvenv.cfg"
    )

    before = board.run(FINGERPRINT)
    assert local.command("provision", "ridge") == "ridge: nothing to change\n"
    assert board.run(FINGERPRINT) == before

    # An update works inside the unit's confines, and provisioning then leaves it alone.
    local.inventory["settings"]["zone"] = "+03:00"
    local.release()
    assert "has reached 1 of 1" in local.command("rollout")
    assert local.command("provision", "ridge") == "ridge: nothing to change\n"
    fed = "systemctl show trapline -p WatchdogTimestampMonotonic -p WatchdogUSec -p NRestarts"
    facts = dict(line.split("=") for line in board.run(fed).split())
    assert (facts["WatchdogUSec"], facts["NRestarts"]) == ("5min", "0")
    assert int(facts["WatchdogTimestampMonotonic"]) > 0
    assert "PRIVATE KEY" not in said + board.run("journalctl")


def test_the_units_pass_systemd_analyze(make_fleet, tmp_path):
    (unit := tmp_path / "trapline.service").write_text(
        board_files()["/etc/systemd/system/trapline.service"][0]
    )
    unit.chmod(0o644)
    units = [unit, *make_fleet("ridge").root.glob("server/systemd/*.service")]
    checked = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, text=True)
    assert (len(units), checked.returncode) == (4, 0)
    assert [
        line
        for line in checked.stderr.splitlines()
        if "trapline" in line and "world-inaccessible" not in line
    ] == []
