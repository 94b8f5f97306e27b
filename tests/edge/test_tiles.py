from importlib.resources import files

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from support import toys
from trapline_edge.bundle.names import STARTER
from trapline_edge.pipeline.stages import decode_detections
from trapline_edge.pipeline.tiles import lay_tiles, search_tiles

RACCOON = files("trapline_export") / "golden.jpg"


def blobs(pixels):
    """A localizer that boxes whatever is lit, however the tile has cut it."""
    facts = cv2.connectedComponentsWithStats(np.ascontiguousarray(pixels[..., 0]))[2][1:]
    corners = np.c_[facts[:, :2], facts[:, :2] + facts[:, 2:4]] / (pixels.shape[1::-1] * 2)
    return corners.astype(np.float32), np.tile(np.float32([0.9, 0, 0]), (len(facts), 1))


def found_in(pixels, side=128):
    found = decode_detections(*search_tiles(pixels, side, blobs), 0.5)
    return sorted(np.rint(np.multiply(d.box, pixels.shape[1::-1] * 2)).tolist() for d in found)


@given(st.integers(1, 900), st.integers(1, 900))
def test_tiles_cover_the_frame_and_stay_inside_it(width, height):
    covered = np.zeros((height, width), bool)
    for left, top, right, bottom in lay_tiles((width, height), 128):
        assert 0 <= left < right <= width
        assert 0 <= top < bottom <= height
        covered[top:bottom, left:right] = True
    assert covered.all()


@given(st.integers(0, 280), st.integers(0, 180), st.integers(4, 220), st.integers(4, 220))
def test_an_animal_of_any_size_on_any_seam_is_counted_once(x, y, width, height):
    pixels = np.zeros((400, 500, 3), np.uint8)
    pixels[y : y + height, x : x + width] = 255
    assert found_in(pixels) == [[x, y, width, height]]


def test_a_herd_across_many_seams_is_counted_in_full():
    pixels = np.zeros((400, 500, 3), np.uint8)
    herd = [[x, y, 24, 16] for x in range(3, 470, 31) for y in range(5, 380, 23)]
    for x, y, width, height in herd:
        pixels[y : y + height, x : x + width] = 255
    assert found_in(pixels) == herd


def test_the_starter_finds_small_animals_in_a_huge_frame_once_each(card, run):
    animal = Image.open(RACCOON).crop((130, 120, 490, 430)).resize((120, 104))
    frame = Image.new("RGB", (2000, 1200), (96, 110, 70))
    places = [(330, 330), (1090, 460), (1700, 900)]  # the first two lie on seams
    for place in places:
        frame.paste(animal, place)
    frame.save(card / "survey.jpg", quality=92)
    found = run(card, bundle=STARTER, detection__tile=512).images["survey.jpg"]["detections"]
    middles = sorted(
        (2000 * (x + w / 2), 1200 * (y + h / 2)) for x, y, w, h in (d["bbox"] for d in found)
    )
    assert np.array(middles) == pytest.approx(np.add(places, (60, 52)), abs=25)


def test_the_gate_decides_each_tile(card, run, tmp_path):
    pixels = np.zeros((640, 960, 3), np.uint8)
    pixels[100:116, 150:166], pixels[500:516, 800:816] = toys.FOX, toys.DIM_FOX
    Image.fromarray(pixels).save(card / "survey.png")

    def lefts(**settings):
        found = run(card, detection__tile=160, **settings).images["survey.png"]["detections"]
        return {round(each["bbox"][0], 1) for each in found}

    assert (lefts(), lefts(detection__gate=False)) == ({0.2}, {0.2, 0.8})
    gate_alone = toys.make_bundle(tmp_path / "gate", ["wic"]).folder
    [area] = run(card, detection__tile=160, bundle=gate_alone).images["survey.png"]["detections"]
    x, y, width, height = np.multiply(area["bbox"], (960, 640) * 2)
    assert x <= 150 < 166 <= x + width < 480
    assert y <= 100 < 116 <= y + height < 320
