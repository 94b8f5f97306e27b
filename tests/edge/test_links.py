"""Budgets, payload limits, priorities and pictures, against a real broker."""

import io
import selectors
import socket
import threading
import time
import types
from contextlib import closing, suppress
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from support.brokers import Station, eventually
from support.events import event_of, fill
from support.toys import DEER, FOX, PERSON, paint, paint_visits
from trapline_edge.config import load_settings
from trapline_edge.errors import TraplineError
from trapline_edge.telemetry import allowance, wire
from trapline_edge.telemetry.journal import Delivery, Entry, Journal
from trapline_edge.telemetry.listener import Decoder
from trapline_edge.telemetry.messages import Form, Outcome, Request, Wish
from trapline_edge.telemetry.uplink import Uplink
from trapline_edge.values import Fault, Kind


@pytest.fixture
def journal(tmp_path):
    with closing(Journal(tmp_path / "s", "cam", "cam")) as journal:
        yield journal


@pytest.fixture
def uplink(journal, broker):
    def uplink(**changes):
        values = {"broker__url": broker.url} | changes
        settings = load_settings(None, {k.replace("__", "."): v for k, v in values.items()})
        return closing(Uplink(journal, settings))

    return uplink


@pytest.fixture
def toll_gate(broker):
    """A proxy that counts, with the least that IP and TCP add to each piece."""
    gate = types.SimpleNamespace(bytes=0)

    def relay():
        with suppress(OSError):
            while True:
                near, _ = server.accept()
                far = socket.create_connection(("127.0.0.1", broker.port))
                with near, far, selectors.DefaultSelector() as selector, suppress(OSError):
                    selector.register(near, selectors.EVENT_READ, far)
                    selector.register(far, selectors.EVENT_READ, near)
                    while data := (key := selector.select()[0][0]).fileobj.recv(65536):
                        gate.bytes += len(data) + 40
                        key.data.sendall(data)

    with socket.create_server(("127.0.0.1", 0)) as server:
        gate.url = f"mqtt://127.0.0.1:{server.getsockname()[1]}"
        threading.Thread(target=relay, daemon=True).start()
        yield gate
        server.shutdown(socket.SHUT_RDWR)


def test_the_budget_holds_across_restarts_and_keeps_room_for_people(
    journal, uplink, broker, toll_gate, monkeypatch
):
    station, counted = broker.watch(Station), 0
    settings = {"link__profile": "cellular", "link__daily_bytes": "30 kB"}

    def call():
        with uplink(broker__url=toll_gate.url, **settings) as link:
            link.finish()
        return link.traffic

    fill(journal, 5000)
    for _ in range(3):
        counted += (traffic := call()).link_bytes
    assert traffic.trouble == "the day's budget is spent"
    sent = 5000 - journal.count(Delivery.WAITING)
    assert sent > 500
    eventually(lambda: Fault.BUDGET_SPENT in station.health().faults)

    fill(journal, 1, urgent=lambda _: True)
    counted += call().link_bytes
    eventually(lambda: 5001 in station.stored)
    assert station.sequences() == [*range(1, sent + 1), 5001]
    assert toll_gate.bytes <= counted <= 30_000

    tomorrow = time.time() + 86400
    monkeypatch.setattr(allowance, "time", types.SimpleNamespace(time=lambda: tomorrow))
    assert call().events > 500


def test_a_broker_that_is_down_cannot_use_up_what_is_kept_for_people(journal, uplink, broker):
    broker.stop()
    fill(journal, 1)
    for _ in range(30):
        with uplink(link__daily_bytes=20_000) as link:
            link.finish()
    spy = broker.start().watch()
    fill(journal, 1, urgent=lambda _: True)
    with uplink(link__daily_bytes=20_000) as link:
        link.finish()
    assert spy.until_stopped().sequences()[0] == 2


def test_nothing_is_larger_than_the_link_carries(journal, uplink, broker):
    spy = broker.watch()
    fill(journal, 40)
    crowd = event_of(*[Kind.ANIMAL] * 20)
    journal.commit(Entry([], crowd, "00000000", ""))
    with uplink(link__profile="satellite", link__largest_payload=51) as link:
        link.finish()
    assert spy.until_stopped().sequences() == list(range(1, 42))
    assert max(len(message.payload) for message in spy.messages) <= 51
    assert len(spy.payloads("/events")) < 25
    decoder = Decoder()
    heard = [d for each in spy.payloads("/events") for d in decoder.decode("t/cam/events", each)]
    assert (len(heard), len(heard[-1].sightings)) == (41, 20)


