"""From pictures to subjects: finding the animals in frames, or taking crops as they are."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import count
from typing import cast

import numpy as np
from PIL import Image

from trapline_edge.bundle.folder import Bundle
from trapline_edge.capture.crops import census_view
from trapline_edge.capture.picture import Picture, UnreadableError
from trapline_edge.capture.source import Batch
from trapline_edge.config import Settings
from trapline_edge.embeddings import Embedding
from trapline_edge.geometry import overlaps, to_corners
from trapline_edge.pipeline.events import HINT_OF_PERSON
from trapline_edge.pipeline.examiner import Examiner
from trapline_edge.pipeline.heads import paint_mask
from trapline_edge.pipeline.loop import Loop
from trapline_edge.pipeline.view import View
from trapline_edge.runtime.loading import Runners
from trapline_edge.taxonomy import WIDE_RANKS, tempered, tidy
from trapline_edge.telemetry.journal import Journal
from trapline_edge.values import (
    WHOLE_FRAME,
    Anatomy,
    Box,
    Burst,
    Detection,
    Failure,
    Frame,
    Kind,
    Mask,
    Pixels,
)
from trapline_edge.viewpoints import side_of
from trapline_edge.workers import Workers
from trapline_station.identity.marks import SIDE, find_marks
from trapline_station.identity.subjects import Subject, Tags

_CAMERA_SHAPES, _LARGE = (4 / 3, 3 / 2, 16 / 9, 5 / 4), 1600
_FIRM = 0.3
_FOLLOWS = 0.4
_FEWEST_PIXELS = 48
_DETAIL = 2 * SIDE


@dataclass(frozen=True)
class Cutout:
    box: Box
    subject: Subject
    crop: Pixels
    flaw: str | None
    """Why it cannot be identified by itself."""


Photographed = tuple[Frame, Cutout]


def are_crops(frames: Sequence[Frame], said: bool | None) -> bool:
    """As `said`, or else by their shapes: crops come in any, and frames in a camera's."""

    def is_frame(frame: Frame) -> bool:
        shape = max(frame.size) / min(frame.size)
        return max(frame.size) >= _LARGE or any(abs(shape / s - 1) < 0.003 for s in _CAMERA_SHAPES)

    return 2 * sum(map(is_frame, frames)) <= len(frames) if said is None else said


class Photographer:
    def __init__(self, bundle: Bundle) -> None:
        self._settings = Settings()
        self._runners = Runners(bundle, self._settings.runtime)
        self._examiner = Examiner(bundle, self._runners.by_stage, self._settings.detection)

    def close(self) -> None:
        self._runners.close()

    def read(self, batches: Sequence[Batch], crops: bool) -> Iterator[Photographed | Failure]:
        """Each animal of each picture, or why there is none."""
        frames = [frame for batch in batches for frame in batch.frames]
        threads = self._settings.detection.workers
        with closing(Workers(threads, lead=2 * threads)) as workers:
            if crops:
                yield from (failure for batch in batches for failure in batch.failures)
                yield from workers.map(self._from_crop, frames)
                return
            with closing(Journal(None, None, "identify")) as journal:
                for result in Loop(self._examiner, journal, self._settings).read(batches):
                    yield from [result] if isinstance(result, Failure) else self._from_burst(result)

    def study(self, pixels: Pixels, whole: bool = True) -> Cutout:
        """Of a crop. `whole` is false where a camera has cut it to the census region already."""
        examiner, animal = self._examiner, Detection(Kind.ANIMAL, 1.0, WHOLE_FRAME)
        [(animal, scores)] = examiner.describer.describe(pixels, [animal])
        if scores is not None:
            taxon, _ = examiner.roll_up.name(tempered(scores[None], examiner.temperature)[0])
            animal = replace(animal, taxon=taxon)
        if animal.anatomy and not whole:
            animal = replace(animal, anatomy=Anatomy(embedding=animal.anatomy.embedding))
        return self._cut_out(pixels, animal)

    def may_show_person(self, frame: Frame) -> bool:
        """By the rule that cameras keep."""
        look = self._examiner.look(frame, gate=False)
        return isinstance(look, Failure) or look.person >= HINT_OF_PERSON

    def _from_crop(self, frame: Frame) -> Photographed | Failure:
        try:
            return frame, self.study(Picture(frame).decode((_DETAIL, _DETAIL)))
        except UnreadableError as error:
            return Failure(frame.file, str(error))

    def _from_burst(self, burst: Burst) -> Iterator[Photographed | Failure]:
        """Between stills an animal can be anywhere, so a track holds only while it stays near."""
        every = [each for _, finding in burst.findings for each in finding.detections]
        firm = {e.track for e in every if e.kind is Kind.ANIMAL and e.confidence >= _FIRM}
        numbers = count(1)
        before: dict[int | None, tuple[Detection, str]] = {}
        seen: View | None = None
        for frame, finding in burst.findings:
            if not (animals := [each for each in finding.detections if each.track in firm]):
                before = {}
                yield Failure(frame.file, "no animal was found")
                continue
            side = _DETAIL / min(max(each.box[2:]) for each in animals)
            try:
                pixels = Picture(frame).decode((round(side), round(side)))
            except UnreadableError as error:
                yield Failure(frame.file, str(error))
                continue
            view = View.of(pixels)
            steady, seen = bool(seen and seen.same_scene(view)), view
            tracks: dict[int | None, tuple[Detection, str]] = {}
            for animal in animals:
                last, name = before.get(animal.track, (None, ""))
                if not (steady and last and _overlap(last, animal) >= _FOLLOWS):
                    name = f"{burst.findings[0][0].key}/{next(numbers)}"
                tracks[animal.track] = animal, name
            for animal, name in tracks.values():
                beside = tuple(other for _, other in tracks.values() if other != name)
                yield frame, self._cut_out(pixels, animal, Tags(track=name, beside=beside))
            before = tracks

    def _cut_out(self, pixels: Pixels, animal: Detection, tags: Tags | None = None) -> Cutout:
        anatomy, taxon = (
            animal.anatomy or Anatomy(),
            self._examiner.bundle.manifest.taxa[animal.taxon],
        )
        species = None if not animal.taxon or taxon.rank in WIDE_RANKS else tidy(taxon.name)
        tags = replace(
            tags or Tags(), species=species, flank=side_of(animal.viewpoint), guessed=True
        )
        crop = np.asarray(census_view(pixels, animal))
        mask = anatomy.mask and census_view(_painted(anatomy.mask, pixels), animal)
        embedding = Embedding.unpacked(bytes.fromhex(anatomy.embedding or ""))
        subject = Subject(
            tags,
            find_marks(crop, (np.asarray(mask) == 1).astype(np.uint8) if mask else None),
            embedding,
        )
        flaw = "too small" if max(crop.shape) < _FEWEST_PIXELS else subject.flaw
        if anatomy.census is False:
            flaw = "its marks are not in view"
        return Cutout(animal.box, subject, crop, flaw)


def _overlap(first: Detection, second: Detection) -> float:
    return float(overlaps(to_corners([first.box]), to_corners([second.box]))[0, 0])


def _painted(mask: Mask, pixels: Pixels) -> Pixels:
    """Over the whole frame, so that it can be cut and turned as the picture is."""
    height, width = pixels.shape[:2]
    x, y, across, down = np.rint(np.multiply(mask.box, (width, height) * 2)).astype(int).tolist()
    canvas = Image.new("L", (width, height))
    canvas.paste(Image.fromarray(paint_mask(mask, (max(across, 1), max(down, 1)))), (x, y))
    return cast(Pixels, np.asarray(canvas))
