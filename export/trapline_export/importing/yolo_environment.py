"""YOLO checkpoints are pickles of GPL and AGPL classes, so another interpreter converts them."""

import logging
import os
import site
import subprocess
import sysconfig
import venv
from pathlib import Path

from trapline_edge.device.host import cache_home
from trapline_edge.errors import TraplineError

_log = logging.getLogger(__name__)

_SCRIPT = Path(__file__).with_name("yolo_to_onnx.py.txt")
_INSTALLS = (
    ("ultralytics", "dill", "pandas", "seaborn", "gitpython", "setuptools<81", "opencv-python"),
    ("--no-deps", "yolov5==7.0.14"),  # it pins an old huggingface-hub, and asks for cloud clients
)


def yolo_python() -> Path:
    """Made on first use. It borrows this environment's PyTorch, which is several gigabytes."""
    folder = cache_home() / f"yolo-{sysconfig.get_python_version()}"
    python, ready = folder / "bin/python", folder / "ready"
    borrowed = "\n".join(site.getsitepackages())
    if not ready.exists() or ready.read_text() != borrowed:
        _log.info("Setting up an environment for YOLO models in %s", folder)
        venv.create(folder, clear=True, with_pip=True)
        packages = sysconfig.get_path("purelib", "posix_prefix", {"base": str(folder)})
        Path(packages, "borrowed.pth").write_text(borrowed)
        for requirements in _INSTALLS:
            run(python, "-m", "pip", "install", "--quiet", *requirements)
        ready.write_text(borrowed)
    return python


def convert(checkpoint: Path, output: Path, side: int | None) -> None:
    run(yolo_python(), _SCRIPT, checkpoint.resolve(), output, side or 0)


def run(python: Path, *arguments: object) -> None:
    # Left alone, both packages install things and report home as they run.
    settings = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLOv5_AUTOINSTALL": "false"}
    settings["YOLO_CONFIG_DIR"] = settings["YOLOV5_CONFIG_DIR"] = str(python.parents[1])
    command = [str(python), *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    if done.returncode:
        cause = (done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1]
        raise TraplineError(f"the YOLO environment failed: {cause}")
