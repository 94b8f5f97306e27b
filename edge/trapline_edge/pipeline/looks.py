"""What the stages say of one frame, before its burst is judged."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from trapline_edge.pipeline.view import View
from trapline_edge.values import Detection, Floats, Frame

WEAKEST = 0.04
"""As a share of the cut: the faintest box that the burst's evidence could lift over it."""
_LEAST_FIRM = 0.27


def firm_cut(cut: float) -> float:
    """From here a box adds to the count, on the localizer's own word."""
    return min(max(2 * cut, _LEAST_FIRM), (1 + cut) / 2)


@dataclass(frozen=True)
class Candidate:
    """A detection as one frame shows it, before its track has voted."""

    detection: Detection
    beliefs: Floats | None = None
    """The labeler's scores, for an animal that passes the cut on its own."""
    weak: bool = False
    """Whether it is believed on other frames' evidence more than on its own."""


@dataclass(frozen=True)
class Look:
    """All that is kept of a frame once its pixels are gone."""

    frame: Frame
    view: View
    gated: float | None = None
    """Its score as a share of the gate's threshold, if the gate held it back."""
    candidates: tuple[Candidate, ...] = ()
    """Surest first, down to well under the cut."""
    occupied: bool = False
    """By this frame alone."""
    person: float = 1.0
    """The best score for a person anywhere in it; 1 if the localizer did not look at it whole."""
    traits: Mapping[str, str] = field(default_factory=dict)
    wic: Mapping[str, float] = field(default_factory=dict)
    follows: bool = False
    """Whether `gated` is taken from the frame before it."""


class Precedent(NamedTuple):
    """A frame that the gate held back. If the next shows nothing new, it need not be scored."""

    frame: Frame
    view: View
    gated: float
