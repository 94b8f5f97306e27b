"""What a camera remembers of its scene: how it looks empty, and what is forever "found" in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import numpy as np
from pydantic import TypeAdapter

from trapline_edge.geometry import intersections, overlaps, to_corners
from trapline_edge.pipeline.view import SIZE, View
from trapline_edge.values import Box

_MOST_VIEWS, _VIEWS_OF_ONE_LIGHT = 12, 3
_MOST_FIXTURES = 40
_FIXTURES = "fixtures"

# MegaDetector's rule for a repeat, and on top of it: the same pixels, over several visits and for
# longer than an animal sleeps.
_REPEAT_OVERLAP, _REPEAT_FRAMES, _REPEAT_AREA = 0.7, 20, 0.2
_REPEAT_LIKENESS, _REPEAT_BURSTS, _REPEAT_SPAN = 0.9, 4, timedelta(hours=18)


@dataclass(frozen=True)
class Memory:
    """An earlier burst's emptiest frame."""

    number: int
    view: View
    occupied: tuple[Box, ...]
    """Where it says nothing of the background."""


@dataclass(frozen=True)
class Fixture:
    """A box that was reported, and that did not move."""

    box: Box
    patch: tuple[int, ...]
    frames: int
    bursts: int
    first: datetime | None
    last: datetime | None

    @property
    def established(self) -> bool:
        lasting = not (self.first and self.last) or self.last - self.first >= _REPEAT_SPAN
        return self.frames >= _REPEAT_FRAMES and self.bursts >= _REPEAT_BURSTS and lasting


_BOXES = TypeAdapter(tuple[Box, ...])
_FIXTURE_LIST = TypeAdapter(list[Fixture])


class Scene:
    """Stored as named slots of bytes, so that a burst rewrites only those that it changed."""

    def __init__(self, slots: Mapping[str, bytes]) -> None:
        self._fixtures = _FIXTURE_LIST.validate_json(slots.get(_FIXTURES, b"[]"))
        views = (_unpack(int(slot), data) for slot, data in slots.items() if slot != _FIXTURES)
        self._memories = sorted(views, key=lambda memory: memory.number)

    def novelty(self, view: View, boxes: list[Box]) -> list[float | None]:
        """Each box's least change from the remembered backgrounds, or None where there are none."""
        changes: list[list[float]] = [[] for _ in boxes]
        for memory in self._alike(view):
            hidden = intersections(to_corners(boxes), to_corners(memory.occupied)).sum(axis=1)
            for known, change, skip in zip(
                changes, view.changes(memory.view, boxes), hidden, strict=True
            ):
                known += [] if skip else [change]
        return [min(known, default=None) for known in changes]

    def knows_as_empty(self, view: View) -> bool:
        return any(view.is_calm(each.view) for each in self._alike(view) if not each.occupied)

    def is_fixture(self, view: View, box: Box) -> bool:
        index = self._find(view, box)
        return index is not None and self._fixtures[index].established

    def learn(
        self,
        emptiest: tuple[View, Sequence[Box]],
        still: Sequence[tuple[View, Box]],
        time: datetime | None,
    ) -> dict[str, bytes | None]:
        """Takes in a burst, and returns the slots to write or, for None, to delete."""
        view, occupied = emptiest
        memory = Memory(
            self._memories[-1].number + 1 if self._memories else 0, view, tuple(occupied)
        )
        changed: dict[str, bytes | None] = {str(memory.number): _pack(memory)}
        # A long night must not push the day out, so a light that is well known makes its own room.
        alike = self._alike(view)
        crowded = alike if len(alike) >= _VIEWS_OF_ONE_LIGHT else self._memories
        if crowded is alike or len(crowded) >= _MOST_VIEWS:
            self._memories.remove(oldest := crowded[0])
            changed[str(oldest.number)] = None
        self._memories.append(memory)
        if still:
            self._count(still, time and time.replace(tzinfo=None))
            changed[_FIXTURES] = _FIXTURE_LIST.dump_json(self._fixtures)
        return changed

    def _alike(self, view: View) -> list[Memory]:
        return [memory for memory in self._memories if view.same_scene(memory.view)]

    def _find(self, view: View, box: Box) -> int | None:
        if not self._fixtures:
            return None
        near = overlaps(to_corners([box]), to_corners([each.box for each in self._fixtures]))[0]
        for index in np.flatnonzero(near >= _REPEAT_OVERLAP).tolist():
            fixture = self._fixtures[index]
            if view.patch(fixture.box) @ np.array(fixture.patch) / 1000 >= _REPEAT_LIKENESS:
                return int(index)
        return None

    def _count(self, still: Sequence[tuple[View, Box]], time: datetime | None) -> None:
        counted = set()
        for view, box in still:
            if (index := self._find(view, box)) is None:
                if box.width * box.height > _REPEAT_AREA:
                    continue
                patch = tuple(np.round(view.patch(box) * 1000).astype(int).tolist())
                index = len(self._fixtures)
                self._fixtures.append(Fixture(box, patch, 0, 0, time, time))
            old = self._fixtures[index]
            bursts = old.bursts + (index not in counted)
            self._fixtures[index] = replace(old, frames=old.frames + 1, bursts=bursts, last=time)
            counted.add(index)
        # Those just seen stay longest, so that after a knock the new stumps replace the old.
        order = sorted(range(len(self._fixtures)), key=lambda index: index in counted)
        self._fixtures = [self._fixtures[index] for index in order[-_MOST_FIXTURES:]]


def _pack(memory: Memory) -> bytes:
    return memory.view.grey.tobytes() + _BOXES.dump_json(memory.occupied)


def _unpack(number: int, data: bytes) -> Memory:
    grey = np.frombuffer(data, np.uint8, SIZE[0] * SIZE[1]).reshape(SIZE[::-1])
    return Memory(number, View(grey), _BOXES.validate_json(data[grey.size :]))
