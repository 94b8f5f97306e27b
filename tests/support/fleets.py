"""A fleet on one computer: Mosquitto with TLS, its depot, and cameras under their launchers."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import tarfile
import threading
import zipfile
from contextlib import ExitStack, closing, suppress
from importlib.metadata import distribution
from pathlib import Path

import tomli_w
from paho.mqtt.client import Client, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion

from support.brokers import PATIENCE, accepts, eventually, free_port, mosquitto_program
from support.command import PROGRAM, start, trapline
from trapline_deploy.folder import Fleet
from trapline_deploy.parcel import UNPACKER, write_parcel
from trapline_deploy.provisioning import note_installed, prepare_orders
from trapline_edge.device.updates import launcher
from trapline_edge.device.updates.launcher import Launch


class Board:
    """A folder for a home. It gets the parcel that provisioning would send over SSH."""

    def __init__(self, folder, name):
        self.name, self.home, self.card = name, folder / "homes" / name, folder / "cards" / name
        self.card.mkdir(parents=True)
        self.process, self.environment = None, {}

    def install(self, fleet, issued):
        (parcel := self.home / "parcel").mkdir(parents=True, exist_ok=True)
        write_parcel(fleet, self.name, issued, parcel / "parcel.tar")
        with tarfile.open(parcel / "parcel.tar") as archive:
            archive.extractall(parcel, filter="data")
        subprocess.run([sys.executable, "-m", UNPACKER, ".", self.home], cwd=parcel, check=True)
        shutil.copy(launcher.__file__, self.home)
        note_installed(fleet, self.name, issued.serial)

    def start(self):
        command = [sys.executable, self.home / "launcher.py", self.home]
        with (self.home / "log").open("a") as log:
            options = {"stdout": log, "stderr": log, "env": os.environ | self.environment}
            self.process = subprocess.Popen(command, start_new_session=True, **options)

    def kill(self):
        if self.process:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    @property
    def launch(self):
        return Launch.read(self.home)

    def log(self):
        return (self.home / "log").read_text()

    def rows(self, query):
        address = f"file:{self.home}/state/journal.sqlite?mode=ro"
        with closing(sqlite3.connect(address, uri=True)) as journal:
            return journal.execute(query).fetchall()

    def event_ids(self):
        rows = self.rows("SELECT epoch, sequence FROM camera, events ORDER BY 2")
        return [f"{self.name}-{epoch:06x}-{sequence}" for epoch, sequence in rows]


class LocalFleet:
    def __init__(self, folder, bundle, names):
        self.folder, self.root, self._stack = folder, folder / "fleet", ExitStack()
        self.boards = {name: Board(folder, name) for name in names}
        source = {"watch": True, "settle": 0}
        self.inventory = {
            "platform": "preinstalled",
            "server": {"host": "127.0.0.1", "listen": "127.0.0.1"},
            "rollout": {"batch": 2, "probation": 1, "trial": PATIENCE},
            "settings": {"bundle": str(bundle), "source": source, "detection": {"burst_gap": 1}},
            "cameras": {
                name: {
                    "canary": name == names[0],
                    "settings": {"source": {"location": str(board.card)}},
                }
                for name, board in self.boards.items()
            },
        }
        self.inventory["server"] |= {"port": free_port(), "staff_port": free_port()}
        trapline("fleet", "init", self.root, "--host", "127.0.0.1")
        self.save()
        trapline("fleet", "init", self.root)

    @property
    def fleet(self):
        return Fleet(self.root)

    def save(self):
        (self.root / "fleet.toml").write_text(tomli_w.dumps(self.inventory))

    def command(self, *arguments):
        return trapline("fleet", *arguments, "--fleet", self.root)

    def release(self, *arguments):
        self.save()
        return self.command("release", *arguments)

    def halted_rollout(self, *arguments):
        process = start("fleet", "rollout", *arguments, "--fleet", self.root, "--wait", 200)
        said, complaint = process.communicate()
        assert process.returncode == 1, said
        return complaint

    def status(self):
        return {
            each["name"]: each for each in json.loads(self.command("status", "--json"))["cameras"]
        }

    def spawn(self, *command, **options):
        process = self._stack.enter_context(subprocess.Popen(command, **options))
        self._stack.callback(process.kill)
        return process

    def start_server(self):
        with (self.folder / "mosquitto.log").open("a") as log:
            config = self.root / "server/mosquitto/mosquitto.conf"
            self.broker = self.spawn(mosquitto_program(), "-c", config, stderr=log)
        eventually(lambda: accepts(self.inventory["server"]["staff_port"]))
        self.depot = self.spawn(PROGRAM, "fleet", "serve", "--fleet", self.root)
        return self

    def start_boards(self):
        self.save()
        for name, issued in prepare_orders(self.fleet, list(self.boards), None).items():
            self.boards[name].install(self.fleet, issued)
            self._stack.callback(self.boards[name].kill)
            self.boards[name].start()
        eventually(lambda: all(self.fleet.log_book().of(name).progress for name in self.boards))
        return self

    def client(self, camera=None, port=None, files=None):
        """As that camera, or as the server's own staff."""
        tls, server = self.root / "server/tls", self.inventory["server"]
        own = (f"trust/cameras/{camera}.pem", f"keys/cameras/{camera}.key")
        files = files or (
            [self.root / each for each in own] if camera else [tls / "staff.pem", tls / "staff.key"]
        )
        port = port or server["port" if camera else "staff_port"]
        return self._stack.enter_context(closing(Peer(port, tls / "cameras-ca.pem", *files)))

    def close(self):
        self._stack.close()


class Peer:
    def __init__(self, port, authority, certificate, key):
        self.messages, self.answers, self.ended = [], [], threading.Event()
        self.client = client = Client(
            CallbackAPIVersion.VERSION2, protocol=MQTTv5, reconnect_on_failure=False
        )
        client.tls_set(str(authority), str(certificate), str(key))
        client.on_message = lambda _client, _data, message: self.messages.append(message)
        client.on_publish = lambda _client, _data, _id, reason, _more: self.answers.append(reason)
        client.on_subscribe = lambda _client, _data, _id, reasons, _more: self.answers.append(
            reasons[0]
        )
        client.on_disconnect = lambda *_: self.ended.set()
        with suppress(OSError):
            client.connect("127.0.0.1", port)
            client.loop_start()
            eventually(lambda: client.is_connected() or self.ended.is_set())

    @property
    def is_in(self):
        return self.client.is_connected() and not self.ended.is_set()

    def _allowed(self, ask):
        self.answers.clear()
        ask()
        eventually(lambda: self.answers or self.ended.is_set())
        return bool(self.answers) and not self.answers[0].is_failure

    def publishes(self, topic, payload=b"", retain=False):
        return self._allowed(lambda: self.client.publish(topic, payload, 1, retain))

    def subscribes(self, topic):
        return self._allowed(lambda: self.client.subscribe(topic, 1))

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()


def wheel_with(path, additions):
    """This Trapline as a wheel, with text added to the end of some of its files."""
    package, installed = Path(launcher.__file__).parents[2], distribution("trapline")
    with zipfile.ZipFile(path, "w") as wheel:
        for file in package.rglob("*"):
            if file.is_file() and file.suffix != ".pyc":
                added = additions.get(str(file.relative_to(package)), "").encode()
                wheel.writestr(str(file.relative_to(package.parent)), file.read_bytes() + added)
        for name in ("METADATA", "entry_points.txt"):
            wheel.writestr(f"trapline-0.dist-info/{name}", installed.read_text(name))
    return path
