"""Loading graphs on a second core while the first is still importing the rest of the program.

ONNX Runtime takes as long over them as Python does over its imports, and needs no lock for it.
"""

import hashlib
import json
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from trapline_edge.bundle.names import MANIFEST, STARTER
from trapline_edge.config import RuntimeSettings, Settings
from trapline_edge.device.board import read_board
from trapline_edge.runtime.onnx_runtime import OnnxRunner

_started: dict[str, Future[OnnxRunner | None]] = {}
"""By each graph's hash."""


def wants_gpu(settings: RuntimeSettings) -> bool:
    return settings.use == "auto" and bool(find_spec("tensorrt") or read_board().is_jetson)


def start_loading(settings: Settings) -> None:
    if wants_gpu(settings.runtime):
        return
    folder, pool = settings.bundle or STARTER, ThreadPoolExecutor(1)
    with suppress(Exception):  # opening the bundle will say what is wrong with it
        manifest = json.loads((folder / MANIFEST).read_bytes())
        # From the last, since whoever comes for them starts at the first and loads what is left.
        for stage in filter(None, reversed((manifest["stages"] | {"traits": None}).values())):
            digest = manifest["files"][name := stage["graphs"]["cpu"]["model"]]
            _started[digest] = pool.submit(_load, folder / name, digest)
    pool.shutdown(wait=False)


def cpu_runner(model: Path, digest: str) -> OnnxRunner:
    started = _started.pop(digest, None)
    return (started and not started.cancel() and started.result()) or OnnxRunner(model)


def _load(model: Path, digest: str) -> OnnxRunner | None:
    # In one piece, since after each this thread must wait its turn with the importing one.
    return OnnxRunner(model) if hashlib.sha256(model.read_bytes()).hexdigest() == digest else None
