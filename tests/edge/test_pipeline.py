import json
import sqlite3

import numpy as np
import pytest

from support import toys
from support.toys import DEER, DIM_FOX, FOX, PERSON, UNSURE, VEHICLE, paint
from trapline_edge.capture.picture import Picture
from trapline_edge.geometry import Placement, crop
from trapline_edge.pipeline.bursts import MAX_FRAMES
from trapline_edge.pipeline.stages import Localizer
from trapline_edge.pipeline.suppression import suppress
from trapline_edge.taxonomy import RollUp
from trapline_edge.values import Box


@pytest.fixture
def events(card, run, tmp_path):
    """Paints frames a second apart, and returns each event's (kind, taxon name, count)."""

    def events(*frames, seconds=None, **settings):
        for index, cells in enumerate(frames):
            paint(card / f"{index}.jpg", cells, seconds[index] if seconds else index)
        run(card, state=tmp_path / "state", **settings)
        rows = sqlite3.connect(tmp_path / "state/journal.sqlite").execute(
            "SELECT event FROM events"
        )
        return [
            [
                (each["kind"], toys.TAXA[each["taxon"]].name, each["count"])
                for each in json.loads(text)["sightings"]
            ]
            for (text,) in rows
        ]

    return events


def test_an_animal_crossing_a_burst_is_one_event(events):
    assert events({(1, 5): FOX}, {}, {(9, 5): FOX}, {(18, 5): FOX}) == [[(1, "red fox", 1)]]


def test_empty_frames_make_no_event(events):
    assert events({}, {}) == []


def test_a_burst_ends_after_a_gap_of_over_a_minute(events):
    assert len(events(*[{(1, 1): FOX}] * 3, seconds=[0, 60, 121])) == 2


def test_a_count_is_the_most_in_any_one_frame(events):
    frames = [{(1, 1): FOX}, {(2, 1): FOX, (8, 8): FOX, (12, 3): DEER}, {(9, 9): FOX}]
    assert sorted(events(*frames)[0]) == [(1, "deer", 1), (1, "red fox", 2)]


def test_a_herd_is_counted_in_full(events):
    herd = {(x, y): DEER for x in range(toys.COLUMNS) for y in range(toys.ROWS)}
    assert events(herd, herd) == [[(1, "deer", 300)]]


def test_an_unsure_crop_climbs_the_taxonomy(events):
    assert events({(1, 1): UNSURE}) == [[(1, "mammal", 1)]]


def test_one_unsure_frame_does_not_make_a_second_animal(events):
    frames = [{(1, 1): FOX}, {(7, 1): UNSURE}, {(14, 1): FOX}, {(18, 1): FOX}]
    assert events(*frames) == [[(1, "red fox", 1)]]


def test_two_species_in_turn_are_both_reported(events):
    assert sorted(events({(1, 1): FOX}, {(15, 9): DEER})[0]) == [(1, "deer", 1), (1, "red fox", 1)]


def test_a_track_outvotes_one_frame_on_its_kind(events):
    assert events({(4, 4): FOX}, {(4, 4): PERSON}, {(4, 4): FOX}) == [[(1, "red fox", 1)]]


def test_people_lead_an_event(events):
    [seen] = events({(1, 1): FOX, (5, 5): VEHICLE, (9, 9): PERSON})
    assert [kind for kind, _, _ in seen] == [2, 3, 1]


def test_the_gate_discards_a_burst_unless_it_is_switched_off(card, run):
    for second in range(2):
        paint(card / f"{second}.jpg", {(1, 1): DIM_FOX}, second)
    assert run(card).events == 0
    assert run(card, detection__gate=False).events == 1


def test_a_lone_frame_that_only_just_fails_the_gate_is_searched(card, run):
    paint(card / "near.jpg", {(1, 1): DIM_FOX}, 0)
    paint(card / "far.jpg", {(1, 1): (80, 0, 0)}, 600)
    images = run(card, detection__confidence=0.2).images
    assert (len(images["near.jpg"]["detections"]), images["far.jpg"]["detections"]) == (1, [])


def test_gated_frames_get_a_second_look_when_their_burst_is_occupied(card, run):
    paint(card / "0.jpg", {(1, 1): DIM_FOX}, 0)
    paint(card / "1.jpg", {(2, 1): FOX}, 1)
    assert run(card).empties == 0


def test_min_confidence_lists_faint_boxes_but_makes_no_event_of_them(card, run):
    paint(card / "0.jpg", {(1, 1): FOX, (9, 9): (80, 0, 0)})
    result = run(card, detection__min_confidence=0.2)
    assert len(result.images["0.jpg"]["detections"]) == 2
    assert result.subjects == {"red fox": 1}
    assert len(run(card).images["0.jpg"]["detections"]) == 1
    assert run(card, detection__min_confidence=0.99).events == 0


def test_without_times_the_pictures_form_the_bursts(card, run):
    for name, ground in enumerate([20, 20, 20, 60, 60]):
        paint(card / f"{name}.jpg", {(name, 4): FOX}, ground=ground)
    result = run(card)
    assert [image["event_id"][-1] for image in result.images.values()] == list("11122")
    assert not any("datetime" in image for image in result.images.values())


def test_without_times_a_run_of_empties_ends_a_visit(card, run):
    for name in range(8):
        paint(card / f"{name}.jpg", {(3, 4): FOX} if name in (0, 7) else {})
    assert run(card).events == 2


