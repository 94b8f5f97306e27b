import io
import os
import struct
from contextlib import closing
from datetime import datetime, timedelta, timezone

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from support.toys import FOX, NOON, paint, paint_visits, picture
from trapline_edge.capture.card import CardSource
from trapline_edge.capture.metadata import capture_time
from trapline_edge.capture.picture import Picture
from trapline_edge.telemetry.database import Database

TAG = ExifTags.Base


def batches(source):
    with closing(Database(None)) as database:
        return [batch for batch in CardSource(source, database).batches() if batch.frames]


def cameras(source):
    return [[frame.file for frame in batch.frames] for batch in batches(source)]


def only_frame(path):
    [[frame]] = [batch.frames for batch in batches(path)]
    return frame


def test_a_folder_is_a_camera_and_dcim_siblings_are_one(card):
    names = ["a/1.jpg", "a/deeper/1.jpg", "b/dcim/100RECNX/1.JPG", "b/dcim/101RECNX/1.Jpeg"]
    for name in names:
        paint(card / name, {})
    assert cameras(card) == [names[:1], names[1:2], names[2:]]
    assert cameras(card / "b/dcim") == [["100RECNX/1.JPG", "101RECNX/1.Jpeg"]]


def test_frames_go_by_time_and_then_by_natural_name(card):
    for name, second in [("10", None), ("9", None), ("IMG_0001", 5), ("IMG_9999", 1)]:
        paint(card / f"{name}.jpg", {}, second)
    assert cameras(card) == [["IMG_9999.jpg", "IMG_0001.jpg", "9.jpg", "10.jpg"]]


def test_litter_is_skipped_and_other_files_are_counted(card, run):
    for name in ["real.jpg", "._real.jpg", ".Trashes/1.jpg", "$RECYCLE.BIN/1.jpg", "notes.TXT"]:
        paint(card / name, {})
    assert cameras(card) == [["real.jpg"]]
    assert run(card).passed_over == {".txt": 1}


def test_linked_folders_are_read_once(card, tmp_path):
    paint(tmp_path / "elsewhere/1.jpg", {})
    (card / "linked").symlink_to(tmp_path / "elsewhere")
    (card / "loop").symlink_to(card)
    assert cameras(card) == [["linked/1.jpg"]]


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_comes_out_upright(card, orientation, suffix):
    exif = Image.Exif()
    exif[TAG.Orientation] = orientation
    picture({(2, 3): FOX}).save(path := card / f"turned.{suffix}", exif=exif)
    with path.open("rb") as file:
        expected = ImageOps.exif_transpose(Image.open(file))
    frame = only_frame(path)
    assert frame.size == expected.size
    pixels = Picture(frame).decode(frame.size)
    assert np.abs(pixels.astype(int) - np.asarray(expected)).mean() < 0.2


def test_a_jpeg_is_decoded_no_larger_than_it_must_be(card):
    frame = only_frame(paint(card / "big.jpg", {}, scale=16))
    assert Picture(frame).decode((416, 312)).shape == (480, 640, 3)
    assert Picture(frame).decode((9000, 9000)).shape == (1920, 2560, 3)


