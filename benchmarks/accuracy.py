"""Scores `trapline run` on the val splits, laid out as a user's folders would be."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from trapline_edge.values import Box, Detection, Kind
from trapline_labels.coco import LabelledFrame, read_coco
from trapline_labels.scoring import ap50

BASELINE_AP50 = {"missouri": 0.771, "caltech-night": 0.778}


def detect(frames: Sequence[LabelledFrame], *options: str) -> list[list[Detection]]:
    with tempfile.TemporaryDirectory() as name:
        card, output = Path(name, "card"), Path(name, "results.json")
        files = [f"{frame.camera or frame.burst}/{frame.path.name}" for frame in frames]
        for frame, file in zip(frames, files, strict=True):
            (card / file).parent.mkdir(parents=True, exist_ok=True)
            (card / file).symlink_to(frame.path.resolve())
        program = Path(sys.executable).with_name("trapline")
        command = [program, "run", card, "--output", output]
        subprocess.run([*map(str, command), *options], check=True, stdout=subprocess.DEVNULL)
        found = {
            each["file"]: each["detections"] for each in json.loads(output.read_text())["images"]
        }
    return [
        [
            Detection(Kind(int(each["category"])), each["conf"], Box(*each["bbox"]))
            for each in found[file]
        ]
        for file in files
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    arguments, options = parser.parse_known_args()
    print("| Set | Frames | AP50 | Baseline |\n|---|---|---|---|")
    for name, baseline in BASELINE_AP50.items():
        frames = [
            each for each in read_coco(arguments.data / name / "labels.json") if each.split == "val"
        ]
        found = detect(frames, "--min-confidence", "0.01", *options)
        scored = [pair for pair in zip(frames, found, strict=True) if pair[0].fully_boxed]
        animals = [[each for each in boxes if each.kind is Kind.ANIMAL] for _, boxes in scored]
        score = ap50([frame.boxes for frame, _ in scored], animals)
        print(f"| {name} | {len(scored)} | {score:.3f} | {baseline} |")


if __name__ == "__main__":
    main()
