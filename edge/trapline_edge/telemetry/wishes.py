"""Pictures, for a station that asks."""

import io
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from PIL import Image

from trapline_edge.capture.crops import census_crop
from trapline_edge.capture.headers import read_frame
from trapline_edge.capture.picture import Picture, UnreadableError
from trapline_edge.capture.video import with_pixels
from trapline_edge.config import PictureSettings
from trapline_edge.telemetry.journal import Journal
from trapline_edge.telemetry.messages import Form, Mark, Outcome, Photo, Request, Wish
from trapline_edge.values import Portrait

MOST_BYTES = {Form.THUMBNAIL: 8000, Form.CROP: 3000}
_LONG_SIDE = {Form.THUMBNAIL: 480, Form.CROP: 256}
_QUALITIES = (70, 55, 40)
_MOST_MARKS = 30
_ANSWERED, _REMEMBERED = "answered_tickets", 256


class Wishes:
    """The station's list is retained, so it comes again with each connection."""

    def __init__(self, journal: Journal, settings: PictureSettings) -> None:
        self._journal, self._settings = journal, settings
        self.pending: list[Wish] = []

    def receive(self, request: Request) -> None:
        if request.epoch == self._journal.epoch:
            answered = self._answered()
            self.pending = [wish for wish in request.wishes if wish.ticket not in answered]

    def answer(self, wish: Wish) -> Photo:
        photo = Photo(self._journal.epoch, wish.sequence, wish.form, Outcome.GONE)
        if not self._settings.on_request:
            return replace(photo, outcome=Outcome.FORBIDDEN)
        if not (portrait := self._journal.portrait(wish.sequence)):
            return photo
        photo = replace(photo, may_show_person=portrait.may_show_person)
        if portrait.may_show_person and not (wish.people and self._settings.people):
            return replace(photo, outcome=Outcome.MAY_SHOW_PERSON)
        try:
            jpeg = render(portrait, wish.form)
        except UnreadableError:
            return photo
        shown = portrait.detections[: _MOST_MARKS if wish.form is Form.THUMBNAIL else 1]
        marks = tuple(Mark(each.kind, each.taxon, each.box) for each in shown)
        return replace(photo, outcome=Outcome.SENT, marks=marks, jpeg=jpeg)

    def mark_answered(self, wish: Wish) -> None:
        self.pending = [each for each in self.pending if each.ticket != wish.ticket]
        tickets = json.dumps([*self._answered(), wish.ticket][-_REMEMBERED:])
        with self._journal.database.transaction() as database:
            database.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (_ANSWERED, tickets))

    def _answered(self) -> Sequence[int]:
        with self._journal.database.transaction() as database:
            row = database.execute("SELECT value FROM notes WHERE name = ?", [_ANSWERED]).fetchone()
            return json.loads(row[0]) if row else []


def render(portrait: Portrait, form: Form, for_census: bool = False) -> bytes:
    """Raises UnreadableError, also if another picture has since taken the file's name."""
    frame = read_frame(Path(portrait.path))
    if frame.fingerprint != portrait.fingerprint:
        raise UnreadableError("the file has changed")
    frame = with_pixels(replace(frame, number=portrait.number))
    side = _LONG_SIDE[form]
    if form is Form.THUMBNAIL:
        return small_jpeg(Image.fromarray(Picture(frame).decode((side, side // 2))), form)
    animal = portrait.detections[0]
    plain = animal if for_census else replace(animal, anatomy=None)
    return small_jpeg(census_crop(frame, plain, side), form)


def small_jpeg(image: Image.Image, form: Form) -> bytes:
    """From bare pixels, so that it carries no EXIF. It gives up quality, and then size, to fit."""
    side = float(_LONG_SIDE[form])
    while True:
        small = image.copy()
        small.thumbnail((side, side), Image.Resampling.LANCZOS)
        for quality in _QUALITIES:
            small.save(file := io.BytesIO(), "JPEG", quality=quality, optimize=True)
            if file.tell() <= MOST_BYTES[form]:
                return file.getvalue()
        side = 0.9 * max(small.size)
