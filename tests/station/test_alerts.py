import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.brokers import eventually
from support.stations import Sender, event_of
from trapline_edge.errors import TraplineError
from trapline_edge.telemetry.messages import Alert, Health, Report


@pytest.fixture
def phone():
    """A web server on loopback that keeps what is posted to it, while it is `on`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            server.tries += 1
            server.posts += [body] * server.on
            self.send_response(200 if server.on else 503)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.on, server.tries = [], True, 0
        server.url = f"http://127.0.0.1:{server.server_port}/secret"
        server.texts = lambda: [each["text"] for post in server.posts for each in post["alerts"]]
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def start(stopped_base, phone):
    usual = {"alerts__webhooks": [phone.url], "alerts__spacing": 0}
    return lambda **changes: stopped_base.start(**usual | changes)


def test_people_vehicles_and_chosen_species_alert_once_each(start, ridge, phone):
    base = start(alerts__species=["Meles meles"])
    base.deploy()
    for what in ("person", "red fox", "person", "vehicle", "person"):
        ridge.send(what)
    ridge.send("badger", count=3)
    ridge.send("person", sequence=1)
    ridge.receipt()
    eventually(lambda: len(phone.texts()) == 3)
    assert phone.texts() == [
        f"North ridge (ridge): {what} at 2026-05-01 12:00"
        for what in ("person", "vehicle", "badger × 3")
    ]
    assert [each["repeats"] for each in base.get("alerts")] == [0, 0, 2]
    assert "36.8" not in json.dumps(phone.posts)


def test_a_preview_alerts_at_once_and_its_event_does_not_again(start, ridge, phone):
    base = start(alerts__quiet=0)
    ridge.say(Alert.of(Report(ridge.epoch, 1, event_of("person"))))
    eventually(phone.texts)
    first, second = ridge.send("person"), ridge.send("person")
    ridge.receipt()
    assert [each["event_id"] for each in base.get("alerts")] == [second, first]


def test_a_flood_goes_as_one_message_with_people_first(start, spy, phone):
    start(alerts__spacing=3)
    Sender(spy, "first", named=False).send("vehicle")
    eventually(phone.texts)
    for number in range(30):
        Sender(spy, f"cam{number}", named=False).receipt(health=Health(battery=5))
    Sender(spy, "last", named=False).send("person")
    eventually(lambda: len(phone.texts()) == 32)
    assert len(phone.posts) <= 4
    assert phone.posts[-1]["text"].startswith("last: person")


def test_a_low_battery_alerts_once_however_it_wavers(start, ridge):
    base = start()
    for percent in (50, 19, 22, 18, 60, 15):
        ridge.receipt(health=Health(battery=percent))
    assert [each["text"] for each in base.get("alerts")] == ["ridge: the battery is at 19%"]
    assert base.get("cameras/ridge")["state"] == "faulty"


def test_a_missed_contact_alerts_once_unless_the_camera_was_retrieved(start, ridge, spy, phone):
    base = start(alerts__grace=0, alerts__quiet=0)
    base.deploy("fetched", end="2026-05-02")
    Sender(spy, "fetched").receipt(next_contact=1)
    Sender(spy, "sleeping").receipt(next_contact=3600)
    Sender(spy, "laptop").receipt()
    ridge.receipt(next_contact=1)
    [text] = eventually(phone.texts)
    assert text.startswith("ridge: silent since")
    base.stop()
    start(alerts__grace=0, alerts__quiet=0)  # which hears the retained heartbeat again
    time.sleep(1.5)
    states = {each["name"]: each["state"] for each in base.get("cameras")}
    assert states == {
        "ridge": "silent",
        "laptop": "well",
        "sleeping": "well",
        "fetched": "retrieved",
    }
    assert len(phone.texts()) == 1
    ridge.receipt(next_contact=3600)
    assert base.get("cameras/ridge")["state"] == "well"


def test_an_alert_outlasts_a_dead_webhook_and_a_restart(start, ridge, phone, caplog):
    phone.on, base = False, start()
    ridge.send("person")
    eventually(lambda: "webhook 1 did not take them" in caplog.text)
    base.stop()
    phone.on = True
    start()
    eventually(phone.texts)
    ridge.send("person")
    ridge.receipt()
    time.sleep(0.7)
    assert len(phone.texts()) == 1
    assert "secret" not in caplog.text


def test_apprise_is_given_text_and_a_link(start, ridge, phone):
    address = phone.url.replace("http:", "json:")
    start(alerts__webhooks=[], alerts__apprise=[address], web__public_url="https://base.example/")
    identity = ridge.send("person")
    [post] = eventually(lambda: phone.posts)
    assert (
        post["message"]
        == f"ridge: person at 2026-05-01 12:00 https://base.example/events/{identity}"
    )


def test_a_bad_apprise_address_is_refused_without_repeating_it(start):
    with pytest.raises(TraplineError, match=r"does not understand address 1$"):
        start(alerts__apprise=["nonsense://token"])
