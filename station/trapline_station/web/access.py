"""Who may ask for what."""

import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import Depends, HTTPException, Request
from fastapi.responses import JSONResponse
from sqlalchemy import Connection, select
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from trapline_edge.telemetry.address import is_loopback
from trapline_station.database.store import Store
from trapline_station.database.tables import users
from trapline_station.ecology.ledger import Ledger
from trapline_station.individuals.registry import Registry
from trapline_station.records.accounts import User, user_of
from trapline_station.records.privacy import Disclosure
from trapline_station.records.views import Viewer
from trapline_station.settings import StationSettings

COOKIE = "trapline_login"
AT_THE_KEYBOARD = User("local", "admin")
"""Whoever uses a station on loopback that has no users."""

MOST_CLIP_BYTES = 200_000_000
_MOST_BYTES = 5_000_000
_LARGE_BODIES = {"/api/clips": MOST_CLIP_BYTES, "/api/photographs": 50_000_000}
_TRIES, _LOCKOUT, _MOST_TRACKED = 10, 600.0, 10_000
_HEADERS = {
    "content-security-policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; "
    "form-action 'self'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
}


class Lockout:
    """Ten wrong passwords from an address shut it out for ten minutes."""

    def __init__(self) -> None:
        self._tries: dict[tuple[str, str], tuple[int, float]] = {}
        self.one_at_a_time = threading.Lock()
        """Each check takes 64 MB."""

    def allows(self, address: str, name: str) -> bool:
        """Counts as a wrong try, until `forgive`."""
        key, now = (address, name[:64]), time.monotonic()
        count, since = self._tries.pop(key, (0, now))
        self._tries[key] = (count + 1, since) if now - since < _LOCKOUT else (1, now)
        if len(self._tries) > _MOST_TRACKED:
            del self._tries[next(iter(self._tries))]
        return self._tries[key][0] <= _TRIES

    def forgive(self, address: str, name: str) -> None:
        self._tries.pop((address, name[:64]), None)


@dataclass(frozen=True)
class Station:
    store: Store
    settings: StationSettings
    registry: Registry
    ledger: Ledger = field(default_factory=Ledger)
    lockout: Lockout = field(default_factory=Lockout)


@dataclass(frozen=True)
class Visit:
    """One request, by someone who may read."""

    station: Station
    connection: Connection
    user: User

    @property
    def disclosure(self) -> Disclosure:
        admin = self.user.is_admin
        return Disclosure(self.station.settings.project.coarse_degrees, admin, admin)

    def viewer(self) -> Viewer:
        return Viewer(self.connection, self.disclosure)


def _visit(request: Request) -> Iterator[Visit]:
    station: Station = request.app.state.station
    with station.store.read() as connection:
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        token = bearer or request.cookies.get(COOKIE)
        if not (user := token and user_of(connection, token)):
            if connection.scalar(select(users.c.name).limit(1)):
                raise HTTPException(401, "log in, or send a token", {"WWW-Authenticate": "Bearer"})
            if not _is_local(request, station):
                raise HTTPException(
                    403, "this station has no users, so it serves only this computer"
                )
            user = AT_THE_KEYBOARD
        yield Visit(station, connection, user)


def _is_local(request: Request, station: Station) -> bool:
    """By name too: another site can point its own name at 127.0.0.1, and a proxy can forward."""
    forwarded = {"forwarded", "x-forwarded-for", "x-real-ip", "via"}.intersection(request.headers)
    hosts = station.settings.web.host, request.url.hostname or ""
    return not forwarded and all(map(is_loopback, hosts))


Reader = Annotated[Visit, Depends(_visit)]


def _admin(visit: Reader) -> Visit:
    if not visit.user.is_admin:
        raise HTTPException(403, "only an admin may do that")
    return visit


Admin = Annotated[Visit, Depends(_admin)]


class Gate:
    """Refuses changes that another site asks for, and bodies that are too large."""

    def __init__(self, app: ASGIApp, public_url: str | None) -> None:
        self._app, self._public = app, urlsplit(public_url or "").netloc

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers["cache-control"] = (
                    "no-cache" if scope["path"].startswith("/static/") else "no-store"
                )
            await send(message)

        app = self._app
        if scope["type"] == "http" and (refusal := self._refusal(scope)):
            app = JSONResponse({"detail": refusal[1]}, refusal[0])
        await app(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        if "\0" in scope["path"]:
            return 404, "there is no such page"
        if scope["method"] in ("GET", "HEAD"):
            return None
        headers = Headers(scope=scope)
        most = _LARGE_BODIES.get(scope["path"], _MOST_BYTES)
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > most:
            return 413, f"a request must state its length, of {most // 10**6} MB at most"
        if site := headers.get("sec-fetch-site"):
            own = site == "same-origin"
        elif origin := headers.get("origin"):  # browsers send only this over plain HTTP
            own = origin.partition("://")[2] in filter(None, (headers.get("host"), self._public))
        else:  # not a browser, so it has no business with a browser's cookie
            own = COOKIE not in headers.get("cookie", "")
        return (
            None
            if own
            else (403, "a change must come from the station's own pages, or with a token")
        )
