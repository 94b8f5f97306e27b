"""What is worth an alert. Each is stored with its cause, so no restart loses or repeats it."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, select

from trapline_edge.taxonomy import tidy
from trapline_edge.telemetry.messages import ALERT_SEQUENCES, Alert, Health
from trapline_edge.values import Fault, Kind
from trapline_station.database.store import lock_cameras
from trapline_station.database.tables import alerts, cameras
from trapline_station.records.deployments import list_deployments
from trapline_station.records.fleet import current, is_retrieved
from trapline_station.records.hearing import listening_since
from trapline_station.records.naming import list_taxa
from trapline_station.records.seconds import from_clock, in_zone, now
from trapline_station.settings import AlertSettings

_RECOVERED = 10
"""Percentage points, so that a battery near its limit does not alert each dusk."""
_DAY = 86400


class Rules:
    def __init__(self, settings: AlertSettings) -> None:
        self._settings = settings
        self._kinds = {int(kind): kind.word for kind in Kind if kind.word in settings.on}
        self._species = set(map(tidy, settings.species))

    def on_preview(self, connection: Connection, camera: str, alert: Alert) -> None:
        if subject := self._kinds.get(alert.kind):
            when = f" at {alert.time:%Y-%m-%d %H:%M}" if alert.time else ""
            text = f"{_counted(alert.count, subject)}{when}"
            self._raise(connection, camera, subject, text, number=alert.sequence)

    def on_observations(
        self,
        connection: Connection,
        rows: Sequence[Mapping[str, Any]],
        sequences: Mapping[int, int],
    ) -> None:
        """`sequences` has the number that each event's camera gave it."""
        chosen = self._chosen(connection) if rows else set()
        for row in rows:
            subject = self._kinds.get(row["kind"]) or (row["species"] in chosen and row["species"])
            if subject:
                timed = row["local_time"] is not None and not row["badly_timed"]
                when = f" at {from_clock(row['local_time']):%Y-%m-%d %H:%M}" if timed else ""
                text, number = (
                    f"{_counted(row['count'], subject)}{when}",
                    sequences.get(row["event"]),
                )
                self._raise(connection, row["camera"], subject, text, row["event"], number)

    def on_health(self, connection: Connection, camera: Any, health: Health) -> None:
        limit = self._settings.battery + _RECOVERED * camera.battery_low
        low = Fault.BATTERY_LOW in health.faults or (
            health.battery is not None and health.battery <= limit
        )
        if low != camera.battery_low:
            connection.execute(cameras.update().filter_by(name=camera.name), {"battery_low": low})
            if low and "battery" in self._settings.on:
                text = f"the battery is at {health.battery}%"
                self._raise(connection, camera.name, "battery", text, quiet=_DAY)

    def look_for_silence(self, connection: Connection) -> None:
        latest = now() - int(self._settings.grace)
        if (listening_since(connection) or now() + 1) > latest:
            return
        late = select(cameras.c.name).where(cameras.c.due < latest, ~cameras.c.silent)
        for camera in lock_cameras(connection, connection.scalars(late).all()).values():
            if camera.due < latest and camera.last_heard < latest:
                connection.execute(cameras.update().filter_by(name=camera.name), {"silent": True})
                deployment = current(list_deployments(connection, [camera.name]))
                if "silence" in self._settings.on and not is_retrieved(deployment):
                    text = f"silent since {in_zone(camera.last_heard):%Y-%m-%d %H:%M} UTC"
                    self._raise(connection, camera.name, "silence", text)

    def _chosen(self, connection: Connection) -> set[str]:
        if not self._species:
            return set()
        taxa = list_taxa(connection).items()
        return {name for name, taxon in taxa if {name, tidy(taxon.scientific_name)} & self._species}

    def _raise(
        self,
        connection: Connection,
        camera: str,
        subject: str,
        text: str,
        event: int | None = None,
        number: int | None = None,
        quiet: float = 0,
    ) -> None:
        """More of the same within the quiet time is only counted."""
        number = None if number is None else number % ALERT_SEQUENCES
        query = select(alerts).filter_by(camera=camera, subject=subject)
        last = connection.execute(query.order_by(alerts.c.id.desc()).limit(1)).first()
        if last and number is not None and last.preview_of == number and now() - last.made < _DAY:
            # A preview and its event are one alert, whichever comes first and however late.
            connection.execute(
                alerts.update().filter_by(id=last.id), {"event": event or last.event}
            )
        elif last and now() - last.made < max(quiet, self._settings.quiet):
            values = {"repeats": last.repeats + 1, "preview_of": number}
            connection.execute(alerts.update().filter_by(id=last.id), values)
        else:
            deployment = current(list_deployments(connection, [camera]))
            where = (
                f"{deployment.place} ({camera})"
                if deployment and deployment.place != camera
                else camera
            )
            row = {"camera": camera, "subject": subject, "text": f"{where}: {text}", "made": now()}
            connection.execute(alerts.insert(), row | {"event": event, "preview_of": number})


def _counted(count: int, subject: str) -> str:
    return subject if count == 1 else f"{subject} × {count}"
