"""Short real trainings of the heads, on drawn arrows whose geometry is known."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

from support.builder import builds
from support.command import trapline
from trapline_edge.bundle.folder import open_bundle
from trapline_edge.bundle.manifest import HEADS, HeadFacts
from trapline_edge.errors import TraplineError
from trapline_edge.values import Box
from trapline_edge.viewpoints import VIEWPOINTS
from trapline_export.exporter import export_bundle
from trapline_labels.audit import audit
from trapline_labels.datasets import read_dataset
from trapline_labels.evaluation.heads import animals_with
from trapline_labels.frames import Annotation, LabelledFrame, viewpoint_of
from trapline_labels.splits import split_by_individual
from trapline_labels.travel import with_travel_labels
from trapline_trainer.objectives.heads import cleaned_loss, head_objective, lopsided_loss
from trapline_trainer.training import Job, train

pytestmark = pytest.mark.filterwarnings("ignore:.*TensorRT-RTX:DeprecationWarning")


@pytest.fixture(scope="module")
def beasts(tmp_path_factory):
    """Each has a red head at its front, a green back, and on half of them a blue flank."""
    folder, rng = tmp_path_factory.mktemp("beasts"), np.random.default_rng(0)
    images, annotations = [], []
    for number in range(48):
        pixels = rng.integers(60, 90, (240, 320, 3), np.uint8)
        x, y, left, marked = *rng.integers(20, 120, 2).tolist(), number % 2, number % 4 < 2
        head, flank = [x + 90 * (not left), y + 20, 30, 30], [x + 40, y + 30, 40, 40]
        body = [x, y, 120, 80]
        paints = [(body, (160, 160, 160)), ([x, y, 120, 14], (0, 255, 0)), (head, (0, 0, 255))]
        for box, colour in paints + [(flank, (255, 0, 0))] * marked:
            cv2.rectangle(pixels, box, colour, -1)
        cv2.imwrite(str(folder / f"{number}.png"), pixels)
        split = "val" if number >= 36 else "train"
        images.append({"id": number, "file_name": f"{number}.png", "width": 320, "height": 240})
        images[-1] |= {"split": split, "seq_id": number}
        annotations.append(
            {"image_id": number, "category_id": 1, "bbox": body, "individual": number % 4}
            | {"viewpoint": "Left" if left else "right", "interest": marked, "census": marked}
            | {
                "turned_box": [x + 60, y + 40, 120, 80, 0],
                "parts": [{"name": "Head", "bbox": head}],
            }
            | {"segmentation": [[x, y, x + 120, y, x + 120, y + 80, x, y + 80]]}
            | ({"census_region": flank} if marked else {})
        )
    content = {"images": images, "annotations": annotations}
    (folder / "labels.json").write_text(
        json.dumps(content | {"categories": [{"id": 1, "name": "beast"}]})
    )
    return folder


@pytest.mark.parametrize(
    ("stage", "epochs", "models", "figure", "least"),
    [
        ("viewpoint", 25, 1, "exact", 0.9),
        ("census", 12, 2, "AUC", 0.95),
        ("mask", 25, 1, "mean IoU", 0.6),
        ("region", 40, 1, "mean IoU", 0.6),
        ("orientation", 1, 1, "animals", 12),
        ("aoi", 1, 1, "animals", 12),
        ("embedder", 1, 1, "animals", 12),
        ("parts", 1, 1, "true parts assigned rightly", 1),
    ],
)
def test_a_stage_trains_is_scored_and_builds_for_a_jetson(
    beasts, tmp_path, stage, epochs, models, figure, least
):
    bundle, _ = train(Job(stage, beasts, tmp_path / "mine", epochs=epochs, models=models))
    assert bundle.manifest.stages.labeler == open_bundle().manifest.stages.labeler
    options = ["--bundle", bundle.folder, "--split", "val", "--json"]
    assert json.loads(trapline("evaluate", "stages", beasts, *options))[stage][figure] >= least
    jetson, _ = export_bundle(bundle, "jetson", tmp_path / "jetson")
    assert all(
        builds(jetson, name) for name in {stage, "assigner"} & {*jetson.manifest.stages.present()}
    )


@pytest.mark.parametrize("head", ["viewpoint", "region", "orientation"])
def test_a_target_follows_its_view_through_mirrors_and_turns(beasts, head, monkeypatch):
    monkeypatch.setattr("trapline_trainer.objectives.heads.relight", lambda view, *a, **k: view)
    facts = HeadFacts(architecture="", licence="", input_sizes=((64, 64),), margin=0.08, head=head)
    animals = animals_with(read_dataset(beasts).frames, "region")
    for view, target in head_objective(facts, animals).draw(np.random.default_rng(0), 40):
        red, green, blue = (
            (np.argwhere(2 * view[..., each].astype(int) - view.sum(axis=2) > 120)[:, ::-1] + 0.5)
            / 64
            for each in range(3)
        )
        if head == "viewpoint":
            assert VIEWPOINTS[target.argmax()] == ("left" if red[:, 0].mean() < 0.5 else "right")
        elif head == "region":
            assert target == pytest.approx([*blue.min(axis=0), *1 - blue.max(axis=0)], abs=0.04)
        else:
            centre, top, right = target.reshape(3, 2)
            assert top == pytest.approx(green.mean(axis=0), abs=0.14)
            (a, b), (c, d) = top - centre, right - centre
            assert a * d - b * c > 0


def test_cutting_into_a_region_costs_four_times_as_much():
    inside, outside = (lopsided_loss(torch.tensor([x]), torch.tensor([0.2])) for x in (0.3, 0.1))
    assert float(inside / outside) == pytest.approx(4)


@pytest.mark.parametrize(("right", "pulled"), [(19, "down"), (1, "up")])
def test_a_label_is_flipped_only_by_a_network_that_is_mostly_right(right, pulled):
    logits = torch.tensor([5.0] * right + [-5.0], requires_grad=True)
    cleaned_loss(logits, torch.ones(right + 1)).backward()
    assert ("down" if logits.grad[-1] > 0 else "up") == pulled


@pytest.mark.parametrize("stage", [*(each for each in HEADS if each != "mask"), "parts"])
def test_a_missing_field_is_named(dataset, tmp_path, stage):
    field = {"aoi": "interest", "region": "census_region", "orientation": "turned_box"}
    field |= {"embedder": "individual"}
    with pytest.raises(TraplineError, match=f"has the field '{field.get(stage, stage)}'"):
        train(Job(stage, dataset, tmp_path / "mine"))


def test_bad_regions_parts_and_turns_are_reported_and_left_out(beasts, tmp_path):
    content = json.loads((beasts / "labels.json").read_text())
    spoiled = {"census_region": [400, 0, 9, 9], "turned_box": [9, 9, 0, 9, 0]}
    content["annotations"][0] |= spoiled | {"parts": [{"name": "head", "bbox": [5, 5, 0, 9]}]}
    (tmp_path / "spoiled.json").write_text(json.dumps(content))
    audited = audit(read_dataset(tmp_path / "spoiled.json", beasts).frames[:1])
    [animal] = audited.usable[0].annotations
    assert (animal.region, animal.turn, animal.parts, len(audited.bad_boxes)) == (None, None, (), 3)


def test_travel_labels_a_flank_and_never_overrules_a_person():
    def sides(*xs, said=None):
        frames = [
            LabelledFrame(
                Path(f"{n}.jpg"), (Annotation("fox", Box(x, 0.5, 0.2, 0.1), said),), burst="a"
            )
            for n, x in enumerate(xs, 9)
        ]
        return [frame.annotations[0].viewpoint for frame in with_travel_labels(frames)]

    assert sides(0.1, 0.2, 0.3) == ["right"] * 3
    assert sides(0.3, 0.4, 0.3) == ["right", None, "left"]
    assert sides(0.3, 0.31) == [None, None]
    assert sides(0.1, 0.2, said="back") == ["back", "back"]


def test_viewpoints_as_people_spell_them():
    spelled = ["frontleft", "Left_Front", "rear right", "up", "?"]
    assert list(map(viewpoint_of, spelled)) == [
        "front-left",
        "front-left",
        "back-right",
        "top",
        None,
    ]
    with pytest.raises(TraplineError, match="'sideways' is not"):
        viewpoint_of("sideways")


def test_an_embedder_is_tested_on_individuals_that_it_never_saw(beasts):
    frames = split_by_individual(audit(read_dataset(beasts).frames))
    taught, tested = (
        {each.individual for f in frames if f.split == side for each in f.annotations}
        for side in ("train", "val")
    )
    assert len(taught) == len(tested) == 2
    assert not taught & tested
