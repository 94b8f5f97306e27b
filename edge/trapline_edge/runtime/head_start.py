"""Hashing, loading and testing a bundle on a second core, while the first imports the program.

That takes as long as Python does over its imports, and needs no lock.
"""

import json
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from trapline_edge.bundle.names import MANIFEST, STARTER
from trapline_edge.device.board import read_board
from trapline_edge.files import digest_ahead

if TYPE_CHECKING:
    from trapline_edge.runtime.runner import Runner
    from trapline_edge.values import Floats

    Tested = tuple[Runner, Mapping[str, Floats]]
    """With its outputs in the self-test."""

_started: dict[Path, "Future[Tested | None]"] = {}


def wants_gpu(use: str) -> bool:
    return use == "auto" and bool(find_spec("tensorrt") or read_board().is_jetson)


def start_loading(bundle: Path | None, use: str = "auto") -> None:
    folder, pool = bundle or STARTER, ThreadPoolExecutor(1)
    # Opening the bundle will say what is wrong with it.
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        manifest = json.loads((folder / MANIFEST).read_bytes())
        found = {name: digest_ahead(folder / name, pool) for name in manifest["files"]}
        from trapline_edge.bundle.golden import check_golden
        from trapline_edge.runtime.onnx_runtime import OnnxRunner

        def load(model: str, golden: str) -> "Tested | None":
            if any(found[name].result() != manifest["files"][name] for name in (model, golden)):
                return None
            return (runner := OnnxRunner(folder / model)), check_golden(runner, folder / golden)

        stages = {} if wants_gpu(use) else manifest["stages"] | {"traits": None}
        # From the last, since whoever comes for them starts at the first and loads what is left.
        for stage in filter(None, reversed(stages.values())):
            model, golden = (stage["graphs"]["cpu"][key] for key in ("model", "golden"))
            _started[folder / model] = pool.submit(load, model, golden)
    pool.shutdown(wait=False)


def loaded_ahead(model: Path) -> "Tested | None":
    started = _started.pop(model, None)
    return started.result() if started and not started.cancel() else None
