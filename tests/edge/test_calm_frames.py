"""Frames that show nothing new share the gate's score."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from support.toys import FOX, paint
from trapline_edge.pipeline import bursts
from trapline_edge.pipeline.gating import in_runs
from trapline_edge.pipeline.stages import Wic
from trapline_edge.values import Failure, Frame


@pytest.fixture
def scored(monkeypatch):
    calls, scores = [], Wic.scores
    monkeypatch.setattr(Wic, "scores", lambda *given: calls.append(1) or scores(*given))
    return calls


@pytest.mark.parametrize(
    ("seconds_apart", "settings", "expected"),
    [(1, {}, 3), (600, {}, 12), (1, {"detection__scene": False}, 12)],
)
def test_one_in_four_of_a_calm_burst_is_scored(
    card, run, scored, seconds_apart, settings, expected
):
    for number in range(12):
        paint(card / f"{number}.jpg", {}, number * seconds_apart)
    assert run(card, **settings).empties == 12
    assert len(scored) == expected


@pytest.mark.parametrize("arrival", range(1, 6))
def test_an_animal_is_seen_in_whichever_frame_it_comes(card, run, arrival):
    for number in range(8):
        paint(card / f"{number}.jpg", {(1, 1): FOX} if number == arrival else {}, number)
    seen = [name for name, image in run(card).images.items() if image["detections"]]
    assert seen == [f"{arrival}.jpg"]


def test_a_resumed_run_scores_the_frames_that_a_whole_one_did(
    card, run, scored, tmp_path, monkeypatch
):
    monkeypatch.setattr(bursts, "MAX_FRAMES", 6)
    for number in range(16):
        paint(card / f"{number:02}.jpg", {(1, 1): FOX} if number in (0, 13) else {}, number)
    whole = run(card, state=tmp_path / "state").images
    with closing(sqlite3.connect(tmp_path / "state/journal.sqlite")) as journal:
        # The limit falls on a frame that was not scored, so the burst runs on to one that was.
        assert journal.execute("SELECT count(*) FROM frames WHERE sequence = 1").fetchone() == (8,)
        journal.executescript(
            "DELETE FROM frames WHERE sequence IS NOT 1; DELETE FROM events WHERE sequence > 1"
        )
    scored.clear()
    again = run(card, state=tmp_path / "state").images
    assert all(again[name]["detections"] == whole[name]["detections"] for name in whole)
    assert len(scored) == 4  # 8, 12, and the fox's frame with the one after it


def test_runs_go_by_place_and_end_at_a_gap_or_a_failure():
    def frame(place):
        return Frame(Path(), str(place), str(place), 1, (1, 1), place=place)

    given = [*map(frame, (2, 3, 4, 6)), failure := Failure("x", "y"), *map(frame, (7, 8, 0, 0))]
    runs = [run if run is failure else [each.place for each in run] for run in in_runs(given, 4)]
    assert runs == [[2, 3], [4], [6], failure, [7], [8], [0], [0]]
