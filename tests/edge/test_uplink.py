import json
import socket
import sqlite3
import subprocess
from contextlib import closing

import pytest

from support.brokers import Station, eventually
from support.toys import FOX, PERSON, paint, paint_visits
from trapline_edge.config import load_settings
from trapline_edge.errors import TraplineError
from trapline_edge.telemetry import wire
from trapline_edge.telemetry.journal import Delivery, Entry, Journal
from trapline_edge.telemetry.messages import Receipt
from trapline_edge.telemetry.uplink import Uplink
from trapline_edge.values import Event, Kind, Sighting

EVENT = Event(None, 0, 1, "00000000", (Sighting(Kind.ANIMAL, 0, 1, 0.9, 0.0, ()),))


@pytest.fixture
def send(card, run, stopped_broker, tmp_path):
    def send(**settings):
        return run(card, **{"broker__url": stopped_broker.url, "state": tmp_path / "s"} | settings)

    return send


@pytest.fixture
def journal(tmp_path):
    with closing(Journal(tmp_path / "s", "cam", "cam")) as journal:
        yield journal


@pytest.mark.parametrize(("protocol", "logged"), [("auto", "p5"), ("5", "p5"), ("3.1.1", "p2")])
def test_events_arrive_small_and_at_qos_1(card, send, broker, protocol, logged):
    spy = broker.watch()
    paint_visits(card, 3)
    summary = send(broker__protocol=protocol)
    assert spy.until_stopped().sequences() == [1, 2, 3]
    assert {each.qos for each in spy.messages} == {1}
    assert max(map(len, spy.payloads("trapline/cam/events"))) <= 32
    assert summary.traffic.payload_bytes == sum(len(each.payload) for each in spy.messages)
    assert summary.traffic.event_bytes == sum(map(len, spy.payloads("/events")))
    assert any("trapline-cam" in line and f"({logged}" in line for line in broker.log().split("\n"))


def test_the_heartbeat_and_the_names_are_retained(card, send, broker):
    paint_visits(card, 2)
    send()
    late = broker.watch()
    assert wire.decode(eventually(lambda: late.payloads("/heartbeat"))[0]).highest == 2
    assert wire.decode(eventually(lambda: late.payloads("/2"))[0]).name.name == "red fox"
    assert late.payloads("/events") == []


def test_with_no_station_each_event_goes_out_once(card, send, broker):
    spy = broker.watch()
    paint_visits(card, 2)
    send()
    send()
    assert spy.until_stopped(2).sequences() == [1, 2]


def test_with_the_broker_down_events_wait_for_the_next_run(card, send, stopped_broker):
    paint_visits(card, 2)
    paint(card / "late.jpg", {(1, 1): PERSON}, 9000)
    summary = send(state=None)
    assert summary.lines()[-1].startswith("Waiting   3 events (Connection refused), kept in")
    spy = stopped_broker.start().watch()
    assert send(state=None).waiting == 0
    assert spy.until_stopped().sequences() == [3, 1, 2]  # the person first


def test_a_broker_that_never_answers_does_not_hold_the_run(card, send):
    paint_visits(card, 1)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        summary = send(broker__url=f"mqtt://127.0.0.1:{mute.getsockname()[1]}", broker__patience=1)
    assert (summary.waiting, summary.traffic.trouble) == (1, "the broker did not answer")


def test_the_link_comes_back_by_itself(journal, broker):
    with closing(Uplink(journal, load_settings(None, {"broker.url": broker.url}))) as uplink:
        eventually(lambda: uplink.traffic.payload_bytes)
        broker.stop()
        eventually(lambda: uplink.traffic.trouble)
        journal.commit(Entry([], EVENT, "00000000", ""))
        broker.start()
        eventually(lambda: journal.count(Delivery.SENT) == 1)
        assert uplink.traffic.trouble is None


def test_the_will_reports_a_camera_that_vanished(journal, broker):
    spy = broker.watch()
    with closing(Uplink(journal, load_settings(None, {"broker.url": broker.url}))):
        eventually(lambda: spy.payloads("/status"))
    eventually(lambda: len(spy.payloads("/status")) == 2)
    assert spy.payloads("/status") == [b"online", b"offline"]


def test_a_backlog_drains_in_order(journal, broker):
    spy = broker.watch()
    for _ in range(450):
        journal.commit(Entry([], EVENT, "00000000", ""))
    Uplink(journal, load_settings(None, {"broker.url": broker.url})).finish()
    assert spy.until_stopped().sequences() == list(range(1, 451))


