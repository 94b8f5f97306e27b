"""One frame through the stages: gate, localizer, and all that describes an animal."""

from collections import deque
from collections.abc import Mapping
from dataclasses import replace

import cv2
import numpy as np

from trapline_edge.bundle.folder import Bundle
from trapline_edge.capture.picture import Picture, UnreadableError
from trapline_edge.config import DetectionSettings
from trapline_edge.geometry import Size, to_corners
from trapline_edge.pipeline.bursts import is_next
from trapline_edge.pipeline.describer import Describer
from trapline_edge.pipeline.looks import WEAKEST, Candidate, Look, Precedent, firm_cut
from trapline_edge.pipeline.stages import Localizer, Wic, decode_detections
from trapline_edge.pipeline.suppression import suppress
from trapline_edge.pipeline.tiles import Found, nothing_found, search_tiles
from trapline_edge.pipeline.view import View
from trapline_edge.runtime.runner import Runner
from trapline_edge.taxonomy import RollUp, tempered
from trapline_edge.values import (
    UNNAMED,
    WHOLE_FRAME,
    Detection,
    Failure,
    Frame,
    Kind,
    Pixels,
)

_HELD = 20
_DOUBTFUL = 3.5
"""Up to this multiple of the gate's threshold, a frame waits to be compared with its neighbours."""


class Examiner:
    """A result depends only on what `look` is given, and any number of threads may share it."""

    def __init__(
        self, bundle: Bundle, runners: Mapping[str, Runner], settings: DetectionSettings
    ) -> None:
        cv2.setNumThreads(0)  # frames run side by side already
        self.bundle = bundle
        self._held: deque[tuple[Frame, Pixels]] = deque(maxlen=_HELD)
        """The last that were gated, so that a second look need not decode them again."""
        self._stages = stages = bundle.manifest.stages
        self.wic = self.localizer = None
        self.describer, self._tile = Describer(stages, runners), settings.tile
        self.cut, self.adjusts, self.temperature, self._held_below = 0.0, False, 1.0, 0.0
        self.roll_up = RollUp(bundle.manifest.taxa, [UNNAMED], 1.0)
        self.takes_precedents, self._burst_gap = False, settings.burst_gap
        if stages.wic and (settings.gate or not stages.localizer):
            self.wic = Wic(runners["wic"], stages.wic.input_sizes)
        if localizer := stages.localizer:
            self.localizer = Localizer(runners["localizer"], localizer.input_sizes, localizer.fit)
            self.cut = localizer.threshold
            # Motion is judged on a small copy of the frame, where a tile's animals are specks.
            self.adjusts = localizer.weighs_motion and settings.scene and not settings.tile
            if stages.wic and settings.scene:
                self._held_below = min(_DOUBTFUL * stages.wic.threshold, 0.5)
                # A gate that scores species is reported, so it must see each frame.
                self.takes_precedents = settings.gate and not (stages.wic.labels or settings.tile)
        if labeler := stages.labeler:
            self.temperature = labeler.temperature
            self.roll_up = RollUp(
                bundle.manifest.taxa, labeler.classes, labeler.threshold, settings.species
            )
        self.cut = settings.confidence or self.cut
        self.listed = self.cut if settings.min_confidence is None else settings.min_confidence
        self.cut = max(self.cut, self.listed)
        judged_by = (self.wic is not None, self.cut, self.listed, settings.scene, settings.species)
        self.signature = " ".join(map(str, (bundle.id, *judged_by, *filter(None, [self._tile]))))
        """Equal for two examiners that give a frame the same result."""

    def look(
        self, frame: Frame, gate: bool = True, before: Precedent | None = None
    ) -> Look | Failure:
        try:
            return self._look(Picture(frame), gate, before)
        except UnreadableError as error:
            return Failure(frame.file, str(error), frame.fingerprint)

    def size_needed(self, frame: Size) -> Size:
        if self._is_tiled(frame):
            return frame
        sizes = [stage.place(frame).content for stage in (self.wic, self.localizer) if stage]
        sizes += self.describer.sizes_needed(frame)
        return max(width for width, _ in sizes), max(height for _, height in sizes)

    def _is_tiled(self, frame: Size) -> bool:
        return bool(self._tile and max(frame) > self._tile and (self.wic or self.localizer))

    def _look(self, picture: Picture, gate: bool, before: Precedent | None) -> Look:
        held = next((each for frame, each in list(self._held) if frame is picture.frame), None)
        pixels = picture.decode(self.size_needed(picture.frame.size)) if held is None else held
        [traits] = self.describer.traits_of(pixels, [WHOLE_FRAME], "frame")
        look = Look(picture.frame, View.of(pixels), traits=traits)
        if self._tile and self._is_tiled(picture.frame.size):
            corners, scores = search_tiles(pixels, self._tile, self._search_tile)
            found = decode_detections(corners, scores, self.listed)
            return self._described(picture, pixels, look, found)
        if before and is_next(before, look, self._burst_gap) and look.view.is_calm(before.view):
            self._held.append((picture.frame, pixels))
            return replace(look, gated=before.gated, follows=True)
        score = 1.0
        # With no localizer the gate is the only judge, so nothing may skip it.
        if self.wic and self._stages.wic and (gate or not self.localizer):
            scores = self.wic.scores(pixels)
            named = zip(self._stages.wic.labels, scores.tolist(), strict=False)
            score, look = float(scores.max()), replace(look, wic=dict(named))
            threshold = self._stages.wic.threshold
            if score < max(threshold, self._held_below):
                self._held.append((picture.frame, pixels))
                return replace(look, gated=score / threshold) if self.localizer else look
        if self.localizer:
            weakest = self.cut * WEAKEST if self.adjusts else self.cut
            corners, scores = self.localizer.candidates(pixels)
            found = decode_detections(corners, scores, min(weakest, self.listed))
            look = replace(look, person=float(scores[:, Kind.PERSON - 1].max(initial=0)))
        else:
            says_animal = self.wic or self.describer.labeler or self.describer.heads
            found = [Detection(Kind.ANIMAL, score, WHOLE_FRAME)] if says_animal else []
        return self._described(picture, pixels, look, found)

    def _search_tile(self, pixels: Pixels) -> Found:
        score = float(self.wic.scores(pixels).max()) if self.wic else 1.0
        if self._stages.wic and score < self._stages.wic.threshold:
            return nothing_found()
        if self.localizer:
            return suppress(*self.localizer.candidates(pixels), self.listed)
        return to_corners([WHOLE_FRAME]), np.float32(score) * np.eye(1, len(Kind), dtype=np.float32)

    def _described(
        self, picture: Picture, pixels: Pixels, look: Look, found: list[Detection]
    ) -> Look:
        sure = [each for each in found if each.confidence >= self.cut]
        animals = [each for each in sure if each.kind is Kind.ANIMAL]
        # A weak box beside a better one is seldom reported, and then goes by its track's name.
        firm = firm_cut(self.cut) if self.adjusts else self.cut
        animals = animals[:1] + [each for each in animals[1:] if each.confidence >= firm]
        described = {
            animal.box: Candidate(
                animal, None if scores is None else tempered(scores[None], self.temperature)[0]
            )
            for animal, scores in self.describer.describe(pixels, animals, picture)
        }
        candidates = tuple(described.get(each.box) or Candidate(each) for each in found)
        return replace(look, candidates=candidates, occupied=bool(sure))
