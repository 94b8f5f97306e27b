import json
import shutil

import pytest

from support import toys
from trapline_edge.bundle.folder import BundleError, open_bundle
from trapline_edge.bundle.names import STARTER
from trapline_edge.config import RuntimeSettings
from trapline_edge.errors import TraplineError
from trapline_edge.files import digest_of
from trapline_edge.runtime.loading import Runners


def load_runners(bundle):
    return Runners(bundle, RuntimeSettings(use="cpu")).by_stage


@pytest.fixture
def copy(toy_bundle, tmp_path):
    return shutil.copytree(toy_bundle, tmp_path / "copy")


def edit(folder, change):
    manifest = json.loads((folder / "manifest.json").read_text())
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


def replace_file(folder, name, content):
    (folder / name).write_bytes(content)
    edit(folder, lambda manifest: manifest["files"].update({name: digest_of(folder / name)}))


def test_the_starter_is_whole_small_and_ready_to_train_on():
    bundle = open_bundle()
    assert set(load_runners(bundle)) == {"wic", "localizer", "labeler", "viewpoint"}
    assert sum(path.stat().st_size for path in STARTER.iterdir()) <= 40_000_000
    assert all(
        each.graphs.master and each.ranges for each in bundle.manifest.stages.present().values()
    )
    assert {path.suffix for path in STARTER.iterdir()} == {".json", ".md", ".npz", ".onnx"}


def test_the_id_follows_the_content_and_not_its_layout(copy):
    original = open_bundle(copy).id
    manifest = copy / "manifest.json"
    manifest.write_bytes(b"\xef\xbb\xbf" + manifest.read_bytes().replace(b"\n", b"\r\n"))
    assert open_bundle(copy).id == original
    manifest.write_text(manifest.read_text("utf-8-sig").replace("0.45", "0.46"))
    assert open_bundle(copy).id != original


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda m: m.update(format_version=2), "format_version is 2"),
        (lambda m: m.update(colour="red"), "unknown key 'colour'"),
        (lambda m: m.update(stages={}), "no stage"),
        (lambda m: m["files"].pop("wic.master.onnx"), "wic.master.onnx has no hash"),
        (lambda m: m["files"].update({"../secret": "00"}), "not a path inside"),
        (lambda m: m["taxa"][1].update(parent=3), "must follow its parent"),
        (lambda m: m["stages"]["labeler"].update(classes=[2, 9]), "not among the taxa"),
        (lambda m: m["stages"]["labeler"].update(classes=[2]), "2 scores for 1 classes"),
        (lambda m: m["stages"]["wic"].update(threshold=2), "stages.wic.threshold"),
    ],
)
def test_a_wrong_manifest_is_refused_by_its_cause(copy, change, cause):
    edit(copy, change)
    with pytest.raises(BundleError, match=cause):
        load_runners(open_bundle(copy))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (
            lambda folder: (folder / "wic.master.onnx").write_bytes(b"x"),
            "wic.master.onnx is damaged",
        ),
        (lambda folder: (folder / "wic.master.onnx").unlink(), "wic.master.onnx: No such file"),
        (lambda folder: (folder / "manifest.json").write_text("{"), "not valid JSON"),
        (lambda folder: (folder / "manifest.json").write_text("[]"), "format_version is None"),
        (lambda folder: replace_file(folder, "wic.master.onnx", b"x"), "cannot load the graph"),
        (lambda folder: replace_file(folder, "wic.master.golden.npz", b"x"), "cannot be read"),
    ],
)
def test_damaged_files_are_refused_by_name(copy, damage, cause):
    damage(copy)
    with pytest.raises(BundleError, match=cause):
        load_runners(open_bundle(copy))


def test_a_graph_that_gives_other_answers_fails_the_self_test(copy):
    wrong = toys.localizer()
    next(node for node in wrong.graph.node if node.op_type == "Constant").attribute[0].f = 500
    replace_file(copy, "localizer.master.onnx", wrong.SerializeToString())
    with pytest.raises(BundleError, match="localizer: the self-test's scores are off"):
        load_runners(open_bundle(copy))


def test_writing_replaces_a_bundle_but_nothing_else(copy):
    assert list(toys.make_bundle(copy, ["wic"]).manifest.stages.present()) == ["wic"]
    (copy / "notes.txt").write_text("mine")
    with pytest.raises(TraplineError, match=r"notes\.txt"):
        toys.make_bundle(copy)
    assert [path.name for path in copy.parent.iterdir()] == ["copy"]
