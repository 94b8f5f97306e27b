"""What a dataset holds, and what is wrong with it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from trapline_edge.capture.headers import read_frame
from trapline_edge.capture.picture import Picture, UnreadableError
from trapline_edge.device.host import usable_cores
from trapline_edge.geometry import areas, to_box, to_corners
from trapline_edge.pipeline.view import SIZE, View
from trapline_edge.reports.wording import counted, printable
from trapline_edge.values import Box, Frame
from trapline_labels.frames import Annotation, LabelledFrame

_SHOWN = 5
_SLACK = 0.02
"""Boxes are often drawn a pixel or two over the edge."""


@dataclass
class Audit:
    usable: list[LabelledFrame] = field(default_factory=list)
    """Readable frames, with boxes cut to the frame and impossible ones removed."""
    pictures: dict[Path, tuple[Frame, View | None]] = field(default_factory=dict)
    unreadable: list[str] = field(default_factory=list)
    bad_boxes: list[str] = field(default_factory=list)

    def leaks(self) -> list[str]:
        """Cameras, bursts and identical pictures that are on both sides of the split."""
        sides = defaultdict(set)
        names = {}
        for frame in self.usable:
            content = self.pictures[frame.path][0].key
            names[content] = f"picture {frame.path.name}"
            burst = frame.burst and f"burst {frame.burst}"
            for group in (frame.camera and f"camera {frame.camera}", burst, content):
                if group and frame.split:
                    sides[group].add(frame.split == "train")
        return [names.get(group, group) for group, found in sides.items() if len(found) > 1]

    def faults(self) -> dict[str, list[str]]:
        return {
            "Missing or unreadable files": self.unreadable,
            "Bad boxes": self.bad_boxes,
            "Leaks between splits": self.leaks(),
        }

    def lines(self) -> list[str]:
        frames = self.usable
        counts = Counter(
            (category, frame.split or "all")
            for frame in frames
            for category in [each.category for each in frame.annotations] or ["(empty)"]
        )
        splits = sorted({split for _, split in counts}, key=lambda split: (split != "train", split))
        boxes, cameras = sum(len(f.boxes) for f in frames), len({f.camera for f in frames} - {None})
        lines = [
            f"{counted(len(frames), 'frame')} ({sum(f.model_labelled for f in frames):,} "
            f"model-labelled), {boxes:,} boxes, {counted(cameras, 'camera')}",
            f"{'':<30}" + "".join(f"{split:>8}" for split in splits),
        ]
        for category in sorted({category for category, _ in counts}):
            lines.append(f"{category:<30}" + "".join(f"{counts[category, s]:>8,}" for s in splits))
        for title, found in self.faults().items():
            lines += [f"{title}: {len(found):,}", *(f"  {each}" for each in found[:_SHOWN])]
        return list(map(printable, lines))


def audit(frames: Sequence[LabelledFrame]) -> Audit:
    """Decodes every picture, so that a damaged one is found now and not hours into training."""
    result = Audit()
    with ThreadPoolExecutor(usable_cores()) as pool:
        for frame, picture in zip(frames, pool.map(_opened, frames), strict=True):
            if isinstance(picture, str):
                result.unreadable.append(f"{frame.path}: {picture}")
                continue
            result.pictures[frame.path] = picture
            checked = [_checked(each, frame, result.bad_boxes) for each in frame.annotations]
            result.usable.append(replace(frame, annotations=tuple(checked)))
    return result


def _opened(frame: LabelledFrame) -> tuple[Frame, View | None] | str:
    """Or the cause of its failure. A view is kept only where nothing else tells the burst."""
    try:
        header = read_frame(frame.path)
        pixels = Picture(header).decode(SIZE)
    except UnreadableError as error:
        return str(error)
    return header, None if frame.burst or header.time else View.of(pixels)


def _checked(annotation: Annotation, frame: LabelledFrame, faults: list[str]) -> Annotation:
    def inside_frame(box: Box | None, what: str) -> Box | None:
        if not box:
            return None
        drawn = to_corners([box])
        inside = np.clip(drawn, 0, 1)
        if not (min(box[2:]) > 0 and areas(inside)[0] > 0):
            faults.append(f"{frame.path}: a {what} has no area in the frame, and is left out")
            return None
        if np.abs(drawn - inside).max() > _SLACK:
            faults.append(f"{frame.path}: a {what} runs off the frame, and is cut at its edge")
        return to_box(inside[0])

    turn = annotation.turn
    if turn and (turn[:2] in (turn[2:4], turn[4:]) or not all(0 <= each <= 1 for each in turn[:2])):
        faults.append(f"{frame.path}: a turned box has no area in the frame, and is left out")
        turn = None
    parts = annotation.parts and tuple(
        replace(part, box=box)
        for part in annotation.parts
        if (box := inside_frame(part.box, "part's box"))
    )
    box = inside_frame(annotation.box, "box")
    region = inside_frame(annotation.region, "census region")
    return replace(annotation, box=box, region=region, turn=turn, parts=parts)
