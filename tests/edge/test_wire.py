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
from trapline_edge.telemetry.messages import (
    Alert,
    Backlog,
    Effort,
    Health,
    Heartbeat,
    Naming,
    Receipt,
    Report,
    Stint,
    gaps,
)
from trapline_edge.telemetry.packing import batched, join, shortened, split
from trapline_edge.telemetry.wire import decode, encode
from trapline_edge.telemetry.wire.fields import WireError
from trapline_edge.values import Box, Duty, Event, Fault, Kind, RuntimeState, Sighting
from trapline_edge.viewpoints import VIEWPOINTS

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
    scores = draw(shares), draw(shares) if taxon else 0.0
    return Sighting(kind, taxon, count, *scores, drawn, draw(st.sampled_from((None, *VIEWPOINTS))))


@st.composite
def reports(draw):
    time = draw(st.none() | times.map(lambda time: time.replace(microsecond=0, fold=0)))
    event = Event(
        time,
        draw(st.integers(0, 10**6)) if time else 0,
        draw(st.integers(1, 10**4)),
        draw(st.binary(min_size=4, max_size=4)).hex(),
        tuple(draw(st.lists(sightings(), min_size=1, max_size=8))),
        not time or draw(st.booleans()),
    )
    return Report(draw(st.integers(0, 2**24 - 1)), draw(st.integers(1, 2**40)), event)


def worst_case(*seen):
    """The 268-millionth event, with a zone, from a burst of 300 frames over four hours."""
    time = datetime(2100, 1, 1, tzinfo=timezone.utc)
    return Report(2**24 - 1, 2**28 - 1, Event(time, 14400, 300, "ffffffff", seen))


def animals(count, taxon=4095):
    return Sighting(Kind.ANIMAL, taxon, count, 0.9, 0.8, (BOX,) * min(count, 500), "left")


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
        assert got.viewpoint == sent.viewpoint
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
        (encode(Heartbeat(1, 1, 1)) + b"\1", "1 bytes too many"),
        (b"\x13\0\0\0" + b"\xff" * 20, "runs past"),
        (b"\x14\0\0\0\1\2\0\0\5", "beyond"),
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


@settings(max_examples=3000)
@given(st.integers(0, 255) | st.integers(0x10, 0x1A), st.binary(max_size=60))
def test_no_byte_string_crashes_the_decoder(first, rest):
    try:
        message = decode(bytes([first]) + rest)
    except WireError:
        return
    assert type(decode(encode(message))) is type(message)


def test_the_fullest_heartbeat_takes_51_bytes_at_most():
    health = Health(RuntimeState.FELL_BACK, Fault(sum(Fault)), "ffffffff", 100, 999, *[2**60] * 7)
    payload = encode(Heartbeat(2**24 - 1, 2**28 - 1, 2**28 - 1, health, 10**9, 16383))
    assert len(payload) <= 51
    assert decode(payload).health.faults == health.faults


@given(
    st.builds(
        Health,
        st.sampled_from(RuntimeState),
        st.integers(0, sum(Fault)).map(Fault),
        st.just("0a0b0c0d"),
        st.none() | st.integers(0, 100),
        st.none() | st.integers(-60, 150),
        *[st.integers(0, 2_000_000)] * 7,
    )
)
def test_health_survives_the_round_trip(health):
    heartbeat = Heartbeat(5, 6, 7, health, 3600, 340)
    assert decode(encode(heartbeat)) == heartbeat


@given(st.sets(st.integers(4, 500)), st.sampled_from(Duty), st.booleans(), st.booleans())
def test_effort_survives_the_round_trip(numbers, duty, trusted, finished):
    stints = (
        Stint(n, duty, 1_800_000_000 + n, 600 * n, trusted, finished) for n in sorted(numbers)
    )
    effort = Effort(9, 3, tuple(stints))
    assert decode(encode(effort)) == effort


@given(st.lists(reports(), min_size=1, max_size=12), st.integers(51, 340))
def test_a_backlog_arrives_whole_in_payloads_of_any_size(sent, largest):
    received = []
    for payload, _ in batched(sent, largest):
        pieces = split(payload, largest)
        assert max(map(len, pieces)) <= largest
        if len(pieces) > 1:
            parts = list(map(decode, pieces))
            assert join(parts[0], {part.index: part.data for part in parts[1:]}) is None
            payload = join(parts[0], {part.index: part.data for part in parts})
        message = decode(payload)
        received += message.reports if isinstance(message, Backlog) else [message]
    assert received == [decode(encode(report)) for report in sent]


def test_a_long_name_is_shortened_to_the_link():
    naming = Naming("0a0b0c0d", 9, Name(name="é" * 60, scientific_name="Longus longus"))
    assert decode(shortened(naming, 51)).name == Name(name="é" * 21)
