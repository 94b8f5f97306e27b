"""One board over SSH, with pyinfra: from a stock image to a running service."""

import io
import logging
import shlex
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from string import Template
from typing import Any

import click
from pyinfra.api import Config, Inventory, State
from pyinfra.api.exceptions import PyinfraError
from pyinfra.api.operation import add_op
from pyinfra.api.operations import run_ops
from pyinfra.operations import files, server

from trapline_deploy.folder import TEMPLATES, Fleet
from trapline_deploy.inventory import parse_ssh
from trapline_deploy.ledger import Issued
from trapline_deploy.parcel import UNPACKER, write_parcel
from trapline_edge.device.updates import launcher
from trapline_edge.device.updates.assembly import CONTENTS_FILE, contents_of
from trapline_edge.errors import TraplineError

HOME, LAUNCHER = "/var/lib/trapline", "/opt/trapline/launcher.py"
_USER = "trapline"
_AS_USER = f"runuser -u {_USER} -- env HOME={HOME}"
_DEVICE_GROUPS = {"video", "render", "gpio", "i2c", "plugdev"}
_PYTHONS = {"jetpack6": "3.10 aarch64", "jetpack7": "3.12 aarch64"}
_INBOX = ".trapline-parcel"


@dataclass
class Outcome:
    camera: str
    changes: list[str] = field(default_factory=list)
    installed: bool = False
    doctor: list[str] = field(default_factory=list)
    failure: str | None = None


def board_files() -> dict[str, tuple[str, str]]:
    """By path, with their modes."""
    hardening = (TEMPLATES / "hardening.conf").read_text().strip()
    values = {"home": HOME, "launcher": LAUNCHER, "user": _USER, "hardening": hardening}

    def filled(name: str) -> str:
        return Template((TEMPLATES / "camera" / name).read_text()).substitute(values)

    return {
        LAUNCHER: (Path(launcher.__file__).read_text(), "644"),
        "/etc/systemd/system/trapline.service": (filled("trapline.service"), "644"),
        "/etc/tmpfiles.d/trapline.conf": (filled("tmpfiles.conf"), "644"),
        "/usr/local/bin/trapline-camera": (filled("trapline-camera.sh"), "755"),
    }


def provision_board(root: Path, camera: str, issued: Issued, dry_run: bool) -> Outcome:
    """In a process of its own, so that whatever befalls one board touches no other."""
    outcome = Outcome(camera)
    try:
        _Board(Fleet(root), camera).provision(issued, dry_run, outcome)
    except (TraplineError, PyinfraError, OSError, EOFError) as error:
        outcome.failure = " ".join(str(error).split()) or repr(error)
    return outcome


