import json

import cv2
import numpy as np
import pytest

from support.command import refusal, trapline
from support.toys import FOX, picture
from trapline_edge.pipeline.kalman import Tracker, track_clip
from trapline_edge.values import Box
from trapline_labels.evaluation.tracks import evaluate_tracks
from trapline_labels.formats.mot import mot_text, read_mot


def at(x, width=10):
    return Box(x, 0, width, 10)


def test_a_worked_example_of_every_measure():
    """Two animals for four frames. Their trackers swap in the last."""
    truth = {frame: {1: at(0), 2: at(100)} for frame in range(4)}
    estimate = {
        0: {7: at(0), 8: at(100)},
        1: {7: at(0, 8), 8: at(100), 9: at(50)},  # 7 is a fifth short, and 9 is on nothing
        2: {7: at(0), 9: at(0)},  # two on the first animal, and none on the second
        3: {8: at(0), 7: at(100)},
    }
    assert vars(evaluate_tracks(truth, estimate)) == pytest.approx(
        {
            "frames": 4,
            "true_boxes": 8,
            "mota": 1 - (1 + 2 + 2) / 8,
            "idf1": 2 * 5 / (8 + 9),
            "identity_switches": 2,
            "precision": 1,
            "recall": 7.8 / 8,
            "f_measure": (7 + 1.6 / 1.8) / 8,
            "false_positives": 1,
            "false_negatives": 1,
            "multiple_trackers": 1,
            "multiple_objects": 0,
            "configuration_distance": 0.5 / 4,
            "falsely_identified_trackers": 3,
            "falsely_identified_objects": 2,
            "tracker_purity": (3 / 4 + 2 / 3 + 1 / 2) / 3,
            "object_purity": (3 / 4 + 2 / 4) / 2,
        }
    )


@pytest.mark.parametrize(("apart", "counted"), [(4, 1), (1, 0)])
def test_one_box_on_two_animals_is_forgiven_when_one_hides_the_other(apart, counted):
    found = evaluate_tracks({1: {1: at(0), 2: at(apart)}}, {1: {5: at(0, 10 + apart)}})
    assert (found.multiple_objects, found.false_negatives) == (counted, 0)


def test_a_tracker_that_found_nothing_is_scored():
    found = evaluate_tracks({1: {1: at(0)}}, {})
    assert (found.mota, found.idf1, found.precision, found.false_negatives) == (0, 0, None, 1)


def test_animals_that_cross_keep_their_tracks_and_a_gap_is_filled():
    frames = [[at(2 * t), at(80 - 2 * t)._replace(y=3)] for t in range(40)]
    frames[19:22] = [[at(2 * t)] for t in range(19, 22)]
    tracked = track_clip(frames)
    assert all(sorted(frame) == [1, 2] for frame in tracked)
    assert [frame[2].x for frame in tracked] == pytest.approx(
        [80 - 2 * t for t in range(40)], abs=4
    )


def test_a_track_ends_when_its_patience_does():
    tracker, frames = Tracker(patience=2), [[at(0)], [], [], [at(0)], [], [], [], [at(0)]]
    assert [number for boxes in frames for number in tracker.step(boxes)] == [1, 1, 2]


def test_real_tracks_are_found_again_from_their_boxes(data, tmp_path):
    truth, output = data / "tracks/Pigeons_29033_960_540_300f.txt", tmp_path / "tracks.txt"
    assert "over 300 frames" in trapline("track", truth, "--output", output)
    assert json.loads(trapline("evaluate", "tracks", output, truth, "--json"))["idf1"] > 0.85
    assert "1.000" in trapline("evaluate", "tracks", truth, truth).splitlines()[2]


def test_a_video_is_tracked(tmp_path, toy_bundle, run):
    writer = cv2.VideoWriter(
        str(clip := tmp_path / "a.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 2, (640, 480)
    )
    for tick in range(24):
        cells = {(2, 3): FOX} if tick < 6 else {(16, 12): FOX} if tick > 17 else {}
        writer.write(np.asarray(picture(cells))[..., ::-1].copy())
    writer.release()
    trapline("track", clip, "--output", tmp_path / "a.txt", "--bundle", toy_bundle)
    tracks = read_mot(tmp_path / "a.txt").tracks()
    assert (tracks[1], tracks[24]) == ({1: Box(64, 96, 32, 32)}, {2: Box(512, 384, 32, 32)})
    assert [each["track"] for each in run(clip).images["a.avi"]["detections"]] == [1] * 6 + [2] * 6


def test_files_from_a_spreadsheet_and_bad_boxes(tmp_path):
    clean, saved = tmp_path / "clean.txt", tmp_path / "saved.csv"
    clean.write_text(mot_text({1: {1: Box(0.5, 0, 10, 10)}}))
    rows = (
        "Frame;Id;X;Y;W;H;Conf\r\n1;1;0,5;0;10;10;\r\n1;2;5;5;0;10;1\r\n2;1;0;0;9;9;0\r\n;;;;;;\r\n"
    )
    saved.write_bytes(rows.encode("utf-8-sig"))
    read = read_mot(saved, is_truth=True)
    assert read.tracks() == read_mot(clean).tracks()
    assert read.bad_boxes == [f"{saved}, line 3: a box has no area, and is left out"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,1,0,0,ten,10\n", "line 1 must be numbers"),
        ("1,1,0,0,nan,10\n", "line 1 must be numbers"),
        ("1.5,1,0,0,10,10\n", "whole numbers"),
        ("1,-1,0,0,9,9\n1,-1,5,5,9,9\n", "track -1 twice in frame 1"),
        ("", "no boxes"),
    ],
)
def test_a_bad_file_gets_its_cause(tmp_path, text, cause):
    (file := tmp_path / "bad.txt").write_text(text)
    assert cause in refusal("evaluate", "tracks", file, file)
