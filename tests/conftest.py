import gc
import json
import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import settings as hypothesis_settings

from support import toys
from support.brokers import Mosquitto
from support.camera import Camera
from support.data import DATA
from trapline_edge.config import load_settings
from trapline_edge.job import run_folder

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # a search of torch's objects for garbage would stall a test's threads for seconds


@pytest.fixture(autouse=True)
def _own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state-home"))
    # Hugging Face would follow XDG_CACHE_HOME, and download its models again for each test.
    monkeypatch.setenv(
        "HF_HOME", os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface"))
    )
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache-home"))


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip("needs the real frames: set TRAPLINE_DATA")
    return DATA


@pytest.fixture(scope="session")
def tool_cache():
    """Downloads and environments that are worth keeping between runs."""
    folder = Path(__file__).parents[1] / ".cache/tests"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@pytest.fixture(scope="session")
def toy_bundle(tmp_path_factory):
    return toys.make_bundle(tmp_path_factory.mktemp("toy") / "bundle").folder


@pytest.fixture
def card(tmp_path):
    (tmp_path / "card").mkdir()
    return tmp_path / "card"


@pytest.fixture
def run(tmp_path, toy_bundle):
    """Runs the toy bundle over a folder. `detection__gate=False` sets "detection.gate"."""

    def run(source, **overrides):
        values = {"bundle": toy_bundle, "device": "cam"} | overrides
        settings = load_settings(None, {key.replace("__", "."): v for key, v in values.items()})
        summary = run_folder(source, settings, tmp_path / "output.json")
        summary.output = json.loads((tmp_path / "output.json").read_text())
        summary.images = {image["file"]: image for image in summary.output["images"]}
        return summary

    return run


@pytest.fixture
def stopped_broker(tmp_path):
    broker = Mosquitto(tmp_path)
    yield broker
    broker.stop()


@pytest.fixture
def broker(stopped_broker):
    return stopped_broker.start()


@pytest.fixture
def camera(tmp_path, toy_bundle, card, stopped_broker):
    """A service that watches `card`, not yet started."""
    camera = Camera(tmp_path, toy_bundle, card, stopped_broker.url)
    yield camera
    camera.kill()


@pytest.fixture
def small_disk(tmp_path):
    """A real file system of 64 MB."""
    (folder := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "small", folder]).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)
