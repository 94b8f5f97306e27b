"""Laying a release out beside the one that runs. It needs only Python, as provisioning runs it."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from trapline_edge.device.updates.launcher import Launch, command_for, release_folder
from trapline_edge.device.updates.objects import Objects, Ref
from trapline_edge.errors import TraplineError

ORDER_FILE, CONTENTS_FILE = "order.json", "contents"
_LONGEST_STEP = 1800


def contents_of(parts: Mapping[str, Ref]) -> str:
    """Equal for two orders that would install the same."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def assemble(home: Path, serial: int, order: Ref, parts: Mapping[str, Ref]) -> None:
    """From objects that are all there, and then it is tested. Raises TraplineError or OSError."""
    objects, release = Objects(home / "objects"), release_folder(home, serial)
    files = {ORDER_FILE: order} | {f"{name}.listing": ref for name, ref in parts.items()}
    for listing in parts.values():
        files |= objects.listing(listing)
    draft = release.with_suffix(".partial")
    shutil.rmtree(draft, ignore_errors=True)
    for name, ref in files.items():
        (draft / name).parent.mkdir(parents=True, exist_ok=True)
        (draft / name).hardlink_to(objects.path(ref))
    (draft / CONTENTS_FILE).write_text(contents_of(parts))
    if wheels := {name: ref for name, ref in files.items() if name.startswith("wheels/")}:
        environment = home / "environments" / contents_of(wheels)[:16]
        _install(environment, [draft / name for name in wheels])
        (draft / "environment").symlink_to(environment)
    _run("its self-test", *command_for(draft, "doctor", "--models"))
    os.sync()
    shutil.rmtree(release, ignore_errors=True)
    draft.rename(release)


def clear_away(home: Path, launch: Launch) -> None:
    """All but the release that runs and the one before it."""
    kept = [release_folder(home, each) for each in (launch.current, launch.previous) if each]
    kept += [(each / "environment").resolve() for each in kept]
    for folder in (*home.glob("releases/*"), *home.glob("environments/*")):
        if folder not in kept:
            shutil.rmtree(folder)
    Objects(home / "objects").clear_unused()


def _install(environment: Path, wheels: list[Path]) -> None:
    """It sees the system's packages, for JetPack's TensorRT. A stock image has no ensurepip."""
    if (done := environment / "installed").exists():
        return
    options = ["--clear", "--without-pip", "--system-site-packages"]
    _run("making its environment", [sys.executable, "-m", "venv", *options, str(environment)])
    [pip] = [each for each in wheels if each.name.startswith("pip-")]
    offline = ["--isolated", "--no-index", "--no-deps", "--no-cache-dir", "--ignore-installed"]
    python, others = str(environment / "bin/python"), [str(each) for each in wheels if each != pip]
    _run("installing its libraries", [python, f"{pip}/pip", "install", *offline, *others])
    os.sync()
    done.touch()


def _run(what: str, command: list[str], environment: Mapping[str, str] | None = None) -> None:
    try:
        done = subprocess.run(
            command,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=_LONGEST_STEP,
        )
    except subprocess.TimeoutExpired:
        raise TraplineError(f"{what} took over {_LONGEST_STEP // 60} minutes") from None
    if done.returncode:
        lines = done.stdout.decode(errors="replace").strip().splitlines() or ["it said nothing"]
        cause = next((line for line in lines if line.startswith("failed")), lines[-1])
        raise TraplineError(f"{what} failed: {' '.join(cause.removeprefix('failed').split())}")


def unpack_parcel(parcel: Path, home: Path) -> None:
    """What provisioning brought, which is trusted because it came over SSH."""
    label = json.loads((parcel / "label.json").read_text())
    objects, serial, order = Objects(home / "objects"), label["serial"], Ref(*label["order"])
    for path in (parcel / "objects").iterdir():
        objects.add(path.read_bytes())
    for name in ("camera.key", "root.json"):
        (home / "identity").mkdir(0o700, exist_ok=True)
        shutil.copyfile(parcel / name, home / "identity" / name)
    assemble(home, serial, order, {name: Ref(*ref) for name, ref in label["parts"].items()})
    (launch := Launch(serial, serial=serial, order=order.digest)).write(home)
    clear_away(home, launch)


if __name__ == "__main__":
    os.umask(0o077)
    try:
        unpack_parcel(*(Path(each).resolve() for each in sys.argv[1:3]))
    except TraplineError as error:
        sys.exit(str(error))
