"""The inventory, keys, and a rollout's rules."""

import json
import re
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.command import refusal, trapline
from trapline_deploy import authority
from trapline_deploy.folder import Fleet
from trapline_deploy.inventory import RolloutRules
from trapline_deploy.ledger import Issued, Ledger, LogBook, Rollout
from trapline_deploy.rollouts import advance
from trapline_deploy.server import certificate_of, set_up
from trapline_edge.device.updates import protocol
from trapline_edge.device.updates.launcher import Launch
from trapline_edge.device.updates.objects import Ref
from trapline_edge.device.updates.orders import RefusedError, verify
from trapline_edge.device.updates.protocol import Progress, Stage
from trapline_edge.errors import TraplineError
from trapline_edge.telemetry.wire.fields import WireError

RELEASED = Path(__file__).parents[1] / "formats/fleet-1"


@pytest.fixture
def example(tmp_path):
    """The template, with its examples switched on."""
    trapline("fleet", "init", root := tmp_path / "fleet", "--host", "station.example.org")
    head, examples = (file := root / "fleet.toml").read_text().split("# Examples:")
    file.write_text(head + re.sub(r"(?m)^#", "", examples))
    return root


def test_settings_are_layered_and_nothing_is_readable_by_others(example):
    assert trapline("fleet", "init", example) == "1 camera can reach the broker.\n"
    settings = Fleet(example).inventory.settings_of("ridge")
    assert (settings["zone"], settings["device"]) == ("+03:00", "ridge")
    assert settings["power"] == {"profile": "solar", "wake_every": 1800}
    assert settings["broker"]["url"] == "mqtts://station.example.org:8883"
    assert [path for path in (example, *example.rglob("*")) if path.stat().st_mode & 0o077] == []
    before = {path: path.read_bytes() for path in example.rglob("*") if path.is_file()}
    trapline("fleet", "init", example)
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("settings.power.wake = 1", "the settings of ridge: unknown key 'power.wake'"),
        ('settings.device = "ford"', "are the fleet's"),
        ('settings.source.location = "card"', "must be an absolute path"),
        ('[cameras.ford]\ngroups = ["sunny"]', r"cameras.ford: there is no \[groups.sunny\]"),
        ('[cameras.ford]\nssh = "-oProxyCommand=x"', "not of the form USER@HOST"),
        ('[cameras."a b"]', "must be 1 to 64 letters"),
    ],
)
def test_a_bad_inventory_is_refused_with_its_cause(example, line, cause):
    with (example / "fleet.toml").open("a") as file:
        file.write(line)
    with pytest.raises(TraplineError, match=cause):
        Fleet(example).inventory.settings_of("ridge")


def test_certificates_are_renewed_when_due_and_a_new_key_revokes_the_old(example, monkeypatch):
    monkeypatch.setattr(authority, "LIFE", authority.RENEW_WITHIN / 2)
    with (fleet := Fleet(example)).changing() as ledger:
        set_up(fleet, ledger)
    old = authority.read_certificate(certificate_of(fleet, "ridge"))
    assert "its certificate ends on" in trapline("fleet", "status", "--fleet", example)
    assert trapline("fleet", "renew", "--fleet", example).startswith("Renewed 1 certificate.")
    assert trapline("fleet", "renew", "--fleet", example) == "Renewed 0 certificates.\n"
    assert not any(map(authority.is_due, example.glob("server/tls/[bs]*[rf].pem")))
    assert (
        authority.read_certificate(certificate_of(fleet, "ridge")).public_key() == old.public_key()
    )
    trapline("fleet", "renew", "ridge", "--new-key", "--fleet", example)
    assert len(fleet.ledger().revoked_certificates) == 2
    assert (
        authority.read_certificate(certificate_of(fleet, "ridge")).public_key() != old.public_key()
    )


