"""The starter bundle on real trap frames."""

import json
import shutil

import pytest

from support.command import images_of, start, trapline


@pytest.fixture
def starter(run):
    return lambda source, **settings: run(source, bundle=None, **settings)


def test_sd_cards_arrive_over_mqtt_as_they_are_reported(data, broker, tmp_path):
    spy, listener = broker.watch(), start("listen", "--broker", broker.url)
    listener.stderr.readline()
    output = tmp_path / "out.json"
    trapline("run", data / "sd-cards", "--broker", broker.url, "--output", output)
    images = images_of(output)
    reported = {image["event_id"] for image in images.values() if image["detections"]}
    events = {
        each["event_id"]: each
        for each in (json.loads(listener.stdout.readline()) for _ in reported)
    }
    listener.kill()
    assert (len(images), set(events)) == (52, reported)
    assert max(map(len, spy.until_stopped().payloads("/events"))) <= 51

    [heron] = {
        each["event_id"] for name, each in images.items() if "heron" in name and each["detections"]
    }
    assert (events[heron]["kind"], events[heron]["count"]) == ("animal", 1)
    assert events[heron]["time"] == "2021-04-11T20:43:09"
    assert images["mixed-makes/blank.jpg"]["detections"] == []
    assert images["mixed-makes/vehicle.jpg"]["detections"][0]["category"] == "3"
    assert (
        images["mixed-makes/Reconyx_HC500_firmware_3.3.0.jpg"]["datetime"] == "2015:05:07 08:08:31"
    )


def test_awkward_files_show_the_same_elephants(data, starter):
    images = starter(data / "awkward").images
    assert "cut short" in images.pop("african_elephants_truncated_file.jpg")["failure"]
    for image in images.values():
        x, y, _, height = image["detections"][0]["bbox"]
        assert (image["width"], image["height"]) == (2048, 1536)
        assert x > 0.4
        assert 0.5 < y + height / 2 < 0.6


def test_unrelated_pictures_do_as_well_as_each_alone(data, starter, card):
    for index, path in enumerate(sorted((data / "sd-cards/ena24").iterdir())):
        (card / str(index)).mkdir()
        shutil.copy(path, card / str(index))
    together, alone = starter(data / "sd-cards/ena24"), starter(card)
    assert together.events == alone.events >= 5
    assert [each["detections"] for each in together.images.values()] == [
        each["detections"] for each in alone.images.values()
    ]
