"""A throwaway root: an overlay of this computer's, booted by systemd, with sshd on loopback."""

import os
import shutil
import subprocess
from contextlib import ExitStack

from support.brokers import accepts, eventually, free_port

USER = "installer"


class ThrowawayRoot:
    def __init__(self, folder):
        self.port, self.key, self.root = free_port(), folder / "ssh-key", folder / "root"
        self._folder, self._stack = folder, ExitStack()

    def boot(self):
        """False without the right to mount."""
        for name in ("changes", "root"):
            (self._folder / name).mkdir()
        if os.geteuid() or not self._mount(
            "tmpfs", "mode=755", changes := self._folder / "changes"
        ):
            return False
        for name in ("upper", "work"):
            (changes / name).mkdir()
        if not self._mount(
            "overlay", f"lowerdir=/,upperdir={changes}/upper,workdir={changes}/work", self.root
        ):
            return False
        self._furnish()
        options = [
            "--register=no",
            "--keep-unit",
            "--link-journal=no",
            "--resolv-conf=off",
            "--timezone=off",
        ]
        command = [
            "systemd-nspawn",
            *options,
            f"--machine=board{self.port}",
            "--console=pipe",
            "-D",
            self.root,
        ]
        with (self._folder / "boot.log").open("w") as log:
            quiet = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            booted = subprocess.Popen([*command, "--boot", "--", "--unit=door.service"], **quiet)
        self._stack.callback(booted.wait, 100)
        self._stack.callback(booted.terminate)
        eventually(lambda: accepts(self.port) or booted.poll() is not None)
        assert booted.poll() is None, (self._folder / "boot.log").read_text()
        return True

    def run(self, command):
        """As root."""
        options = [
            "-F",
            "none",
            "-o",
            "StrictHostKeyChecking=no",
            "-o",
            "UserKnownHostsFile=/dev/null",
        ]
        login = ["ssh", *options, "-q", "-i", self.key, "-p", str(self.port), f"{USER}@127.0.0.1"]
        return subprocess.run(
            [*login, "sudo sh"], input=command, capture_output=True, text=True
        ).stdout

    def close(self):
        self._stack.close()

    def _mount(self, kind, options, place):
        if mounted := not subprocess.run(
            ["mount", "-t", kind, "-o", options, kind, place]
        ).returncode:
            self._stack.callback(subprocess.run, ["umount", "--lazy", place], check=True)
        return mounted

    def _furnish(self):
        """None of this computer's own services starts in it."""
        shutil.rmtree(units := self.root / "etc/systemd/system")
        units.mkdir()
        for path in (self.key, self.root / "etc/door-key"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
        subprocess.run(
            ["chroot", self.root, "useradd", "-m", "-p", "*", "-s", "/bin/sh", USER], check=True
        )
        files = {
            "etc/machine-id": f"{self.port:032x}\n",
            "etc/fstab": "",
            "etc/door-users": self.key.with_suffix(".pub").read_text(),
            "etc/sudoers.d/installer": f"{USER} ALL=(ALL) NOPASSWD:ALL\n",
            "etc/door.conf": f"ListenAddress 127.0.0.1:{self.port}\nHostKey /etc/door-key\n"
            "AuthorizedKeysFile /etc/door-users\nStrictModes no\nPasswordAuthentication no\n"
            "Subsystem sftp internal-sftp\n",
            "etc/systemd/system/door.service": "[Unit]\nAllowIsolate=yes\n[Service]\n"
            "RuntimeDirectory=sshd\nExecStart=/usr/sbin/sshd -D -f /etc/door.conf\n",
        }
        for name, text in files.items():
            (self.root / name).write_text(text)
            (self.root / name).chmod(0o644)