class _Complaints(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.lines.append(click.unstyle(record.getMessage()).partition("] ")[2])


class _Board:
    def __init__(self, fleet: Fleet, camera: str) -> None:
        self._fleet, self._camera, self._complaints = fleet, camera, _Complaints()
        logging.getLogger().handlers = [logging.NullHandler()]
        logging.getLogger("pyinfra").handlers = [self._complaints]
        if not (address := fleet.inventory.cameras[camera].ssh):
            raise TraplineError("the inventory gives it no `ssh` address")
        login, key = parse_ssh(address), fleet.inventory.ssh_key
        (known := fleet.root / "known_hosts").touch()
        data = {"ssh_hostname": login.host, "ssh_user": login.user, "ssh_port": login.port}
        data |= {"ssh_key": str(key or ""), "ssh_known_hosts_file": str(known)}
        self._data = {name: value for name, value in data.items() if value}

    def provision(self, issued: Issued, dry_run: bool, outcome: Outcome) -> None:
        hosts = Inventory(([(self._camera, self._data)], {}))
        self._state, self._host = State(hosts, Config()), hosts.get_host(self._camera)
        self._host.connect(raise_exceptions=True)
        try:
            self._state.activate_host(self._host)
            self._check()
            with tempfile.TemporaryDirectory(dir=self._fleet.root) as scratch:
                outcome.changes, installs = self._plan(issued, None if dry_run else Path(scratch))
                if outcome.changes and not dry_run:
                    self._apply()
                    outcome.installed = installs
                    self._start(outcome)
        finally:
            self._host.disconnect()

    def _check(self) -> None:
        self._sudo = False
        if self._ask("id -u") != ["0"]:
            # pyinfra would put a password for sudo on a command line.
            if self._ask("sudo -n true 2>/dev/null && echo yes") != ["yes"]:
                raise TraplineError(
                    "its user needs sudo without a password while it is provisioned"
                )
            self._sudo = True
        about = "import os, sys; print('%d.%d' % sys.version_info[:2], os.uname().machine)"
        found = " ".join(self._ask(f"/usr/bin/python3 -c {shlex.quote(about)}"))
        platform = self._fleet.inventory.platform_of(self._camera)
        if found != _PYTHONS.get(platform, found):
            raise TraplineError(f"it has Python {found}, and {platform} has {_PYTHONS[platform]}")

    def _plan(self, issued: Issued, scratch: Path | None) -> tuple[list[str], bool]:
        """What will change, and whether the release will. With no `scratch`, it is only a plan."""
        changes = []

        def step(
            name: str, operation: Callable[..., Any], sudo: bool = True, **options: Any
        ) -> None:
            added = add_op(self._state, operation, name=name, _sudo=sudo and self._sudo, **options)
            if added[self._host].will_change and name not in changes:
                changes.append(name)

        groups = sorted(_DEVICE_GROUPS.intersection(self._ask("cut -d: -f1 /etc/group")))
        account: dict[str, Any] = {
            "home": HOME,
            "shell": "/usr/sbin/nologin",
            "system": True,
            "ensure_home": False,
        }
        step(f"the user {_USER}", server.user, user=_USER, groups=groups, append=True, **account)
        step(HOME, files.directory, path=HOME, user=_USER, group=_USER, mode="700")
        step(LAUNCHER, files.directory, path=str(Path(LAUNCHER).parent), user="root", mode="755")
        for path, (text, mode) in board_files().items():
            step(
                path,
                files.put,
                src=io.StringIO(text),
                dest=path,
                user="root",
                group="root",
                mode=mode,
            )
        current = f"sed -n 's/.*\"current\": \\([0-9]*\\).*/\\1/p' {HOME}/launch.json"
        runs = self._ask(f"cat {HOME}/releases/$({current})/{CONTENTS_FILE} 2>/dev/null")
        if installs := runs != [contents_of(issued.parts)]:
            changes.append(name := f"release {issued.release}")
            if scratch:
                write_parcel(self._fleet, self._camera, issued, scratch / "parcel")
                # Not through sudo, for which pyinfra would leave the key readable in /tmp.
                inbox = f"{self._ask('pwd')[0]}/{_INBOX}"
                step(name, files.directory, False, path=inbox, mode="700")
                step(
                    name,
                    files.put,
                    False,
                    src=str(scratch / "parcel"),
                    dest=f"{inbox}/parcel",
                    force=True,
                )
                step(name, server.shell, commands=[_install_script(inbox)])
        active = self._ask("systemctl is-enabled trapline; systemctl is-active trapline")
        return changes + ["the service"] * (
            active not in (["enabled", "active"], ["enabled", "activating"])
        ), installs

    def _apply(self) -> None:
        try:
            run_ops(self._state, serial=True)
        except PyinfraError as error:
            said = [line for line in self._complaints.lines if line.strip()]
            raise TraplineError("; ".join(said[-3:]) or str(error)) from error

    def _start(self, outcome: Outcome) -> None:
        """The doctor comes first, since its connection would take the place of the service's."""
        self._ask(
            "systemctl stop trapline; systemd-tmpfiles --create /etc/tmpfiles.d/trapline.conf"
        )
        outcome.doctor = self._ask("/usr/local/bin/trapline-camera doctor 2>&1")
        start = "systemctl daemon-reload && systemctl enable --quiet --now trapline && echo started"
        if self._ask(f"{{ {start}; }} 2>&1")[-1:] != ["started"]:
            raise TraplineError("its service did not start: see `journalctl -u trapline` on it")

    def _ask(self, command: str) -> list[str]:
        _, output = self._host.run_shell_command(command, _sudo=self._sudo)
        return list(output.stdout_lines)


def _install_script(inbox: str) -> str:
    """Root only stops the service and opens the parcel, whose code runs as the camera's user."""
    parcel = f"{HOME}/parcel"
    unpack = f"rm -rf {parcel} && mkdir {parcel} && cd {parcel} && tar -xm"
    unpack += f" && /usr/bin/python3 -m {UNPACKER} . {HOME}"
    return (
        f"cd / && systemctl stop trapline 2>/dev/null; {_AS_USER} sh -c {shlex.quote(unpack)} "
        f"< {shlex.quote(inbox)}/parcel; status=$?; rm -rf {parcel} {shlex.quote(inbox)}; "
        # A camera that worked before must not be left stopped.
        f"[ $status = 0 ] || systemctl start --no-block trapline 2>/dev/null; exit $status"
    )
