"""Which frames need not meet the gate, and which that it held back must be searched after all."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from trapline_edge.pipeline.examiner import Examiner
from trapline_edge.pipeline.looks import Look, Precedent, firm_cut
from trapline_edge.pipeline.scene import Scene
from trapline_edge.values import Failure, Frame

SecondLook = Callable[[list[Frame]], Iterable[Look | Failure]]
"""Examines frames without the gate."""

_NEAR_MISS, _WORTH_A_PROBE = 0.5, 2.0
"""As multiples of the gate's threshold."""
_UNCHANGED = 0.8
"""A correlation."""
_PROBE_EVERY = 8
RUN = 4
"""The first of so many frames always meets the gate, so that nothing creeps in unseen."""


def in_runs(frames: Iterable[Frame | Failure], length: int) -> Iterator[list[Frame] | Failure]:
    """By each frame's own place, so that they do not depend on where reading began."""
    run: list[Frame] = []
    for each in frames:
        if run and not (isinstance(each, Frame) and each.place == run[-1].place + 1):
            yield run
            run = []
        if isinstance(each, Failure):
            yield each
        elif (each.place + 1) % length:
            run.append(each)
        else:
            yield [*run, each]
            run = []
    if run:
        yield run


def look_in_turn(run: Sequence[Frame], examiner: Examiner) -> Iterator[Look | Failure]:
    before = None
    for frame in run:
        yield (look := examiner.look(frame, True, before))
        before = None
        if isinstance(look, Look) and look.gated is not None:
            before = Precedent(frame, look.view, look.gated)


def with_second_looks(
    looks: Sequence[Look], scene: Scene | None, cut: float, second_look: SecondLook
) -> list[Look]:
    """The gate's word stands only for a frame that shows nothing which its neighbours lack."""
    looks, tried = list(looks), set[int]()
    wanted = _doubted(looks, scene, cut)
    while wanted:
        tried |= wanted
        places = sorted(wanted)
        for place, look in zip(places, second_look([looks[n].frame for n in places]), strict=True):
            if isinstance(look, Look):
                looks[place] = replace(look, wic=looks[place].wic)
        wanted = _lingering(looks, places, cut) - tried
    return looks


def _doubted(looks: Sequence[Look], scene: Scene | None, cut: float) -> set[int]:
    gated = {place: look.gated for place, look in enumerate(looks) if look.gated is not None}
    if not gated:
        return set()
    visited = any(look.occupied for look in looks)
    wanted = _lingering(looks, range(len(looks)), cut) | {
        place
        for place, score in gated.items()
        if (visited or score >= _NEAR_MISS)
        and not any(looks[place].view.is_calm(looks[n].view) for n in _beside(looks, place))
    }
    # An animal that lies still stirs nothing, so a calm that is new to the scene is sampled.
    for start in range(0, len(looks), _PROBE_EVERY):
        stretch = range(start, min(start + _PROBE_EVERY, len(looks)))
        if all(place in gated and place not in wanted for place in stretch):
            best = max(stretch, key=gated.__getitem__)
            if gated[best] >= _WORTH_A_PROBE and not (
                scene and scene.knows_as_empty(looks[best].view)
            ):
                wanted.add(best)
    return wanted


def _lingering(looks: Sequence[Look], places: Iterable[int], cut: float) -> set[int]:
    """Gated frames beside these, in which what was found there has not moved."""
    wanted = set()
    for place in places:
        found = (each.detection for each in looks[place].candidates)
        boxes = [each.box for each in found if each.confidence >= firm_cut(cut)]
        for other in _beside(looks, place):
            here, there = looks[place].view, looks[other].view
            likeness = (here.patch(box) @ there.patch(box) for box in boxes)
            if looks[other].gated is not None and any(each >= _UNCHANGED for each in likeness):
                wanted.add(other)
    return wanted


def _beside(looks: Sequence[Look], place: int) -> list[int]:
    return [other for other in (place - 1, place + 1) if 0 <= other < len(looks)]