def test_commands_say_what_is_missing(example, tmp_path):
    assert "there is no fleet in" in refusal("fleet", "status", "--fleet", tmp_path)
    assert "is not empty" in refusal("fleet", "init", tmp_path, "--host", "a")
    assert "there is no release" in refusal("fleet", "rollout", "--fleet", example)
    assert "no camera 'rigde' has" in refusal("fleet", "revoke", "rigde", "--fleet", example)
    assert "did you mean 'ridge'" in refusal("fleet", "provision", "rigde", "--fleet", example)


def test_beyond_loopback_plain_mqtt_must_be_asked_for(card, toy_bundle):
    # The refusal comes before any connection is tried.
    for command in (["run", card, "--bundle", toy_bundle], ["listen"]):
        assert "--unencrypted" in refusal(*command, "--broker", "mqtt://broker.invalid")


class Rolling:
    def __init__(self):
        names = ["canary", "a", "b", "c"]
        waves = [{"canary": 2}, {"a": 2, "b": 2}, {"c": 2}]
        issued = [Issued(serial=n, release=n, order=Ref(f"{n}" * 64, 1), parts={}) for n in (1, 2)]
        plan = Rollout(number=1, release=2, waves=waves, cautious=True, rules=RolloutRules())
        self.ledger, self.book = (
            Ledger(orders=dict.fromkeys(names, issued), rollout=plan),
            LogBook(),
        )

    def at(self, now, **stages):
        for name, stage in stages.items():
            word = self.book.of(name)
            word.progress, word.heard = Progress(1 + (stage is Stage.RUNNING), "2" * 16, stage), now
        advance(self.ledger, self.book, now, listening_for=1000)
        return sorted(name for name, word in self.book.cameras.items() if word.assigned)


def test_a_sleeping_canary_is_waited_for_and_a_sleeping_camera_is_not():
    rolling = Rolling()
    assert rolling.at(1) == rolling.at(30 * 86400) == ["canary"]
    assert rolling.at(start := 31 * 86400, canary=Stage.RUNNING) == ["a", "b", "canary"]
    assert "c" not in rolling.at(start + 100, a=Stage.ON_TRIAL)
    assert "c" in rolling.at(start + 200, a=Stage.RUNNING)
    assert not rolling.book.halted


def test_a_later_failure_or_a_camera_that_vanishes_in_its_trial_halts_the_rest():
    rolling = Rolling()
    rolling.at(1)
    rolling.at(2, canary=Stage.RUNNING)
    assert rolling.at(3, a=Stage.FAILED, b=Stage.FETCHING) == rolling.at(999) == ["canary"]
    (rolling := Rolling()).at(1, canary=Stage.ON_TRIAL)
    rolling.at(10_000)
    assert "has not been heard since" in rolling.book.halted


@given(st.binary(max_size=60))
def test_no_bytes_crash_a_decoder_or_pass_for_an_order(payload):
    decoders = (
        protocol.read_announcement,
        protocol.Fetch.decode,
        protocol.Chunk.decode,
        Progress.decode,
    )
    for decode in decoders:
        with suppress(WireError):
            decode(b"\1" + payload)
    with pytest.raises(RefusedError):
        verify(payload, (RELEASED / "root.json").read_bytes(), "ridge")


def test_fleet_1_opens_whole(tmp_path):
    root = (RELEASED / "root.json").read_bytes()
    order = verify((RELEASED / "order.json").read_bytes(), root, "ridge")
    ledger = Ledger.model_validate_json((RELEASED / "ledger.json").read_bytes())
    assert (order.serial, order.parts) == (2, ledger.orders["ridge"][1].parts)
    assert json.loads(order.root)["signed"]["version"] == 2
    assert (
        LogBook.model_validate_json((RELEASED / "logbook.json").read_bytes()).of("ridge").assigned
        == 2
    )
    (tmp_path / "releases/2").mkdir(parents=True)
    (tmp_path / "launch.json").write_bytes((RELEASED / "launch.json").read_bytes())
    assert (Launch.read(tmp_path).current, Launch.read(tmp_path).previous) == (2, 1)
    (tmp_path / "launch.json").write_bytes(b"\0\0")
    assert Launch.read(tmp_path) == Launch(2, serial=2)
