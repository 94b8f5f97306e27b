"""A user's frames, for calibrating and comparing."""

from contextlib import suppress
from pathlib import Path

from trapline_edge.bundle.folder import Bundle
from trapline_edge.capture.folder import Card, list_card, read_cameras
from trapline_edge.capture.picture import Picture, UnreadableError
from trapline_edge.errors import TraplineError
from trapline_edge.pipeline.stages import Localizer
from trapline_edge.runtime.onnx_runtime import OnnxRunner
from trapline_edge.values import WHOLE_FRAME, Kind
from trapline_export.comparison import Sample

FEWEST_FRAMES, MOST_FRAMES = 20, 200
_DECODED_SIZE = (640, 480)


def read_samples(folder: Path, bundle: Bundle) -> list[Sample]:
    """Spread evenly over the folder, in order, with the animals that the bundle finds in each."""
    card = list_card(folder)
    paths = [path for camera in card.cameras.values() for path in camera]
    count = min(len(paths), MOST_FRAMES)
    chosen = Card(card.root, {".": [paths[index * len(paths) // count] for index in range(count)]})
    stage = bundle.manifest.stages.localizer
    localizer = localizer_of(bundle)
    samples = []
    for frame in next(read_cameras(chosen)).frames:
        with suppress(UnreadableError):
            size, animals = _DECODED_SIZE, [WHOLE_FRAME]
            if localizer:
                size = max(size, localizer.place(frame.size).content)
            pixels = Picture(frame).decode(size)
            if stage and localizer:
                found = localizer.find(pixels, stage.threshold)
                animals = [each.box for each in found if each.kind is Kind.ANIMAL]
            samples.append(Sample(pixels, animals))
    if len(samples) < FEWEST_FRAMES:
        raise TraplineError(
            f"{folder} has {len(samples)} readable frames, and at least {FEWEST_FRAMES} are needed"
        )
    return samples


def localizer_of(bundle: Bundle) -> Localizer | None:
    """On every core, for work that takes one frame at a time."""
    if not (stage := bundle.manifest.stages.localizer):
        return None
    runner = OnnxRunner(bundle.folder / stage.graphs.cpu.model, threads=0)
    return Localizer(runner, stage.input_sizes, stage.fit)
