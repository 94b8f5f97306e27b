"""Where alerts go. Their addresses hold secrets, so no message here repeats one."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from urllib.parse import quote

import requests
from pydantic import TypeAdapter

from trapline_edge.errors import TraplineError
from trapline_station.alerts.history import AlertView
from trapline_station.settings import StationSettings

_TIMEOUT = 15
_LINES = 10
_ALERTS = TypeAdapter(list[AlertView])


@dataclass(frozen=True)
class Destination:
    name: str
    key: str
    """Stands for its address in the database."""
    send: Callable[[Sequence[AlertView]], bool]


def destinations_of(settings: StationSettings) -> list[Destination]:
    found = []
    for number, url in enumerate(settings.alerts.webhooks, 1):
        found.append(Destination(f"webhook {number}", _key(url), partial(_post, url)))
    for number, url in enumerate(settings.alerts.apprise, 1):
        send = _through_apprise(url, number, settings.web.public_url)
        found.append(Destination(f"Apprise address {number}", _key(url), send))
    return list({each.key: each for each in found}.values())


def _key(url: str) -> str:
    return hashlib.sha256(url.encode()).hexdigest()[:16]


def _post(url: str, alerts: Sequence[AlertView]) -> bool:
    body = {"text": _digest(alerts, None), "alerts": _ALERTS.dump_python(list(alerts), mode="json")}
    try:
        return (
            requests.post(url, json=body, timeout=_TIMEOUT, allow_redirects=False).status_code < 300
        )
    except requests.RequestException:
        return False


def _through_apprise(
    url: str, number: int, pages: str | None
) -> Callable[[Sequence[AlertView]], bool]:
    import apprise  # slow to load, and most stations have no use for it

    if not (service := apprise.Apprise()).add(url):
        raise TraplineError(f"alerts.apprise: Apprise does not understand address {number}")

    def send(alerts: Sequence[AlertView]) -> bool:
        title = "Trapline" if len(alerts) == 1 else f"Trapline: {len(alerts)} alerts"
        plain = apprise.NotifyFormat.TEXT  # so that a place's name is escaped where there is markup
        return bool(service.notify(_digest(alerts, pages), title, body_format=plain))

    return send


def _digest(alerts: Sequence[AlertView], pages: str | None) -> str:
    """People and vehicles first, so that a fleet's silence cannot bury them."""
    ordered = sorted(
        alerts, key=lambda alert: (alert.subject not in ("person", "vehicle"), alert.id)
    )
    lines = []
    for alert in ordered[:_LINES]:
        place = (
            f"events/{quote(alert.event_id)}"
            if alert.event_id
            else f"cameras/{quote(alert.camera)}"
        )
        lines.append(f"{alert.text} {pages.rstrip('/')}/{place}" if pages else alert.text)
    return "\n".join(lines + [f"and {len(alerts) - _LINES} more"] * (len(alerts) > _LINES))
