from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support.data import DATA
from trapline_edge.geometry import to_corners
from trapline_edge.values import Box
from trapline_export.importing.importer import import_model
from trapline_export.importing.source import Request
from trapline_station.demo.command import FRAMES


@pytest.fixture(scope="session")
def frames(tmp_path_factory):
    """Real trap frames where there are any. As PNG, so that both sides start from equal pixels."""
    real = ["mixed-makes/african_elephants.jpg", "mixed-makes/vehicle.jpg", "ena24/6039.jpg"]
    paths = (
        [DATA / "sd-cards" / name for name in real]
        if DATA.is_dir()
        else sorted(FRAMES.iterdir())[2:4]
    )
    folder = tmp_path_factory.mktemp("frames")
    for index, path in enumerate(paths):
        (folder / str(index)).mkdir()
        Image.open(path).resize((640, 480), Image.LANCZOS).save(folder / f"{index}/frame.png")
    return folder


@pytest.fixture
def imported(tmp_path):
    def imported(model, without=("wic", "localizer", "labeler", "viewpoint"), **options):
        return import_model(Request(str(model), **options), tmp_path / "imported", None, without)

    return imported


@pytest.fixture
def same_boxes(run, frames):
    """Checks a bundle's run against `source`: for each file, rows of [kind, score, *corners]."""

    def same_boxes(bundle, source, cut, tolerance=0.01):
        images = run(frames, bundle=bundle.folder, detection__confidence=cut).images
        for file, image in images.items():
            theirs = np.array(source[str(Path(frames, file))], np.float32).reshape(-1, 6)
            best = [each["conf"] for each in image["detections"][:1]]
            assert best == pytest.approx(sorted(theirs[theirs[:, 1] > cut, 1])[-1:], abs=tolerance)
            for ours in image["detections"]:
                drift = theirs[:, 2:].clip(0, 1) - to_corners([Box(*ours["bbox"])])
                near = abs(drift).max(axis=1) < tolerance / 3
                alike = (theirs[:, 0] == int(ours["category"])) & (
                    abs(theirs[:, 1] - ours["conf"]) < tolerance
                )
                assert (near & alike).any(), (file, ours)
        assert sum(len(image["detections"]) for image in images.values()) >= 2

    return same_boxes