def test_cameras_do_not_share_bursts(card, run):
    paint(card / "a/0.jpg", {(1, 1): FOX}, 0)
    paint(card / "b/0.jpg", {(1, 1): FOX}, 0)
    assert run(card).events == 2


def test_a_failure_does_not_split_its_burst(card, run):
    for second in range(3):
        paint(card / f"{second}.jpg", {(1, 1): FOX}, second)
    (card / "1.jpg").write_bytes((card / "1.jpg").read_bytes()[:-500])
    result = run(card)
    assert (result.events, len(result.failures)) == (1, 1)


def test_an_endless_burst_still_reports(card, run):
    for second in range(MAX_FRAMES + 1):
        paint(card / f"{second}.jpg", {(1, 1): FOX}, second, scale=1)
    assert run(card).events == 2


def test_the_result_does_not_depend_on_the_workers(card, run):
    toys.paint_visits(card, 12)
    one, many = (run(card, detection__workers=count).images for count in (1, 7))
    assert [each["detections"] for each in one.values()] == [
        each["detections"] for each in many.values()
    ]


def test_a_frame_is_decoded_again_only_for_a_small_animal(card, run, monkeypatch):
    widths, decode = [], Picture.decode

    def spy(*arguments):
        widths.append((pixels := decode(*arguments)).shape[1])
        return pixels

    monkeypatch.setattr(Picture, "decode", spy)
    paint(card / "0.jpg", {(1, 1): PERSON}, 0, scale=8)
    paint(card / "1.jpg", {(9, 9): FOX}, 1, scale=8)
    run(card, detection__workers=1)
    assert widths[:2] == [160, 160]
    assert len(widths) == 3
    assert 320 <= widths[2] < 1280


@pytest.mark.parametrize(
    ("stages", "box", "subject"),
    [
        (["localizer"], [0.1, 0.2, 0.05, 0.0667], "animal"),
        (["localizer", "labeler"], [0.1, 0.2, 0.05, 0.0667], "red fox"),
        (["wic"], [0, 0, 1, 1], "animal"),
    ],
)
def test_every_stage_is_optional(card, run, tmp_path, stages, box, subject):
    paint(card / "fox.jpg", {(2, 3): FOX}, 0)
    paint(card / "nothing.jpg", {}, 1)
    result = run(card, bundle=toys.make_bundle(tmp_path / "bundle", stages).folder)
    assert [each["bbox"] for each in result.images["fox.jpg"]["detections"]] == [box]
    assert (result.subjects, result.empties) == ({subject: 1}, 1)


def test_a_frame_takes_the_canvas_nearest_its_shape_and_boxes_map_back():
    placement = Placement.choose((1920, 1080), [(416, 416), (448, 256), (256, 448)], "letterbox")
    assert placement == Placement((448, 256), (448, 252))
    canvas = placement.apply(np.zeros((1080, 1920, 3), np.uint8))
    assert (canvas.shape, canvas[2, 0, 0], canvas[1, 0, 0]) == ((256, 448, 3), 0, 114)
    corners = np.array([[224, 128, 500, 256]], np.float32)
    assert placement.to_frame(corners).tolist() == [[0.5, 0.5, 1, 1]]


def test_a_crop_at_the_very_edge_has_pixels():
    assert crop(np.ones((9, 9, 3), np.uint8), Box(1, 1, 0, 0), 0.1, (4, 4)).sum() == 48


@pytest.mark.parametrize(
    ("second_box", "second_scores", "kept"),
    [
        ((0, 0, 10, 9), (0.8, 0, 0), 1),
        ((1, 1, 4, 4), (0.3, 0, 0), 1),
        ((1, 1, 4, 4), (0.8, 0, 0), 2),
        ((1, 1, 4, 4), (0, 0.5, 0), 2),
        ((8, 0, 18, 10), (0.3, 0, 0), 2),
        ((20, 20, 20, 30), (0.8, 0, 0), 1),
    ],
    ids=["the same box", "its leg", "its young", "a rider", "a neighbour", "no area"],
)
def test_suppression_keeps_one_box_for_each_animal(second_box, second_scores, kept):
    corners = np.array([(0, 0, 10, 10), second_box], np.float32)
    scores = np.array([(0.9, 0, 0), second_scores], np.float32)
    assert len(suppress(corners, scores, 0.1)[0]) == kept


@pytest.mark.parametrize(
    ("scores", "taxon"), [((0.1, 0.85, 0.05), 2), ((0.1, 0.5, 0.4), 1), ((0.3, 0.7, 0), 0)]
)
def test_roll_up_names_the_narrowest_sure_taxon(scores, taxon):
    assert RollUp(toys.TAXA, [0, 2, 3], 0.8).name(np.array(scores, np.float32))[0] == taxon


def test_calm_frames_of_an_occupied_burst_are_not_searched(card, run, monkeypatch):
    searched, search = [], Localizer.candidates
    monkeypatch.setattr(Localizer, "candidates", lambda *a: searched.append(1) or search(*a))
    for second in range(7):
        paint(card / f"{second}.jpg", {(2, 1): FOX} if second == 0 else {}, second)
    assert (run(card).empties, len(searched)) == (6, 1)


def test_an_animal_that_fades_where_it_lies_is_still_reported(card, run):
    for second, red in enumerate((190, 176, 174, 172)):  # the gate is at 179
        paint(card / f"{second}.jpg", {(2, 1): (red, 0, 0)}, second, ground=60)
    assert run(card, detection__confidence=0.3).empties == 0
