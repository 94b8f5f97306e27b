"""Brings keys, certificates and the server's files into line with the inventory."""

import getpass
import os
import re
import secrets
import signal
import sys
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from string import Template

import tomli_w

from trapline_deploy.authority import Authority, is_due, key_at, names_in, read_certificate
from trapline_deploy.folder import TEMPLATES, Fleet, put
from trapline_deploy.ledger import Ledger
from trapline_deploy.signing import make_signing_keys, roots
from trapline_edge.errors import TraplineError
from trapline_edge.files import read_text

STAFF = "~staff"
"""No camera can have this name."""
CAMERA_WRITES = ["events", "alerts", "names/#", "status", "heartbeat", "effort", "gone", "pictures"]
CAMERA_WRITES += ["update/fetch", "update/progress"]
CAMERA_READS = ["receipt", "request", "update/order", "update/chunk"]


def certificate_of(fleet: Fleet, camera: str) -> Path:
    return fleet.trust / "cameras" / f"{camera}.pem"


def key_of(fleet: Fleet, camera: str) -> Path:
    return fleet.keys / "cameras" / f"{camera}.key"


def admitted(fleet: Fleet, ledger: Ledger, words: Collection[str] = ()) -> list[str]:
    return [name for name in fleet.inventory.select(list(words)) if name not in ledger.revoked]


def set_up(fleet: Fleet, ledger: Ledger) -> None:
    """It changes only what is missing or out of date, and tells a running broker."""
    if not re.fullmatch(r"[\w/.+@-]+", str(fleet.root)):
        raise TraplineError(
            f"Mosquitto and systemd cannot take the path {fleet.root}: use no spaces"
        )
    for name in admitted(fleet, ledger):
        fleet.inventory.settings_of(name)
    fleet.root.chmod(0o700)
    if not roots(fleet):
        make_signing_keys(fleet)
    cameras, staff = Authority(fleet, "cameras"), Authority(fleet, "staff")
    for name in admitted(fleet, ledger):
        if not (path := certificate_of(fleet, name)).exists():
            serial = cameras.issue(path, name, key_at(key_of(fleet, name)).public_key())
            ledger.certificates.setdefault(name, []).append(serial)

    before, tls, server = _broker_files(fleet), fleet.server / "tls", fleet.inventory.server
    hosts = {server.host, *server.other_names, server.listen or server.host, "127.0.0.1"}
    broker, own = tls / "broker.pem", tls / "staff.pem"
    if not broker.exists() or is_due(broker) or not hosts <= names_in(broker):
        cameras.issue(
            broker, "Trapline broker", key_at(tls / "broker.key").public_key(), sorted(hosts)
        )
    if not own.exists() or is_due(own):
        staff.issue(own, STAFF, key_at(tls / "staff.key").public_key())
    for authority in (cameras, staff):
        put(tls / authority.file.name, authority.file.read_bytes())
    cameras.list_revoked(tls / "revoked.pem", ledger.revoked_certificates)
    put(fleet.server / "mosquitto/acl", _access_rules(admitted(fleet, ledger)))
    _write_services(fleet)
    if _broker_files(fleet) != before:
        _reload_broker(fleet)


def renew_certificate(fleet: Fleet, ledger: Ledger, camera: str) -> None:
    """For the key that it has, so that the new one can travel in a release."""
    path = certificate_of(fleet, camera)
    key = read_certificate(path).public_key()
    ledger.certificates[camera].append(Authority(fleet, "cameras").issue(path, camera, key))  # type: ignore[arg-type]


def drop_key(fleet: Fleet, ledger: Ledger, camera: str) -> None:
    """Revokes every certificate that its key has had."""
    ledger.revoked_certificates += ledger.certificates.pop(camera, [])
    for path in (certificate_of(fleet, camera), key_of(fleet, camera)):
        path.unlink(missing_ok=True)


def _staff_login(fleet: Fleet, tls: str) -> str:
    """`tls` is that folder, from the file that this goes into."""
    files = {"ca_file": "cameras-ca.pem", "certificate_file": "staff.pem", "key_file": "staff.key"}
    paths = {key: f"{tls}/{name}" for key, name in files.items()}
    return tomli_w.dumps({"broker": {"url": _staff_url(fleet)} | paths})


def _staff_url(fleet: Fleet) -> str:
    return f"mqtts://127.0.0.1:{fleet.inventory.server.staff_port}"


def _access_rules(cameras: list[str]) -> str:
    """By name and not by pattern, so that a camera which is taken out loses its topics at once."""
    lines = [f"user {STAFF}", "topic readwrite trapline/#"]
    for name in cameras:
        lines += ["", f"user {name}"]
        lines += [f"topic write trapline/{name}/{each}" for each in CAMERA_WRITES]
        lines += [f"topic read trapline/{name}/{each}" for each in CAMERA_READS]
    return "\n".join([*lines, ""])


def _write_services(fleet: Fleet) -> None:
    server = fleet.inventory.server
    values = {
        "fleet": fleet.root,
        "server": fleet.server,
        "user": getpass.getuser(),
        "ids": f"{os.getuid()}:{os.getgid()}",
        "trapline": f'"{sys.executable}" -m trapline_edge',
        "listener": f"{server.port} {server.listen or ''}".strip(),
        "staff_port": server.staff_port,
        "hardening": (TEMPLATES / "hardening.conf").read_text().strip(),
    }
    for template in (TEMPLATES / "server").rglob("*.*"):
        text = Template(template.read_text()).substitute(values)
        put(fleet.server / template.relative_to(TEMPLATES / "server"), text)
    (fleet.server / "postgres").mkdir(exist_ok=True)
    fleet.depot.mkdir(exist_ok=True)
    put(fleet.server / "broker.toml", _staff_login(fleet, "tls"))
    if (station := fleet.server / "station/station.toml").exists():  # the rest is the user's
        put(station, re.sub(r"mqtts://127\.0\.0\.1:\d+", _staff_url(fleet), read_text(station)))
    else:
        put(station, _staff_login(fleet, "../tls"))
    if not (password := fleet.server / "postgres.password").exists():
        put(password, secrets.token_hex(24))
    put(fleet.server / "pgpass", f"*:*:trapline:trapline:{password.read_text().strip()}\n")


def _broker_files(fleet: Fleet) -> list[bytes]:
    paths = [*sorted(fleet.server.glob("tls/*.pem")), *fleet.server.glob("mosquitto/acl")]
    return [path.read_bytes() for path in paths]


def _reload_broker(fleet: Fleet) -> None:
    """By its command line, because the number in a pid file can have passed to another process."""
    config = os.fsencode(fleet.server / "mosquitto/mosquitto.conf")
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            program, *arguments = (process / "cmdline").read_bytes().split(b"\0")
            paths = (
                os.fsencode((process / "cwd" / os.fsdecode(each)).resolve()) for each in arguments
            )
            if program.endswith(b"mosquitto") and (config in arguments or config in paths):
                os.kill(int(process.name), signal.SIGHUP)
