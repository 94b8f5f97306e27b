"""Occupied frames with their boxes drawn, a contact sheet of events, and each track's best crop."""

import logging
from contextlib import suppress
from functools import cache
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps

from trapline_edge.capture.crops import census_crop
from trapline_edge.capture.picture import Picture, UnreadableError
from trapline_edge.capture.video import with_pixels
from trapline_edge.errors import TraplineError
from trapline_edge.pipeline.selection import best_views
from trapline_edge.reports.wording import printable, subject
from trapline_edge.taxonomy import LookUp
from trapline_edge.values import Burst, Failure, Finding, Frame, Kind

_log = logging.getLogger(__name__)

_COLOURS = {Kind.ANIMAL: "#ffd21f", Kind.PERSON: "#ff6b57", Kind.VEHICLE: "#56b4e9"}
_LONG_SIDE, _CROP_SIDE = 1024, 512
_TILE = (384, 288)
_CAPTION_HEIGHT = 44
_COLUMNS, _ROWS = 4, 8
_PAPER = "#1c1f1d"


class AnnotatedReport:
    def __init__(self, folder: Path, source: Path, look_up: LookUp) -> None:
        here, there = folder.resolve(), source.resolve()
        if here.is_relative_to(there) or there.is_relative_to(here):
            raise TraplineError(f"annotated frames must go outside {source}, and not around it")
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._look_up = folder, look_up
        self._tiles: list[Image.Image] = []
        self._sheets = 0
        self._last_tiled: str | None = None

    def add(self, result: Burst | Failure) -> None:
        if isinstance(result, Failure) or not result.event:
            return
        self._save_crops(result)
        occupied = [pair for pair in result.findings if pair[1].detections]
        occupied.sort(key=lambda pair: -sum(each.confidence for each in pair[1].detections))
        for rank, (frame, finding) in enumerate(occupied):
            # A frame's own suffix stays, or a.png and a.jpg would become one file.
            place = "" if frame.number is None else f".{frame.number:06}"
            path = self._folder / "frames" / f"{frame.file}{place}.jpg"
            if result.resumed and rank > 0 and path.exists():
                continue
            try:
                pixels = Picture(with_pixels(frame)).decode((_LONG_SIDE // 2, _LONG_SIDE * 2 // 3))
            except UnreadableError as error:
                _log.warning("Cannot draw %s: %s.", printable(frame.file), error)
                continue
            image = Image.fromarray(pixels)
            path.parent.mkdir(parents=True, exist_ok=True)
            self._drawn(image, (_LONG_SIDE, _LONG_SIDE), finding, result).save(path, quality=85)
            if rank == 0 and result.event_id != self._last_tiled:  # it may come in two pages
                self._last_tiled = result.event_id
                self._add_tile(self._drawn(image, _TILE, finding, result), frame, result)

    def finish(self) -> None:
        if not self._tiles:
            return
        width, height = self._tiles[0].size
        rows = -(-len(self._tiles) // _COLUMNS)
        sheet = Image.new("RGB", (width * min(len(self._tiles), _COLUMNS), height * rows), _PAPER)
        for index, tile in enumerate(self._tiles):
            sheet.paste(tile, (index % _COLUMNS * width, index // _COLUMNS * height))
        self._sheets += 1
        suffix = f"-{self._sheets}" if self._sheets > 1 else ""
        sheet.save(self._folder / f"contact-sheet{suffix}.jpg", quality=85)
        self._tiles = []

    def _save_crops(self, burst: Burst) -> None:
        for frame, animal in best_views(burst.findings):
            with suppress(UnreadableError):  # it is reported when its frame is drawn
                crop = census_crop(with_pixels(frame), animal, _CROP_SIDE)
                (folder := self._folder / "crops").mkdir(exist_ok=True)
                crop.save(folder / f"{burst.event_id}-{animal.track}.jpg", quality=92)

    def _drawn(
        self, source: Image.Image, within: tuple[int, int], finding: Finding, burst: Burst
    ) -> Image.Image:
        image = ImageOps.contain(source, within, Image.Resampling.BILINEAR)
        draw, font = ImageDraw.Draw(image), _font(max(13, image.width // 50))
        for detection in finding.detections:
            x, y, width, height = detection.box
            left, top = x * image.width, y * image.height
            corners = (left, top, (x + width) * image.width, (y + height) * image.height)
            colour = _COLOURS[detection.kind]
            draw.rectangle(corners, outline=colour, width=2)
            name = subject(detection.kind, self._look_up(burst.bundle, detection.taxon))
            text = f" {name} {detection.confidence:.0%} {detection.viewpoint or ''}".rstrip() + " "
            _, _, text_width, text_height = font.getbbox(text + "j")
            left, top = min(left, image.width - text_width), max(0, top - text_height)
            draw.rectangle((left, top, left + font.getlength(text), top + text_height), fill=colour)
            draw.text((left, top), text, "black", font)
        return image

    def _add_tile(self, image: Image.Image, frame: Frame, burst: Burst) -> None:
        assert burst.event
        tile = Image.new("RGB", (_TILE[0] + 8, _TILE[1] + _CAPTION_HEIGHT + 8), _PAPER)
        tile.paste(image, ((tile.width - image.width) // 2, 4 + _TILE[1] - image.height))
        what = ", ".join(
            f"{each.count} {subject(each.kind, self._look_up(burst.bundle, each.taxon))}"
            for each in burst.event.sightings
        )
        when = f"{burst.event.time:%Y-%m-%d %H:%M}" if burst.event.time else "no time"
        draw = ImageDraw.Draw(tile)
        draw.text((6, _TILE[1] + 8), what, "white", _font(15))
        draw.text((6, _TILE[1] + 28), f"{when}   {printable(frame.file)[-38:]}", "#aab", _font(12))
        self._tiles.append(tile)
        if len(self._tiles) == _COLUMNS * _ROWS:
            self.finish()


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
