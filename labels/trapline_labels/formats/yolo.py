"""YOLO: a text file of boxes for each picture."""

from pathlib import Path

import yaml

from trapline_edge.errors import TraplineError
from trapline_edge.files import read_text
from trapline_edge.values import Box
from trapline_labels.frames import Annotation, LabelledFrame, frame_of, split_of


def read_yolo(names_file: Path, pictures: list[Path], root: Path) -> list[LabelledFrame]:
    """As YOLO has it, a picture with no text file is empty."""
    names = _names(names_file)
    frames = []
    for picture in pictures:
        parts = picture.relative_to(root).parts
        mirrored = root.joinpath(*("labels" if part == "images" else part for part in parts))
        options = (path.with_suffix(".txt") for path in (mirrored, picture))
        file = next((path for path in options if path.exists()), None)
        lines = enumerate(read_text(file).splitlines() if file else [], start=1)
        boxes = [_annotation(line, names, f"{file}, line {n}") for n, line in lines if line.strip()]
        split = next((s for s in map(split_of, parts) if s in ("train", "val", "test")), None)
        frames.append(frame_of(picture, boxes, split=split))
    return frames


def _names(file: Path) -> dict[int, str]:
    if file.suffix == ".txt":
        return dict(enumerate(read_text(file).strip().splitlines()))
    try:
        names = yaml.safe_load(read_text(file))["names"]
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        return {int(number): str(name) for number, name in pairs}
    except (yaml.YAMLError, KeyError, TypeError, ValueError) as error:
        raise TraplineError(f"{file} does not list the classes under `names`") from error


def _annotation(line: str, names: dict[int, str], place: str) -> Annotation:
    try:
        number, x, y, width, height = map(float, line.split())
        return Annotation(names[int(number)], Box(x - width / 2, y - height / 2, width, height))
    except ValueError as error:
        raise TraplineError(f"{place} is not a class and four numbers") from error
    except KeyError as error:
        raise TraplineError(f"{place} has class {error}, which has no name") from error
