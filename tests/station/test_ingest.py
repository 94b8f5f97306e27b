import json
import random
from dataclasses import replace

import pytest

from support.brokers import PATIENCE, eventually
from support.command import refusal, terminate_unheard, trapline
from support.stations import BUNDLE, NAMES, Base, Sender, event_of
from support.toys import FOX, PERSON, paint, paint_visits
from trapline_edge.taxonomy import Name
from trapline_edge.telemetry import wire
from trapline_edge.telemetry.messages import Backlog, Effort, Gone, Health, Receipt, Report, Stint
from trapline_edge.telemetry.packing import split
from trapline_edge.values import Duty, Fault


def labels(base):
    return [event["observed"][0]["species"] for event in base.events()][::-1]


@pytest.mark.parametrize("payload", ["binary", "json"])
def test_a_real_cameras_events_are_stored_once(base, card, run, tmp_path, payload):
    paint_visits(card, 3)
    settings = {"state": tmp_path / "s", "broker__url": base.broker.url, "broker__payload": payload}
    summary = run(card, **settings)
    eventually(lambda: base.get("cameras") and base.get("cameras/cam")["health"])
    assert set(base.ids()) == {image["event_id"] for image in summary.images.values()}
    first = base.events()[-1]
    assert (first["time"], first["frames"], first["duration"]) == ("2026-05-01T12:00:00", 2, 1)
    assert first["observed"][0] | {"confidence": 1} == {
        "kind": "animal",
        "species": "red fox",
        "scientific_name": "Vulpes vulpes",
        "rank": "species",
        "count": 1,
        "confidence": 1,
        "viewpoint": None,
    }
    assert base.get("cameras/cam")["health"]["frames_seen"] == 6


def test_repeats_are_dropped_and_gaps_are_asked_for(base, ridge):
    for sequence in (1, 2, 2, 5, 1, 7):
        ridge.send(sequence=sequence)
    assert ridge.receipt().stored == ((1, 2), (5, 5), (7, 7))
    ridge.send(sequence=3)
    ridge.say(Gone(ridge.epoch, ((4, 4),)))
    assert ridge.receipt().stored == ((1, 5), (7, 7))
    camera = base.get("cameras/ridge")
    assert (camera["events"], camera["events_gone"], camera["messages_rejected"]) == (5, 1, 0)


def test_a_receipt_fits_the_link_and_claims_nothing_beyond_itself(base, ridge):
    ridge.say(Backlog(tuple(Report(ridge.epoch, n, event_of()) for n in range(1, 400, 2))))
    ridge.sequence = 400
    receipt = ridge.receipt(largest_payload=51)
    assert len(wire.encode(receipt)) <= 51
    assert receipt.stored == tuple((n, n) for n in range(1, receipt.through + 1, 2))
    assert receipt.through > 10


def test_what_came_while_the_station_was_down_is_there_after(base, ridge):
    ridge.send()
    ridge.receipt()
    base.stop()
    ridge.send()
    base.start()
    eventually(lambda: len(base.ids()) == 2)


def test_gaps_are_asked_for_again_after_the_broker_forgot_everything(base, ridge, broker):
    ridge.send(sequence=2)
    ridge.receipt()
    broker.stop()
    spy = broker.start().watch()
    assert eventually(lambda: spy.decoded("/receipt"))[0] == Receipt(ridge.epoch, 1, 2, ((2, 2),))


def test_a_reflashed_camera_and_a_changed_bundle_are_read_rightly(base, ridge, spy):
    ridge.send("red fox")
    reflashed = Sender(spy, epoch=7)
    reflashed.send_names([*NAMES[:2], Name(name="jackal")], "11111111")
    reflashed.send(event=replace(event_of("red fox"), bundle="11111111"))
    reflashed.send("red fox")
    assert reflashed.receipt().stored == ((1, 2),)
    assert labels(base) == ["red fox", "jackal", "red fox"]


