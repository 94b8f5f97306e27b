"""Census crops from cameras, a reviewer's marks, and following animals through a clip."""

import io
import zipfile

import pytest

from support import heads
from support.brokers import eventually
from support.clips import crossing
from support.stations import BOX, jpeg
from support.toys import FOX, paint
from trapline_edge.geometry import measures_of
from trapline_edge.telemetry.messages import Mark, Study
from trapline_edge.values import Box, Kind
from trapline_labels.datasets import read_dataset
from trapline_labels.formats.mot import read_mot
from trapline_station.clips.following import Moment, follow
from trapline_station.records.accounts import set_user


def unzipped(response, folder):
    assert response.is_success, response.text
    zipfile.ZipFile(io.BytesIO(response.content)).extractall(folder)
    return folder


def test_a_crop_and_an_embedding_are_stored_once(base, ridge):
    identity, mark = ridge.send(), Mark(Kind.ANIMAL, 2, BOX)
    for _ in range(2):
        ridge.say(Study(ridge.epoch, 1, 1, mark, "left", jpeg=jpeg((96, 64))))
        ridge.say(Study(ridge.epoch, 1, 2, mark, None, embedding=b"\x7f\xc0"))
    ridge.receipt()
    assert [tuple(each.values()) for each in base.get(f"events/{identity}/studies")] == [
        (1, "red fox", "left", "track 1", None),
        (2, "red fox", None, None, "7fc0"),
    ]
    [crop] = base.get(f"events/{identity}")["pictures"]
    assert (crop["name"], crop["is_crop"], crop["width"]) == ("track 1", True, 96)
    assert "its best embedding has come" in base.http.get(f"/events/{identity}").text


def test_a_cameras_crops_wait_for_a_station_that_has_answered(base, broker, card, run, tmp_path):
    settings = {"bundle": heads.make_bundle(tmp_path / "bundle", "census", "viewpoint")}
    settings |= {"broker__url": broker.url, "broker__patience": 8, "state": tmp_path / "state"}

    def visit(number):
        paint(card / f"{number}.jpg", {(2, 3): FOX}, 600 * number, scale=16, ground=0)
        run(card, pictures__census="crops", link__profile="cellular", **settings)

    def crops():
        return [[each["name"] for each in event["pictures"]] for event in base.events()]

    visit(0)
    eventually(lambda: crops() == [["track 1"]])
    visit(1)
    base.stop()
    visit(2)
    base.start()
    visit(3)
    eventually(lambda: crops() == [["track 1"]] * 4)
    assert base.events()[0]["observed"][0]["viewpoint"] == "left"


def test_marks_come_out_as_a_dataset_to_train_on(base, ridge, tmp_path):
    identity = ridge.send()
    ridge.send_picture(1)
    ridge.receipt()
    picture = base.get(f"events/{identity}")["pictures"][0]["id"]
    marks = {"interest": True, "census": False, "region": [0.25, 0.45, 0.1, 0.1], "angle": 90}
    marks["parts"] = [{"name": "Head", "box": [0.2, 0.4, 0.05, 0.05]}]
    outline = {"picture": picture, "sighting": 0, "box": BOX}
    review = {
        "verdict": "keep",
        "pictures": [picture],
        "sightings": [{"species": "fox", "count": 2}],
    }
    base.post(f"events/{identity}/reviews", **review, boxes=[outline | {"marks": marks}, outline])
    folder = unzipped(base.http.get("/api/exports/dataset"), tmp_path / "dataset")
    marked, plain = read_dataset(folder).frames[0].annotations
    assert (marked.of_interest, marked.census, marked.parts[0].name) == (True, False, "head")
    assert marked.region == pytest.approx(marks["region"])
    assert measures_of(marked.turn, (320, 240)) == pytest.approx((96, 120, 48, 64, 90))
    assert (plain.of_interest, plain.census, plain.turn, plain.parts) == (None, None, None, ())


def test_the_tracker_pauses_where_it_is_unsure():
    def pause(*frames, taken=()):
        moments = [Moment([Box(x, 0.4, 0.2, 0.2) for x in xs], taken, None) for xs in frames]
        followed, why = follow(moments[0], moments[0].found[0], moments[1:])
        return len(followed), why

    assert pause([0.2], [0.22, 0.7], [0.7, 0.25]) == (2, None)
    assert pause([0.2], [0.22], [0.2, 0.26]) == (1, "two animals")
    assert pause([0.2], [0.2], taken=[BOX]) == (0, "taken")


def test_a_clip_is_followed_corrected_and_exported(base, tmp_path):
    path, boxes = crossing(tmp_path / "a.avi")
    added = base.http.post("/api/clips", params={"name": "pond.avi"}, content=path.read_bytes())
    clip = f"clips/{added.json()['id']}"

    def correct(frame, box):
        return base.post(f"{clip}/corrections", individual="=Spot", frame=frame, box=box)

    assert correct(0, boxes[0]) == {"frame": 6, "pause": "lost"}
    assert correct(6, None) == {"frame": 6, "pause": None}
    assert correct(9, boxes[9]) == {"frame": 14, "pause": "end"}
    assert correct(2, boxes[2]) == {"frame": 5, "pause": None}
    folder = unzipped(base.http.get(f"/api/{clip}/export"), tmp_path / "export")
    tracks = read_mot(folder / "tracks.txt").tracks()
    assert sorted(tracks) == [frame + 1 for frame in boxes]
    assert [tracks[n + 1][1].x / 640 for n in boxes] == pytest.approx(
        [b.x for b in boxes.values()], abs=0.02
    )
    crops = read_dataset(folder / "labels.json").frames
    assert 1 <= len(crops) <= 3
    assert crops[0].annotations[0].individual == "=Spot"
    log = (folder / "log.csv").read_text("utf-8-sig").splitlines()
    assert len(log) == 8
    assert log[2].endswith(""",the tracker,'=Spot,7,"followed for 5, then: lost\"""")
    base.post(clip, "DELETE")
    assert base.get("clips") == []


def test_a_bad_clip_is_refused_and_clips_are_for_admins(base):
    refused = base.http.post("/api/clips", params={"name": "notes.mp4"}, content=b"not a video")
    assert refused.status_code == 422
    assert "cannot read notes.mp4: not a video" in refused.text
    with base.store.write() as connection:
        set_user(connection, "ann", "viewer", "a long password")
    base.http.post("/login", data={"name": "ann", "password": "a long password"})
    assert [base.http.get(path).status_code for path in ("/api/events", "/api/clips")] == [200, 403]
