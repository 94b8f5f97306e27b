"""MegaDetector batch JSON 1.6, with an image for each event."""

from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

from trapline_edge.values import WHOLE_FRAME, Kind
from trapline_station.exports.context import (
    Context,
    standing_boxes,
    text_file,
    write_list,
    write_rest,
)
from trapline_station.records.views import EventView, ShownBox, ShownPicture


def write(context: Context, output: Path) -> None:
    names: dict[str, str] = {}
    with text_file(output) as file:
        file.write("{\n")
        write_list(file, "images", _images(context, names))
        about = {"megadetector_version": f"trapline {version('trapline')}"}
        about_cut: dict[str, object] = {"typical_detection_threshold": 0.01}  # all were reported
        info = {"format_version": "1.6", "detector": "trapline station"}
        rest = {
            "info": info | {"detector_metadata": about | about_cut},
            "detection_categories": {str(kind.value): kind.word for kind in Kind},
            "classification_categories": {number: name for name, number in names.items()},
        }
        write_rest(file, rest)


def file_name(event: EventView, picture: ShownPicture | None) -> str:
    """Its name on its card where it has one. Most events have no picture, and so no real file."""
    named = picture and picture.name != "thumbnail"
    return f"{event.camera}/{picture.name if picture and named else f'{event.event_id}.jpg'}"


def _images(context: Context, names: dict[str, str]) -> Iterator[dict[str, Any]]:
    for event in context.viewer.every():
        context.exported.events += 1
        picture, boxes = standing_boxes(event)
        boxed = {each.label for each in boxes}
        # The format has no label without a box.
        boxes = boxes + [
            ShownBox(each.label, each.kind, list(WHOLE_FRAME), each.confidence)
            for each in event.observed
            if each.kind != "blank" and each.label not in boxed
        ]
        sure = {each.species: each.species_confidence for each in event.model if not event.review}
        detections = []
        for each in boxes:
            conf = 1.0 if event.review else each.confidence or 1.0
            found = {"category": str(Kind[each.kind.upper()].value), "conf": conf, "bbox": each.box}
            if each.label != each.kind:
                number = names.setdefault(each.label, str(len(names)))
                found["classifications"] = [[number, sure.get(each.label) or conf]]
            detections.append(found | ({"viewpoint": each.viewpoint} if each.viewpoint else {}))
        record = {"file": file_name(event, picture), "event_id": event.event_id}
        when = {"datetime": f"{event.time:%Y:%m:%d %H:%M:%S}"} if event.time else {}
        doubt = {"time_trusted": False} if event.time and event.badly_timed else {}
        yield record | when | doubt | {"detections": detections}