def test_a_name_that_was_lost_is_asked_for_and_no_other_cameras_is_used(base, spy):
    Sender(spy, "other").send_names([*NAMES[:2], Name(name="dragon")], "11111111")
    ridge = Sender(spy, named=False)
    for _ in range(3):
        ridge.send(event=replace(event_of("red fox"), bundle="11111111"))
    assert (ridge.receipt().stored, labels(base)) == (((1, 2),), [None] * 3)
    ridge.send_names(bundle="11111111")
    assert (ridge.receipt().stored, labels(base)) == (((1, 3),), ["red fox"] * 3)


def test_what_cannot_be_read_is_kept_aside_and_holds_nothing_up(base, ridge, spy):
    ridge.send("red fox")
    bad = {
        "cut short": ("ridge/events", b"\x10\x01"),
        "not an event in JSON": ("ridge/events", b'{"a": "\\u0000"}'),
        "does not belong": ("ridge/events", wire.encode(Gone(1, ()))),
        "impossible": ("ridge/events", wire.encode(Report(1, 1, event_of(duration=2**50)))),
        "another event has its number": (
            "ridge/events",
            wire.encode(Report(ridge.epoch, 1, event_of("badger"))),
        ),
        "cannot be stored": ("ridge/gone", b"\x15\0\0\1" + (b"\xff" * 7 + b"\x7f") * 300),
        "its camera's name": ("<b>/events", wire.encode(Report(1, 1, event_of()))),
    }
    for topic, payload in bad.values():
        spy.publish(f"trapline/{topic}", payload)
    ridge.send("badger")
    assert ridge.receipt().stored == ((1, 2),)
    kept = {(each["topic"], each["payload"]): each["cause"] for each in base.get("rejects")}
    for cause, (topic, payload) in bad.items():
        assert cause in kept[f"trapline/{topic}", payload.hex()]
    assert labels(base) == ["red fox", "badger"]
    assert [(each["name"], each["messages_rejected"]) for each in base.get("cameras")] == [
        ("ridge", 6)
    ]


def test_damaged_messages_of_every_kind_leave_every_page_working(base, ridge, spy):
    rng = random.Random(0)
    ridge.send()
    ridge.send_picture(1)
    ridge.say(Effort(ridge.epoch, 0, (Stint(1, Duty.ARMED, 1_777_000_000, 900_000),)))
    ridge.receipt(next_contact=60, health=Health(faults=Fault.DISK_FULL, battery=3))
    sound = [each for each in spy.messages if not each.topic.endswith(("receipt", "request"))]
    for _ in range(600):
        message, payload = (chosen := rng.choice(sound)), bytearray(chosen.payload)
        at = rng.randrange(1, min(len(payload), 30))
        payload[at : at + rng.randrange(3)] = rng.choice([rng.randbytes(1), b"\xff" * 6 + b"\x7f"])
        spy.client.publish(message.topic, bytes(payload), qos=1)
    other = Sender(spy, "other")
    other.send()
    assert other.receipt().stored == ((1, 1),)
    base.deploy()
    pages = ["", "events", "ecology", "alerts", "cameras/ridge", "api/exports/camtrap-dp"]
    for page in [*pages, *(f"events/{each}" for each in base.ids()[:30])]:
        assert base.http.get(f"/{page}").status_code == 200, page


def test_parts_are_joined_in_any_order(base, ridge, spy):
    crowd = replace(event_of(), sightings=event_of().sightings * 20)
    for part in split(wire.encode(Report(ridge.epoch, 1, crowd)), 51)[::-1]:
        spy.publish("trapline/ridge/events", part)
    ridge.receipt()
    assert len(base.events()[0]["model"]) == 20


def test_effort_is_acknowledged_only_without_holes(base, ridge):
    stints = [Stint(number, Duty.ARMED, 100 * number, 100) for number in range(1, 5)]
    ridge.say(Effort(ridge.epoch, 2, (stints[2],)))
    assert ridge.receipt().stints == 0
    ridge.say(Effort(ridge.epoch, 0, (*stints[:3], replace(stints[3], finished=False))))
    assert ridge.receipt().stints == 3


