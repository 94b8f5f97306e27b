"""The self-test: a stage must give the outputs that it gave on the workstation."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from trapline_edge.bundle.manifest import BOXES, INPUT, SCORES
from trapline_edge.runtime.runner import Runner, RunnerError
from trapline_edge.values import Floats, Pixels

# Wide enough for another processor's rounding in eight bits; a broken engine is far outside.
_SCORE_TOLERANCE = 0.1
_BOX_TOLERANCE = 0.04


def write_golden(path: Path, images: Pixels, outputs: Mapping[str, Floats]) -> None:
    np.savez_compressed(path, **{INPUT: images}, **outputs)  # type: ignore[arg-type]


def check_golden(runner: Runner, path: Path) -> None:
    try:
        with np.load(path, allow_pickle=False) as golden:
            images = golden[INPUT]
            expected = {name: golden[name] for name in golden.files if name != INPUT}
    except Exception as error:  # NumPy passes on whatever zipfile and zlib raise
        raise RunnerError(f"{path.name} cannot be read: {error}") from error
    actual = runner.run(images)
    for name, wanted in expected.items():
        if name not in actual or actual[name].shape != wanted.shape:
            raise RunnerError(f"the self-test expects an output {name!r} of shape {wanted.shape}")
    _check_close(SCORES, actual[SCORES] - expected[SCORES], _SCORE_TOLERANCE)
    if BOXES in expected:
        confidence = expected[SCORES].max(axis=2)
        sure = confidence >= 0.8 * confidence.max()
        drift = (actual[BOXES][sure] - expected[BOXES][sure]) / max(images.shape[1:3])
        _check_close(BOXES, drift, _BOX_TOLERANCE)


def _check_close(name: str, difference: Floats, tolerance: float) -> None:
    worst = np.abs(difference).max()
    if not worst <= tolerance:  # NaN fails too
        raise RunnerError(f"the self-test's {name} are off by {worst:.2f} (limit {tolerance})")
