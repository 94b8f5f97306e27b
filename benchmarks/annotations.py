"""Trains and scores the stages that prepare an animal for identification, and the tracker.

python benchmarks/annotations.py DATA WORK [sides] [tiles] [tracks] [mask] [census] ...
"""

import json
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from composing import compose
from peers import byte_track, mot_metrics
from trapline_edge.bundle.folder import open_bundle
from trapline_edge.pipeline.kalman import Tracker
from trapline_edge.pipeline.stages import Wic
from trapline_edge.runtime.onnx_runtime import OnnxRunner
from trapline_edge.values import Box
from trapline_export.writer import write_bundle
from trapline_labels.datasets import read_dataset
from trapline_labels.evaluation.stages import evaluate_stages
from trapline_labels.evaluation.tracks import evaluate_tracks
from trapline_labels.formats.mot import Tracks, mot_text, read_mot
from trapline_labels.frames import LabelledFrame
from trapline_trainer.lessons.lesson import Lesson
from trapline_trainer.pictures import load
from trapline_trainer.starter.data import read_split, with_viewpoints
from trapline_trainer.starter.recipe import teach_sides

EPOCHS = {"mask": 16, "census": 10, "region": 70, "orientation": 12, "aoi": 8, "parts": 6}
LEFT_OUT = ("bobcat", "collared peccary", "dog", "mouflon", "paca", "red brocket deer")
_JITTER, _DROPPED = 0.05, 0.1


def trapline(*arguments: object) -> None:
    command = [Path(sys.executable).with_name("trapline"), *arguments]
    subprocess.run(list(map(str, command)), check=True)


def composed(data: Path, work: Path, stage: str) -> None:
    if not (zebras := work / "composed/labels.json").exists():
        compose(data, zebras.parent)
    effort = ["--epochs", EPOCHS[stage], "--models", 2 if stage == "region" else 1]
    trapline("train", stage, zebras, "--output", work / stage, *effort)
    trapline("evaluate", "stages", zebras, "--bundle", work / stage, "--split", "test")


def sides(data: Path, work: Path) -> None:
    """The starter's recipe without some species, on those species."""

    def is_left_out(frame: LabelledFrame) -> bool:
        return any(each.category in LEFT_OUT for each in frame.annotations)

    splits = [with_viewpoints(read_split(data, split), data) for split in ("train", "val")]
    training, validation = ([f for f in frames if not is_left_out(f)] for frames in splits)
    stage = teach_sides(Lesson(training, validation, work / "sides-training"))
    drafts, taxa = {"viewpoint": stage.draft({"cpu": "fp32"})}, open_bundle().manifest.taxa
    bundle = write_bundle(work / "sides", "sides", drafts, taxa, "")
    print(evaluate_stages(bundle, [f for frames in splits for f in frames if is_left_out(f)]))


def tiles(data: Path, work: Path) -> None:
    """Each half of the tiles is scored by a gate that was trained and tuned on the other."""
    frames, aucs = read_dataset(data / "aerial-tiles").frames, []
    for half in (0, 1):
        labels, output = work / f"tiles-{half}.json", work / f"tiles-{half}"
        images = [
            {
                "id": n,
                "file_name": str(each.path),
                "has_animal": bool(each.annotations),
                "seq_id": n,
            }
            for n, each in enumerate(frames[half::2])
        ]
        labels.write_text(json.dumps({"images": images}))
        trapline("train", "wic", labels, "--output", output)
        gate, held_out = open_bundle(output).manifest.stages.wic, frames[1 - half :: 2]
        assert gate
        wic = Wic(OnnxRunner(output / gate.graphs.cpu.model), gate.input_sizes)
        scores = [wic.scores(load(each.path)).max() for each in held_out]
        aucs.append(roc_auc_score([bool(each.annotations) for each in held_out], scores))
    print("AUC on the held-out halves:", np.round(aucs, 3))


def tracks(data: Path, work: Path) -> None:
    print("IDF1 of `trapline track`, of it without filling gaps, and of ByteTrack; then the")
    print("largest difference from py-motmetrics in MOTA or IDF1")
    for file in sorted((data / "tracks").glob("*.txt")):
        truth, noisy = read_mot(file, is_truth=True).tracks(), work / "detections.txt"
        noisy.write_text(mot_text(detections := _spoiled(truth)))
        trapline("track", noisy, "--output", ours := work / "ours.txt")
        byte_track(noisy, theirs := work / "theirs.txt")
        tracker = Tracker()
        live = {
            frame: dict(zip(tracker.step(list(boxes.values())), boxes.values(), strict=True))
            for frame, boxes in sorted(detections.items())
        }
        found = {each: evaluate_tracks(truth, read_mot(each).tracks()) for each in (ours, theirs)}
        gap = max(
            abs(asdict(measures)[name] - value)
            for each, measures in found.items()
            for name, value in mot_metrics(each, file).items()
        )
        idf1s = found[ours].idf1, evaluate_tracks(truth, live).idf1, found[theirs].idf1
        print(f"{file.stem:<28}", *(f"{each:.3f}" for each in idf1s), f"{gap:.1e}")


def _spoiled(truth: Tracks) -> Tracks:
    """Each edge moved at random, a tenth of the boxes dropped, and the order shuffled."""
    rng = np.random.default_rng(0)

    def jittered(box: Box) -> Box:
        left, top, right, bottom = rng.normal(0, _JITTER, 4) * (box[2:] * 2)
        return Box(box.x + left, box.y + top, box.width + right - left, box.height + bottom - top)

    return {
        frame: {
            place: jittered(list(boxes.values())[each])
            for place, each in enumerate(rng.permutation(len(boxes)))
            if rng.random() >= _DROPPED
        }
        for frame, boxes in truth.items()
    }


def main() -> None:
    others = {"sides": sides, "tiles": tiles, "tracks": tracks}
    if len(sys.argv) < 3 or not set(sys.argv[3:]) <= {*others, *EPOCHS}:
        sys.exit(__doc__)
    data, work = (Path(each).absolute() for each in sys.argv[1:3])
    work.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[3:] or [*others, *EPOCHS]:
        print(f"== {name}", flush=True)
        others[name](data, work) if name in others else composed(data, work, name)


if __name__ == "__main__":
    main()
