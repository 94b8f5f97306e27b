"""Tracks from a video, or from another program's detections."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from trapline_edge.bundle.folder import Bundle
from trapline_edge.capture import video
from trapline_edge.capture.headers import read_frame
from trapline_edge.capture.picture import UnreadableError
from trapline_edge.config import Settings
from trapline_edge.errors import TraplineError
from trapline_edge.pipeline.examiner import Examiner
from trapline_edge.pipeline.kalman import track_clip
from trapline_edge.pipeline.looks import Look
from trapline_edge.runtime.loading import Runners
from trapline_edge.values import Box, Failure, Frame
from trapline_edge.workers import Workers
from trapline_labels.formats.mot import MotFile, Tracks

_EVERY_FRAME = 1000.0
_MOST_FRAMES = 10_000_000


def look_through(
    path: Path, bundle: Bundle, per_second: float = _EVERY_FRAME, name: str | None = None
) -> Iterator[tuple[Frame, list[Box]]]:
    """A video's frames, each with what the localizer is sure of."""
    if not bundle.manifest.stages.localizer:
        raise TraplineError("the bundle has no localizer, so there are no boxes to follow")
    name = name or path.name
    try:
        clip = read_frame(path)
    except UnreadableError as error:
        raise TraplineError(f"cannot read {name}: {error}") from error
    if not clip.frame_rate:
        raise TraplineError(f"{name} is not a video")
    settings, only = Settings(), {"localizer": bundle.manifest.stages.localizer}
    stages = type(bundle.manifest.stages).model_validate(only)
    bundle = replace(bundle, manifest=bundle.manifest.model_copy(update={"stages": stages}))
    threads = settings.detection.workers
    with (
        closing(Runners(bundle, settings.runtime)) as runners,
        closing(Workers(threads, lead=2 * threads)) as workers,
    ):
        examiner = Examiner(bundle, runners.by_stage, settings.detection)

        def examine(frame: Frame | Failure) -> Look | Failure:
            return frame if isinstance(frame, Failure) else examiner.look(frame)

        for look in workers.map(examine, video.sample(clip, per_second)):
            if isinstance(look, Failure):
                raise TraplineError(f"cannot read {name}: {look.cause}")
            found = (each.detection for each in look.candidates)
            yield look.frame, [each.box for each in found if each.confidence >= examiner.cut]


def track_video(path: Path, bundle: Bundle, patience: int) -> Tracks:
    boxes = {}
    for frame, found in look_through(path, bundle):
        boxes[(frame.number or 0) + 1] = [in_pixels(box, frame.size) for box in found]
    return _tracked(boxes, patience)


def track_detections(file: MotFile, patience: int) -> Tracks:
    boxes = defaultdict(list)
    for frame, _, box in file.rows:
        boxes[frame].append(box)
    return _tracked(boxes, patience)


def in_pixels(box: Box, size: tuple[int, int]) -> Box:
    return Box(*(share * side for share, side in zip(box, size * 2, strict=True)))


def _tracked(boxes: dict[int, list[Box]], patience: int) -> Tracks:
    frames = range(min(boxes, default=1), max(boxes, default=0) + 1)
    if len(frames) > _MOST_FRAMES:
        raise TraplineError(f"a clip may span {_MOST_FRAMES:,} frames at most")
    return dict(zip(frames, track_clip([boxes.get(n, []) for n in frames], patience), strict=True))
