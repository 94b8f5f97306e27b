"""Each YOLO layout against its own package. The weights are untrained: MegaDetector's own cannot
be fetched on the test machines."""

import json
from pathlib import Path

import pytest

from support.builder import builds
from trapline_export.exporter import export_bundle
from trapline_export.importing import yolo_environment


@pytest.mark.parametrize(
    ("name", "licence"),
    [
        ("yolov5n", "GPL-3.0"),
        ("yolo11n", "AGPL-3.0"),
        ("yolov10n", "AGPL-3.0"),
        ("rtdetr-l", "AGPL-3.0"),
    ],
)
def test_it_gives_its_sources_boxes_and_builds_for_a_jetson(
    name, licence, imported, same_boxes, frames, tmp_path, tool_cache, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tool_cache))
    script = Path(__file__).with_name("make_yolo.py.txt")
    yolo_environment.run(yolo_environment.yolo_python(), script, name, frames, tmp_path)
    source = json.loads((tmp_path / "found.json").read_text())
    cut = max(sorted(row[1] for row in rows)[-30] for rows in source.values())

    bundle = imported(tmp_path / "model.pt", trust_pickle=True, threshold=cut)
    assert bundle.manifest.stages.localizer.licence.startswith(licence)
    same_boxes(bundle, source, cut)
    assert builds(export_bundle(bundle, "jetson", tmp_path / "jetson")[0], "localizer")
