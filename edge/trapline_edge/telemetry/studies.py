"""Each track's best census crop or its embedding, where the operator has allowed them."""

from contextlib import suppress

from trapline_edge.capture.picture import UnreadableError
from trapline_edge.config import PictureSettings
from trapline_edge.telemetry.journal import Delivery, Journal
from trapline_edge.telemetry.messages import Form, Mark, Study
from trapline_edge.telemetry.records import read_portrait
from trapline_edge.telemetry.wishes import render
from trapline_edge.values import Anatomy, Portrait

_REACHED = "study_reached"
_PER_EVENT = 256


class Studies:
    """They go oldest first, each after its event. One number in the journal holds the place."""

    def __init__(self, journal: Journal, settings: PictureSettings) -> None:
        self._journal, self._settings = journal, settings
        self._next: Study | None = None
        self._place = journal.database.note(_REACHED)

    def peek(self) -> Study | None:
        while self._settings.census != "off" and not self._next and (found := self._reach()):
            self._next = self._study(*found)
            self._place += not self._next
        return self._next

    def mark_done(self) -> None:
        self._next, self._place = None, self._place + 1
        self._journal.database.set_note(_REACHED, self._place)

    def _reach(self) -> tuple[int, Portrait] | None:
        """Moves to the next place that holds one."""
        query = (
            "SELECT sequence, delivery, portrait FROM events WHERE sequence >= ? "
            """AND portrait LIKE '%"studies":[{%' ORDER BY sequence LIMIT 1"""
        )
        while True:
            highest = self._journal.highest
            with self._journal.database.transaction() as database:
                row = database.execute(query, (self._place // _PER_EVENT,)).fetchone()
            if not row:
                self._place = max(self._place, (highest + 1) * _PER_EVENT)
                return None
            sequence, delivery, text = row
            # A station can only keep it with its event, so where one answers, its receipt is due.
            answers = self._journal.database.number("SELECT answered_beat FROM camera")
            if delivery < (Delivery.STORED if answers else Delivery.SENT):
                return None
            self._place = max(self._place, sequence * _PER_EVENT)
            if rest := read_portrait(text).studies[self._place % _PER_EVENT :]:
                return sequence, rest[0]
            self._place = (sequence + 1) * _PER_EVENT

    def _study(self, sequence: int, view: Portrait) -> Study | None:
        if view.may_show_person and not self._settings.people:
            return None
        [animal] = view.detections
        anatomy, jpeg, embedding = animal.anatomy or Anatomy(), b"", b""
        if self._settings.census == "embeddings":
            embedding = bytes.fromhex(anatomy.embedding or "")
        else:
            with suppress(UnreadableError):  # evicted, or taken off the card
                jpeg = render(view, Form.CROP, for_census=True)
        if not (jpeg or embedding):
            return None
        mark = Mark(animal.kind, animal.taxon, animal.box)
        facts = animal.track or 0, mark, animal.viewpoint, view.may_show_person
        return Study(self._journal.epoch, sequence, *facts, jpeg, embedding, view.beside)
