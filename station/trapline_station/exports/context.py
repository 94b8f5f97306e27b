"""What every export needs."""

import io
import json
import tempfile
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

from sqlalchemy import Connection

from trapline_edge.errors import TraplineError
from trapline_edge.files import replacing
from trapline_edge.taxonomy import tidy
from trapline_station.records.pictures import read_jpeg
from trapline_station.records.privacy import Disclosure
from trapline_station.records.views import EventView, ShownBox, ShownPicture, Viewer
from trapline_station.settings import ProjectSettings


@dataclass
class Exported:
    events: int = 0
    pictures: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    """How many of what, and why."""


@dataclass(frozen=True)
class Context:
    connection: Connection
    viewer: Viewer
    disclosure: Disclosure
    project: ProjectSettings
    exported: Exported = field(default_factory=Exported)

    def save(self, event: EventView, picture: ShownPicture, folder: Path) -> str:
        """Returns its name within `folder`."""
        name = f"media/{event.event_id.replace('..', '_')}-{picture.id}.jpg"
        (folder / "media").mkdir(exist_ok=True)
        (folder / name).write_bytes(read_jpeg(self.connection, picture.id))
        self.exported.pictures += 1
        return name

    def note_withheld(self, event: EventView) -> None:
        if event.pictures_withheld:
            self.exported.left_out["pictures that may show a person"] += event.pictures_withheld


def standing_boxes(event: EventView) -> tuple[ShownPicture | None, list[ShownBox]]:
    """For formats with a record for each image: the event's best frame, if any, and its boxes."""
    frames = [each for each in event.pictures if not each.is_crop]
    corrected = bool(event.review and (event.review.sightings or event.review.verdict == "discard"))
    picture = next((each for each in frames if each.reviewed), next(iter(frames), None))
    if picture and (picture.reviewed or not corrected) and picture.boxes:
        return picture, picture.boxes
    # The camera's boxes, under the reviewer's names where those can be told.
    seen = [each for each in event.observed if each.kind != "blank"]
    boxes = []
    for place, sighting in enumerate(event.model):
        label = tidy(sighting.species or sighting.kind)
        same = next((each for each in seen if each.label == label), None)
        if subject := same or (seen[place] if len(seen) == len(event.model) else None):
            facts = subject.label, subject.kind
            kept = sighting.boxes[: subject.count]
            boxes += [ShownBox(*facts, box, subject.confidence, subject.viewpoint) for box in kept]
    return picture, boxes


@contextmanager
def text_file(path: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    if path.is_dir():
        raise TraplineError(f"the output {path} is a folder")
    with replacing(path) as file:
        text = io.TextIOWrapper(file, encoding, newline="")
        yield text
        text.detach()


@contextmanager
def package(path: Path) -> Iterator[Path]:
    """A folder to fill, which becomes `path` when it is whole: as a zip, if its name says so."""
    as_zip = path.suffix.lower() == ".zip"
    if not as_zip and path.exists() and (path.is_file() or any(path.iterdir())):
        raise TraplineError(f"{path} is not an empty folder, and was left as it is")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as scratch:
        (folder := Path(scratch, "package")).mkdir()
        yield folder
        if not as_zip:
            folder.replace(path)
            return
        with (
            replacing(path) as file,
            zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        ):
            for each in sorted(folder.rglob("*.*")):
                archive.write(each, each.relative_to(folder))


def write_list(file: TextIO, name: str, records: Iterable[dict[str, Any]]) -> None:
    """One member of a JSON object, and the comma after it, a record at a time."""
    file.write(f' "{name}": [')
    for index, record in enumerate(records):
        file.write(f"{',' * bool(index)}\n  {json.dumps(record)}")
    file.write("\n ],\n")


def write_rest(file: TextIO, members: dict[str, Any]) -> None:
    file.write(json.dumps(members, indent=1).removeprefix("{\n") + "\n")
