import io
import os
import shutil
import sqlite3
import struct

import cv2
import numpy as np
import pytest
from PIL import Image

from support.command import trapline
from support.toys import DEER, FOX, picture
from trapline_edge.capture.headers import read_frame
from trapline_edge.pipeline import bursts

RATE = 10


def walk(seconds, first=0.0, last=99.0, colour=FOX):
    """A frame's cells for each tenth of a second, with an animal from `first` to `last`."""
    return [
        {(tick // 5 % 20, 5): colour} if first <= tick / RATE < last else {}
        for tick in range(seconds * RATE)
    ]


def film(path, frames, codec="mp4v"):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), RATE, (640, 480))
    for cells in frames:
        writer.write(np.asarray(picture(cells))[..., ::-1].copy())
    writer.release()
    return path


def jpeg(cells, mode="RGB", **options):
    picture(cells).convert(mode).save(file := io.BytesIO(), "JPEG", quality=95, **options)
    return file.getvalue()


def trail_camera_avi(path, jpegs, date=b""):
    def chunk(name, *parts):
        data = b"".join(parts)
        return name + struct.pack("<I", len(data)) + data + bytes(len(data) % 2)

    count = len(jpegs)
    stream = chunk(
        b"LIST",
        b"strl",
        chunk(b"strh", b"vidsMJPG", struct.pack("<12xII4xI20x", 1, RATE, count)),
        chunk(b"strf", struct.pack("<IiiHH4s20x", 40, 640, 480, 1, 24, b"MJPG")),
    )
    main = chunk(b"avih", struct.pack("<I12xI4xI4xII16x", 10**6 // RATE, count, 1, 640, 480))
    head = chunk(b"LIST", b"hdrl", main, stream, chunk(b"IDIT", date))
    movie = chunk(b"LIST", b"movi", *(chunk(b"00dc", each) for each in jpegs))
    path.write_bytes(chunk(b"RIFF", b"AVI ", head, movie))
    return path


@pytest.mark.parametrize(
    ("name", "codec"), [("clip.MP4", "mp4v"), ("clip.avi", "MJPG"), ("clip.mkv", "mp4v")]
)
def test_a_video_is_one_record_and_one_event(card, run, name, codec):
    film(card / name, walk(4, 1, 3), codec)
    summary = run(card)
    video = summary.images[name]
    assert (summary.frames, summary.empties, summary.subjects) == (1, 0, {"red fox": 1})
    assert (video["frame_rate"], video["frames_processed"]) == (RATE, list(range(0, 40, 5)))
    assert [each["frame_number"] for each in video["detections"]] == [10, 15, 20, 25]
    assert "datetime" not in video


def test_each_untimed_clip_is_its_own_burst(card, run):
    film(card / "1.mp4", walk(2))
    film(card / "2.mp4", walk(2, 9))
    shutil.move(film(card / "3.mp4", walk(2, colour=DEER)), card / os.fsdecode(b"3 caf\xe9.mp4"))
    summary = run(card)
    assert (summary.frames, summary.empties, summary.subjects) == (3, 1, {"red fox": 1, "deer": 1})


def test_an_avi_whose_pixel_format_changes_gives_the_steady_ones_answer(card, run):
    formats = [{"subsampling": 1}, {"mode": "L"}, {"subsampling": 2}, {"subsampling": 0}]
    frames = walk(4, 2)
    changing = [jpeg(cells, **formats[tick // RATE]) for tick, cells in enumerate(frames)]
    trail_camera_avi(card / "changing.avi", changing)
    trail_camera_avi(card / "steady.avi", list(map(jpeg, frames)))
    boxes = [
        [(each["frame_number"], each["bbox"]) for each in video["detections"]]
        for video in run(card).images.values()
    ]
    assert boxes[0] == boxes[1]
    assert len(boxes[0]) == 4


def test_an_events_time_is_when_the_animal_came(card, run, broker):
    spy = broker.watch()
    trail_camera_avi(
        card / "a.avi", list(map(jpeg, walk(6, 2, 5))), b"FRI MAY 01 12:00:00 2026\n\0"
    )
    summary = run(card, broker__url=broker.url)
    [report] = spy.until_stopped().reports()
    assert (report.event.time.isoformat(), report.event.duration) == ("2026-05-01T12:00:02", 2)
    assert summary.images["a.avi"]["datetime"] == "2026:05:01 12:00:00"


def test_an_mp4s_time_is_read_from_its_header(card):
    data = bytearray(film(card / "a.mp4", walk(1)).read_bytes())
    struct.pack_into(">I", data, data.index(b"mvhd") + 8, 3_860_481_600)
    (card / "a.mp4").write_bytes(data)
    assert read_frame(card / "a.mp4").time.isoformat() == "2026-05-01T12:00:00"


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: b"ffconcat version 1.0\nfile whole.avi\n",
        lambda data: data[:200],
        lambda data: data[: len(data) // 2],
        lambda data: data[: len(data) * 97 // 100],
        lambda data: data[: len(data) // 2] + bytes(len(data) - len(data) // 2),
    ],
    ids=["empty", "playlist", "header", "half", "nearly", "zeros"],
)
@pytest.mark.parametrize(("name", "codec"), [("bad.avi", "MJPG"), ("bad.mp4", "mp4v")])
def test_a_damaged_video_is_flagged_and_never_empty(card, run, tmp_path, damage, name, codec):
    path = film(card / name, walk(4, 9), codec)
    path.write_bytes(damage(path.read_bytes()))
    for _ in range(2):
        summary = run(card, state=tmp_path / "state")
        assert summary.images[name]["failure"]
        assert summary.images[name]["detections"] is None
        assert (summary.frames, summary.empties, len(summary.failures)) == (1, 0, 1)


def test_what_a_cut_video_does_show_is_reported_once(card, run, tmp_path):
    path = trail_camera_avi(card / "a.avi", list(map(jpeg, walk(4))))
    path.write_bytes(path.read_bytes()[:-100_000])
    first, second = (run(card, state=tmp_path / "state") for _ in range(2))
    assert (first.events, second.events, len(second.failures)) == (1, 0, 1)
    assert first.images == second.images
    assert first.images["a.avi"]["event_id"].endswith("-1")


def test_one_damaged_frame_flags_its_video_on_every_run(card, run, tmp_path):
    jpegs = list(map(jpeg, walk(2, 9)))
    jpegs[5] = jpegs[5][:1500]
    trail_camera_avi(card / "a.avi", jpegs)
    for _ in range(2):
        assert "cut short" in run(card, state=tmp_path / "state").images["a.avi"]["failure"]


def test_a_long_video_resumes_where_it_was_stopped(card, run, tmp_path, monkeypatch, camera):
    monkeypatch.setattr(bursts, "MAX_FRAMES", 4)
    film(card / "long.mp4", walk(6))
    whole = run(card, state=camera.state)
    with sqlite3.connect(camera.state / "journal.sqlite") as journal:
        journal.executescript(
            "DELETE FROM frames WHERE sequence > 1; DELETE FROM events WHERE sequence > 1"
        )
    journal.close()
    again = run(card, state=camera.state)
    assert (whole.events, again.earlier_events, again.events) == (3, 1, 2)
    assert again.images == whole.images


def test_a_videos_frames_are_annotated_also_on_a_second_run(card, toy_bundle, tmp_path):
    film(card / "a.mp4", walk(2, 1))
    for folder in ("first", "second"):
        state = ["--state", tmp_path / "state", "--annotate", tmp_path / folder]
        trapline("run", card / "a.mp4", "--bundle", toy_bundle, *state)
        with Image.open(tmp_path / folder / "frames/a.mp4.000010.jpg") as drawn:
            assert np.asarray(drawn)[..., 0].max() > 200


def test_real_trail_camera_clips_are_read_to_their_end(data, run):
    summary = run(data / "videos", detection__confidence=1.0)  # the toy sees animals everywhere
    assert (summary.frames, summary.failures) == (11, [])
    assert {len(video["frames_processed"]) for video in summary.images.values()} == {15, 55, 60, 61}
