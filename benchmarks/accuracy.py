"""Scores `trapline run` on the val splits, laid out as a user's folders would be.

The starter's cut was chosen on nacti-deployment, so there it is also cross-fitted: chosen again for
each quarter of the bursts, on the other three. Other options, such as --bundle, go to `run`.
"""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from trapline_edge.bundle.folder import open_bundle
from trapline_edge.taxonomy import index_by_name
from trapline_labels.audit import audit
from trapline_labels.datasets import read_dataset, reading_json
from trapline_labels.evaluation.figures import figures_of, namings
from trapline_labels.evaluation.pairing import Pair
from trapline_labels.formats.megadetector import read_results
from trapline_labels.frames import LabelledFrame
from trapline_labels.splits import with_bursts
from trapline_trainer.calibration import REPORT_RECALL, choose_cut, groups_of
from trapline_trainer.starter.recipe import NEW_CAMERA
from trapline_trainer.thresholds import cross_fit

SETS = ("missouri", "caltech-night", "caltech-mixed", "nacti-deployment")


def detect(frames: Sequence[LabelledFrame], options: Sequence[str]) -> tuple[list[Pair], float]:
    with tempfile.TemporaryDirectory() as name:
        card, output = Path(name, "card"), Path(name, "results.json")
        files = [f"{frame.camera or frame.burst}/{frame.path.name}" for frame in frames]
        for frame, file in zip(frames, files, strict=True):
            (card / file).parent.mkdir(parents=True, exist_ok=True)
            (card / file).symlink_to(frame.path)
        command = [Path(sys.executable).with_name("trapline"), "run", card, "--output", output]
        listing = ["--min-confidence", "0.002", *options]
        subprocess.run([*map(str, command), *listing], check=True, stdout=subprocess.DEVNULL)
        with reading_json(output) as content:
            results = read_results(content)
    found = {each.file: each.found or () for each in results.frames}
    pairs = [Pair(frame, found[file]) for frame, file in zip(frames, files, strict=True)]
    # Where a set has boxes, a frame with none often shows no animal.
    boxed = any(frame.boxes for frame in frames)
    usable = [p for p in pairs if p.truth.boxes or not (boxed and p.truth.annotations)]
    return usable, results.threshold


def share(value: float | None) -> str:
    return "" if value is None else f"{value:.1%}"


def cross_fitted(pairs: Sequence[Pair]) -> str:
    scores = np.array([pair.confidence for pair in pairs], np.float32)
    occupied = np.array([bool(pair.truth.annotations) for pair in pairs])
    kept = cross_fit(
        groups_of([pair.truth for pair in pairs]),
        lambda rows: choose_cut(scores[rows & occupied], REPORT_RECALL, "localizer"),
        lambda chosen: scores >= chosen,
    )
    assert kept is not None
    return f"{share(kept[occupied].mean())} | {share(1 - kept[~occupied].mean())}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    arguments, options = parser.parse_known_args()
    sets = {}
    for name in SETS:
        frames = [
            each for each in read_dataset(arguments.data / name).frames if each.split == "val"
        ]
        sets[name], cut = detect(with_bursts(audit(frames)), options)

    every = [pair for pairs in sets.values() for pair in pairs]
    print(f"At the shipped cut of {cut}:\n")
    print(
        "| Set | Frames | AP50 | Occupied reported | Empties silent | Bursts missed, false, all |"
    )
    print("|---|---|---|---|---|---|")
    for name, pairs in sets.items():
        each = figures_of(pairs, cut)
        shares = f"{share(each.reported)} | {share(each.silent)}"
        bursts = f"{each.missed_bursts}, {each.false_bursts}, {each.bursts}"
        precision = f"{each.ap50:.3f}" if each.ap50 else ""
        print(f"| {name} | {len(pairs)} | {precision} | {shares} | {bursts} |")
    print(f"| {NEW_CAMERA}, cross-fitted | | | {cross_fitted(sets[NEW_CAMERA])} | |")

    overall, manifest = figures_of(every, cut), open_bundle().manifest
    print(f"\nFrames with a person that report one: {share(overall.people_reported)}")
    print(f"Animal frames that report only animals: {share(overall.only_animals)}")
    assert manifest.stages.labeler
    index, classes = index_by_name(manifest.taxa), manifest.stages.labeler.classes
    for title, known in (("its own species", True), ("other species", False)):
        named = namings(every, cut, manifest.taxa)
        grades = Counter(
            each.grade for each in named if (index.get(each.truth) in classes) == known
        )
        print(f"Names at the shipped threshold, for {grades.total()} of {title}: {dict(grades)}")


if __name__ == "__main__":
    main()
