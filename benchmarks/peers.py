"""The peers, each in an environment of its own: they are never the project's dependencies.

python benchmarks/peers.py validate RESULTS.json
"""

import json
import os
import subprocess
import sys
import venv
from collections.abc import Sequence
from pathlib import Path

CACHE = Path(os.environ.get("TRAPLINE_PEERS", Path(__file__).parent.parent / ".cache/peers"))

_BASELINE = "yolov10n"
_MANIFEST = """
[model]
id = "{name}"
format = "onnx"
file = "model.onnx"
[inference]
strategy = "single"
[preprocessing]
input_size = {size}
layout = "nchw"
method = "letterbox"
normalization = "unit"
pad_value = 0.447
[postprocessing]
confidence_threshold = 0.2
{method}
[labels]
file = "labels.txt"
format = "name_index_csv"
"""
_DETECT = """
import pathlib, sys, sparrow_engine
sparrow_engine.init(device="cpu", model_dir=sys.argv[1])
files = sorted(str(path) for path in pathlib.Path(sys.argv[2]).rglob("*") if path.is_file())
assert len(sparrow_engine.detect(files, model=sys.argv[3])) == len(files)
"""
_VALIDATE = """
import sys
from megadetector.postprocessing.validate_batch_results import validate_batch_results
found = validate_batch_results(sys.argv[1])["validation_results"]
print("errors:", found["errors"], "warnings:", found["warnings"])
sys.exit(bool(found["errors"] or found["warnings"]))
"""
_BYTE_TRACK = """
import sys, numpy as np, supervision as sv
rows, tracker = np.loadtxt(sys.argv[1], delimiter=","), sv.ByteTrack()
with open(sys.argv[2], "w") as file:
    for frame in range(int(rows[:, 0].min()), int(rows[:, 0].max()) + 1):
        boxes = rows[rows[:, 0] == frame, 2:6]
        scored = np.c_[boxes[:, :2], boxes[:, :2] + boxes[:, 2:], np.full(len(boxes), 0.9)]
        for track in tracker.update_with_tensors(scored):
            print(frame, track.external_track_id, *track.tlwh, 1, sep=",", file=file)
"""
_MOT_METRICS = """
import sys, motmetrics as mm
estimate, truth = map(mm.io.loadtxt, sys.argv[1:])
events = mm.utils.compare_to_groundtruth(truth, estimate, "iou", distth=0.5)
print(mm.metrics.create().compute(events, metrics=["mota", "idf1"]).iloc[0].to_json())
"""
_TRACKING = ("motmetrics==1.4.0", "supervision==0.25.1", "numpy<2")
# What the validator imports, without the several gigabytes that the detector needs.
_VALIDATOR_NEEDS = "numpy opencv-python-headless pillow tqdm jsonpickle requests pytest"


def environment(name: str, *installs: Sequence[str]) -> Path:
    """The folder of programs of an environment, which is made on first use."""
    folder = CACHE.resolve() / name
    if not (folder / "ready").exists():
        venv.create(folder, with_pip=True)
        for packages in installs:
            subprocess.run([folder / "bin/pip", "install", "--quiet", *packages], check=True)
        (folder / "ready").touch()
    return folder / "bin"


def speed_baseline(card: Path) -> list[str | Path]:
    """The command for sparrow-engine running YOLOv10-n at 640. Untrained weights time the same."""
    model = CACHE.resolve() / "models" / _BASELINE
    if not (model / "model.onnx").exists():
        model.mkdir(parents=True, exist_ok=True)
        yolo = (
            environment("ultralytics", ["ultralytics", "onnx", "onnxslim", "onnxruntime"]) / "yolo"
        )
        export = [f"model={_BASELINE}.yaml", "format=onnx", "imgsz=640", "end2end=True", "opset=17"]
        offline = os.environ | {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false"}
        subprocess.run([yolo, "export", *export], cwd=model, env=offline, check=True)
        (model / f"{_BASELINE}.onnx").rename(model / "model.onnx")
    return sparrow(model, card, (640, 640), 'method = "yolo_e2e"', classes=80)


def sparrow(
    model: Path, card: Path, size: tuple[int, int], method: str, classes: int
) -> list[str | Path]:
    """The command for sparrow-engine running the model.onnx in that folder."""
    manifest = _MANIFEST.format(name=model.name, size=list(size), method=method)
    (model / "manifest.toml").write_text(manifest)
    (model / "labels.txt").write_text("".join(f"class{n},{n}\n" for n in range(classes)))
    python = environment("sparrow", ["sparrow-engine"]) / "python"
    return [python, "-c", _DETECT, model.parent, card, model.name]


def byte_track(detections: Path, output: Path) -> None:
    """As supervision has it, with its defaults and its own filtered boxes."""
    python = environment("tracking", _TRACKING) / "python"
    subprocess.run([python, "-c", _BYTE_TRACK, detections, output], check=True)


def mot_metrics(estimate: Path, truth: Path) -> dict[str, float]:
    python = environment("tracking", _TRACKING) / "python"
    return dict(json.loads(subprocess.check_output([python, "-c", _MOT_METRICS, estimate, truth])))


def validate(results: Path) -> int:
    python = (
        environment("validator", _VALIDATOR_NEEDS.split(), ["--no-deps", "megadetector"]) / "python"
    )
    return subprocess.run([python, "-c", _VALIDATE, results]).returncode


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] != "validate":
        sys.exit(__doc__)
    sys.exit(validate(Path(sys.argv[2])))
