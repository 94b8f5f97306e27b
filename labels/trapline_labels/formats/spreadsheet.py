"""A CSV with a row for each picture, or for each animal in it."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from trapline_edge.capture.headers import read_frame
from trapline_edge.capture.picture import UnreadableError
from trapline_edge.errors import TraplineError
from trapline_edge.taxonomy import tidy
from trapline_edge.values import Box
from trapline_labels.frames import (
    Annotation,
    LabelledFrame,
    frame_of,
    in_shares,
    split_of,
    truth_of,
)
from trapline_labels.tables import Row, read_table

_FILE = ("file", "filename", "file name", "path", "image")
_SPECIES = ("species", "label", "class", "category", "common name", "scientific name")
_CAMERA = ("camera", "location", "site", "station", "deployment")
_BURST = ("burst", "seq id", "sequence", "event")


def read_spreadsheet(path: Path, root: Path, needs_species: bool) -> list[LabelledFrame]:
    rows = read_table(path, _FILE)
    # A table of traits has no species. In one that has, a blank is a picture not yet labelled.
    if named := [row for row in rows if row.text(*_SPECIES)]:
        rows = named
    elif needs_species and rows:
        raise TraplineError(f"{path} has nothing in a column called {' or '.join(_SPECIES)}")
    by_file = defaultdict(list)
    for row in rows:
        if not (file := row.text(*_FILE)):
            raise TraplineError(f"{row.place} names no file")
        folder = row.text("relativepath") or ""  # as Timelapse exports it
        by_file[root / folder.replace("\\", "/") / file.replace("\\", "/")].append(row)
    return [
        frame_of(
            picture,
            (_annotation(row, picture) for row in its_rows),
            camera=tidy(its_rows[0].text(*_CAMERA) or "") or None,
            burst=its_rows[0].text(*_BURST),
            split=split_of(its_rows[0].text("split")),
        )
        for picture, its_rows in by_file.items()
    ]


def _annotation(row: Row, picture: Path) -> Annotation:
    box = None
    if row.text("x", "y"):
        sides = [s for name in Box._fields if (s := row.number(name, name[0])) is not None]
        if len(sides) < 4:
            raise TraplineError(f"{row.place}: a box needs x, y, width and height")
        box = Box(*sides)
        if max(box.width, box.height) > 1:
            with suppress(UnreadableError):  # it is reported with the missing files
                box = in_shares(*box, read_frame(picture).size)
    interest = truth_of(row.text("aoi", "interest"))
    return Annotation(
        row.text(*_SPECIES) or "animal",
        box,
        row.text("viewpoint"),
        interest,
        row.cells,
        census=truth_of(row.text("census")),
        individual=row.text("individual"),
    )
