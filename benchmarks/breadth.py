"""Times each feature on a small input and on one ten times the size.

python benchmarks/breadth.py DATA [PART ...]

Most inputs are made from real frames by repeating them, so only the times mean anything.
"""

import json
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from datetime import datetime, timedelta
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from speed import PROGRAM, measure
from trapline_deploy.provisioning import note_installed, prepare_orders
from trapline_deploy.status import depot_is_alive
from trapline_edge.bundle.names import STARTER
from trapline_edge.config import load_settings
from trapline_edge.job import run_folder

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.brokers import Mosquitto, eventually
from support.coats import as_jpeg, photo
from support.fleets import LocalFleet
from support.stations import Base

Timings = Iterator[tuple[str, float]]
"""What was done, with its small size, and the seconds that it took."""

_DAYS = ("2026-05-01", "2026-05-02")


def command(*arguments: object) -> float:
    return measure([PROGRAM, *map(str, arguments)]).wall


def call(work: Callable[[], object], rounds: int = 1) -> float:
    def once() -> float:
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    return statistics.median(once() for _ in range(rounds))


def camera(data: Path, work: Path, times: int) -> Timings:
    herons = sorted(each for each in (data / "sd-cards/heron").iterdir())
    frames = [cv2.resize(np.asarray(cv2.imread(str(each))), (1280, 720)) for each in herons]
    writer = cv2.VideoWriter(
        str(clip := work / "clip.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 25, (1280, 720)
    )
    for number in range(150 * times):
        writer.write(frames[number // 25 % len(frames)])
    writer.release()
    yield "`run`, 6 s of 720p video", command("run", clip, "--output", work / "clip.json")
    yield "`track`, the same", command("track", clip, "--output", work / "tracks.txt")
    cv2.imwrite(
        str(survey := work / "survey.jpg"),
        np.tile(frames[0], (2 * min(times, 2), 2 * max(1, times // 2), 1)),
    )
    yield "`run --tile 512`, 3.7 megapixels", command("run", survey, "--tile", 512)
    for number in range(times):
        shutil.copytree(data / "sd-cards", work / f"card/{number}")
    state = "--state", work / "state"
    yield "`run`, 52 frames", command("run", work / "card", *state)
    yield "`run`, resuming them", command("run", work / "card", *state, "--output", work / "a.json")
    yield "`run --annotate`", command("run", work / "card", "--annotate", work / "seen")
    yield "`run --cluster 2`", command("run", work / "card", "--cluster", 2)
    yield (
        "`run_folder`, in Python",
        call(lambda: run_folder(work / "card", load_settings(None, {}))),
    )


def workstation(data: Path, work: Path, times: int) -> Timings:
    content = json.loads((data / "missouri/labels.json").read_text())
    content["images"] = content["images"][:: 10 // times]
    kept = {each["id"] for each in content["images"]}
    content["annotations"] = [each for each in content["annotations"] if each["image_id"] in kept]
    (labels := work / "labels.json").write_text(json.dumps(content))
    (card := work / "card").mkdir()
    for each in content["images"]:
        (card / each["file_name"]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(data / "missouri" / each["file_name"], card / each["file_name"])
    dataset = labels, "--images", card
    yield "`dataset`, 95 frames", command("dataset", *dataset)
    command("run", card, "--output", results := work / "results.json")
    yield (
        "`evaluate`, with its report",
        command("evaluate", results, *dataset, "--output", work / "a.html"),
    )
    yield "`suggest`", command("suggest", card, "--output", work / "next.csv")
    yield (
        "`train wic --epochs 1`",
        command("train", "wic", *dataset, "--epochs", 1, "--output", work / "b"),
    )
    yield (
        "`export --frames`",
        command(
            "export", "--target", "cpu", "--frames", card, "--margin", 1, "--output", work / "c"
        ),
    )


def station(data: Path, work: Path, times: int) -> Timings:
    found = [{"category": "1", "conf": 0.9, "bbox": [0.2, 0.2, 0.3, 0.3]}]
    images = [
        {
            "file": f"c{n % 20}/{n}.jpg",
            "detections": found,
            "datetime": f"{moment:%Y:%m:%d %H:%M:%S}",
        }
        for n in range(5000 * times)
        if (moment := datetime(2026, 1, 1) + timedelta(minutes=4 * n))
    ]
    categories = {"1": "animal", "2": "person", "3": "vehicle"}
    content = {
        "info": {"format_version": "1.6"},
        "detection_categories": categories,
        "images": images,
    }
    (results := work / "results.json").write_text(json.dumps(content))
    where = "--data", work / "station"
    yield (
        "`station import`, 5,000 events",
        command("station", "import", results, "--by-folder", *where),
    )
    with ExitStack() as stack:
        stack.callback((broker := Mosquitto(work).start()).stop)
        stack.callback((base := Base(work / "station", None, broker)).stop)
        base.spawn("--broker", broker.url).serving()
        for number in range(20):
            base.deploy(f"c{number}", start="2025-01-01")
        for form, name in (("csv", "a.csv"), ("camtrap-dp", "a.zip"), ("megadetector", "a.json")):
            options = "--format", form, "--output", work / name
            yield f"`station export`, {form}", command("station", "export", *where, *options)
        yield "`/api/exports/csv`", _fetch(base, "/api/exports/csv", 1)
        yield from (
            (f"`{page}`", _fetch(base, page)) for page in ("/events", "/review", "/ecology")
        )
        reviews = (f"events/{each}/reviews" for each in base.ids())
        yield "a review, by the API", call(lambda: base.post(next(reviews), verdict="keep"), 9)
        uploads = [
            call(lambda n=n: _upload(base, n, 10 * times))  # type: ignore[misc]
            for n in range(30 * times)
        ]
        yield "the 30th photograph, by the API", statistics.median(uploads[-9:])
        for page in (
            "/individuals",
            "/individuals/1",
            "/pairs",
            f"/census?occasions={','.join(_DAYS)}",
        ):
            yield f"`{page.partition('?')[0]}`", _fetch(base, page)


def identity(data: Path, work: Path, times: int) -> Timings:
    (folder := work / "zebras").mkdir()
    for path in sorted((data / "zebra/images").iterdir())[:: 10 // times]:
        shutil.copy(path, folder)
    yield "`identify`, 25 crops", command("identify", folder, "--output", work / "who.csv")
    head, *rows = (data / "tables/gzgc-sightings.csv").read_text().splitlines()
    (table := work / "seen.csv").write_text(
        "\n".join([head, *islice(cycle(rows), len(rows) * times)])
    )
    days = "--occasion", "2015-03-01", "--occasion", "2015-03-02"
    yield "`census`, 6,925 sightings", command("census", table, *days)
    size = "--annotations", 1000 * times, "--individuals", 120 * times
    yield "`simulate`, 1,000 annotations", command("simulate", *size)


def fleet(data: Path, work: Path, times: int) -> Timings:
    with closing(LocalFleet(work, STARTER, [f"c{n}" for n in range(20 * times)])) as local:
        orders = prepare_orders(local.fleet, list(local.boards), None)
        for name, issued in orders.items():
            note_installed(local.fleet, name, issued.serial)
        local.start_server().inventory["settings"]["detection"]["burst_gap"] = 2
        local.save()
        eventually(lambda: depot_is_alive(local.fleet.log_book()))
        where = "--fleet", local.root
        yield "`fleet release`, 20 cameras", command("fleet", "release", *where)
        yield (
            "`fleet rollout`, to cameras that are away",
            command("fleet", "rollout", "--wait", 0, *where),
        )
        yield "`fleet status`", command("fleet", "status", *where)


def _fetch(base: Any, page: str, rounds: int = 5) -> float:
    return call(lambda: base.http.get(page, follow_redirects=True).raise_for_status(), rounds)


def _upload(base: Any, number: int, individuals: int) -> None:
    content = as_jpeg(photo(number % individuals, number), day=1 + number // individuals % 2)
    base.http.post("/api/photographs", content=content).raise_for_status()


def main() -> None:
    parts = {each.__name__: each for each in (camera, workstation, station, identity, fleet)}
    print("| | Seconds | At ten times the size |\n|---|---|---|")
    for name in sys.argv[2:] or parts:
        sizes = []
        for times in (1, 10):
            with tempfile.TemporaryDirectory() as work:
                sizes.append(dict(parts[name](Path(sys.argv[1]).resolve(), Path(work), times)))
        for title, small in sizes[0].items():
            print(f"| {title} | {small:.3g} | {sizes[1][title]:.3g} |", flush=True)


if __name__ == "__main__":
    main()
