import json
import subprocess

import pytest

from support.command import refusal, start, terminate_unheard
from support.toys import DEER, FOX, PERSON, paint, paint_visits
from trapline_edge.telemetry import wire
from trapline_edge.telemetry.messages import Report
from trapline_edge.values import Event, Kind, Sighting


@pytest.fixture
def listen(broker):
    processes = []

    def listen(*arguments):
        processes.append(start("listen", "--broker", broker.url, *arguments))
        assert "Listening" in processes[-1].stderr.readline()
        return processes[-1]

    yield listen
    for process in processes:
        process.kill()


def heard(process):
    output, errors = process.communicate(timeout=60)
    assert process.returncode == 0
    return [json.loads(line) for line in output.splitlines()], errors.splitlines()


def report(sequence, taxon=0):
    sighting = Sighting(Kind.ANIMAL, taxon, 1, 0.9, 0.9, ())
    return wire.encode(Report(1, sequence, Event(None, 0, 1, "0a0b0c0d", (sighting,))))


@pytest.mark.parametrize("payload", ["binary", "json"])
def test_events_are_printed_with_names_and_ids(card, run, broker, listen, payload):
    paint(card / "0.jpg", {(2, 3): DEER, (8, 3): DEER, (5, 9): PERSON}, 0)
    process = listen("--count", 1)
    summary = run(card, broker__url=broker.url, broker__payload=payload)
    [event], warnings = heard(process)
    assert event["event_id"] == summary.images["0.jpg"]["event_id"]
    assert (event["device"], event["time"], event["kind"]) == (
        "cam",
        "2026-05-01T12:00:00",
        "person",
    )
    deer = event["sightings"][1]
    assert (deer["species"], deer["scientific_name"], deer["count"]) == ("deer", "Cervidae", 2)
    assert warnings == []


def test_a_listener_that_comes_late_still_has_the_names(card, run, broker, listen):
    spy = broker.watch()
    run(paint_visits(card, 1), broker__url=broker.url)
    process = listen("--count", 1)
    spy.publish("trapline/cam/events", spy.until_stopped().payloads("/events")[0])
    assert heard(process)[0][0]["species"] == "red fox"


def test_an_alert_previews_its_event(card, run, broker, listen):
    paint(card / "0.jpg", {(2, 3): FOX}, 0)
    process = listen("--count", 2, "--alerts")
    run(card, broker__url=broker.url, broker__alerts=True)
    (alert, event), _ = heard(process)
    assert (alert["alert_for"], alert["species"], alert["time"]) == (1, "red fox", event["time"])


def test_a_malformed_payload_gets_one_line_and_listening_goes_on(broker, listen):
    process, spy = listen("--count", 1), broker.watch()
    junk = [b"", b"\x10\x00", b"\xff" * 40, b"{", b'{"kind": 3}', b"\x13\0\0\0\1\1\1"]
    for payload in [*junk, report(1)]:
        spy.publish("trapline/cam/events", payload)
    events, warnings = heard(process)
    assert [event["event_id"] for event in events] == ["cam-000001-1"]
    assert [line.startswith("Ignored a malformed message") for line in warnings] == [True] * len(
        junk
    )


def test_repeats_and_other_cameras_are_left_out(broker, listen):
    process, spy = listen("--count", 2, "--device", "cam"), broker.watch()
    for device, sequence in [("cam", 1), ("cam", 1), ("other", 5), ("cam", 2)]:
        spy.publish(f"trapline/{device}/events", report(sequence))
    assert [event["event_id"] for event in heard(process)[0]] == ["cam-000001-1", "cam-000001-2"]


def test_an_event_whose_name_never_came_is_printed_all_the_same(broker, listen):
    process = listen("--count", 1)
    broker.watch().publish("trapline/cam/events", report(1, taxon=9))
    [event], [warning] = heard(process)
    assert (event["species"], event["sightings"][0]["taxon"]) == (None, 9)
    assert "no name for taxon 9" in warning


@pytest.mark.parametrize("terminate", [subprocess.Popen.terminate, terminate_unheard])
def test_it_stops_quietly(listen, terminate):
    terminate(process := listen())
    assert heard(process) == ([], [])


def test_an_absent_broker_is_an_error(stopped_broker):
    assert "Connection refused" in refusal("listen", "--broker", stopped_broker.url)
