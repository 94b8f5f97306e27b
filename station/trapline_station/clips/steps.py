"""A clip's log. It is only added to, and where each animal stands is read from it."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field

from trapline_edge.toml_files import Strict
from trapline_edge.values import Box
from trapline_station.records.verdicts import InsideBox

Pause = Literal["lost", "two animals", "taken", "end"]


def _name(text: str) -> str:
    if not (name := " ".join(text.split())) or not name.isprintable():
        raise ValueError("an individual needs a name")
    return name


class Correction(Strict):
    """What a person says of one animal in one frame."""

    individual: Annotated[str, Field(max_length=64), AfterValidator(_name)]
    frame: Annotated[int, Field(ge=0, lt=2**31)]
    box: InsideBox | None
    """None says that it is not there."""


class Step(BaseModel):
    correction: Correction
    followed: tuple[Box, ...] = ()
    """The tracker's boxes for the frames that come next."""
    pause: Pause | None = None
    """Why it stopped, unless it reached a frame that a person had settled."""

    @property
    def reached(self) -> int:
        """The frame that needs a person next."""
        last = self.correction.frame + len(self.followed)
        return last + (self.pause not in (None, "end"))


class Trail:
    """One individual's boxes by frame."""

    def __init__(self) -> None:
        self.boxes: dict[int, Box] = {}
        self.settled: set[int] = set()
        """The frames that a person spoke for."""

    def next_settled(self, frame: int, default: int) -> int:
        return min((each for each in self.settled if each > frame), default=default)

    def take(self, step: Step) -> None:
        """All that the tracker built on the old box goes with it."""
        frame, box = step.correction.frame, step.correction.box
        until = self.next_settled(frame, 2**31)
        self.boxes = {at: each for at, each in self.boxes.items() if not frame <= at < until}
        self.boxes |= dict(enumerate((box, *step.followed), frame)) if box else {}
        self.settled.add(frame)


def trails_of(steps: Iterable[Step]) -> dict[str, Trail]:
    trails: dict[str, Trail] = defaultdict(Trail)
    for step in steps:
        trails[step.correction.individual].take(step)
    return dict(trails)
