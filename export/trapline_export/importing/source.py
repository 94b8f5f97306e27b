"""What a user asks for, and what is known of a model before it is wrapped."""

import re
from dataclasses import dataclass
from pathlib import Path

from onnx import ModelProto

from trapline_edge.errors import TraplineError
from trapline_edge.geometry import Fit, Size

Triple = tuple[float, ...]
Normalisation = tuple[Triple, Triple]
"""The mean and deviation of each channel, on a scale of 0 to 1."""

NORMALISATIONS: dict[str, Normalisation] = {
    "unit": ((0, 0, 0), (1, 1, 1)),
    "imagenet": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    "raw": ((0, 0, 0), (1 / 255,) * 3),
}
FRAME_SHAPES = (4 / 3, 10 / 7, 16 / 9, 1.0, 3 / 4)
"""Width over height of what trail cameras make, the commonest first."""


@dataclass(frozen=True)
class Request:
    model: str
    labels: str | None = None
    weights: Path | None = None
    stage: str | None = None
    size: str | None = None
    normalise: str | None = None
    threshold: float | None = None
    licence: str | None = None
    trust_pickle: bool = False

    def parsed_size(self) -> Size | None:
        if not self.size:
            return None
        if not (match := re.fullmatch(r"([1-9]\d{1,3})(?:[x×]([1-9]\d{1,3}))?", self.size.lower())):
            raise TraplineError(f"--size {self.size} is not of the form 640x480")
        return int(match[1]), int(match[2] or match[1])


@dataclass(frozen=True)
class Source:
    """A graph as its makers left it. What is None is read from the graph, or from its layout."""

    graph: ModelProto
    title: str
    authors: str | None = None
    licence: str | None = None
    labels: tuple[str, ...] | None = None
    sizes: tuple[Size, ...] | None = None
    normalisation: Normalisation | None = None
    fit: Fit | None = None
    threshold: float | None = None
