"""The libraries that a camera needs, as wheels, so that it needs no internet."""

import logging
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import requires
from pathlib import Path

from packaging.requirements import Requirement

from trapline_deploy.folder import Fleet
from trapline_deploy.inventory import Platform
from trapline_edge.capture.location import without_secrets
from trapline_edge.errors import TraplineError

_log = logging.getLogger(__name__)

_JETPACKS = {"jetpack6": ("3.10", 35), "jetpack7": ("3.12", 39)}
"""Their Python, and the minor version of their glibc."""
_CONSTRAINTS = Path(__file__).with_name("constraints")


def wheels_for(fleet: Fleet, platform: Platform) -> list[Path]:
    """It is fetched the first time."""
    if platform == "preinstalled":
        return []
    if not (folder := fleet.root / "kits" / platform).is_dir():
        fetch_kit(fleet, platform)
    return sorted(folder.glob("*.whl"))


def fetch_kit(fleet: Fleet, platform: Platform) -> Path:
    _log.info("Fetching the libraries for %s.", platform)
    resolving, fetching, target = ["--python", sys.executable], [], {"extra": ""}
    if platform in _JETPACKS:
        python, glibc = _JETPACKS[platform]
        resolving += [
            "--python-version",
            python,
            "--python-platform",
            f"aarch64-manylinux_2_{glibc}",
        ]
        resolving += ["--constraints", str(_CONSTRAINTS / f"{platform}.txt")]
        tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, glibc + 1))]
        fetching = ["--python-version", python, *(f"--platform={tag}_aarch64" for tag in tags)]
        target = {"extra": "jetson", "python_version": python, "platform_machine": "aarch64"}
    needed = [Requirement(each) for each in requires("trapline") or ()]
    lines = [f"{r.name}{r.specifier}" for r in needed if not r.marker or r.marker.evaluate(target)]
    (kits := fleet.root / "kits").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=kits) as scratch:
        wanted, pinned, wheels = (Path(scratch, name) for name in ("wanted", "pinned", "wheels"))
        wanted.write_text("\n".join([*lines, "pip"]))
        # uv, because pip would judge each library's own needs by this computer and not the board.
        binary = "--only-binary=:all:"
        _run("uv", "pip", "compile", binary, *resolving, str(wanted), "-o", str(pinned))
        _run(
            "pip", "download", binary, "--no-deps", *fetching, "-r", str(pinned), "-d", str(wheels)
        )
        shutil.rmtree(kits / platform, ignore_errors=True)
        return wheels.rename(kits / platform)


def _run(module: str, *arguments: str) -> None:
    done = subprocess.run(
        [sys.executable, "-m", module, *arguments], capture_output=True, text=True
    )
    if done.returncode:
        cause = without_secrets(" ".join(done.stderr.splitlines()[-3:]))
        raise TraplineError(f"cannot fetch the cameras' libraries: {cause}")
