"""Short real trainings on composed frames. Each ends in a bundle that `run` takes as it is."""

import csv
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from support.command import refusal, trapline
from support.toys import FOX, paint
from trapline_edge.bundle.folder import open_bundle
from trapline_edge.bundle.names import STARTER
from trapline_edge.errors import TraplineError
from trapline_export.exporter import export_bundle
from trapline_labels.frames import Annotation, LabelledFrame
from trapline_trainer import fitting
from trapline_trainer.lessons.wic import gate_auc
from trapline_trainer.training import Job, train


@pytest.fixture
def trained(dataset, tmp_path):
    return lambda stage, source=dataset, **job: train(Job(stage, source, tmp_path / "mine", **job))


@pytest.fixture
def frames(dataset, run):
    """What a bundle says of a fox, a deer and an empty frame, each on its own."""

    def frames(bundle):
        images = run(dataset / "camera5", bundle=bundle.folder, detection__scene=False).images
        return [images[f"{number}.jpg"] for number in (60, 61, 62)]

    return frames


def subset(dataset, tmp_path, keep):
    head, *rows = (dataset / "labels.csv").read_text().splitlines()
    (tmp_path / "some.csv").write_text("\n".join([head, *filter(keep, rows)]))
    return tmp_path / "some.csv"


def test_a_gate_with_a_score_for_each_species(trained, frames, tmp_path):
    bundle, notes = trained("wic", per_species=True, epochs=40)
    fox, deer, empty = (frame["wic"] for frame in frames(bundle))
    assert fox["fox"] > 0.5 > max(fox["deer"], empty["fox"])
    assert deer["deer"] > 0.5 > max(deer["fox"], empty["deer"])
    assert "cross-fitted on validation: keeps" in notes[0]
    assert [path.name for path in (tmp_path / "mine-training").iterdir()] == ["wic-curves.png"]
    assert bundle.manifest.stages.localizer == open_bundle().manifest.stages.localizer


def test_a_gate_that_confuses_species_is_not_yet_the_best():
    fox, deer = (LabelledFrame(Path(name), (Annotation(name),)) for name in ("fox", "deer"))
    frames, species = [fox, deer, LabelledFrame(Path("empty"), ())], ["fox", "deer", "unseen"]
    right = np.array([[0.9, 0.2, 0], [0.2, 0.9, 0], [0.1, 0.1, 0]])
    assert gate_auc(frames, species, right) == 1
    assert gate_auc(frames, species, right[[1, 0, 2]]) == pytest.approx(2 / 3)


def test_a_labeler_learns_new_names_and_exports_with_no_data(trained, run, dataset, tmp_path):
    bundle, _ = trained("labeler", epochs=30)
    said = [
        run(dataset / f"camera5/{number}.jpg", bundle=bundle.folder).subjects for number in (60, 61)
    ]
    assert said == [{"fox": 1}, {"deer": 1}]
    assert export_bundle(bundle, "jetson", tmp_path / "jetson")[1][2].precision == "fp16"


def test_a_localizer_learns_from_a_teacher_alone(trained, frames, dataset):
    bundle, notes = trained("localizer", teacher=str(STARTER), epochs=1)
    assert [len(frame["detections"]) for frame in frames(bundle)] == [1, 1, 0]
    assert "Validation is model-labelled" in " ".join(notes)


def test_dinov2_names_unlabelled_frames_for_the_labeler(trained, dataset, tmp_path):
    labelled = subset(dataset, tmp_path, lambda row: not row.startswith("camera5"))
    job = {"images": dataset, "teacher": "dinov2", "unlabelled": dataset, "epochs": 1}
    bundle, _ = trained("labeler", labelled, **job)
    assert bundle.manifest.stages.labeler.credits[-1].title.endswith(" 8 model-labelled")


@pytest.mark.parametrize(("subject", "models"), [("crop", 3), ("frame", 1)])
def test_a_trait_is_voted_on_the_camera(trained, frames, subject, models):
    bundle, _ = trained("trait", trait="Red coat", subject=subject, models=models, epochs=6)
    assert len(bundle.manifest.stages.traits["Red coat"].thresholds) == models
    answers = [
        frame["detections"][0] if subject == "crop" else frame for frame in frames(bundle)[:2]
    ]
    assert [each["traits"] for each in answers] == [{"Red coat": "present"}, {"Red coat": "absent"}]


