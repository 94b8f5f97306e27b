"""`doctor` and `bench`. The Jetson's files are made up, since there is no board to test on."""

import json
import sys
from datetime import datetime, timezone

import pytest

from support import fake_gpu
from support.command import refusal, start, trapline
from support.toys import paint_visits
from trapline_edge.config import load_settings
from trapline_edge.device import doctor
from trapline_edge.device.bench import run_bench
from trapline_edge.runtime import head_start


@pytest.fixture
def jetson(tmp_path):
    def jetson(release="R36 (release), REVISION: 4.3"):
        rails = "sys/bus/i2c/drivers/ina3221/1-0040/hwmon/hwmon1"
        files = {
            "etc/nv_tegra_release": f"# {release}, GCID: 1, BOARD: generic, EABI: aarch64\n",
            "proc/device-tree/model": "NVIDIA Jetson Orin Nano Developer Kit\0",
            "dev/video0": "",
        }
        for channel, (label, milliamps) in enumerate([("VDD_SOC", 300), ("VDD_IN", 1400)], 1):
            files[f"{rails}/in{channel}_label"] = f"{label}\n"
            files[f"{rails}/in{channel}_input"] = "5000\n"
            files[f"{rails}/curr{channel}_input"] = f"{milliamps}\n"
        for name, content in files.items():
            (tmp_path / "root" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "root" / name).write_text(content)
        return tmp_path / "root"

    return jetson


@pytest.fixture
def settings(toy_bundle):
    return load_settings(None, {"bundle": toy_bundle})


def checks(settings, root):
    return {check.name: check for check in doctor.examine(settings, None, root)}


def test_a_sound_machine_passes(card, toy_bundle, broker):
    arguments = paint_visits(card, 1), "--bundle", toy_bundle, "--broker", broker.url, "--json"
    found = {check["name"]: check for check in json.loads(trapline("doctor", *arguments))}
    assert list(found) == [
        "board",
        "JetPack",
        "bundle",
        "runtime",
        "camera",
        "disk",
        "clock",
        "broker",
    ]
    assert found["broker"]["finding"].endswith("accepts a connection")
    assert found["camera"]["finding"].startswith("2 pictures")


def test_each_fault_has_its_remedy_and_the_rest_is_still_checked(stopped_broker, tmp_path):
    (tmp_path / "file").touch()
    faults = [
        "--bundle",
        "none",
        "--broker",
        stopped_broker.url,
        "--state",
        tmp_path / "file/state",
    ]
    process = start("doctor", "nowhere", *faults)
    lines = process.communicate()[0].splitlines()
    failed = [index for index, line in enumerate(lines) if line.startswith("failed")]
    assert process.returncode == 1
    assert [lines[index].split()[1] for index in failed] == ["bundle", "camera", "disk", "broker"]
    assert all(lines[index + 1].startswith("    ") for index in failed)


@pytest.mark.parametrize(
    ("release", "status", "jetpack"),
    [
        ("R35 (release), REVISION: 5.0", "failed", "5 "),
        ("R36 (release), REVISION: 3.0", "failed", "6.0"),
        ("R36 (release), REVISION: 4.3", "ok", "6.1 or 6.2"),
        ("R39 (release), REVISION: 2.0", "ok", "7.2"),
    ],
)
def test_jetpack_is_recognised(settings, jetson, release, status, jetpack):
    found = checks(settings, jetson(release))
    assert found["board"].finding == "NVIDIA Jetson Orin Nano Developer Kit"
    assert (found["JetPack"].status, found["JetPack"].finding[: len(jetpack)]) == (status, jetpack)


def test_a_jetson_that_cannot_see_tensorrt_is_told_why(settings, jetson, monkeypatch):
    root = jetson()
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    monkeypatch.setattr(head_start, "read_board", lambda: doctor.read_board(root))
    assert "--system-site-packages" in checks(settings, root)["runtime"].remedy


def test_a_jetson_on_the_float_master_is_told_to_export(settings, jetson, monkeypatch):
    fake_gpu.install(monkeypatch)
    assert "--target jetson" in checks(settings, jetson())["runtime"].remedy


def test_a_clock_in_the_past_fails():
    assert doctor._clock(datetime(1970, 1, 1, tzinfo=timezone.utc)).status == "failed"


def test_bench_reports_each_stage_and_invents_no_energy(toy_bundle):
    printed = trapline("bench", "--bundle", toy_bundle, "--seconds", 0.1)
    titles = [line.split()[0] for line in printed.splitlines()]
    assert titles[3:7] == ["decode", "wic", "localizer", "labeler"]
    assert "not measured" in printed.splitlines()[-1]


def test_bench_takes_energy_from_the_whole_modules_rail(card, settings, jetson):
    result = run_bench(settings, paint_visits(card, 3), 0.1, jetson())
    assert (result.idle_watts, result.watts) == (7, 7)
    assert result.joules_per_frame == pytest.approx(7 / result.frames_per_second)
    assert result.occupied == result.frames > 0


def test_bench_needs_a_picture(card, toy_bundle):
    assert "no readable picture" in refusal("bench", card, "--bundle", toy_bundle)
