"""Cards of full-size frames to time on. Every file's bytes are its own."""

from collections.abc import Iterable, Sequence
from io import BytesIO
from itertools import cycle, groupby, islice
from pathlib import Path

from PIL import Image

from trapline_edge.capture.folder import natural_key
from trapline_labels.datasets import read_dataset

_EMPTY_SHARE, _SHORTEST_VISIT = 0.7, 5
_ENLARGED = (2048, 1536)

Original = tuple[str, bytes, bool]
"""A path within the card, a JPEG, and whether it is occupied."""


def occupied_frames(data: Path, found: Iterable[str]) -> list[Original]:
    """Those of sd-cards, which has no labels, in which a first run `found` an animal."""
    return [(name, (data / "sd-cards" / name).read_bytes(), True) for name in sorted(found)]


def mostly_empty(data: Path) -> list[Original]:
    """nacti-deployment in order, **enlarged** to 3 megapixels, with most of its visits cut."""
    frames = read_dataset(data / "nacti-deployment").frames
    frames = sorted(frames, key=lambda frame: natural_key(frame.path.name))
    runs = [list(run) for _, run in groupby(frames, lambda frame: bool(frame.annotations))]
    empties = sum(not frame.annotations for frame in frames)
    share = empties * (1 / _EMPTY_SHARE - 1) / (len(frames) - empties)
    kept, owed = [], 0.0
    for run in runs:
        if run[0].annotations:
            owed += share * len(run)
            run = run[: int(owed)] if owed >= _SHORTEST_VISIT else []
            owed -= len(run)
        kept += run
    return [(frame.path.name, _enlarged(frame.path), bool(frame.annotations)) for frame in kept]


def write_card(originals: Sequence[Original], card: Path, count: int) -> dict[str, bool]:
    """Copies in folders of their own. Returns whether each file is occupied."""
    truth = {}
    for number, (name, data, occupied) in enumerate(islice(cycle(originals), count)):
        file = f"copy{number // len(originals):03}/{name}"
        (card / file).parent.mkdir(parents=True, exist_ok=True)
        after_header = 4 + int.from_bytes(data[4:6], "big")
        comment = b"\xff\xfe\x00\x0a" + f"{number:08}".encode()
        (card / file).write_bytes(data[:after_header] + comment + data[after_header:])
        truth[file] = occupied
    return truth


def _enlarged(path: Path) -> bytes:
    with Image.open(path) as image:
        large = image.convert("RGB").resize(_ENLARGED, Image.Resampling.BICUBIC)
    large.save(file := BytesIO(), "JPEG", quality=90)
    return file.getvalue()
