"""Camera, broker and station, each killed at random, on Mosquitto's lossy defaults."""

import csv
import random
import time
from contextlib import closing

import pytest

from support.brokers import eventually
from support.camera import Camera
from support.command import trapline
from support.events import fill
from support.toys import paint_visits
from trapline_edge.telemetry.journal import Journal
from trapline_edge.telemetry.messages import event_id


@pytest.mark.parametrize("kills", [12, pytest.param(100, marks=pytest.mark.endurance)])
def test_the_station_ends_with_exactly_what_the_journals_hold(
    stopped_base, broker, tmp_path, toy_bundle, kills
):
    base, rng, visits = stopped_base, random.Random(kills), 0
    serve = ["--broker", broker.url, *(["--workers", "2"] if base.database else [])]
    cameras = [Camera(tmp_path, toy_bundle, tmp_path / name, broker.url, name) for name in "ab"]
    # One sends each event alone, so that its backlog overflows the broker's queue of 1,000.
    cameras[0].settings["broker.payload"] = "json"
    for camera in cameras:
        with closing(Journal(camera.state, camera.settings["device"], "")) as journal:
            fill(journal, 2500)
    base.spawn(*serve).serving().stop()
    try:
        for camera in cameras:
            camera.start()
        eventually(lambda: "Outgoing messages are being dropped" in broker.log())
        base.spawn(*serve)
        victims = [*cameras, broker, base] * (kills // 4)
        for victim in rng.sample(victims, len(victims)):
            for name in "ab":
                paint_visits(tmp_path / name, 5, first=visits)
            visits += 5
            time.sleep(rng.uniform(0.2, 1.5))
            victim.kill() if victim in cameras else victim.stop()
            victim.spawn(*serve) if victim is base else victim.start()
        base.serving()

        def is_all_stored():
            """A visit whose frames came on either side of a long pause is two events."""
            time.sleep(0.3)
            read = [camera.count("frames") for camera in cameras] == [2 * visits] * 2
            stored = {each["name"]: each["events"] for each in base.get("cameras")}
            return read and stored == {c.settings["device"]: c.count("events") for c in cameras}

        eventually(is_all_stored, 180)
        journalled = [
            event_id(camera.settings["device"], *row)
            for camera in cameras
            for row in camera.rows("SELECT epoch, sequence FROM camera, events")
        ]
    finally:
        for camera in cameras:
            camera.kill()
    trapline(
        "station", "export", *base.options, "--format", "csv", "--output", tmp_path / "all.csv"
    )
    rows = list(csv.DictReader((tmp_path / "all.csv").read_text().splitlines()))
    assert sorted(row["event_id"] for row in rows) == sorted(journalled)
    assert sum(row["species"] == "red fox" for row in rows) == len(rows) - 5000 >= 2 * visits
    assert base.get("rejects") == []
