"""Heads on the camera, and the census crops that they choose."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from support import heads
from support.command import trapline
from support.toys import FOX, PERSON, paint
from trapline_edge.errors import TraplineError
from trapline_edge.geometry import measures_of, turn_of, upright
from trapline_edge.pipeline.heads import read_viewpoint
from trapline_edge.pipeline.parts import assign
from trapline_edge.viewpoints import VIEWPOINTS, agreed, mirrored, neighbours

PALE_FOX, FAINT_FOX = (220, 0, 0), (190, 0, 0)
"""The toy census head takes the first, and refuses the second."""


@pytest.fixture
def bundle_with(tmp_path):
    return lambda *names: heads.make_bundle(tmp_path / "bundle", *names)


@pytest.fixture
def send(card, run, broker, bundle_with, tmp_path):
    """Runs the card, and gives every study that the broker has carried so far."""
    spy, runs = broker.watch(), []

    def send(*names, census="crops", **settings):
        places = {"bundle": bundle_with(*names), "broker__url": broker.url, "state": tmp_path / "s"}
        runs.append(run(card, pictures__census=census, **places, **settings))
        spy.until_stopped(len(runs))
        return spy.decoded("/pictures")

    send.spy = spy
    return send


def test_every_head_is_in_the_output_also_after_a_restart(card, run, bundle_with, tmp_path):
    paint(card / "0.jpg", {(2, 3): FOX, (10, 9): PERSON}, 0)
    settings = {"bundle": bundle_with(*heads.heads()), "state": tmp_path / "state"}
    first, again = (run(card, **settings).images["0.jpg"]["detections"] for _ in range(2))
    assert first == again
    fox, person = sorted(first, key=lambda each: each["category"])
    assert (fox["viewpoint"], fox["interest"], fox["census"]) == ("left", False, True)
    assert fox["census_region"] == pytest.approx([0.1125, 0.2, 0.025, 0.0667], abs=1e-4)
    assert fox["turned_box"] == [80, 112, 32, 32, 90]
    assert fox["mask"] == {"bbox": fox["bbox"], "rows": ["1100"] * 4}
    assert fox["embedding"] == "abcd80" + "7fc0" * 64
    assert sorted(person) == ["bbox", "category", "conf", "track"]


def test_a_yaw_is_named_only_when_it_is_sure_and_else_its_side():
    facts = heads.heads()["viewpoint"].facts

    def read(facts=facts, **scores):
        return read_viewpoint(facts, np.array(heads.facing(**scores), np.float32))

    assert read(back_right=0.9, back=0.1) == "back-right"
    assert read(back_right=0.5, right=0.4, back=0.1) == "right"
    assert read(left=0.6, right=0.4) is None
    assert read(facts.model_copy(update={"sides_only": True}), front=1) is None


def test_a_mirror_swaps_sides_and_nothing_else():
    swapped = [
        each.replace("left", "#").replace("right", "left").replace("#", "right")
        for each in VIEWPOINTS
    ]
    assert list(map(mirrored, VIEWPOINTS)) == swapped
    assert (neighbours("left"), neighbours("top")) == (("back-left", "front-left"), ())
    assert agreed(["left", None, "back-left"]) == "left"
    assert agreed(["left", "right"]) is None


@given(st.floats(-179, 179), st.floats(5, 300), st.floats(5, 300))
def test_a_turned_box_survives_its_three_points(degrees, width, height):
    measures = (200, 100, width, height, degrees)
    assert measures_of(turn_of(measures, (640, 360)), (640, 360)) == pytest.approx(
        measures, abs=1e-6
    )


@pytest.mark.parametrize("degrees", [0, 30, 90, 200])
def test_an_upright_crop_has_the_animals_back_at_the_top(degrees):
    animal = Image.new("RGB", (300, 200))
    animal.paste("red", (100, 70, 200, 100))
    animal.paste("blue", (100, 100, 200, 130))
    pixels = np.asarray(animal.rotate(-degrees))
    crop = upright(pixels, turn_of((150, 100, 100, 60, degrees), (300, 200)))
    assert crop.shape == (60, 100, 3)
    assert (crop[3:27, 3:-3, 0] > 250).all()
    assert (crop[33:57, 3:-3, 2] > 250).all()


def test_a_body_takes_no_more_parts_than_it_can_have():
    fits = np.array([[0.9, 0.2], [0.8, 0.6], [0.7, 0.1], [0.01, 0.01]], np.float32)
    assert assign(fits, names=[0, 0, 1, 1], most=[1, 2], cut=0.05) == {0: 0, 1: 1, 2: 0}


def test_each_tracks_best_crop_is_sent_once(card, send):
    frames = [(PALE_FOX, FAINT_FOX), (FOX, FAINT_FOX), (PALE_FOX, FAINT_FOX)]
    for second, (near, far) in enumerate(frames):
        paint(
            card / f"{second}.jpg",
            {(2 + second, 3): near, (15, 9): far},
            second,
            scale=16,
            ground=0,
        )
    [study] = send("census", "viewpoint", "region")
    assert (study.sequence, study.track, study.viewpoint) == (1, 1, "left")
    assert study.mark.box.x == pytest.approx(3 / 20, abs=0.005)
    assert len(study.jpeg) <= 3000
    width, height = Image.open(io.BytesIO(study.jpeg)).size
    assert width / height == pytest.approx(0.5, abs=0.02)
    assert send.spy.reports()[0].event.sightings[0].viewpoint == "left"

    paint(card / "later.jpg", {(2, 3): FOX, (12, 3): FOX}, 600, scale=16, ground=0)
    sent = send("census", "viewpoint", "region")
    assert sorted((each.sequence, each.track) for each in sent) == [(1, 1), (2, 1), (2, 2)]
    assert [each.beside for each in sent] == [(), (), (sent[1].track,)]


def test_annotating_writes_each_tracks_crop_upright(card, bundle_with, tmp_path):
    paint(card / "0.jpg", {(2, 3): FOX, (9, 9): FAINT_FOX}, 0, scale=16, ground=0)
    bundle = bundle_with("census", "region", "orientation")
    trapline("run", card, "--bundle", bundle, "--annotate", tmp_path / "seen")
    [crop] = (tmp_path / "seen/crops").iterdir()
    assert crop.name.endswith("-1-1.jpg")
    with Image.open(crop) as image:
        assert image.size == (128, 64)


def test_nothing_goes_unasked_by_default_or_near_a_person(card, send):
    paint(card / "0.jpg", {(2, 3): FOX}, 0, scale=16, ground=0)
    assert send("census", census="off") == []
    paint(card / "1.jpg", {(2, 3): FOX, (9, 9): PERSON}, 600, scale=16, ground=0)
    assert send("census") == []


def test_an_embedding_goes_in_place_of_the_crop(card, send):
    paint(card / "0.jpg", {(2, 3): FOX}, 0, scale=16, ground=0)
    [study] = send("viewpoint", "embedder", census="embeddings")
    assert (study.jpeg, study.embedding) == (b"", b"\xab\xcd\x80" + b"\x7f\xc0" * 64)


def test_crops_wait_for_the_budget_and_events_do_not(card, send):
    for visit in range(40):
        paint(card / f"{visit}.jpg", {(visit % 18 + 1, 3): FOX}, 600 * visit, scale=16, ground=0)
    held_back = send("census", link__daily_bytes=40_000)
    assert len(send.spy.reports()) == 40
    assert 0 < len(held_back) < 40
    assert [each.sequence for each in send("census")] == list(range(1, 41))


@pytest.mark.parametrize(
    ("names", "census", "lacking"),
    [((), "crops", "a census or a viewpoint"), (("census",), "embeddings", "an embedder")],
)
def test_a_bundle_that_cannot_choose_is_refused(card, run, bundle_with, names, census, lacking):
    paint(card / "0.jpg", {(2, 3): FOX}, 0)
    with pytest.raises(TraplineError, match=f"needs a bundle with {lacking} stage"):
        run(card, bundle=bundle_with(*names), pictures__census=census)
