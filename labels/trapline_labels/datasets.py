"""Opening a dataset in whichever format it is."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from trapline_edge.capture.folder import list_card
from trapline_edge.errors import TraplineError, explain
from trapline_edge.files import read_text
from trapline_labels.formats.camtrap_dp import read_camtrap_dp
from trapline_labels.formats.coco import read_coco
from trapline_labels.formats.megadetector import read_as_labels
from trapline_labels.formats.spreadsheet import read_spreadsheet
from trapline_labels.formats.voc import read_voc
from trapline_labels.formats.yolo import read_yolo
from trapline_labels.frames import Annotation, LabelledFrame, frame_of, split_of


@dataclass(frozen=True)
class Dataset:
    path: Path
    format: str
    frames: list[LabelledFrame]


def read_dataset(path: Path, images: Path | None = None, needs_species: bool = True) -> Dataset:
    """`images` is the folder that file names start from, by default that of the labels."""
    if not path.exists():
        raise TraplineError(f"there is no dataset {path}")
    if path.name in ("datapackage.json", "observations.csv"):
        path = path.parent
    reader = _from_folder if path.is_dir() else _from_file
    format_name, frames = reader(path.absolute(), images and images.absolute(), needs_species)
    if not frames:
        raise TraplineError(f"{path}, read as {format_name}, has no labelled frames")
    return Dataset(path, format_name, frames)


@contextmanager
def reading_json(path: Path) -> Iterator[object]:
    """Its content. What goes wrong in reading that is put down to the file."""
    text = read_text(path)
    try:
        yield json.loads(text)
    except json.JSONDecodeError as error:
        raise TraplineError(f"{path} is not valid JSON: {error}") from error
    except ValidationError as error:
        raise TraplineError(f"{path}: {explain(error)}") from error
    except TraplineError as error:
        raise TraplineError(f"{path}: {error}") from error


def _from_file(
    path: Path, images: Path | None, needs_species: bool
) -> tuple[str, list[LabelledFrame]]:
    root, suffix = images or path.parent, path.suffix.lower()
    if suffix in (".csv", ".tsv"):
        return "CSV", read_spreadsheet(path, root, needs_species)
    if suffix in (".yaml", ".yml") or path.name == "classes.txt":
        return "YOLO", read_yolo(path, _pictures(root), root.resolve())
    if suffix != ".json":
        raise TraplineError(
            f"{path} is not a dataset: give a .json, .csv or .yaml file, or a folder"
        )
    with reading_json(path) as content:
        if isinstance(content, dict) and "detection_categories" in content:
            return "MegaDetector JSON", read_as_labels(content, root)
        return "COCO Camera Traps", read_coco(content, root)


def _from_folder(
    folder: Path, images: Path | None, needs_species: bool
) -> tuple[str, list[LabelledFrame]]:
    root = images or folder
    if (folder / "observations.csv").exists():
        return "Camtrap DP", read_camtrap_dp(folder, root)
    if marked := [path for path in sorted(folder.rglob("*.xml")) if not path.name.startswith(".")]:
        return "PASCAL VOC", read_voc(marked, folder, root)
    suffixes = (".json", ".csv", ".tsv", ".yaml", ".yml")
    visible = [path for path in sorted(folder.iterdir()) if not path.name.startswith(".")]
    files = [path for path in visible if path.suffix.lower() in suffixes]
    files = files or [path for path in visible if path.name == "classes.txt"]
    if len(files) > 1:
        raise TraplineError(f"{folder} holds both {files[0].name} and {files[1].name}: name one")
    return (
        _from_file(files[0], images, needs_species)
        if files
        else ("a folder per class", _by_folder(folder))
    )


def _by_folder(folder: Path) -> list[LabelledFrame]:
    """CLASS/picture, or SPLIT/CLASS/picture. Folders below a class are cameras."""
    frames = []
    for picture in _pictures(folder):
        parts = list(picture.relative_to(folder.resolve()).parts[:-1])
        split = (
            split_of(parts.pop(0))
            if parts and split_of(parts[0]) in ("train", "val", "test")
            else None
        )
        if parts:
            camera = "/".join(parts[1:]) or None
            frames.append(frame_of(picture, [Annotation(parts[0])], camera=camera, split=split))
    return frames


def _pictures(folder: Path) -> list[Path]:
    return [path for paths in list_card(folder).cameras.values() for path in paths]
