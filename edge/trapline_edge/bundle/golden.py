"""The self-test: a stage must give the outputs that it gave on the workstation."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from trapline_edge.bundle.names import BOXES, INPUT, SCORES
from trapline_edge.runtime.runner import Runner, RunnerError
from trapline_edge.values import Floats, Pixels

# Wide enough for another processor's rounding in eight bits; a broken engine is far outside.
_SCORE_TOLERANCE = 0.1
_BOX_TOLERANCE = 0.04
_BOXES_CHECKED = 5
_SURE = 0.8


def write_golden(path: Path, images: Pixels, outputs: Mapping[str, Floats]) -> None:
    np.savez_compressed(path, **{INPUT: images}, **outputs)  # type: ignore[arg-type]


def check_golden(runner: Runner, path: Path) -> Mapping[str, Floats]:
    """The runner's outputs for the golden input, once they have passed."""
    try:
        with np.load(path, allow_pickle=False) as golden:
            images = golden[INPUT]
            expected = {name: golden[name] for name in golden.files if name != INPUT}
    except Exception as error:  # NumPy passes on whatever zipfile and zlib raise
        raise RunnerError(f"{path.name} cannot be read: {error}") from error
    actual = runner.run(images)
    for name, wanted in expected.items():
        got = actual.get(name)
        if got is None or got.ndim != wanted.ndim or got.shape[-1] != wanted.shape[-1]:
            raise RunnerError(f"the self-test expects an output {name!r} of shape {wanted.shape}")
        if not np.isfinite(got).all():
            raise RunnerError(f"the self-test's {name} are not finite")
    if BOXES in expected:
        _check_detections(expected, actual, max(images.shape[1:3]))
    else:
        _check_close(SCORES, np.abs(actual[SCORES] - expected[SCORES]).max(), _SCORE_TOLERANCE)
    return actual


def _check_detections(
    expected: Mapping[str, Floats], actual: Mapping[str, Floats], side: int
) -> None:
    """The surest boxes of each must be among the other's, in any order: some graphs sort them."""
    for first, second in ((expected, actual), (actual, expected)):
        confidence = first[SCORES][0].max(axis=1)
        for index in np.argsort(-confidence)[:_BOXES_CHECKED]:
            if confidence[index] < _SURE * confidence.max():
                break
            drift = np.abs(second[BOXES][0] - first[BOXES][0, index]).max(axis=1) / side
            _check_close(BOXES, drift.min(initial=1), _BOX_TOLERANCE)
            twins = second[SCORES][0, drift <= _BOX_TOLERANCE]
            error = np.abs(twins - first[SCORES][0, index]).max(axis=1).min()
            _check_close(SCORES, error, _SCORE_TOLERANCE)


def _check_close(name: str, error: float, tolerance: float) -> None:
    if error > tolerance:
        raise RunnerError(f"the self-test's {name} are off by {error:.2f} (limit {tolerance})")
