"""A connection to a broker that is made again whenever it drops."""

import queue
import random
import socket
import ssl
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

from paho.mqtt.client import Client, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from trapline_edge.config import BrokerSettings
from trapline_edge.signals import wait_for
from trapline_edge.telemetry.address import parse_address
from trapline_edge.telemetry.credentials import read_credentials
from trapline_edge.telemetry.meter import Meter
from trapline_edge.telemetry.profiles import PROFILES, Profile

_PROTOCOLS = {"auto": [MQTTv5, MQTTv311], "5": [MQTTv5], "3.1.1": [MQTTv311]}
_PROBE_TIMEOUT = 2.0
_FIRST_DELAY = 1.0
_SESSION_LIFE = 7 * 86400
_MOST_UNACKNOWLEDGED = 10_000
_DIAL_COSTS = {False: 2000, True: 9000}
"""Bytes to log in and subscribe, without TLS and with it."""


class LinkDownError(Exception):
    """The connection ended or was refused. The message is the cause."""


@dataclass(frozen=True)
class Accepted:
    """The broker's answer to a login or a subscription."""

    refusal: str | None


@dataclass(frozen=True)
class Published:
    ticket: int
    refusal: str | None


@dataclass(frozen=True)
class Received:
    topic: str
    payload: bytes
    retained: bool = False
    ticket: int = 0
    qos: int = 0


Notice = Accepted | Published | Received


class Session:
    """One connection. It is never reused, so paho's memory holds nothing that the journal does."""

    def __init__(
        self, protocol: MQTTProtocolVersion, client_id: str, meter: Meter, durable: bool
    ) -> None:
        self._meter = meter
        self._inbox: queue.SimpleQueue[Notice | LinkDownError | None] = queue.SimpleQueue()
        self.client = client = Client(
            CallbackAPIVersion.VERSION2,
            client_id,
            clean_session=None if protocol == MQTTv5 else not durable,
            protocol=protocol,
            reconnect_on_failure=False,
            manual_ack=durable,
        )
        client.on_socket_open = lambda _c, _u, opened: meter.attach(cast(socket.socket, opened))
        put = self._inbox.put
        client.on_connect = lambda _c, _u, _f, reason, _p: put(Accepted(_refusal(reason)))
        client.on_subscribe = lambda _c, _u, _m, reasons, _p: put(Accepted(_refusal(*reasons)))
        # A refusal by the broker's access rules is reported here and nowhere else.
        client.on_publish = lambda _c, _u, mid, reason, _p: put(Published(mid, _refusal(reason)))
        client.on_message = lambda _c, _u, got: put(
            Received(got.topic, bytes(got.payload), got.retain, got.mid, got.qos)
        )
        client.on_disconnect = lambda *_: self.end("the connection was closed")

    def publish(self, topic: str, payload: bytes, retain: bool = False) -> int:
        """Returns the ticket that its acknowledgement will carry."""
        return self.client.publish(topic, payload, qos=1, retain=retain).mid

    def acknowledge(self, received: Received) -> None:
        self.client.ack(received.ticket, received.qos)

    def subscribe(self, *topics: str) -> None:
        self.client.subscribe([(topic, 1) for topic in topics])

    def wait(self, timeout: float | None) -> Notice | None:
        """The next thing to happen, or None after a nudge or the timeout."""
        try:
            notice = self._inbox.get(timeout=timeout)
        except queue.Empty:
            return None
        if isinstance(notice, LinkDownError):
            raise notice
        return notice

    def nudge(self) -> None:
        self._inbox.put(None)

    def end(self, cause: str) -> None:
        self._inbox.put(LinkDownError(cause))

    def close(self) -> None:
        self.client.disconnect()
        self.client.loop_stop()
        self._meter.detach()

    def drop(self) -> None:
        """Without a goodbye, so that the broker publishes the will."""
        self._meter.detach()
        self.client.loop_stop()


