"""A clip's tracks, its log, and each individual's distinct crops as a dataset."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image
from sqlalchemy import Connection

from trapline_edge.capture.crops import cut_out
from trapline_edge.geometry import resize
from trapline_edge.values import WHOLE_FRAME, Floats
from trapline_labels.clips import in_pixels
from trapline_labels.formats.mot import mot_text
from trapline_labels.tables import write_table
from trapline_station.clips.library import Clip, frame_pixels
from trapline_station.clips.steps import Trail
from trapline_station.exports.context import package, text_file

_SKETCH, _DUPLICATE = (16, 16), 0.95


def write_clip(connection: Connection, clip: Clip, output: Path) -> None:
    trails, size = clip.trails(), (clip.width, clip.height)
    tracks = {
        number + 1: {
            track: in_pixels(trail.boxes[frame], size)
            for track, trail in enumerate(trails.values(), 1)
            if frame in trail.boxes
        }
        for frame, number in enumerate(clip.numbers)
    }
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    with package(output) as folder:
        (folder / "tracks.txt").write_text(mot_text(tracks))
        with text_file(folder / "individuals.csv", "utf-8-sig") as file:
            write_table(file, ("track", "individual"), enumerate(trails, 1))
        with text_file(folder / "log.csv", "utf-8-sig") as file:
            write_table(file, ("time", "by", "individual", "frame", "what"), _log(clip))
        for track, (individual, trail) in enumerate(trails.items(), 1):
            # By number, since a name need not be fit for a folder.
            (folder / f"crops/{track}").mkdir(parents=True)
            for frame, image in _distinct_crops(connection, clip, trail):
                image.save(
                    folder / (name := f"crops/{track}/{clip.numbers[frame] + 1:06}.jpg"), quality=92
                )
                images.append({"id": name, "file_name": name, "seq_id": f"{clip.name} {track}"})
                label = {"category_id": 1, "individual": individual, "bbox_relative": WHOLE_FRAME}
                annotations.append({"id": name, "image_id": name} | label)
        content = {"images": images, "annotations": annotations}
        content["categories"] = [{"id": 1, "name": "animal"}]
        (folder / "labels.json").write_text(json.dumps(content, indent=1))


def _log(clip: Clip) -> Iterator[tuple[object, ...]]:
    for each in clip.log:
        step, time = each.step, each.made.isoformat()
        name, frame = step.correction.individual, step.correction.frame
        said = "placed the box" if step.correction.box else "said that it is not there"
        yield time, each.author, name, clip.numbers[frame] + 1, said
        if step.correction.box:
            what = f"followed for {len(step.followed)}, then: {step.pause or 'settled'}"
            yield time, "the tracker", name, clip.numbers[step.reached] + 1, what


def _distinct_crops(
    connection: Connection, clip: Clip, trail: Trail
) -> Iterator[tuple[int, Image.Image]]:
    """Against every crop that was kept, since an animal often comes back to a pose."""
    kept: list[Floats] = []
    for frame, box in sorted(trail.boxes.items()):
        image = cut_out(Image.fromarray(frame_pixels(connection, clip.id, frame)), box)
        grey = cv2.cvtColor(resize(np.asarray(image), _SKETCH), cv2.COLOR_RGB2GRAY).ravel()
        sketch = (grey - grey.mean()).astype(np.float32)
        sketch /= max(float(np.linalg.norm(sketch)), 1e-6)
        if not kept or (np.array(kept) @ sketch).max() < _DUPLICATE:
            kept.append(sketch)
            yield frame, image
