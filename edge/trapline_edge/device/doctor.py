"""Checks of everything that a camera depends on, each with its remedy."""

import os
import platform
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime, timezone
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from trapline_edge.bundle.folder import open_bundle
from trapline_edge.capture.folder import list_card
from trapline_edge.config import Settings
from trapline_edge.device.board import ROOT, Board, read_board
from trapline_edge.errors import TraplineError
from trapline_edge.reports.wording import counted
from trapline_edge.runtime.loading import Runners
from trapline_edge.telemetry.link import Link
from trapline_edge.values import RuntimeState

_WRITTEN = datetime(2027, 1, 1, tzinfo=timezone.utc)
"""No true clock reads earlier than this code's own date."""
_LOW_DISK, _FULL_DISK = 1_000_000_000, 50_000_000


@dataclass(frozen=True)
class Check:
    name: str
    status: Literal["ok", "warning", "failed"]
    finding: str
    remedy: str | None = None


def examine(settings: Settings, source: Path | None, root: Path = ROOT) -> Iterator[Check]:
    board = read_board(root)
    model = board.model or f"{platform.system()} on {platform.machine()}"
    yield Check("board", "ok", model if board.is_jetson else f"{model}, not a Jetson")
    yield _jetpack(board)
    yield from _bundle_and_runtime(settings, board)
    location = settings.source.location
    yield _camera(source or (Path(location) if location and not settings.is_live else None), root)
    yield _disk(settings.state_folder() or Path.home())
    yield _clock(datetime.now(timezone.utc))
    yield _broker(settings)


def examine_models(settings: Settings) -> Iterator[Check]:
    return _bundle_and_runtime(settings, read_board())


def _jetpack(board: Board) -> Check:
    if not board.is_jetson:
        return Check("JetPack", "ok", "not needed here")
    if not board.release:
        remedy = "In a container, mount the host's /etc/nv_tegra_release."
        return Check("JetPack", "warning", "its version cannot be read", remedy)
    finding = "{} (Jetson Linux {}.{})".format(board.jetpack, *board.release)
    if board.supported:
        return Check("JetPack", "ok", finding)
    return Check("JetPack", "failed", finding, "Flash JetPack 6.1 or later, on an Orin or Thor.")


def _bundle_and_runtime(settings: Settings, board: Board) -> Iterator[Check]:
    try:
        bundle = open_bundle(settings.bundle)
        runners = Runners(bundle, settings.runtime, retry=True)
    except TraplineError as error:
        yield Check("bundle", "failed", str(error), "Copy the bundle to this machine again.")
        return
    with closing(runners):
        stages = bundle.manifest.stages.present()
        passed = f"{bundle.manifest.name} {bundle.id} passes its self-test ({', '.join(stages)})"
        yield Check("bundle", "ok", passed)
        finding = f"{runners.describe()} (ONNX Runtime {version('onnxruntime')})"
        if runners.state is RuntimeState.FELL_BACK:
            yield Check("runtime", "warning", finding, _tensorrt_remedy(board))
        elif runners.state is RuntimeState.TENSORRT and not any(
            stage.graphs.jetson for stage in stages.values()
        ):
            remedy = "For FP16, run `trapline export --target jetson` on a workstation."
            yield Check("runtime", "warning", f"{finding}, in FP32", remedy)
        else:
            yield Check("runtime", "ok", finding)


def _tensorrt_remedy(board: Board) -> str:
    if not find_spec("tensorrt"):
        return (
            "Run `sudo apt install python3-libnvinfer`, and make the venv from the system's "
            "Python with --system-site-packages."
        )
    if not (find_spec("cuda") and find_spec("cuda.bindings")):
        major = 7 if board.jetpack.startswith("7") else 6
        return f'Run `pip install -c constraints/jetpack{major}.txt ".[jetson]"`.'
    return (
        "Check that this user is in the video and render groups, and that memory is free. If the "
        "self-test is what failed, export with --precision fp32."
    )


def _camera(source: Path | None, root: Path) -> Check:
    if source:
        remedy = "Check that the card is mounted, and that this user may read it."
        try:
            card = list_card(source)
        except (TraplineError, OSError) as error:
            return Check("camera", "failed", str(error), remedy)
        finding = f"{counted(len(card), 'picture')} in {source}"
        return (
            Check("camera", "ok", finding)
            if len(card)
            else Check("camera", "warning", finding, remedy)
        )
    devices = sorted(root.glob("dev/video*"))
    if closed := [path for path in devices if not os.access(path, os.R_OK | os.W_OK)]:
        remedy = "Run `sudo usermod -aG video $USER`, and log in again."
        return Check("camera", "warning", f"this user may not open {closed[0]}", remedy)
    found = ", ".join(path.name for path in devices) or "no video device"
    return Check("camera", "ok", f"{found}; name a SOURCE folder to check a card")


def _disk(folder: Path) -> Check:
    folder = folder.resolve()
    nearest = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        remedy = "Give --state a folder that this user owns."
        return Check("disk", "failed", f"cannot write in {nearest}", remedy)
    free = shutil.disk_usage(nearest).free
    finding = f"{free / 1e9:.2f} GB free in {nearest}"
    if free >= _LOW_DISK:
        return Check("disk", "ok", finding)
    remedy = "Free some space, or put --state on a larger disk."
    return Check("disk", "failed" if free < _FULL_DISK else "warning", finding, remedy)


def _clock(now: datetime) -> Check:
    finding = f"{now:%Y-%m-%d %H:%M} UTC"
    remedy = "Run `sudo timedatectl set-ntp true` while online, and fit the clock's backup cell."
    if now < _WRITTEN:
        return Check(
            "clock", "failed", f"{finding} is in the past, so times will be untrusted", remedy
        )
    if shutil.which("timedatectl"):
        query = ["timedatectl", "show", "--property=NTPSynchronized", "--value"]
        if subprocess.run(query, capture_output=True, text=True).stdout.strip() == "no":
            return Check("clock", "warning", f"{finding}, not synchronised", remedy)
    return Check("clock", "ok", finding)


def _broker(settings: Settings) -> Check:
    if not (url := settings.broker.url):
        return Check("broker", "ok", "none is set; give --broker to check one")
    causes: list[str] = []

    def give_up(cause: str) -> bool:
        causes.append(cause)
        return False

    try:
        Link(settings.broker, f"trapline-doctor-{os.getpid()}").run(lambda session: None, give_up)
    except TraplineError as error:
        give_up(str(error))
    if not causes:
        return Check("broker", "ok", f"{url} accepts a connection")
    if "login" in causes[0]:
        remedy = "Check username and password_file under [broker]."
    elif "certificate" in causes[0]:
        remedy = "Check the clock, and ca_file under [broker]."
    else:
        remedy = "Check the URL and network. Unless told otherwise, Mosquitto hears only loopback."
    return Check("broker", "failed", f"{url}: {causes[0]}", remedy)
