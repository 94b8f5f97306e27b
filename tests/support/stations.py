"""A station, and cameras that are only a client on its broker."""

import io
import subprocess
from contextlib import ExitStack
from datetime import timedelta

import httpx
from PIL import Image

from support.brokers import eventually
from support.command import PROGRAM
from support.toys import NOON, TAXA
from trapline_edge.taxonomy import Name
from trapline_edge.telemetry import messages, wire
from trapline_edge.values import Box, Event, Kind, Sighting
from trapline_station.serving import running
from trapline_station.settings import load_station_settings

BUNDLE = "0a0b0c0d"
BOX = Box(0.2, 0.4, 0.2, 0.2)
NAMES = [Name(**taxon.model_dump(exclude={"parent"})) for taxon in TAXA]
NAMES += [
    Name(name="badger", scientific_name="Meles meles", rank="species"),
    Name(name="wild boar", scientific_name="Sus scrofa", rank="species"),
]
_CHANNELS = {
    messages.Report: "events",
    messages.Backlog: "events",
    messages.Alert: "alerts",
    messages.Heartbeat: "heartbeat",
    messages.Effort: "effort",
    messages.Gone: "gone",
    messages.Photo: "pictures",
    messages.Study: "pictures",
}


def event_of(what="red fox", minutes=0, count=1, duration=0, trusted=True, start=NOON):
    """So many minutes after noon on 1 May 2026, or with no time."""
    kind = Kind[what.upper()] if what in ("person", "vehicle") else Kind.ANIMAL
    taxon = [name.name for name in NAMES].index(what) if kind is Kind.ANIMAL else 0
    sighting = Sighting(kind, taxon, count, 0.9, 0.8 * bool(taxon), (BOX,))
    time = None if minutes is None else start + timedelta(minutes=minutes)
    return Event(time, duration, 2, BUNDLE, (sighting,), trusted)


def jpeg(size=(320, 240), colour="olive"):
    Image.new("RGB", size, colour).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


class Sender:
    def __init__(self, spy, name="ridge", epoch=0xABC123, named=True):
        self.spy, self.name, self.epoch, self.sequence, self.beat = spy, name, epoch, 0, 0
        if named:
            self.send_names()

    def send_names(self, names=NAMES, bundle=BUNDLE):
        for taxon, name in list(enumerate(names))[1:]:
            topic = f"trapline/{self.name}/names/{bundle}/{taxon}"
            self.spy.publish(topic, wire.encode(messages.Naming(bundle, taxon, name)), retain=True)

    def say(self, message):
        topic = f"trapline/{self.name}/{_CHANNELS[type(message)]}"
        self.spy.publish(topic, wire.encode(message), isinstance(message, messages.Heartbeat))

    def send(self, *arguments, sequence=None, event=None, **options):
        """Returns the event's id."""
        sequence = sequence or self.sequence + 1
        self.sequence = max(self.sequence, sequence)
        self.say(messages.Report(self.epoch, sequence, event or event_of(*arguments, **options)))
        return messages.event_id(self.name, self.epoch, sequence)

    def send_picture(self, sequence, person=False, marks=(), content=None):
        facts = messages.Form.THUMBNAIL, messages.Outcome.SENT, person, tuple(marks)
        self.say(messages.Photo(self.epoch, sequence, *facts, content or jpeg()))

    def receipt(self, **facts):
        """Sends a heartbeat, and waits for its answer: so all before it is stored."""
        self.beat += 1
        self.say(messages.Heartbeat(self.epoch, self.beat, self.sequence, **facts))

        def answer():
            receipts = self.spy.decoded(f"/{self.name}/receipt")
            return next((r for r in receipts if (r.epoch, r.beat) == (self.epoch, self.beat)), None)

        return eventually(answer)

    def wishes(self):
        requests = self.spy.payloads(f"/{self.name}/request")
        return wire.decode(requests[-1]).wishes if requests and requests[-1] else ()


class Base:
    """In this process, or with `spawn` in one of its own."""

    def __init__(self, folder, database, broker):
        self.folder, self.database, self.broker = folder, database, broker
        self.options = ["--data", folder, *(["--database", database] if database else [])]
        self._stack = ExitStack()

    def start(self, **changes):
        values = {"database": self.database, "broker.url": self.broker.url, "web.port": 0}
        values |= {key.replace("__", "."): value for key, value in changes.items()}
        settings = load_station_settings(self.folder, values)
        started = self._stack.enter_context(running(self.folder, settings))
        self.store = started.store
        return self._connect(started.pages)

    def spawn(self, *arguments):
        command = [PROGRAM, "station", "serve", *self.options, "--port", "0", *arguments]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self._stack.enter_context(self.process)
        self._stack.callback(self.process.kill)
        return self

    def serving(self):
        """Waits for what was spawned."""
        pages, self.broker_url = (self.process.stdout.readline().split()[1] for _ in range(2))
        return self._connect(pages)

    def stop(self):
        self._stack.close()

    def _connect(self, pages):
        self.url = pages.replace("0.0.0.0", "127.0.0.1")
        client = httpx.Client(base_url=self.url, timeout=60, trust_env=False)
        self.http = self._stack.enter_context(client)
        return self

    def get(self, path, **query):
        response = self.http.get(f"/api/{path}", params=query)
        assert response.is_success, response.text
        return response.json()

    def post(self, path, method="POST", **body):
        response = self.http.request(method, f"/api/{path}", json=body)
        assert response.is_success, response.text
        return response.content and response.json()

    def events(self, **query):
        return self.get("events", limit=1000, **query)["events"]

    def ids(self, **query):
        return [event["event_id"] for event in self.events(**query)]

    def deploy(self, camera="ridge", **changes):
        form = {"place": "North ridge", "latitude": -1.28637, "longitude": 36.81723}
        form |= {"zone": "+03:00", "start": "2026-05-01", "camera": camera}
        return self.post("deployments", **form | changes)