def test_new_events_are_republished_as_json(stopped_base, ridge, spy):
    stopped_base.start(republish=True)
    identity = ridge.send()
    ridge.send(sequence=1)
    ridge.receipt()
    [document] = map(json.loads, spy.payloads("trapline/ridge/decoded"))
    assert (document["event_id"], document["species"], document["bundle"]) == (
        identity,
        "red fox",
        BUNDLE,
    )


def test_a_picture_comes_from_a_real_camera_on_request(base, camera, card):
    paint(card / "fox.jpg", {(2, 3): FOX}, 0, ground=0)
    paint(card / "walker.jpg", {(2, 3): PERSON}, 9000, ground=0)
    camera.start(link__largest_payload=340).until(lambda: len(base.ids()) == 2)
    fox, walker = sorted(base.ids())
    for identity in (fox, walker):
        base.post(f"events/{identity}/requests", people=True)
    [picture] = camera.until(lambda: base.get(f"events/{fox}")["pictures"])
    assert [(each["label"], each["box"][0]) for each in picture["boxes"]] == [("red fox", 0.102)]
    assert base.http.get(f"/api/pictures/{picture['id']}").content.startswith(b"\xff\xd8")
    camera.until(lambda: "was withheld" in base.http.get(f"/events/{walker}").text)


def test_a_request_that_goes_unanswered_is_made_anew(base, ridge):
    identity = ridge.send()
    ridge.receipt()
    base.post(f"events/{identity}/requests", form="crop")
    [first] = eventually(ridge.wishes)
    for _ in range(3):
        ridge.receipt()
    eventually(lambda: ridge.wishes() != (first,))
    assert [replace(each, ticket=first.ticket) for each in ridge.wishes()] == [first]


def test_workers_share_the_load_on_postgresql(tmp_path, postgres, broker, spy):
    base = Base(tmp_path / "station", postgres.new_database(), broker)
    try:
        base.spawn("--broker", broker.url, "--workers", "3").serving()
        senders = [Sender(spy, f"cam{number}") for number in range(6)]
        for _ in range(30):
            for sender in senders:
                sender.send()
                sender.send(sequence=sender.sequence)
        for sender in senders:
            eventually(lambda sender=sender: sender.receipt().stored == ((1, 30),))
        assert labels(base) == ["red fox"] * 180
        assert broker.log().count("-of-3-") == 3
    finally:
        base.stop()
    eventually(lambda: broker.log().count("-of-3-") == 6)  # they end with the station


def test_nothing_is_acknowledged_while_the_database_is_down(tmp_path, postgres, broker, ridge):
    base = Base(tmp_path / "station", postgres.new_database(), broker).start()
    try:
        postgres.stop()
        try:
            ridge.send()
            assert base.http.get("/api/events").status_code == 503
            eventually(lambda: "closed its connection" in broker.log())
        finally:
            postgres.start()
        eventually(lambda: base.ids())
    finally:
        base.stop()


def test_with_no_options_it_runs_its_own_broker_on_loopback(tmp_path, card, toy_bundle):
    base = Base(tmp_path / "station", None, None)
    (tmp_path / "station").mkdir()
    (tmp_path / "station/station.toml").write_text("broker_port = 0")
    try:
        base.spawn().serving()
        assert base.url.startswith("http://127.0.0.1:")
        trapline("run", paint_visits(card, 2), "--bundle", toy_bundle, "--broker", base.broker_url)
        eventually(lambda: len(base.ids()) == 2)
        port = base.url.rpartition(":")[2]
        assert "already in use" in refusal("station", "serve", *base.options, "--port", port)
        assert "need PostgreSQL" in refusal("station", "serve", *base.options, "--workers", "2")
        terminate_unheard(base.process)
        assert base.process.wait(PATIENCE) == 0
    finally:
        base.stop()
    assert (tmp_path / "station/station.sqlite").stat().st_mode & 0o077 == 0
