"""Which result belongs to which labelled frame."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from trapline_edge.errors import TraplineError
from trapline_labels.formats.megadetector import Found, Result
from trapline_labels.frames import LabelledFrame


@dataclass(frozen=True)
class Pair:
    truth: LabelledFrame
    found: tuple[Found, ...]
    """Surest first."""

    @property
    def confidence(self) -> float:
        return self.found[0].detection.confidence if self.found else 0.0

    def reported(self, threshold: float) -> list[Found]:
        return [each for each in self.found if each.detection.confidence >= threshold]


def pair_up(
    frames: Sequence[LabelledFrame], results: Sequence[Result]
) -> tuple[list[Pair], list[LabelledFrame]]:
    """By the longest shared end of their paths. Also gives the frames whose result is a failure."""
    by_name = defaultdict(list)
    for frame in frames:
        by_name[frame.path.name].append(frame)
    best: dict[LabelledFrame, tuple[int, list[Result]]] = {}
    for result in results:
        parts = PurePosixPath(result.file).parts
        depths = [
            (_shared_end(parts, f.path.parts), f) for f in by_name[parts[-1] if parts else ""]
        ]
        deepest = max((depth for depth, _ in depths), default=0)
        if len(matches := [frame for depth, frame in depths if depth == deepest]) == 1:
            depth, rivals = best.get(matches[0], (0, []))
            if deepest >= depth:
                best[matches[0]] = deepest, [result, *(rivals if deepest == depth else [])]
    certain = [(frame, found[0]) for frame, (_, found) in best.items() if len(found) == 1]
    if not certain:
        raise TraplineError("no file of the results can be matched with one of the dataset")
    pairs = [Pair(frame, result.found) for frame, result in certain if result.found is not None]
    return pairs, [frame for frame, result in certain if result.found is None]


def _shared_end(first: Sequence[str], second: Sequence[str]) -> int:
    pairs = list(zip(first[::-1], second[::-1], strict=False))
    return next((depth for depth, (a, b) in enumerate(pairs) if a != b), len(pairs))