def test_a_satellite_link_calls_only_at_its_contacts_and_for_people(journal, uplink, broker):
    spy = broker.watch()
    with uplink(link__profile="satellite", source__watch=True) as link:
        assert spy.until_stopped().decoded("/heartbeat")[0].next_contact == 6 * 3600
        fill(journal, 2)
        link.wake()
        link.finish(away=3600)
    assert (journal.count(Delivery.WAITING), spy.payloads("/status").count(b"online")) == (2, 1)
    with uplink(link__profile="satellite", source__watch=True) as link:
        fill(journal, 1, urgent=lambda _: True)
        link.wake()
        assert spy.until_stopped(2).sequences() == [3, 1, 2]


def test_chosen_species_go_first(card, run, broker, tmp_path):
    paint_visits(card, 2)
    paint(card / "deer.jpg", {(1, 1): DEER}, 9000)
    run(card, state=tmp_path / "s", chosen_species=["Cervidae"])
    spy = broker.watch()
    run(card, state=tmp_path / "s", broker__url=broker.url)
    assert spy.until_stopped().sequences() == [3, 1, 2]
    with pytest.raises(TraplineError, match=r"chosen_species: .* did you mean 'deer'"):
        run(card, chosen_species=["dear"])


@pytest.fixture
def ask(card, run, broker, tmp_path):
    """Has the camera read the card, and then answer these wishes on its next run."""
    spy, runs = broker.watch(), []

    def ask(*wishes, **settings):
        settings |= {"state": tmp_path / "s", "broker__url": broker.url}
        if not runs:
            runs.append(run(card, **settings))
            assert spy.until_stopped().payloads("/pictures") == []
        request = Request(spy.reports()[0].epoch, wishes)
        spy.publish("trapline/cam/request", wire.encode(request), retain=True)
        runs.append(run(tmp_path / "nothing", **settings))
        return spy.until_stopped(len(runs)).decoded("/pictures")

    (tmp_path / "nothing").mkdir()
    return ask


def test_a_thumbnail_and_a_crop_are_sent_once_small_and_without_exif(card, ask):
    paint(card / "0.jpg", {(2, 3): FOX}, 0, ground=0)
    paint(card / "1.jpg", {(4, 3): FOX, (9, 9): FOX}, 1, ground=0)
    wishes = Wish(1, 1, Form.THUMBNAIL), Wish(2, 1, Form.CROP), Wish(3, 99, Form.CROP)
    thumbnail, crop, missing = ask(*wishes, link__largest_payload=340)
    assert (len(thumbnail.marks), len(crop.marks), missing.outcome) == (2, 1, Outcome.GONE)
    assert len(thumbnail.jpeg) <= 8000
    assert len(crop.jpeg) <= 3000
    pictures = [Image.open(io.BytesIO(photo.jpeg)) for photo in (thumbnail, crop)]
    assert not any(picture.getexif() for picture in pictures)
    assert pictures[0].size == (480, 360)
    assert np.asarray(pictures[1])[..., 0].mean() > 180
    assert len(ask(*wishes)) == 3


@pytest.mark.parametrize("person", [PERSON, (0, 60, 0)], ids=["sure", "too faint to report"])
def test_a_burst_that_may_show_a_person_needs_both_sides_permission(card, ask, person):
    paint(card / "0.jpg", {(2, 3): FOX}, 0, ground=0)
    paint(card / "1.jpg", {(9, 9): person}, 1, ground=0)
    wish = Wish(1, 1, Form.CROP)
    ask(wish, pictures__people=True)
    ask(replace(wish, ticket=2, people=True))
    photos = ask(replace(wish, ticket=3, people=True), pictures__people=True)
    assert [photo.outcome for photo in photos] == [*[Outcome.MAY_SHOW_PERSON] * 2, Outcome.SENT]
    assert [bool(photo.jpeg) for photo in photos] == [False, False, True]
    assert all(photo.may_show_person for photo in photos)


def test_a_file_that_another_picture_has_replaced_is_not_sent(card, ask):
    paint(card / "0.jpg", {(2, 3): FOX}, 0, ground=0)
    assert ask(Wish(1, 1, Form.CROP), pictures__on_request=False)[0].outcome is Outcome.FORBIDDEN
    paint(card / "0.jpg", {(2, 3): PERSON}, 0)
    assert ask(Wish(2, 1, Form.CROP))[1].outcome is Outcome.GONE


def test_a_picture_that_the_budget_could_never_hold_is_refused(card, ask):
    paint(card / "0.jpg", {(2, 3): FOX}, 0, ground=0)
    [photo] = ask(Wish(1, 1, Form.THUMBNAIL), link__daily_bytes=50_000, link__largest_payload=51)
    assert photo.outcome is Outcome.TOO_COSTLY
