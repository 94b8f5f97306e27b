"""Sending pictures: those that a station asked for, and then census crops."""

from collections.abc import Callable
from dataclasses import replace

from trapline_edge.config import PictureSettings
from trapline_edge.telemetry import topics, wire
from trapline_edge.telemetry.courier import Courier, Parcel
from trapline_edge.telemetry.journal import Journal
from trapline_edge.telemetry.messages import Outcome, Study, Wish
from trapline_edge.telemetry.studies import Studies
from trapline_edge.telemetry.wishes import Wishes


class PictureSender:
    def __init__(
        self,
        journal: Journal,
        settings: PictureSettings,
        affords: Callable[[Parcel], bool],
        could_ever_afford: Callable[[Parcel], bool],
    ) -> None:
        self.wishes, self._studies = Wishes(journal, settings), Studies(journal, settings)
        self._topic = topics.pictures(journal.device)
        self._affords, self._could_ever_afford = affords, could_ever_afford

    @property
    def has_any(self) -> bool:
        return bool(self.wishes.pending or self._studies.peek())

    def send_next(self, courier: Courier) -> bool:
        """False if there is none, or today's budget cannot hold it."""
        if self.wishes.pending:
            return self._answer(courier, self.wishes.pending[0])
        study = self._studies.peek()
        return study is not None and self._send_study(courier, study)

    def _send_study(self, courier: Courier, study: Study) -> bool:
        if self._could_ever_afford(parcel := Parcel(self._topic, wire.encode(study))):
            if not self._affords(parcel):
                return False
            courier.deliver(parcel)
        self._studies.mark_done()
        return True

    def _answer(self, courier: Courier, wish: Wish) -> bool:
        photo = self.wishes.answer(wish)
        if not self._could_ever_afford(parcel := Parcel(self._topic, wire.encode(photo))):
            refusal = replace(photo, outcome=Outcome.TOO_COSTLY, marks=(), jpeg=b"")
            parcel = Parcel(self._topic, wire.encode(refusal))
        if not self._affords(parcel):
            self.wishes.pending.clear()  # the list comes again with the next connection
            return False
        courier.deliver(parcel)
        self.wishes.mark_answered(wish)
        return True
