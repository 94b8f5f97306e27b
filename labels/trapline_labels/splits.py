"""Training and validation sides that share no camera or, failing that, no burst."""

import random
from collections import Counter, defaultdict
from dataclasses import replace
from datetime import datetime
from itertools import pairwise
from pathlib import Path

from trapline_edge.capture.folder import natural_key
from trapline_edge.errors import TraplineError
from trapline_edge.pipeline.bursts import seconds_between
from trapline_labels.audit import Audit
from trapline_labels.frames import LabelledFrame

_HELD_OUT = 0.2
_FEWEST_CAMERAS, _FEWEST_INDIVIDUALS = 3, 4
_TRIES = 50
_BURST_GAP = 60


def with_bursts(audited: Audit) -> list[LabelledFrame]:
    bursts = _infer_bursts(audited)
    return [replace(frame, burst=frame.burst or bursts[frame.path]) for frame in audited.usable]


def with_splits(audited: Audit, seed: int = 0) -> list[LabelledFrame]:
    """The dataset's own split where it has one. Its test frames are then never used."""
    frames = with_bursts(audited)
    if {"train", "val"} <= {frame.split for frame in frames}:
        return frames
    free = [frame for frame in frames if frame.split in (None, "train")] or frames
    cameras = {frame.camera for frame in free}
    by_camera = None not in cameras and len(cameras) >= _FEWEST_CAMERAS
    groups = defaultdict(list)
    for frame in free:
        groups[str(frame.camera if by_camera else frame.burst)].append(frame)
    rng = random.Random(seed)
    held_out = min(
        (_draw(groups, len(free), rng) for _ in range(_TRIES)),
        key=lambda names: _cost(groups, names),
    )
    return [
        replace(frame, split="val" if name in held_out else "train")
        for name, members in groups.items()
        for frame in members
    ]


def split_by_individual(audited: Audit, seed: int = 0) -> list[LabelledFrame]:
    """So that an embedder is judged on animals that it never saw, whatever the dataset's split."""
    frames = [frame for frame in with_bursts(audited) if frame.split != "test"]
    names = sorted({each.individual or "" for f in frames for each in f.annotations} - {""})
    if 0 < len(names) < _FEWEST_INDIVIDUALS:
        raise TraplineError(
            f"an embedder needs {_FEWEST_INDIVIDUALS} individuals or more, two of them to test "
            f"on, and the dataset has {len(names)}"
        )
    random.Random(seed).shuffle(names)
    held_out = set(names[: max(2, round(_HELD_OUT * len(names)))])

    def side(frame: LabelledFrame, split: str) -> LabelledFrame:
        kept = (a for a in frame.annotations if (a.individual in held_out) == (split == "val"))
        return replace(frame, annotations=tuple(kept), split=split)

    sides = (side(frame, split) for frame in frames for split in ("train", "val"))
    return [frame for frame in sides if frame.annotations]


def _draw(groups: dict[str, list[LabelledFrame]], total: int, rng: random.Random) -> set[str]:
    names, size = set(), 0
    for name in rng.sample(sorted(groups), len(groups))[1:]:
        if size < _HELD_OUT * total:
            names.add(name)
            size += len(groups[name])
    return names


def _cost(groups: dict[str, list[LabelledFrame]], held_out: set[str]) -> float:
    """How far each class is from its share. One that cannot be learned or judged costs most."""
    every: Counter[str] = Counter()
    held: Counter[str] = Counter()
    for name, members in groups.items():
        classes = [c for f in members for c in [a.category for a in f.annotations] or [""]]
        every.update(classes)
        held.update(classes if name in held_out else [])
    shares = [held[name] / count for name, count in every.items()]
    return sum(abs(share - _HELD_OUT) + (share == 0) + 2 * (share == 1) for share in shares)


def _infer_bursts(audited: Audit) -> dict[Path, str]:
    """By time, or else by name and likeness. Folders are ignored, since they may be classes."""

    def order(frame: LabelledFrame) -> tuple[str, datetime, tuple[str, str]]:
        time = audited.pictures[frame.path][0].time or datetime.max
        return frame.camera or "", time.replace(tzinfo=None), natural_key(frame.path.name)

    ordered = sorted(audited.usable, key=order)
    bursts = {frame.path: str(frame.path) for frame in ordered[:1]}
    for before, frame in pairwise(ordered):
        (earlier, old_view), (later, view) = (audited.pictures[f.path] for f in (before, frame))
        if earlier.time and later.time:
            joined = 0 <= seconds_between(earlier.time, later.time) <= _BURST_GAP
        else:
            joined = bool(old_view and view and old_view.same_moment(view))
        same = joined and before.camera == frame.camera
        bursts[frame.path] = bursts[before.path] if same else str(frame.path)
    return bursts