@pytest.mark.parametrize(
    ("stage", "keep", "job", "cause"),
    [
        ("wic", lambda row: "empty" not in row, {}, "too few empty frames: 0"),
        ("wic", lambda row: "deer" not in row, {"per_species": True}, "only 'fox'"),
        ("labeler", lambda row: "deer" not in row, {}, "needs two species .* there are: fox"),
        (
            "localizer",
            lambda row: row[6] in "012" and "deer" not in row,
            {},
            "too few frames with boxes",
        ),
        ("trait", lambda row: True, {"trait": "horns"}, "no label has a field called 'horns'"),
        ("trait", lambda row: True, {}, "--trait must name"),
    ],
)
def test_a_dataset_that_cannot_teach_is_refused(
    trained, dataset, tmp_path, stage, keep, job, cause
):
    with pytest.raises(TraplineError, match=cause):
        trained(stage, subset(dataset, tmp_path, keep), images=dataset, **job)


def test_pictures_that_are_elsewhere_get_one_line(dataset, tmp_path):
    labels = subset(dataset, tmp_path, bool)
    assert "check --images" in refusal("train", "wic", labels, "--output", tmp_path / "mine")


def test_an_interrupted_run_leaves_the_old_bundle_and_resumes(
    trained, toy_bundle, tmp_path, monkeypatch
):
    old = open_bundle(shutil.copytree(toy_bundle, tmp_path / "mine")).id
    descend, steps = fitting._descend, []

    def interrupted(*arguments):
        steps.append(True)
        if len(steps) == 6:
            raise KeyboardInterrupt
        return descend(*arguments)

    monkeypatch.setattr(fitting, "_descend", interrupted)
    with pytest.raises(KeyboardInterrupt):
        trained("wic", epochs=1)
    assert open_bundle(tmp_path / "mine").id == old
    assert trained("wic", epochs=1)[0].id != old
    assert len(steps) == 11


def test_two_processes_train_one_bundle_under_torchrun(dataset, tmp_path):
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    job = [
        "-m",
        "trapline_trainer",
        "train",
        "wic",
        dataset,
        "--epochs",
        "1",
        "--output",
        tmp_path / "mine",
    ]
    done = subprocess.run(
        [sys.executable, *launch, *job], capture_output=True, text=True, timeout=300
    )
    assert done.stdout.count("Wrote bundle") == 1, done.stderr
    assert done.returncode == 0
    assert open_bundle(tmp_path / "mine").manifest.stages.wic.comparisons


def test_calibration_moves_a_threshold_and_no_weight(dataset, tmp_path):
    printed = trapline(
        "calibrate", dataset, "--stage", "wic", "--recall", 0.9, "--output", tmp_path / "mine"
    )
    before, after = open_bundle().manifest, open_bundle(tmp_path / "mine").manifest
    assert "of 48 occupied frames" in printed
    assert after.stages.wic.threshold > before.stages.wic.threshold
    assert after.files["wic.master.onnx"] == before.files["wic.master.onnx"]


def test_suggestions_are_doubtful_varied_and_safe_in_a_spreadsheet(card, toy_bundle, tmp_path):
    for number in range(6):
        paint(card / f"twin{number}.jpg", {(3, 3): (128, 0, 0)})
    paint(card / "=sum(1).jpg", {(15, 9): (110, 0, 0)})
    paint(card / "sure.jpg", {(3, 3): FOX})
    options = [card, "--bundle", toy_bundle, "--count", 2, "--output", tmp_path / "next.csv"]
    trapline("suggest", *options)
    rows = list(csv.DictReader((tmp_path / "next.csv").read_text("utf-8-sig").splitlines()))
    assert [row["file"] for row in rows] == ["twin0.jpg", "./=sum(1).jpg"]
    assert "may hold your labels" in refusal("suggest", *options)
