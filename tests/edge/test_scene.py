"""Scene memory and burst evidence, with a toy localizer that trusts them."""

from dataclasses import replace

import numpy as np
import pytest

from support import toys
from support.toys import DEER, FOX, PERSON
from trapline_edge.errors import TraplineError
from trapline_export.writer import write_bundle

FAINT = (90, 0, 0)
"""Well under the cut on its own."""
HOUR = 3600


def ground(seed, brightness=1.0):
    return (
        np.random.default_rng(seed).integers(4, 24, (toys.ROWS, toys.COLUMNS, 1)) * brightness
    ).astype(int)


@pytest.fixture
def paint(card):
    def paint(name, cells, second, scene=0, brightness=1.0):
        toys.paint(card / f"{name}.jpg", cells, second, ground=ground(scene, brightness))

    return paint


@pytest.fixture
def watch(card, run, tmp_path):
    drafts = toys.drafts()
    facts = drafts["localizer"].facts.model_copy(update={"weighs_motion": True})
    stages = {"localizer": replace(drafts["localizer"], facts=facts), "labeler": drafts["labeler"]}
    bundle = write_bundle(tmp_path / "bundle", "toy", stages, toys.TAXA, "").folder
    return lambda source=card, **settings: run(source, bundle=bundle, **settings)


def counts(summary):
    return [len(image["detections"]) for image in summary.images.values()]


def test_a_faint_box_is_believed_when_it_moves_and_not_when_it_stays(paint, watch):
    for second in range(3):
        paint(f"a{second}", {(3 + 5 * second, 7): FAINT}, second)
        paint(f"b{second}", {(9, 3): FAINT}, HOUR + second, scene=1)
    assert counts(watch()) == [1, 1, 1, 0, 0, 0]
    assert counts(watch(detection__scene=False)) == [0] * 6


def test_a_lone_frame_stands_on_its_own_word(paint, watch):
    paint("0", {(4, 4): FOX, (9, 9): FAINT}, 0)
    assert counts(watch()) == counts(watch(detection__scene=False)) == [1]


def test_a_track_carries_its_faint_frames_and_names_them(paint, watch):
    for second, colour in enumerate([DEER, FAINT, FAINT, DEER]):
        paint(second, {(3 + 2 * second, 7): colour}, second)
    summary = watch()
    assert (counts(summary), summary.subjects) == ([1] * 4, {"deer": 1})


def test_faint_boxes_raise_neither_the_count_nor_an_alarm(paint, watch):
    for second in range(3):
        paint(f"a{second}", {(2 + second, 3): FOX, (9 + 2 * second, 9): FAINT}, second)
        paint(f"b{second}", {(9 + 2 * second, 5): (0, 90, 0)}, HOUR + second)
        paint(f"c{second}", {(9 + 2 * second, 5): PERSON}, 2 * HOUR + second)
    summary = watch()
    assert (counts(summary), summary.subjects) == (
        [1] * 9,
        {"red fox": 1, "animal": 1, "person": 1},
    )


@pytest.mark.parametrize("timed", [True, False])
def test_an_animal_that_lies_still_through_a_long_burst_is_reported(paint, watch, timed):
    for frame in range(320):
        paint(f"{frame:03}", {(5, 5): FOX}, frame if timed else None)
    assert counts(watch()) == [1] * 320


def test_an_animal_that_sleeps_through_many_bursts_is_reported(paint, watch):
    for frame in range(36):
        paint(f"{frame:03}", {(5, 5): FOX}, frame // 3 * HOUR + frame % 3)
    assert counts(watch()) == [1] * 36


def stump_days(paint, days, first=0, visitor=None, **look):
    for burst in range(first * 2, (first + days) * 2):
        for frame in range(5):
            cells = {(5, 5): FOX, (5, 6): (40, 40, 40)} | (
                {(9 + frame, 9): visitor} if visitor else {}
            )
            paint(f"{burst:02}-{frame}", cells, burst * 12 * HOUR + frame, **look)


def test_a_stump_falls_silent_and_stays_so_after_a_restart(paint, watch, tmp_path):
    stump_days(paint, 3)
    assert counts(watch(state=tmp_path / "state")) == [1] * 20 + [0] * 10
    stump_days(paint, 1, first=3, visitor=DEER)
    assert watch(state=tmp_path / "state").subjects == {"deer": 2}


def test_a_night_does_not_wipe_out_the_day(paint, watch):
    paint("00", {(5, 5): (130, 0, 0)}, 0)
    paint("01", {}, HOUR)
    for burst in range(2, 30):
        paint(f"{burst:02}", {}, burst * HOUR, scene=1)
    paint("30", {(12, 9): (100, 0, 0)}, 30 * HOUR, brightness=1.2)
    assert counts(watch())[-1] == 1  # under the cut, but new against the remembered day


def test_a_knocked_camera_is_not_judged_by_its_old_scene(paint, watch):
    for burst in range(4):
        paint(burst, {}, burst * HOUR)
    paint(4, {(12, 9): (100, 0, 0)}, 4 * HOUR, scene=2)
    paint(5, {(3, 3): FOX}, 5 * HOUR, scene=2)
    assert counts(watch()) == [0, 0, 0, 0, 0, 1]


def test_other_cameras_make_no_difference(card, paint, watch):
    for camera in "abc":
        for frame in range(9):
            cells = {(5, 5): (120, 0, 0), (2 * frame + ord(camera) % 3, 9): FAINT}
            paint(f"{camera}/{frame}", cells, frame // 3 * HOUR + frame)
    together = [each["detections"] for name, each in watch().images.items() if name[0] == "b"]
    assert together == [each["detections"] for each in watch(card / "b").images.values()]


def test_a_species_list_rolls_the_others_up(card, paint, watch):
    paint(0, {(1, 1): FOX, (9, 9): DEER}, 0)
    assert watch(detection__species=["Vulpes_vulpes"]).subjects == {"red fox": 1, "mammal": 1}
    with pytest.raises(TraplineError, match="did you mean 'red fox'"):
        watch(detection__species=["red fx"])


def test_listing_fainter_boxes_changes_nothing_that_is_reported(paint, watch):
    for second in range(3):
        paint(second, {(3 + 5 * second, 7): (45, 0, 0)}, second)
    assert watch(detection__min_confidence=0.0).empties == watch().empties
