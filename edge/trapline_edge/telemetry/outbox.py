"""What the camera has to say, as messages that fit its link."""

from collections.abc import Sequence
from dataclasses import replace

from trapline_edge.config import BrokerSettings
from trapline_edge.telemetry import topics, wire
from trapline_edge.telemetry.courier import Parcel, cost_of
from trapline_edge.telemetry.journal import Journal, Priority
from trapline_edge.telemetry.messages import Alert, Effort, Naming, Report
from trapline_edge.telemetry.packing import batched, shortened
from trapline_edge.telemetry.profiles import Profile

_PAGE = 200
_STINT_BYTES = 10


class Outbox:
    def __init__(self, journal: Journal, settings: BrokerSettings, profile: Profile) -> None:
        self._journal, self._settings, self._profile = journal, settings, profile
        self._device, self._largest = journal.device, profile.largest_payload
        self.named: set[tuple[str, int]] = set()
        """Sent on this connection. A broker may lose what it retained, so each one says it anew."""

    def events(self, priority: Priority, room: float) -> tuple[list[Parcel], list[Parcel]]:
        """The names to send first, and as many of the oldest waiting events as `room` holds."""
        reports = self._journal.waiting(priority, _PAGE)
        while reports:
            names, parcels = self._names(reports), self._parcels(reports)
            if cost_of(names + parcels, self._largest) <= room:
                return names, parcels
            reports = reports[: len(reports) // 2]
        return [], []

    def note_named(self, names: Sequence[Parcel]) -> None:
        for parcel in names:
            *_, bundle, taxon = parcel.topic.split("/")
            self.named.add((bundle, int(taxon)))

    def alert(self, alert: Alert) -> Parcel:
        return Parcel(topics.alerts(self._device), wire.encode(alert))

    def effort(self) -> tuple[Effort, list[Parcel]]:
        """No more than one message's worth, so that a long story waits for later heartbeats."""
        most = min(_PAGE, (self._largest - 10) // _STINT_BYTES)
        effort = self._journal.stints.unsent(self._journal.epoch, most)
        parcel = Parcel(topics.effort(self._device), wire.encode(effort))
        return effort, [parcel] if effort.stints else []

    def _parcels(self, reports: list[Report]) -> list[Parcel]:
        if self._settings.payload == "json":
            from trapline_edge.telemetry.documents import describe_event  # slow to import

            describe = (describe_event(self._device, each, self._journal.name) for each in reports)
            payloads = [each.model_dump_json().encode() for each in describe]
            groups = [(text, [each]) for text, each in zip(payloads, reports, strict=True)]
        elif len(reports) >= self._profile.batch_from:
            groups = list(batched(reports, self._largest))
        else:
            groups = [(wire.encode(each), [each]) for each in reports]
        parcels = []
        event = Parcel(topics.events(self._device), b"")
        for payload, group in groups:
            parcels += [self.alert(Alert.of(each)) for each in group if self._settings.alerts]
            parcels.append(replace(event, payload=payload, sequences=[r.sequence for r in group]))
        return parcels

    def _names(self, reports: list[Report]) -> list[Parcel]:
        if self._settings.payload == "json" and not self._settings.alerts:
            return []
        used = {(r.event.bundle, seen.taxon) for r in reports for seen in r.event.sightings}
        return [
            Parcel(
                topics.name(self._device, bundle, taxon),
                shortened(Naming(bundle, taxon, name), self._largest),
                retain=True,
            )
            for bundle, taxon in sorted(used - self.named)
            if (name := self._journal.name(bundle, taxon))
        ]
