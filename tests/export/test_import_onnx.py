"""ONNX files, label lists and the catalogue, on graphs whose answers are known."""

import hashlib
import http.server
import json
import threading
import zipfile
from dataclasses import replace
from functools import partial

import numpy as np
import onnx
import pytest

from support import toys
from support.command import refusal, trapline
from trapline_edge.errors import TraplineError
from trapline_edge.taxonomy import lineage
from trapline_export.importing import catalogue, download
from trapline_export.importing.labels import read_labels, taxonomy_of

SPECIESNET = [
    "a1;mammalia;carnivora;canidae;vulpes;vulpes;red fox",
    "a2;mammalia;cetartiodactyla;cervidae;;;cervidae family",
    "a3;mammalia;carnivora;canidae;canis;latrans;coyote",
    "a4;;;;;;blank",
    "a5;mammalia;primates;hominidae;homo;sapiens;human",
]


@pytest.fixture
def save(tmp_path):
    def save(text, **weights):
        onnx.save(toys.graph(text, **weights), tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return save


@pytest.fixture
def constant(save):
    def constant(values):
        values = np.array(values, np.float32)
        head = f"g (float[1, 3, 64, 64] images) => (float{list(values.shape)} output0)"
        return save(head + " { output0 = Identity (values) }", values=values)

    return constant


@pytest.fixture
def speciesnet(save):
    """SpeciesNet's layout: NHWC in 0 to 1, giving logits. Red is a fox, and green a deer."""
    return save(
        """g (float[n, 48, 48, 3] input) => (float[n, 5] logits) {
        mean = ReduceMean <axes = [1, 2], keepdims = 0> (input)
        logits = MatMul (mean, weights) }""",
        weights=np.array([[6, 0, 0, 0, 0], [0, 30, 0, 0, 0], [0] * 5], np.float32),
    )


@pytest.fixture
def rt_detr(save):
    """MDV6-apa-rtdetr's layout: a picture and its [w, h] in; labels, boxes and scores out."""
    return save(
        """g (float[n, 3, 640, 640] images, int64[n, 2] orig_target_sizes)
        => (int64[1, 2] labels, float[1, 2, 4] boxes, float[1, 2] scores) {
        sides = Cast <to = 1> (orig_target_sizes)
        scale = Concat <axis = 1> (sides, sides)
        boxes = Mul (shares, scale)
        labels = Identity (classes)
        scores = Identity (levels) }""",
        shares=np.array([[[0.1, 0.2, 0.3, 0.6], [0.5, 0.5, 0.9, 0.8]]], np.float32),
        classes=np.array([[2, 0]]),
        levels=np.array([[0.9, 0.6]], np.float32),
    )


def found(run, frames, bundle):
    detections = run(frames, bundle=bundle.folder).images["0/frame.png"]["detections"]
    return [(each["category"], each["conf"], each["bbox"]) for each in detections]


def test_rt_detr_with_its_second_input(imported, run, frames, rt_detr):
    assert found(run, frames, imported(rt_detr, labels="animal,person,vehicle")) == [
        ("3", 0.9, [0.1, 0.2, 0.2, 0.4]),
        ("1", 0.6, [0.5, 0.5, 0.4, 0.3]),
    ]


@pytest.mark.parametrize(
    ("table", "labels"),
    [
        ([[32, 32, 32, 24, 1.0, 0.5]] + [[0, 0, 1, 1, 0.1, 0.3]] * 20, "deer,"),
        (np.transpose([[32, 32, 32, 24, 0.1, 0.5]] + [[0] * 6] * 20), "person,deer"),
        ([[16, 20, 48, 44, 0.5, 1]] + [[0] * 6] * 20, "person,deer"),
    ],
    ids=["YOLOv5", "YOLOv8", "end to end"],
)
def test_six_columns_are_told_apart(imported, run, frames, constant, table, labels, tmp_path):
    (tmp_path / "labels.txt").write_text(labels.replace(",", "\n"))
    bundle = imported(constant([table]), labels=str(tmp_path / "labels.txt"))
    assert found(run, frames, bundle) == [("1", 0.5, [0.25, 0.25, 0.5, 0.5])]


def test_speciesnet_joins_a_base_with_its_taxonomy(speciesnet, toy_bundle, card, run, tmp_path):
    (tmp_path / "labels.txt").write_text("\n".join(SPECIESNET))
    options = ["--labels", tmp_path / "labels.txt", "--base", toy_bundle, "--licence", "Apache-2.0"]
    printed = trapline("import", speciesnet, *options, "--output", tmp_path / "out")
    assert "labeler    imported/model, Apache-2.0" in printed
    toys.paint(card / "0.jpg", {(1, 1): toys.FOX, (9, 9): toys.DEER})
    assert run(card, bundle=tmp_path / "out").subjects == {"red fox": 1, "cervidae family": 1}


def test_speciesnets_labels_make_a_tree():
    taxa, classes = taxonomy_of(SPECIESNET)
    assert [taxa[each].name for each in lineage(taxa, classes[0])] == [
        "red fox",
        "Canidae",
        "Mammalia",
        "animal",
    ]
    assert (taxa[classes[0]].scientific_name, taxa[classes[1]].rank) == ("Vulpes vulpes", "family")
    assert classes[3:] == (0, 0)


def test_an_imported_localizer_keeps_the_starters_labeler_but_not_its_gate(imported, rt_detr):
    bundle = imported(rt_detr, without=(), labels="animal,person,vehicle")
    assert list(bundle.manifest.stages.present()) == ["localizer", "labeler", "viewpoint"]


def test_a_classifier_that_takes_one_crop_gets_one_at_a_time(
    constant, toy_bundle, card, run, tmp_path
):
    options = ["--labels", "fox,deer", "--normalise", "unit", "--base", toy_bundle]
    trapline("import", constant([[0.1, 0.9]]), *options, "--output", tmp_path / "out")
    toys.paint(card / "0.jpg", {(1, 1): toys.FOX, (9, 9): toys.FOX})
    assert run(card, bundle=tmp_path / "out").subjects == {"deer": 1}


@pytest.mark.parametrize(
    ("values", "options", "cause"),
    [
        (np.zeros((1, 4, 5, 5)), [], "unknown output layout: output0 [1, 4, 5, 5]"),
        (np.full((1, 50, 9), 7.0), [], "unknown output layout: output0 [1, 50, 9]"),
        ([[0.5, 0.5]], ["--labels", "a,b,c"], "has 2 classes, but the label list has 3"),
        (
            [[[9, 9, 20, 20, 0.5, 2]] * 9],
            ["--labels", "a,b"],
            "at least 3 classes, but the label list has 2",
        ),
        ([[0.5, 0.5]], [], "give --labels"),
        ([[0.5, 0.5]], ["--labels", "a,b"], "give --normalise"),
        ([[0.5, 0.5]], ["--labels", "a,b", "--stage", "localizer"], "cannot be the localizer"),
        ([[0.5, 0.5]], ["--size", "99x99"], "fixed at 64x64"),
    ],
    ids=range(8),
)
def test_refusals_name_their_cause(constant, tmp_path, values, options, cause):
    assert cause in refusal("import", constant(values), *options, "--output", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_foreign_operator_is_refused_by_name(imported, save):
    model = save("g (float[1, 3, 8, 8] x) => (float[1, 2] y) { y = trt.EfficientNMS_TRT (x) }")
    with pytest.raises(TraplineError, match=r"trt\.EfficientNMS_TRT"):
        imported(model)


@pytest.mark.parametrize("content", [b"", b"<html>not found</html>"])
def test_a_file_that_is_no_model_is_refused(tmp_path, content):
    (tmp_path / "model.onnx").write_bytes(content)
    assert "not an ONNX model" in refusal(
        "import", tmp_path / "model.onnx", "--output", tmp_path / "out"
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.txt", "\ufeffred fox \r\n\r\nblaireau européen\r\n"),
        ("labels.csv", "blaireau européen,1\nred fox,0\n"),
        ("labels.csv", '"red fox";0\n"blaireau européen";1\n;\n'),
        ("labels.csv", "red\xa0fox,0.0,\nblaireau européen,1.0,\n"),
        ("labels.csv", "0,red fox\n1,blaireau européen\n"),
        ("labels.json", '{"1": "blaireau européen", "0": "red fox"}'),
    ],
)
def test_label_files_as_people_save_them(tmp_path, name, text):
    (tmp_path / name).write_text(text, "utf-8", newline="")
    assert read_labels(str(tmp_path / name)) == ("red fox", "blaireau européen")


@pytest.fixture
def makers(tmp_path, monkeypatch):
    """A web server on loopback, standing in for Zenodo and GitHub."""
    (folder := tmp_path / "www").mkdir()
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(catalogue, "ZENODO_RECORD", f"{url}/record")
        yield folder, url
        server.shutdown()


def test_a_model_is_fetched_by_name_once(imported, makers, speciesnet):
    folder, url = makers
    with zipfile.ZipFile(folder / "file", "w") as archive:
        archive.write(speciesnet, "SpeciesNet-Crop/model.onnx")
        archive.writestr("SpeciesNet-Crop/labels.txt", "\n".join(SPECIESNET))
    checksum = f"md5:{hashlib.md5((folder / 'file').read_bytes()).hexdigest()}"
    entry = {"key": "SpeciesNet-Crop.zip", "checksum": checksum, "links": {"self": f"{url}/file"}}
    (folder / "record").write_text(json.dumps({"files": [entry]}))
    assert imported("speciesnet").manifest.stages.labeler.licence == "Apache-2.0"
    (folder / "record").unlink()
    assert imported("speciesnet").manifest.stages.labeler.credits[0].authors == "Google"
    with pytest.raises(TraplineError, match="download the model yourself"):
        imported("mdv6-yolov10-c")


def test_a_download_with_the_wrong_hash_is_not_kept(makers, tmp_path):
    folder, url = makers
    (folder / "md.pt").write_bytes(b"tampered")
    with pytest.raises(TraplineError, match="does not have the hash"):
        download.fetch(replace(catalogue.CATALOGUE["mdv5a"], url=f"{url}/md.pt"))
    assert [path for path in (tmp_path / "cache-home").rglob("*") if path.is_file()] == []