def test_sixteen_bit_pictures_keep_their_greys(card):
    Image.fromarray(np.full((8, 8), 100 << 8, np.uint16)).save(card / "deep.png")
    assert Picture(only_frame(card / "deep.png")).decode((8, 8)).mean() == 100


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({TAG.DateTimeOriginal: "2021:04:11 20:43:09"}, datetime(2021, 4, 11, 20, 43, 9)),
        ({TAG.DateTimeOriginal: "2021-4-11T20:43:09\0"}, datetime(2021, 4, 11, 20, 43, 9)),
        ({TAG.DateTimeOriginal: "0000:00:00 00:00:00"}, None),
        ({TAG.DateTimeOriginal: "2165:01:01 00:00:00"}, None),
        ({TAG.DateTimeOriginal: 7}, None),
        ({TAG.DateTime: "2021:04:11 20:43:09"}, None),
        ({TAG.DateTime: "2021:04:11 20:43:09", TAG.Make: "X"}, datetime(2021, 4, 11, 20, 43, 9)),
        (
            {TAG.DateTimeOriginal: "2021:04:11 20:43:09", TAG.OffsetTimeOriginal: "-03:30"},
            datetime(2021, 4, 11, 20, 43, 9, tzinfo=timezone(-timedelta(hours=3.5))),
        ),
        (
            {TAG.MakerNote: struct.pack("<H20x6H", 0xF101, 31, 8, 9, 5, 7, 2015)},
            datetime(2015, 5, 7, 9, 8, 31),
        ),
        (
            {TAG.MakerNote: struct.pack("<10s49x5BH", b"RECONYXUF", 31, 8, 9, 7, 5, 2015)},
            datetime(2015, 5, 7, 9, 8, 31),
        ),
        (
            {TAG.MakerNote: struct.pack("<10s52x6H", b"RECONYXH2", 31, 8, 9, 7, 5, 2015)},
            datetime(2015, 5, 7, 9, 8, 31),
        ),
        *(
            ({TAG.DateTimeOriginal: spelling}, datetime(2021, 4, 21, 20, 43))
            for spelling in [
                "2021/04/21 20:43",
                "2021: 4:21 20:43:00",
                "2021.04.21 08:43:00 PM",
                "21/04/2021 20:43:00",
                "4/21/2021 8:43:00 pm",
                "Wed Apr 21 20:43:00 2021\n",
                "20210421204300",
                b"2021:04:21 20:43:00\0",
            ]
        ),
        ({TAG.DateTimeOriginal: "04/05/2021 20:43:00"}, None),
        ({TAG.DateTimeOriginal: "    :  :     :  :  "}, None),
        ({}, None),
    ],
)
def test_a_time_is_read_and_never_invented(tags, expected):
    assert capture_time(tags) == expected


@pytest.fixture
def noisy_jpeg():
    noise = np.random.default_rng(0).integers(0, 60, (480, 640, 3), np.uint8)
    Image.fromarray(noise).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "empty"),
        (lambda data: b"<html>", "not a picture"),
        (lambda data: data[:100], "cut short"),
        (lambda data: data[:20_000], "cut short"),
        (lambda data: data[:20_000] + b"\xff\xd9", "cut short"),
        (lambda data: data[:20_000] + bytes(len(data) - 20_000), "cut short"),
        (lambda data: data.replace(b"\x08\x01\xe0\x02\x80", b"\x08\x2f\x00\x2f\x00", 1), "limit"),
        (lambda data: data.replace(b"\x08\x01\xe0\x02\x80", b"\x08\xf0\x00\xf0\x00", 1), "limit"),
    ],
)
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_bad_file_is_its_own_failure_and_never_an_empty(card, run, noisy_jpeg, damage, cause):
    (card / "bad.jpg").write_bytes(damage(noisy_jpeg))
    paint(card / "good.jpg", {(1, 1): FOX})
    result = run(card)
    assert cause in result.images["bad.jpg"]["failure"]
    assert result.images["bad.jpg"]["detections"] is None
    assert (result.events, result.empties, len(result.failures)) == (1, 0, 1)


def test_padding_that_sound_cameras_write_is_no_failure(card, run, noisy_jpeg):
    (card / "padded.jpg").write_bytes(noisy_jpeg[:-2] + bytes(40) + b"\xff\xd9" + bytes(500))
    assert run(card).images["padded.jpg"]["detections"] == []


def test_a_broken_link_is_a_failure(card, run):
    (card / "gone.jpg").symlink_to(card / "nowhere")
    assert run(card).images["gone.jpg"]["failure"] == "No such file or directory"


def test_a_pipe_with_a_pictures_name_is_a_failure(card, run):
    os.mkfifo(card / "pipe.jpg")
    assert run(card).images["pipe.jpg"]["failure"] == "not an ordinary file"


