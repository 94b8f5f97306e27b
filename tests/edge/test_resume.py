import os
import random
import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from support.command import images_of, start, trapline
from support.toys import DEER, FOX, TAXA, make_bundle, paint, paint_visits
from trapline_edge.errors import TraplineError
from trapline_edge.telemetry.journal import Journal


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


def test_a_second_run_makes_nothing_twice_and_reports_everything(card, run, state):
    first = run(paint_visits(card, 3), state=state)
    second = run(card, state=state)
    assert (first.events, second.events, second.earlier_events, second.resumed) == (3, 0, 3, 6)
    assert second.images == first.images


def test_new_frames_are_read_wherever_they_sort(card, run, state):
    run(paint_visits(card, 2, first=5), state=state)
    again = run(paint_visits(card, 1), state=state)
    assert (again.events, len(again.images)) == (1, 6)


def test_a_card_that_is_moved_and_renamed_is_still_known(card, run, state, tmp_path):
    run(paint_visits(card, 2), state=state)
    shutil.copytree(card, tmp_path / "copy/2026", copy_function=shutil.copy)
    (tmp_path / "copy/2026/IMG_0000.JPG").rename(tmp_path / "copy/2026/fox.jpg")
    again = run(tmp_path / "copy", state=state)
    assert again.events == 0
    assert again.images["2026/fox.jpg"]["event_id"].endswith("-1")


def test_a_reused_file_name_is_a_new_frame(card, run, state):
    run(paint(card / "IMG_0001.JPG", {(1, 1): FOX}, 0).parent, state=state)
    paint(card / "IMG_0001.JPG", {(1, 1): DEER}, 9000)
    assert run(card, state=state).subjects == {"deer": 1}


def test_a_failed_frame_is_tried_again(card, run, state):
    whole = (path := paint(card / "0.jpg", {(1, 1): FOX})).read_bytes()
    path.write_bytes(whole[:-500])
    assert len(run(card, state=state).failures) == 1
    path.write_bytes(whole)
    assert run(card, state=state).events == 1


def test_results_of_another_bundle_keep_its_names_and_are_pointed_out(card, run, state, tmp_path):
    run(paint_visits(card, 1), state=state)
    taxa = (*TAXA[:2], TAXA[2].model_copy(update={"name": "jackal"}), TAXA[3])
    other = make_bundle(tmp_path / "other", taxa=taxa).folder
    again = run(paint_visits(card, 1, first=1), state=state, bundle=other)
    names = again.output["classification_categories"]
    labels = [image["detections"][0]["classifications"][0][0] for image in again.images.values()]
    assert [names[label] for label in labels] == ["red fox", "red fox", "jackal", "jackal"]
    assert "2 frames kept the results of another bundle" in again.lines()[-1]


def test_a_name_that_is_not_unicode_is_no_obstacle(card, run, state):
    paint(card / os.fsdecode(b"caf\xe9 \x1b.jpg"), {(1, 1): FOX})
    assert run(card, state=state).images == run(card, state=state).images != {}


def test_two_runs_cannot_share_a_journal(card, run, state):
    with closing(Journal(state, None, "cam")), pytest.raises(TraplineError, match="another run"):
        run(card, state=state)
    assert run(card, state=state).frames == 0


def test_a_burst_that_spans_two_pages_of_a_card_is_one_event(card, run, state):
    paint(card / "first.jpg", {}, -9000, scale=1)
    for number in range(280):
        paint(card / f"{number}.jpg", {(number % 20, 1): FOX}, number, scale=1)
    assert run(card, state=state).events == 1
    again = run(card, state=state)
    assert (again.events, again.earlier_events, again.resumed) == (0, 1, 281)


def test_a_newer_journal_is_refused(card, run, state):
    run(card, state=state)
    with closing(sqlite3.connect(state / "journal.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(TraplineError, match="format 99"):
        run(card, state=state)


def test_kills_at_random_moments_lose_nothing_and_double_nothing(card, state, toy_bundle, tmp_path):
    paint_visits(card, 150)
    arguments = ["run", card, "--bundle", toy_bundle, "--state", state]
    rng, progress = random.Random(0), []

    def journalled():
        try:
            with closing(sqlite3.connect(f"file:{state}/journal.sqlite?mode=ro", uri=True)) as db:
                return db.execute("SELECT count(*) FROM events").fetchone()[0]
        except sqlite3.OperationalError:
            return 0

    for _ in range(8):
        goal = journalled() + rng.randrange(1, 10)
        process = start(*arguments)
        while process.poll() is None and journalled() < goal:
            time.sleep(0.001)
        process.kill()
        process.communicate()
        progress.append(journalled())
    assert 0 < progress[0] < 150

    trapline(*arguments, "--output", tmp_path / "out.json")
    numbers = [
        image["event_id"].split("-")[-1] for image in images_of(tmp_path / "out.json").values()
    ]
    assert numbers == [str(frame // 2 + 1) for frame in range(300)]
    assert journalled() == 150
