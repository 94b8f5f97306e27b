import io
import struct
from datetime import datetime, timedelta, timezone

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from support.toys import FOX, paint, picture
from trapline_edge.capture.folder import list_card, read_cameras
from trapline_edge.capture.metadata import capture_time
from trapline_edge.capture.picture import Picture

TAG = ExifTags.Base


def cameras(source):
    return [[frame.file for frame in frames] for _, frames, _ in read_cameras(list_card(source))]


def only_frame(path):
    [(_, [frame], [])] = read_cameras(list_card(path))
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


def test_litter_is_skipped_and_other_files_are_counted(card):
    for name in ["real.jpg", "._real.jpg", ".Trashes/1.jpg", "$RECYCLE.BIN/1.jpg", "clip.AVI"]:
        paint(card / name, {})
    assert cameras(card) == [["real.jpg"]]
    assert list_card(card).passed_over == {".avi": 1}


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
