"""Times `trapline run` beside the fastest peer: whole processes, in turn, on the same cards."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from cards import mostly_empty, occupied_frames, write_card
from peers import sparrow, speed_baseline

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.brokers import Mosquitto

PROGRAM = Path(sys.executable).with_name("trapline")
Command = Sequence[str | Path]

# A child's peak memory starts at its parent's, so a small process stands between.
_LAUNCH = """
import os, subprocess, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)
sys.exit(bool(status))
"""
_LEAST_REPORTED = 0.85
_IDLE_SECONDS, _STARTS = 20, 15


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float


def measure(command: Command) -> Cost:
    said = subprocess.check_output([sys.executable, "-c", _LAUNCH, *command], text=True)
    return Cost(*map(float, said.split()))


def median(costs: Sequence[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def ours(card: Path, *options: str | Path) -> tuple[Cost, dict[str, list[str]]]:
    """With the categories that it reports in each file."""
    with tempfile.TemporaryDirectory() as name:
        results = Path(name, "results.json")
        cost = measure([PROGRAM, "run", card, "--output", results, "--state", name, *options])
        images = json.loads(results.read_text())["images"]
    return cost, {each["file"]: [d["category"] for d in each["detections"]] for each in images}


def race(
    title: str,
    card: Path,
    truth: Mapping[str, bool],
    peer: Command,
    rounds: int,
    *options: str | Path,
) -> None:
    mine, theirs = [], []
    for _ in range(rounds):
        cost, found = ours(card, *options)
        right = [
            [bool(found[f]) == kind for f in truth if truth[f] == kind] for kind in (True, False)
        ]
        if statistics.mean(right[0]) < _LEAST_REPORTED:  # or its speed would prove nothing
            sys.exit(f"{title}: the timed run reported only {statistics.mean(right[0]):.0%}")
        mine.append(cost)
        theirs.append(measure(peer))
    us, them = median(mine), median(theirs)
    rates = " | ".join(f"{len(truth) / each.wall:.0f}" for each in (us, them))
    checked = ", ".join(f"{statistics.mean(each):.0%}" for each in right if each)
    print(
        f"| {title} | {rates} | {them.wall / us.wall:.1f}× | {them.cpu / us.cpu:.1f}× | "
        f"{us.megabytes:.0f} MB | {them.megabytes:.0f} MB | {checked} |",
        flush=True,
    )


def time_to_first_event(frame: Path, scratch: Path) -> None:
    """Until a subscriber has it, in turn with the two imports."""
    spy = (broker := Mosquitto(scratch).start()).watch()
    imports, events, exits = [], [], []
    for number in range(_STARTS):
        imports.append(measure([sys.executable, "-c", "import cv2, onnxruntime"]).wall)
        options: Command = ["--state", scratch / f"state{number}", "--broker", broker.url]
        began = time.monotonic()
        subprocess.run([PROGRAM, "run", frame, *options], stdout=subprocess.DEVNULL, check=True)
        exits.append(time.monotonic() - began)
        heard = spy.until_stopped(number + 1).messages
        events.append([m.timestamp for m in heard if m.topic.endswith("/events")][number] - began)
    broker.stop()
    least, first, last = map(statistics.median, (imports, events, exits))
    print(
        f"\nThe first event arrives after {first:.2f} s, which is {first / least:.1f} times the "
        f"{least:.2f} s of the two imports. The process ends after {last:.2f} s."
    )


def idle(scratch: Path) -> None:
    (empty := scratch / "idle").mkdir()
    command: Command = [PROGRAM, "run", empty, "--watch", "--state", scratch / "watching"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as watcher:

        def seconds_after(wait: float) -> float:
            time.sleep(wait)
            ticks = Path(f"/proc/{watcher.pid}/stat").read_text().split()[13:15]
            return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")

        used = -seconds_after(3) + seconds_after(_IDLE_SECONDS)
        watcher.terminate()
    print(f"An idle watcher: {used / _IDLE_SECONDS:.2%} of a core.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--frames", type=int, default=500)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    data, count, rounds = arguments.data, arguments.frames, arguments.rounds
    print(
        "| Card | Frames a second | The peer's | Wall time | CPU time | Memory | The peer's "
        "| Reported, silent |\n|---|---|---|---|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as name:
        full, sparse, same = (Path(name, each) for each in ("full", "sparse", "same"))
        animals = [file for file, found in ours(data / "sd-cards")[1].items() if "1" in found]
        truth = write_card(occupied_frames(data, animals), full, count)
        race("an animal in each frame", full, truth, speed_baseline(full), rounds)
        originals = mostly_empty(data)
        whole_copies = -(-count // len(originals)) * len(originals)
        mixed = write_card(originals, sparse, whole_copies)
        title = f"{1 - statistics.mean(mixed.values()):.0%} empty"
        race(title, sparse, mixed, speed_baseline(sparse), rounds)
        subprocess.run(
            [sys.executable, Path(__file__).with_name("same_weights.py"), same], check=True
        )
        peer = sparrow(
            same / "peer", full, (416, 416), 'method = "megadet_v5a"\niou_threshold = 0.45', 3
        )
        for precision in ("int8", "fp32"):
            title = f"the same weights, ours in {precision.upper()}"
            race(title, full, truth, peer, rounds, "--bundle", same / precision)
        time_to_first_event(full / next(iter(truth)), Path(name))
        idle(Path(name))


if __name__ == "__main__":
    main()
