"""Times `trapline run` beside the fastest peer: whole processes, in turn, on one card."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

from peers import speed_baseline


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float


def make_card(source: Path, card: Path, count: int) -> None:
    """Copies of the source tree, each file with a JPEG comment that makes its bytes its own."""
    originals = sorted(path for path in source.rglob("*") if path.suffix.lower() == ".jpg")
    for number, path in enumerate(islice(cycle(originals), count)):
        copy = card / f"copy{number // len(originals):03}" / path.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        data = path.read_bytes()
        after_header = 4 + int.from_bytes(data[4:6], "big")
        comment = b"\xff\xfe\x00\x0a" + f"{number:08}".encode()
        copy.write_bytes(data[:after_header] + comment + data[after_header:])


def measure(command: Sequence[str | Path]) -> Cost:
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed")
    wall = time.perf_counter() - began
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def occupied_frames(results: Path, count: int) -> int:
    """A fast run that found nothing would prove nothing."""
    images = json.loads(results.read_text())["images"]
    occupied = sum(bool(image["detections"]) for image in images)
    if len(images) != count or any("failure" in image for image in images) or not occupied:
        sys.exit("the timed run did not read every frame, or found nothing")
    return occupied


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a folder of full-size JPEG frames")
    parser.add_argument("--frames", type=int, default=500)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    count = arguments.frames

    costs: dict[str, list[Cost]] = {"Trapline": [], "sparrow-engine": []}
    with tempfile.TemporaryDirectory() as name:
        card, results = Path(name, "card"), Path(name, "results.json")
        make_card(arguments.source, card, count)
        peer = speed_baseline(card)
        ours = [Path(sys.executable).with_name("trapline"), "run", card, "--output", results]
        for turn in range(arguments.rounds):
            costs["Trapline"].append(measure([*map(str, ours), "--state", f"{name}/state{turn}"]))
            occupied = occupied_frames(results, count)
            costs["sparrow-engine"].append(measure(peer))

    print(f"{count} frames, {occupied} reported; medians of {arguments.rounds} rounds\n")
    print("| | Frames a second | Frames a CPU-second | Peak memory |\n|---|---|---|---|")
    medians = [Cost(*map(statistics.median, zip(*runs, strict=True))) for runs in costs.values()]
    for title, (wall, cpu, megabytes) in zip(costs, medians, strict=True):
        print(f"| {title} | {count / wall:.1f} | {count / cpu:.1f} | {megabytes:.0f} MB |")
    us, them = medians
    print(f"| Ratio | {them.wall / us.wall:.1f}× | {them.cpu / us.cpu:.1f}× | |")


if __name__ == "__main__":
    main()
