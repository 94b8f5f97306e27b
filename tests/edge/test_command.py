import json
import os
import pty
import subprocess
import sys

import pytest
from PIL import Image

from support.command import PROGRAM, images_of, refusal, trapline
from support.toys import FOX, PERSON, paint, paint_visits
from trapline_edge.config import load_settings


@pytest.fixture
def small_card(card):
    paint(card / "Étang nord/IMG 1.JPG", {(2, 3): FOX, (10, 9): PERSON}, 0)
    paint(card / "Étang nord/IMG 2.JPG", {}, 1)
    (card / "[bold]bad.jpg").write_text("nothing")
    (card / "notes.txt").write_text("")
    return card


def test_the_summary_and_the_megadetector_file(small_card, toy_bundle, tmp_path):
    output = tmp_path / "new/results.json"
    printed = trapline("run", small_card, "--bundle", toy_bundle, "--output", output).splitlines()
    assert printed[0].startswith("Frames    3 in ")
    assert printed[1:6] == [
        "Empties   1",
        "Events    1 (1 person, 1 red fox)",
        "Failures  1",
        "          [bold]bad.jpg: not a picture, or its header is damaged",
        "Not read  files that are neither pictures nor videos: 1 .txt",
    ]
    assert "kB of JPEG" in printed[6]

    content, images = json.loads(output.read_text()), images_of(output)
    assert content["info"]["format_version"] == "1.6"
    assert content["detection_categories"] == {"1": "animal", "2": "person", "3": "vehicle"}
    assert images["Étang nord/IMG 2.JPG"]["detections"] == []
    assert "event_id" not in images["Étang nord/IMG 2.JPG"]
    found = {each["category"]: each for each in images["Étang nord/IMG 1.JPG"]["detections"]}
    assert found["1"]["bbox"] == [0.1, 0.2, 0.05, 0.0667]
    assert content["classification_categories"][found["1"]["classifications"][0][0]] == "red fox"
    assert "classifications" not in found["2"]


def test_annotated_frames_and_contact_sheets(card, toy_bundle, tmp_path):
    paint_visits(card, 33)
    paint(card / "empty.jpg", {})
    trapline("run", card, "--bundle", toy_bundle, "--annotate", tmp_path / "seen")
    sheets = sorted(path.name for path in (tmp_path / "seen").glob("*.jpg"))
    assert sheets == ["contact-sheet-2.jpg", "contact-sheet.jpg"]
    assert len(list((tmp_path / "seen/frames").iterdir())) == 66
    with Image.open(tmp_path / "seen/frames/IMG_0002.JPG.jpg") as drawn:
        assert not drawn.getexif()
        assert drawn.getpixel((drawn.width * 3 // 40, drawn.height * 6 // 15 - 1))[1] > 120


def test_a_terminal_gets_a_progress_bar(small_card, toy_bundle):
    ours, theirs = pty.openpty()
    command = [PROGRAM, "run", small_card, "--bundle", toy_bundle]
    subprocess.run(command, stderr=theirs, check=True, env=os.environ | {"TERM": "xterm"})
    os.close(theirs)
    assert b"3/3" in os.read(ours, 65536)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--bundle", "nowhere"], "bundle nowhere: there is no such folder"),
        (["--bundle", "card"], "manifest.json: No such file"),
        (["--config", "nowhere.toml"], "cannot read nowhere.toml: No such file"),
        (["--broker", "localhost"], "mqtt://HOST:PORT"),
        (["--broker", "mqtt://localhost:99999"], "mqtt://HOST:PORT"),
        (["--device", "north/1"], "'north/1' must be"),
        (["--min-confidence", "20"], "min_confidence"),
        (["--output", "card/notes.txt"], "must end in .json"),
        (["--output", "card/notes.txt/out.json"], "card/notes.txt"),
        (["--state", "card/notes.txt"], "cannot use the journal"),
        (["--annotate", "card/seen"], "must go outside"),
    ],
)
def test_bad_options_get_one_line(small_card, tmp_path, arguments, cause):
    assert cause in refusal("run", "card", *arguments, cwd=tmp_path)


def test_a_missing_folder_gets_one_line():
    assert refusal("run", "nowhere") == "Error: there is no folder nowhere\n"


def test_a_password_in_the_url_is_refused_and_not_repeated(card):
    assert "hunter2" not in refusal("run", card, "--broker", "mqtt://cam:hunter2@127.0.0.1")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"devise = 'a'", "unknown key 'devise'"),
        (b"[broker]\npaylaod = 'json'", "unknown key 'broker.paylaod'"),
        (b"[broker]\npayload = 'xml'", "'binary' or 'json'"),
        (b"broker = 'mqtt://localhost'", "broker"),
        (b"[detection]\nconfidence = true", "detection.confidence"),
        (b"device = ", "not valid TOML"),
        ("device = 'a'".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_bad_config_gets_one_line(card, tmp_path, content, cause):
    (tmp_path / "camera.toml").write_bytes(content)
    assert cause in refusal("run", card, "--config", tmp_path / "camera.toml")


def test_options_outrank_a_config_saved_by_notepad(tmp_path):
    text = "device = 'a'\r\nstate = 'kept'\r\n[broker]\r\nprotocol = 5\r\nca_file = 'ca.pem'\r\n"
    (tmp_path / "camera.toml").write_bytes(text.encode("utf-8-sig"))
    settings = load_settings(tmp_path / "camera.toml", {"device": "b", "broker.url": "mqtts://h"})
    assert (settings.device, settings.state) == ("b", tmp_path / "kept")
    assert (settings.broker.protocol, settings.broker.ca_file) == ("5", tmp_path / "ca.pem")


def test_a_missing_extra_is_named_in_one_line(tmp_path):
    (tmp_path / "sqlalchemy.py").write_text("raise ModuleNotFoundError(name='sqlalchemy')")
    complaint = refusal("demo", env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert 'needs sqlalchemy: in Trapline\'s folder, run pip install ".[station]"' in complaint


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", PROGRAM, "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "listen" in done.stdout
    assert imported.isdisjoint({"torch", "cv2", "numpy", "onnxruntime", "amqtt"})


def test_onnx_runtime_keeps_no_telemetry(small_card, toy_bundle, tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("ORT_")}
    (home := tmp_path / "home").mkdir()
    homes = {"HOME": str(home), "XDG_CACHE_HOME": str(home)}
    trapline("run", small_card, "--bundle", toy_bundle, env=environment | homes)
    assert list(home.iterdir()) == []
