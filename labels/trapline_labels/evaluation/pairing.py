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
    by_ending = defaultdict(list)
    for frame in frames:
        for start in range(len(frame.path.parts)):
            by_ending[frame.path.parts[start:]].append(frame)
    best: dict[LabelledFrame, tuple[int, list[Result]]] = {}
    for result in results:
        parts = PurePosixPath(result.file).parts
        ending = next((parts[n:] for n in range(len(parts)) if parts[n:] in by_ending), ())
        if len(matches := by_ending.get(ending, [])) == 1:
            depth, rivals = best.get(matches[0], (0, []))
            if len(ending) >= depth:
                best[matches[0]] = len(ending), [result, *(rivals if len(ending) == depth else [])]
    certain = [(frame, found[0]) for frame, (_, found) in best.items() if len(found) == 1]
    if not certain:
        raise TraplineError("no file of the results can be matched with one of the dataset")
    pairs = [Pair(frame, result.found) for frame, result in certain if result.found is not None]
    return pairs, [frame for frame, result in certain if result.found is None]
