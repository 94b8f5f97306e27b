"""COCO Camera Traps: of every event, or of reviewed frames as a dataset to train on."""

import json
import math
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from trapline_edge.errors import TraplineError
from trapline_station.exports.context import (
    Context,
    package,
    standing_boxes,
    text_file,
    write_list,
    write_rest,
)
from trapline_station.exports.megadetector import file_name
from trapline_station.records.views import EventView, Observed, ShownBox, ShownPicture


class _Image(NamedTuple):
    id: str
    file: str
    event: EventView
    picture: ShownPicture | None
    boxes: list[ShownBox]
    unboxed: list[Observed]
    incomplete: bool


def write(context: Context, output: Path) -> None:
    def images() -> Iterator[_Image]:
        for event in context.viewer.every():
            context.exported.events += 1
            picture, boxes = standing_boxes(event)
            name = file_name(event, picture)
            yield _Image(event.event_id, name, event, picture, boxes, *_lacking(event, boxes))

    _write(images(), output, context.project.title)


def write_dataset(context: Context, output: Path) -> None:
    """Only frames that a reviewer looked at, so that no model learns from its own guesses."""

    def images(folder: Path) -> Iterator[_Image]:
        for event in context.viewer.every(reviewed_only=True):
            context.note_withheld(event)
            frames = [each for each in event.pictures if each.reviewed and not each.is_crop]
            fullest = max(frames, key=lambda each: len(each.boxes), default=None)
            if not fullest:
                context.exported.left_out["reviewed events with no picture to give"] += 1
                continue
            context.exported.events += 1
            for picture in frames:
                # The count is of the fullest frame, and says nothing of the others.
                lacking = _lacking(event, picture.boxes) if picture is fullest else ([], False)
                if picture.boxes or picture is fullest or event.observed[0].kind == "blank":
                    name = context.save(event, picture, folder)
                    yield _Image(Path(name).stem, name, event, picture, picture.boxes, *lacking)
        if not context.exported.pictures:
            raise TraplineError(
                "no reviewed event has a picture: import a card or request thumbnails, and then "
                "review them"
            )

    with package(output) as folder:
        _write(images(folder), folder / "labels.json", context.project.title)


def _lacking(event: EventView, boxes: list[ShownBox]) -> tuple[list[Observed], bool]:
    """What was seen and has no box, and whether any has fewer boxes than its count."""
    seen = [each for each in event.observed if each.kind != "blank"]
    labels = [each.label for each in boxes]
    unboxed = [each for each in seen if each.label not in labels]
    return unboxed, len(boxes) < sum(each.count for each in seen)


def _write(images: Iterable[_Image], output: Path, title: str) -> None:
    categories, numbers = {"empty": 0}, count(1)

    def records() -> Iterator[dict[str, Any]]:
        for image in images:
            for annotation in list(_annotations(image)) or [{"category_id": "empty"}]:
                number = categories.setdefault(annotation["category_id"], len(categories))
                head = {"id": str(next(numbers)), "image_id": image.id}
                print(json.dumps(head | annotation | {"category_id": number}), file=spool)
            yield _record(image)

    with text_file(output) as file, tempfile.TemporaryFile("w+") as spool:
        file.write("{\n")
        write_list(file, "images", records())
        spool.seek(0)
        write_list(file, "annotations", map(json.loads, spool))
        info = {"version": "1", "description": title, "date_created": str(date.today())}
        listed = [{"id": number, "name": name} for name, number in categories.items()]
        write_rest(file, {"categories": listed, "info": info})


def _record(image: _Image) -> dict[str, Any]:
    event, picture = image.event, image.picture
    record: dict[str, Any] = {
        "id": image.id,
        "file_name": image.file,
        "location": event.place or event.camera,
        "seq_id": event.event_id,
        "labelled_by": "reviewer" if event.review else "model",
    }
    record |= {"width": picture.width, "height": picture.height} if picture else {}
    record |= {"datetime": event.time.isoformat(" ")} if event.time else {}
    record |= {"review_flag": "boxes are incomplete"} if image.incomplete else {}
    return record


def _annotations(image: _Image) -> Iterator[dict[str, Any]]:
    """With each category by its name."""
    for each in image.boxes:
        annotation: dict[str, Any] = {"category_id": each.label}
        if picture := image.picture:
            annotation["bbox"] = _in_pixels(each.box, picture)
            annotation |= _marks(each, picture)
        else:
            annotation["bbox_relative"] = each.box
        yield annotation | ({"viewpoint": each.viewpoint} if each.viewpoint else {})
    for seen in image.unboxed:
        annotation = {"category_id": seen.label, "count": seen.count}
        yield annotation | ({"viewpoint": seen.viewpoint} if seen.viewpoint else {})


def _in_pixels(box: Sequence[float], picture: ShownPicture) -> list[float]:
    return [round(a * b, 1) for a, b in zip(box, (picture.width, picture.height) * 2, strict=True)]


def _marks(animal: ShownBox, picture: ShownPicture) -> dict[str, Any]:
    if not (marks := animal.marks):
        return {}
    said: dict[str, Any] = {"interest": marks.interest, "census": marks.census}
    if marks.region:
        said["census_region"] = _in_pixels(marks.region, picture)
    if marks.angle is not None:
        said["turned_box"] = _turned(_in_pixels(animal.box, picture), marks.angle)
    # Where any part is marked, an animal with none is known to show none.
    if any(each.marks and each.marks.parts for each in picture.boxes):
        said["parts"] = [{"name": p.name, "bbox": _in_pixels(p.box, picture)} for p in marks.parts]
    return {name: value for name, value in said.items() if value is not None}


def _turned(box: Sequence[float], degrees: float) -> list[float]:
    """The box at that angle around the ellipse that fills this one."""
    x, y, width, height = box
    sine, cosine = math.sin(math.radians(degrees)), math.cos(math.radians(degrees))
    sides = math.hypot(width * cosine, height * sine), math.hypot(width * sine, height * cosine)
    return [round(each, 1) for each in (x + width / 2, y + height / 2, *sides, degrees)]
