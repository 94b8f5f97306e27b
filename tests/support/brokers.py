"""A real Mosquitto on loopback, and clients that watch it."""

import itertools
import os
import shutil
import socket
import subprocess
import threading
import time
from contextlib import suppress

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from trapline_edge.telemetry import wire
from trapline_edge.telemetry.messages import Backlog, Health, Heartbeat, Part, Receipt, Report, gaps
from trapline_edge.telemetry.packing import join

PATIENCE = 120
"""Seconds for anything that should happen. Only a failure waits so long, however busy the host."""
# Below the ports that Linux gives to clients, and in a block of this process's own.
_PORTS = itertools.cycle(range(first := 10_000 + os.getpid() % 200 * 100, first + 100))


def eventually(condition, timeout=PATIENCE):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


def mosquitto_program():
    program = shutil.which("mosquitto", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    assert program, "Mosquitto is not installed: `make test` installs it"
    return program


def free_port():
    """It stays free while its server is down."""
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", port := next(_PORTS))):
            return port


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def reports_in(message):
    return message.reports if isinstance(message, Backlog) else [message]


class Mosquitto:
    def __init__(self, folder):
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.folder = folder
        self._process = None
        self._clients = []

    def start(self, *settings):
        config = self.folder / "mosquitto.conf"
        lines = [f"listener {self.port} 127.0.0.1", "user root", "set_tcp_nodelay true"]
        config.write_text("\n".join([*lines, *(settings or ["allow_anonymous true"]), ""]))
        with (self.folder / "mosquitto.log").open("a") as log:
            self._process = subprocess.Popen([mosquitto_program(), "-c", config], stderr=log)
        eventually(lambda: accepts(self.port))
        return self

    def log(self):
        return (self.folder / "mosquitto.log").read_text()

    def watch(self, kind=None, **options):
        self._clients.append((kind or Spy)(self.port, **options))
        return self._clients[-1]

    def stop(self):
        while self._clients:
            self._clients.pop().close()
        if self._process:
            self._process.kill()
            self._process.wait()


class Spy:
    """Keeps every message under trapline/."""

    def __init__(self, port):
        self.messages = []
        subscribed = threading.Event()
        self.client = Client(CallbackAPIVersion.VERSION2)
        self.client.on_connect = lambda *_: self.client.subscribe("trapline/#", 1)
        self.client.on_subscribe = lambda *_: subscribed.set()
        self.client.on_message = lambda _client, _data, message: self.receive(message)
        self.client.connect("127.0.0.1", port)
        self.client.loop_start()
        assert subscribed.wait(PATIENCE)

    def receive(self, message):
        self.messages.append(message)

    def payloads(self, ending):
        return [each.payload for each in self.messages if each.topic.endswith(ending)]

    def sequences(self):
        return [report.sequence for report in self.reports()]

    def decoded(self, ending):
        """With parts joined."""
        messages, pieces = [], {}
        for message in map(wire.decode, self.payloads(ending)):
            if isinstance(message, Part):
                pieces.setdefault(message.checksum, {})[message.index] = message.data
                if not (whole := join(message, pieces[message.checksum])):
                    continue
                del pieces[message.checksum]
                message = wire.decode(whole)
            messages.append(message)
        return messages

    def reports(self):
        return [report for message in self.decoded("/events") for report in reports_in(message)]

    def health(self):
        """The latest."""
        beats = self.payloads("/heartbeat")
        return wire.decode(beats[-1]).health if beats else Health()

    def publish(self, topic, payload, retain=False):
        self.client.publish(topic, payload, qos=1, retain=retain).wait_for_publish(PATIENCE)

    def until_stopped(self, runs=1):
        """A run's last message, so that nothing of it is still on its way."""
        eventually(lambda: self.payloads("/status").count(b"stopped") >= runs)
        return self

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()


class Station(Spy):
    """The station's half of the protocol. It loses the events in `lose`, once for each mention."""

    def __init__(self, port, lose=()):
        self.stored, self.lose, self.silent = set(), list(lose), False
        super().__init__(port)

    def receive(self, message):
        if message.topic.endswith(("/events", "/heartbeat")):
            match wire.decode(message.payload):
                case Report() | Backlog() as carried:
                    for report in reports_in(carried):
                        if report.sequence in self.lose:
                            self.lose.remove(report.sequence)
                        else:
                            self.stored.add(report.sequence)
                case Heartbeat(epoch, beat, highest) if not self.silent:
                    singles = tuple((number, number) for number in sorted(self.stored))
                    receipt = Receipt(epoch, beat, highest, gaps(gaps(singles, highest), highest))
                    topic = message.topic.replace("heartbeat", "receipt")
                    self.client.publish(topic, wire.encode(receipt), qos=1, retain=True)
        super().receive(message)
