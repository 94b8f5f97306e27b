"""MOTChallenge text: a line for each box, as frame, track, x, y, width, height and a score."""

import csv
import io
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from trapline_edge.errors import TraplineError
from trapline_edge.files import read_text
from trapline_edge.values import Box

Tracks = Mapping[int, Mapping[int, Box]]
"""Boxes in pixels, by frame and then by track."""


@dataclass(frozen=True)
class MotFile:
    rows: list[tuple[int, int, Box]]
    """Frame, track and box."""
    bad_boxes: list[str]
    path: Path

    def tracks(self) -> Tracks:
        frames: dict[int, dict[int, Box]] = defaultdict(dict)
        for frame, track, box in self.rows:
            if track in frames[frame]:
                raise TraplineError(
                    f"{self.path} has track {track} twice in frame {frame}: if these are "
                    "detections, give them to `trapline track` first"
                )
            frames[frame][track] = box
        return dict(frames)


def read_mot(path: Path, is_truth: bool = False) -> MotFile:
    """In the truth, a score of 0 marks a box that is not to be counted."""
    file = MotFile([], [], path)
    for place, (frame, track, x, y, width, height, *rest) in _lines(path):
        if not (frame.is_integer() and track.is_integer()):
            raise TraplineError(f"{place}: the frame and the track must be whole numbers")
        if min(width, height) <= 0:
            file.bad_boxes.append(f"{place}: a box has no area, and is left out")
        elif not (is_truth and rest[:1] == [0]):
            file.rows.append((int(frame), int(track), Box(x, y, width, height)))
    return file


def mot_text(tracks: Tracks) -> str:
    return "".join(
        f"{frame},{track},{box.x:.2f},{box.y:.2f},{box.width:.2f},{box.height:.2f},1,-1,-1,-1\n"
        for frame, boxes in sorted(tracks.items())
        for track, box in sorted(boxes.items())
    )


def _lines(path: Path) -> Iterator[tuple[str, list[float]]]:
    text = read_text(path)
    delimiter = next((each for each in ";\t," if each in text), " ")
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        lines = [(reader.line_num, cells) for cells in reader if "".join(cells).strip()]
    except csv.Error as error:
        raise TraplineError(f"{path}, line {reader.line_num}: {error}") from error
    headed = bool(lines) and lines[0][1][0].strip("# ").lower().startswith("frame")
    for number, cells in lines[headed:]:
        place, filled = f"{path}, line {number}", cells[: 6 + bool("".join(cells[6:7]).strip())]
        try:
            values = [float(cell.replace(",", ".")) for cell in filled]
        except ValueError:
            values = []
        if len(values) < 6 or not all(map(math.isfinite, values)):
            raise TraplineError(f"{place} must be numbers: frame, track, x, y, width and height")
        yield place, values