def test_what_the_station_lacks_is_sent_again(card, send, broker):
    station = broker.watch(Station, lose=[2, 5, 5])
    paint_visits(card, 3)
    send()
    eventually(lambda: station.payloads("/receipt"))
    paint_visits(card, 3, first=3)
    send()
    send()
    assert station.until_stopped(3).stored == {1, 2, 3, 4, 5, 6}
    assert sorted(station.sequences()) == [1, 2, 2, 3, 4, 5, 5, 5, 6]


def test_a_station_that_lost_its_database_gets_everything_again(card, send, broker, tmp_path):
    station = broker.watch(Station)
    paint_visits(card, 3)
    send()
    eventually(lambda: station.payloads("/receipt"))
    station.stored.clear()
    send()
    assert station.stored == {1, 2, 3}
    with closing(Journal(tmp_path / "s", None, "cam")) as journal:
        assert journal.count(Delivery.STORED) == 3


def test_events_that_the_journal_lacks_are_declared_gone(card, send, broker, tmp_path):
    paint_visits(card, 4)
    send()
    with closing(sqlite3.connect(tmp_path / "s/journal.sqlite")) as database, database:
        database.execute("DELETE FROM events WHERE sequence IN (1, 2, 4)")
    station = broker.watch(Station)
    eventually(lambda: station.payloads("/receipt"))
    send()
    assert station.stored == {3}
    assert wire.decode(station.payloads("/gone")[0]).spans == ((1, 2), (4, 4))


@pytest.mark.parametrize("silent", [True, False], ids=["silent", "storing nothing"])
def test_a_failing_station_does_not_hold_the_camera(card, send, broker, silent):
    station = broker.watch(Station, lose=[1] * 100)
    paint_visits(card, 1)
    send()
    eventually(lambda: station.payloads("/receipt"))
    station.silent = silent
    assert send(broker__patience=5).traffic.trouble is None
    assert 2 <= len(station.until_stopped(2).sequences()) <= 5


@pytest.mark.parametrize("receipt", [b"junk", wire.encode(Receipt(7, 1, 9, ()))])
def test_a_malformed_or_foreign_receipt_changes_nothing(card, send, broker, receipt):
    spy = broker.watch()
    paint_visits(card, 1)
    send()
    spy.publish("trapline/cam/receipt", receipt, retain=True)
    send()
    assert spy.until_stopped(2).sequences() == [1]


def test_an_event_that_the_broker_refuses_still_waits(card, send, stopped_broker, tmp_path):
    (tmp_path / "acl").write_text("topic readwrite trapline/cam/status\n")
    stopped_broker.start("allow_anonymous true", f"acl_file {tmp_path}/acl")
    paint_visits(card, 2)
    summary = send()
    assert summary.waiting == 2
    assert "refused trapline/cam/events: not authorized" in summary.lines()[-1]


def test_a_login_comes_from_a_file(card, send, stopped_broker, tmp_path):
    subprocess.run(
        ["mosquitto_passwd", "-c", "-b", tmp_path / "users", "cam", "s3cret"], check=True
    )
    stopped_broker.start(f"password_file {tmp_path}/users")
    paint_visits(card, 1)
    assert "refused the login" in send().traffic.trouble
    (tmp_path / "password").write_bytes(b"\xef\xbb\xbfs3cret\r\n")
    assert send(broker__username="cam", broker__password_file=tmp_path / "password").waiting == 0


def test_tls_checks_the_brokers_certificate(card, send, stopped_broker, tmp_path):
    request = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=broker"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*request.split(), *names], cwd=tmp_path, check=True, capture_output=True)
    files = f"certfile {tmp_path}/cert", f"keyfile {tmp_path}/key"
    url = stopped_broker.start("allow_anonymous true", *files).url.replace("mqtt:", "mqtts:")
    paint_visits(card, 1)
    assert "certificate verify failed" in send(broker__url=url).traffic.trouble
    assert send(broker__url=url, broker__ca_file=tmp_path / "cert").waiting == 0


def test_json_is_one_setting_away(card, send, broker):
    spy = broker.watch()
    paint(card / "0.jpg", {(2, 3): FOX}, 0)
    summary = send(broker__payload="json")
    event = json.loads(spy.until_stopped().payloads("/events")[0])
    assert event["event_id"] == summary.images["0.jpg"]["event_id"]
    assert (event["species"], event["count"]) == ("red fox", 1)
    assert (event["time"], event["box"]) == ("2026-05-01T12:00:00", [0.1, 0.2, 0.05, 0.067])


def test_a_journal_keeps_the_name_that_it_has_sent_under(card, send, broker):
    send(device="early", broker__url=None)
    send()
    with pytest.raises(TraplineError, match="has sent events as 'cam'"):
        send(device="other")
