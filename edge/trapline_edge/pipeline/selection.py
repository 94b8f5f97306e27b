"""Which view of each animal is the best to identify it by."""

import math
from collections.abc import Sequence

from trapline_edge.bundle.manifest import Stages
from trapline_edge.errors import TraplineError
from trapline_edge.geometry import intersections, to_corners
from trapline_edge.values import Detection, Finding, Frame, Kind
from trapline_edge.viewpoints import side_of

MOST_TRACKS = 32
_EDGE = 0.005
_FEWEST_PIXELS = 96
"""Along its box: any fewer, and no marks can be made out."""


def check_can_select(stages: Stages, sending: str) -> None:
    if sending != "off" and not (stages.census or stages.viewpoint):
        raise TraplineError("pictures.census needs a bundle with a census or a viewpoint stage")
    if sending == "embeddings" and not stages.embedder:
        raise TraplineError('pictures.census = "embeddings" needs a bundle with an embedder stage')


def best_views(burst: Sequence[tuple[Frame, Finding]]) -> list[tuple[Frame, Detection]]:
    """One for each track that has any that is fit, the best first."""
    views = [
        (merit, frame, each)
        for frame, finding in burst
        for each in finding.detections
        if (merit := _merit(each, frame, finding))
    ]
    best: dict[int | None, tuple[Frame, Detection]] = {}
    for _, frame, each in sorted(views, key=lambda view: -view[0]):
        best.setdefault(each.track, (frame, each))
    return list(best.values())[:MOST_TRACKS]


def companions(burst: Sequence[tuple[Frame, Finding]], track: int | None) -> set[int | None]:
    """The tracks that share a frame with it."""
    frames = ({each.track for each in finding.detections} for _, finding in burst)
    return set().union(*(tracks for tracks in frames if track in tracks)) - {track}


def _merit(animal: Detection, frame: Frame, finding: Finding) -> float:
    box, anatomy = animal.box, animal.anatomy
    length = max(box.width * frame.size[0], box.height * frame.size[1])
    if animal.kind is not Kind.ANIMAL or length < _FEWEST_PIXELS:
        return 0
    size = math.sqrt(box.width * box.height)
    if anatomy and anatomy.census_score is not None:
        # Scores crowd under 1, where size tells more than their last digit.
        return bool(anatomy.census) * anatomy.census_score * math.pow(size, 0.1)
    corners = to_corners([box])
    others = to_corners([each.box for each in finding.detections if each is not animal])
    hidden = min(1.0, float(intersections(corners, others).sum()) / size**2)
    cut_off = corners.min() < _EDGE or corners.max() > 1 - _EDGE
    seen = (1 - hidden) * (0.25 if cut_off else 1)
    return bool(side_of(animal.viewpoint)) * animal.confidence * size * seen
