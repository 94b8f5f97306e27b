"""Any program's MegaDetector JSON, scored against a dataset."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from trapline_edge.capture.headers import read_frame
from trapline_edge.capture.picture import Picture, UnreadableError
from trapline_edge.errors import TraplineError
from trapline_edge.taxonomy import Taxon
from trapline_labels.datasets import Dataset, reading_json
from trapline_labels.evaluation.figures import Figures, Naming, figures_of, namings
from trapline_labels.evaluation.pairing import Pair, pair_up
from trapline_labels.formats.megadetector import read_results

_DARK, _GREY = 45, 4


@dataclass(frozen=True)
class Evaluation:
    detector: str
    dataset: str
    threshold: float
    pairs: list[Pair]
    failed: int
    unmatched: int
    """Labelled frames with no result."""
    overall: Figures
    by_light: dict[str, Figures]
    by_camera: dict[str, Figures]
    namings: list[Naming]

    def summary(self) -> dict[str, Any]:
        return {
            "detector": self.detector,
            "threshold": self.threshold,
            "failed": self.failed,
            "unmatched": self.unmatched,
            "model_labelled": sum(pair.truth.model_labelled for pair in self.pairs),
            **asdict(self.overall),
            "names": dict(Counter(each.grade for each in self.namings)),
            "by_light": {name: asdict(each) for name, each in self.by_light.items()},
            "by_camera": {name: asdict(each) for name, each in self.by_camera.items()},
        }


def evaluate(
    results_file: Path,
    dataset: Dataset,
    taxa: Sequence[Taxon],
    split: str | None = None,
    threshold: float | None = None,
) -> Evaluation:
    with reading_json(results_file) as content:
        results = read_results(content)
    wanted = [frame for frame in dataset.frames if split in (None, frame.split)]
    if not wanted:
        raise TraplineError(f"{dataset.path} has no frames in a split called {split!r}")
    # Paired over the whole dataset, so that a namesake in another split cannot take a result.
    paired, failures = pair_up(dataset.frames, results.frames)
    pairs = [pair for pair in paired if split in (None, pair.truth.split)]
    failed = sum(split in (None, frame.split) for frame in failures)
    if not pairs:
        raise TraplineError("none of those frames has a result")
    cut = results.threshold if threshold is None else threshold

    def by(group_of: Callable[[Pair], str | None]) -> dict[str, Figures]:
        groups = defaultdict(list)
        for pair in pairs:
            if name := group_of(pair):
                groups[name].append(pair)
        return {name: figures_of(members, cut) for name, members in sorted(groups.items())}

    return Evaluation(
        detector=results.detector,
        dataset=str(dataset.path),
        threshold=cut,
        pairs=pairs,
        failed=failed,
        unmatched=len(wanted) - len(pairs) - failed,
        overall=figures_of(pairs, cut),
        by_light=by(_light),
        by_camera=by(lambda pair: pair.truth.camera),
        namings=namings(pairs, cut, taxa),
    )


def _light(pair: Pair) -> str | None:
    """From the pixels, since clocks and latitudes mislead: night is infrared grey, or dark."""
    try:
        pixels = Picture(read_frame(pair.truth.path)).decode((64, 48))
    except UnreadableError:
        return None
    colour = np.median(np.ptp(pixels[::4, ::4], axis=2))
    return "night" if colour < _GREY or np.median(pixels[::4, ::4]) < _DARK else "day"
