import json
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from trapline_edge.taxonomy import Name
from trapline_edge.telemetry import messages
from trapline_edge.telemetry.fields import WireError
from trapline_edge.telemetry.messages import Alert, Naming, Receipt, Report, gaps
from trapline_edge.telemetry.wire import decode, encode
from trapline_edge.values import Box, Event, Kind, Sighting

VECTORS = json.loads((Path(__file__).parents[2] / "docs/wire-vectors.json").read_text())
BOX = Box(0.2, 0.4, 0.2, 0.2)

shares = st.floats(0, 1)
boxes = st.builds(lambda x, y, w, h: Box(x, y, w * (1 - x), h * (1 - y)), *[shares] * 4)
zones = st.none() | st.integers(-56, 56).map(lambda steps: timezone(steps * timedelta(minutes=15)))
times = st.datetimes(datetime(1970, 1, 1), datetime(2105, 12, 31), timezones=zones)


@st.composite
def sightings(draw):
    kind = draw(st.sampled_from(Kind))
    taxon = draw(st.integers(0, 4095)) if kind is Kind.ANIMAL else 0
    drawn = tuple(draw(st.lists(boxes, min_size=1, max_size=9)))
    count = len(drawn) + draw(st.integers(0, 10**6))
    return Sighting(kind, taxon, count, draw(shares), draw(shares) if taxon else 0.0, drawn)


@st.composite
def reports(draw):
    time = draw(st.none() | times.map(lambda time: time.replace(microsecond=0, fold=0)))
    event = Event(
        time,
        draw(st.integers(0, 10**6)) if time else 0,
        draw(st.integers(1, 10**4)),
        draw(st.binary(min_size=4, max_size=4)).hex(),
        tuple(draw(st.lists(sightings(), min_size=1, max_size=8))),
    )
    return Report(draw(st.integers(0, 2**24 - 1)), draw(st.integers(1, 2**40)), event)


def worst_case(*seen):
    """The 268-millionth event, with a zone, from a burst of 300 frames over four hours."""
    time = datetime(2100, 1, 1, tzinfo=timezone.utc)
    return Report(2**24 - 1, 2**28 - 1, Event(time, 14400, 300, "ffffffff", seen))


def animals(count, taxon=4095):
    return Sighting(Kind.ANIMAL, taxon, count, 0.9, 0.8, (BOX,) * min(count, 500))


@pytest.mark.parametrize("vector", VECTORS, ids=lambda vector: vector["about"])
def test_the_documented_vectors_hold(vector):
    message = TypeAdapter(getattr(messages, vector["type"])).validate_python(vector["fields"])
    payload = bytes.fromhex(vector["hex"])
    assert encode(message) == payload
    assert decode(payload) == message


def test_one_animal_takes_32_bytes_at_most():
    assert len(encode(worst_case(animals(1)))) <= 32


@pytest.mark.parametrize("seen", [[animals(3)], [animals(1, taxon) for taxon in (99, 999, 4095)]])
def test_three_animals_take_51_bytes_at_most_with_a_box_each(seen):
    payload = encode(worst_case(*seen))
    assert len(payload) <= 51
    assert sum(len(each.boxes) for each in decode(payload).event.sightings) == 3


@pytest.mark.parametrize("count", [8, 16, 256, 70_000, 10**9])
def test_a_herd_is_counted_in_full_in_51_bytes(count):
    payload = encode(worst_case(animals(count)))
    assert len(payload) <= 51
    assert decode(payload).event.sightings[0].count == count


@given(reports())
def test_an_event_survives_the_round_trip(report):
    back = decode(encode(report))
    assert replace(back.event, sightings=()) == replace(report.event, sightings=())
    assert (back.epoch, back.sequence) == (report.epoch, report.sequence)
    for got, sent in zip(back.event.sightings, report.event.sightings, strict=True):
        assert (got.kind, got.taxon, got.count) == (sent.kind, sent.taxon, sent.count)
        assert got.confidence == pytest.approx(sent.confidence, abs=0.0051)
        assert got.taxon_confidence == pytest.approx(sent.taxon_confidence, abs=0.0051)
        for got_box, sent_box in zip(got.boxes, sent.boxes, strict=False):
            assert got_box == pytest.approx(sent_box, abs=1.01 / 255)


@given(reports())
def test_an_alert_is_11_bytes(report):
    alert = Alert.of(report)
    payload = encode(alert)
    assert len(payload) == 11
    assert replace(decode(payload), confidence=alert.confidence) == alert
    assert decode(payload).confidence == pytest.approx(alert.confidence, abs=0.017)


@given(reports(), st.data())
def test_an_event_cut_anywhere_is_refused(report, data):
    payload = encode(report)
    with pytest.raises(WireError):
        decode(payload[: data.draw(st.integers(0, len(payload) - 1))])


@settings(max_examples=1500)
@given(st.sampled_from(VECTORS), st.integers(0, 50), st.integers(0, 4), st.binary(max_size=12))
def test_damage_gives_a_message_or_a_wire_error(vector, at, removed, inserted):
    sound = bytes.fromhex(vector["hex"])
    try:
        message = decode(sound[:at] + inserted + sound[at + removed :])
    except WireError:
        return
    assert type(decode(encode(message))) is type(message)


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (b"", "cut short"),
        (b"\x20\x00", "wire version 2"),
        (b"\x1f", "unknown message type 15"),
        (b"\x13\0\0\0\1\1\1\1", "1 bytes too many"),
        (b"\x13\0\0\0" + b"\xff" * 20, "runs past"),
        (b"\x14\0\0\0\1\2\0\5", "beyond"),
        (b"\x12abcd\1\0fox\x1b[2J\t", "name"),
        (b"\x10" * 70_000, "longer than"),
    ],
    ids=range(8),
)
def test_a_refusal_names_its_cause(payload, cause):
    with pytest.raises(WireError, match=cause):
        decode(payload)


def test_names_keep_their_accents():
    naming = Naming("0a0b0c0d", 300, Name(name="pécari à collier", rank="species"))
    assert decode(encode(naming)) == naming


@given(st.sets(st.integers(1, 60)), st.integers(0, 60))
def test_gaps_are_exactly_what_is_missing(stored, through):
    missing = gaps(tuple((number, number) for number in sorted(stored)), through)
    numbers = {number for first, last in missing for number in range(first, last + 1)}
    assert numbers == set(range(1, through + 1)) - stored
    receipt = Receipt(1, 1, through, gaps(missing, through))
    assert decode(encode(receipt)) == receipt
