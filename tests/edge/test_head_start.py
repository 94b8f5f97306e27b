import shutil

import pytest

from trapline_edge.bundle.folder import BundleError, open_bundle
from trapline_edge.config import RuntimeSettings
from trapline_edge.runtime import head_start, loading


def test_the_graphs_that_were_loaded_ahead_are_used(toy_bundle, monkeypatch):
    head_start.start_loading(toy_bundle, "cpu")
    ahead = {each.result()[0] for each in head_start._started.values()}
    monkeypatch.setattr(loading, "OnnxRunner", None)
    runners = loading.Runners(open_bundle(toy_bundle), RuntimeSettings(use="cpu"))
    assert set(runners.by_stage.values()) == ahead
    assert len(ahead) == 3


def test_a_hash_that_was_taken_ahead_serves_once(toy_bundle, tmp_path):
    folder = shutil.copytree(toy_bundle, tmp_path / "bundle")
    head_start.start_loading(folder, "cpu")
    loading.Runners(open_bundle(folder), RuntimeSettings(use="cpu"))
    next(folder.glob("wic.*.onnx")).write_bytes(b"rot")
    with pytest.raises(BundleError, match="is damaged"):
        open_bundle(folder)