def test_a_card_as_people_bring_it_gives_the_clean_cards_answers(card, run, tmp_path):
    def answers(summary):
        events = {}
        for image in sorted(summary.images.values(), key=lambda image: image["datetime"]):
            boxes = [each["bbox"] for each in image["detections"]]
            events.setdefault(image["event_id"].split("-")[-1], []).append(boxes)
        return events, summary.subjects, summary.untrusted

    clean = answers(run(paint_visits(tmp_path / "clean", 6)))
    saves = [
        ("jpeg", {"progressive": True}, "RGB"),
        ("JPG", {}, "CMYK"),
        ("Png", {}, "RGB"),
        ("jpg", {}, "RGB"),
    ]
    for index, path in enumerate(sorted((tmp_path / "clean").iterdir())):
        number, (suffix, options, mode) = 9993 + index, saves[index % 4]
        folder = card / "Forêt nord 2/dcim" / ("999MEDIA" if number < 10_000 else "100MEDIA")
        folder.mkdir(parents=True, exist_ok=True)
        name = f"IMG_{(number - 1) % 9999 + 1:04}.{suffix}"
        with Image.open(path) as image:
            exif = image.getexif()
            exif[TAG.Orientation] = 6
            turned = image.transpose(Image.Transpose.ROTATE_90).convert(mode)
            turned.save(folder / name, exif=exif.tobytes(), quality=95, subsampling=0, **options)
        (folder / f"._{name}").write_bytes(b"\0\5\x16\7")
    assert answers(run(card)) == clean


def judged(card, *times):
    for number, time in enumerate(times):
        paint(
            card / f"IMG_{number:04}.JPG", {}, (datetime.fromisoformat(time) - NOON).total_seconds()
        )
    [batch] = batches(card)
    return [(int(frame.file[4:8]), frame.time_trusted) for frame in batch.frames]


def test_after_a_reset_the_time_is_untrusted_and_the_order_holds(card):
    good, reset = ["2026-05-01 10:00", "2026-05-02 10:00"], ["2020-01-01 00:00", "2020-01-01 09:00"]
    order = judged(card, *good, *reset, *reset, "2026-06-01 10:00")
    assert order == list(enumerate([True, True, False, False, False, False, True]))


def test_a_clock_that_was_never_set_is_untrusted_until_it_is(card):
    order = judged(card, "2023-01-01 00:01", "2023-01-09 07:00", "2026-05-01 10:00")
    assert order == [(0, False), (1, False), (2, True)]


@pytest.mark.parametrize("time", ["1970-03-04 10:00", "2000-02-03 10:00", "2099-05-01 10:00"])
def test_an_unlikely_year_is_untrusted(card, time):
    assert judged(card, time) == [(0, False)]


def test_the_end_of_summer_time_and_new_years_night_are_no_faults(card):
    times = ["2025-10-26 02:50", "2025-10-26 02:05", "2026-01-01 00:05"]
    assert all(trusted for _, trusted in judged(card, *times))


def test_shuffled_names_say_nothing_of_the_clock(card):
    days = [9, 2, 7, 1, 8, 3, 6, 4]
    order = judged(card, *(f"2026-05-0{day} 10:00" for day in days))
    assert order == [(days.index(day), True) for day in sorted(days)]


def test_the_zone_and_the_doubt_reach_the_event(card, run, broker):
    spy = broker.watch()
    paint(card / "IMG_1.JPG", {(1, 1): FOX}, 0)
    paint(card / "IMG_2.JPG", {(1, 1): FOX}, -120 * 86400)
    summary = run(card, zone="America/Chicago", broker__url=broker.url)
    events = [report.event for report in spy.until_stopped().reports()]
    assert [(event.time.isoformat(), event.time_trusted) for event in events] == [
        ("2026-05-01T12:00:00-05:00", True),
        ("2026-01-01T12:00:00-06:00", False),
    ]
    assert summary.images["IMG_2.JPG"]["time_trusted"] is False
    assert "unset or jumped for 1 event" in "".join(summary.lines())