class Link:
    def __init__(
        self,
        settings: BrokerSettings,
        client_id: str,
        will: tuple[str, bytes] | None = None,
        profile: Profile = PROFILES["wifi"],
        durable: bool = False,
    ) -> None:
        """A `durable` client's messages wait at the broker until it has acknowledged them."""
        self._durable = durable
        self.meter, self._profile = Meter(), profile
        self._settings, self._client_id, self._will = settings, client_id, will
        self._address = parse_address(settings.url or "")
        self.dial_cost = _DIAL_COSTS[self._address.tls]
        self._protocols = _PROTOCOLS[settings.protocol]
        self._password, self._tls = read_credentials(settings, self._address)
        self._session: Session | None = None
        self._hurry = threading.Event()
        self._stopped = False

    def run(self, serve: Callable[[Session], None], on_down: Callable[[str], bool]) -> None:
        """Call `serve` on each connection until it returns, or until `on_down` returns False."""
        delay = _FIRST_DELAY
        while not self._stopped:
            self._hurry.clear()
            began = time.monotonic()
            try:
                session = self._connect()
                try:
                    serve(session)
                except BaseException:
                    session.drop()
                    raise
                return session.close()
            except LinkDownError as error:
                if self._stopped or not on_down(str(error)):
                    return None
            if time.monotonic() - began > self._profile.longest_delay:
                delay = _FIRST_DELAY
            # Jitter, so that a fleet does not return to a restarted broker all at once.
            wait_for(self._hurry, delay * random.uniform(0.5, 1))
            delay = min(2 * delay, self._profile.longest_delay)
        return None

    def nudge(self, reconnect: bool = False) -> None:
        """Wake `serve`, and with `reconnect` cut a back-off short."""
        if session := self._session:
            session.nudge()
        if reconnect:
            self._hurry.set()

    def stop(self) -> None:
        self._stopped = True
        self._hurry.set()
        if session := self._session:
            session.end("stopped")

    def _connect(self) -> Session:
        """An older broker may refuse MQTT 5, hang up or say nothing, so any failure tries 3.1.1."""
        failures = []
        for protocol in self._protocols:
            began = time.monotonic()
            session = self._dial(protocol)
            patience = self._profile.timeout
            if protocol is not self._protocols[-1]:  # a slow link earns a longer wait
                patience = _PROBE_TIMEOUT + 5 * (time.monotonic() - began)
            try:
                deadline = time.monotonic() + patience
                while not self._stopped and (left := deadline - time.monotonic()) > 0:
                    match session.wait(left):
                        case Accepted(refusal=None):
                            return session
                        case Accepted(refusal):
                            raise LinkDownError(f"the broker refused the login: {refusal}")
                raise LinkDownError("the broker did not answer")
            except LinkDownError as error:
                failures.append(error)
                session.drop()
                if self._stopped:
                    break
        raise failures[-1]

    def _dial(self, protocol: MQTTProtocolVersion) -> Session:
        self._session = session = Session(protocol, self._client_id, self.meter, self._durable)
        client = session.client
        client.connect_timeout = self._profile.timeout
        if self._settings.username:
            client.username_pw_set(self._settings.username, self._password)
        if self._tls:
            client.tls_set_context(self._tls)
        if self._will:
            client.will_set(*self._will, qos=1, retain=True)
        options: dict[str, Any] = {}
        if self._durable and protocol == MQTTv5:
            options = {"clean_start": False, "properties": Properties(PacketTypes.CONNECT)}
            options["properties"].SessionExpiryInterval = _SESSION_LIFE
            options["properties"].ReceiveMaximum = _MOST_UNACKNOWLEDGED
        try:
            client.connect(
                self._address.host, self._address.port, self._profile.keepalive, **options
            )
        except OSError as error:
            self.meter.charge_failure(isinstance(error, ssl.SSLError))
            raise LinkDownError(error.strerror or str(error)) from error
        client.loop_start()
        return session


def _refusal(*reasons: ReasonCode) -> str | None:
    return next((str(reason).lower() for reason in reasons if reason.is_failure), None)
