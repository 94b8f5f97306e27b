"""Decodes what cameras send. It stores nothing, so it never answers as a station would."""

import logging
import secrets
import threading
from collections import OrderedDict
from collections.abc import Callable
from functools import partial

from trapline_edge.config import BrokerSettings
from trapline_edge.errors import TraplineError
from trapline_edge.signals import LONGEST_WAIT
from trapline_edge.taxonomy import Name
from trapline_edge.telemetry import topics, wire
from trapline_edge.telemetry.documents import (
    AlertDocument,
    EventDocument,
    HealthDocument,
    describe_alert,
    describe_event,
    describe_health,
    parse_event,
)
from trapline_edge.telemetry.link import Accepted, Link, LinkDownError, Received, Session
from trapline_edge.telemetry.messages import Alert, Backlog, Heartbeat, Naming, Part, Report
from trapline_edge.telemetry.packing import join
from trapline_edge.telemetry.wire.fields import WireError
from trapline_edge.values import UNNAMED

_log = logging.getLogger(__name__)

Document = EventDocument | AlertDocument | HealthDocument

_REMEMBERED_EVENTS = 100_000


class Decoder:
    """Learns each device's names as they arrive, and drops events that it has seen."""

    def __init__(self) -> None:
        self._names: dict[tuple[str, int], dict[str, Name]] = {}
        self._seen: OrderedDict[str, None] = OrderedDict()
        self._parts: dict[str, tuple[int, dict[int, bytes]]] = {}

    def decode(self, topic: str, payload: bytes) -> list[Document]:
        device = topics.device_of(topic)
        if payload.startswith(b"{") and len(payload) <= wire.MAX_PAYLOAD:
            document = parse_event(payload)
            if document.device != device or not document.event_id.startswith(f"{device}-"):
                raise WireError(f"it claims to come from {document.device!r}")
            return self._new([document])
        match message := wire.decode(payload):
            case Naming(bundle, taxon, name):
                self._names.setdefault((device, taxon), {})[bundle] = name
                return []
            case Report() | Backlog():
                reports = message.reports if isinstance(message, Backlog) else [message]
                look_up = partial(self._name, device)
                return self._new([describe_event(device, each, look_up) for each in reports])
            case Part():
                whole = self._join(device, message)
                return self.decode(topic, whole) if whole else []
            case Heartbeat() if topic == topics.heartbeat(device):
                return [describe_health(device, message)]
            case Alert():
                name_found = self._name(device, message.bundle_prefix, message.taxon)
                return [describe_alert(device, message, name_found)]
        raise WireError(f"a {type(message).__name__.lower()} does not belong on this topic")

    def _join(self, device: str, part: Part) -> bytes | None:
        """A camera sends one message's parts together, so only its latest message is kept."""
        checksum, pieces = self._parts.get(device, (part.checksum, {}))
        pieces = (pieces if checksum == part.checksum else {}) | {part.index: part.data}
        self._parts[device] = part.checksum, pieces
        return join(part, pieces)

    def _name(self, device: str, bundle_prefix: str, taxon: int) -> Name | None:
        if taxon == UNNAMED:
            return None
        known = self._names.get((device, taxon), {})
        names = {name for bundle, name in known.items() if bundle.startswith(bundle_prefix)}
        if len(names) == 1:
            return names.pop()
        _log.warning("%r has sent no name for taxon %d of bundle %s.", device, taxon, bundle_prefix)
        return None

    def _new(self, documents: list[EventDocument]) -> list[Document]:
        new: list[Document] = [each for each in documents if each.event_id not in self._seen]
        self._seen.update(dict.fromkeys(each.event_id for each in documents))
        while len(self._seen) > _REMEMBERED_EVENTS:
            self._seen.popitem(last=False)
        return new


class Listener:
    def __init__(
        self,
        settings: BrokerSettings,
        on_document: Callable[[Document], None],
        device: str = "+",
        alerts: bool = False,
        health: bool = False,
        on_ready: Callable[[], None] = lambda: None,
    ) -> None:
        self.ready = threading.Event()
        """Set once the broker has confirmed the subscription."""
        self._url, self._on_document, self._on_ready = settings.url, on_document, on_ready
        self._link = Link(settings, f"trapline-listen-{secrets.token_hex(3)}")
        self._decoder = Decoder()
        # Names first: they are retained, and arrive in the order of subscription.
        self._topics = [topics.name(device, "+", "+"), topics.events(device)]
        self._topics += [topics.alerts(device)] if alerts else []
        self._topics += [topics.heartbeat(device)] if health else []
        self._trouble: str | None = None

    def run(self) -> None:
        """Until `stop`. The broker must be there at first; later outages are waited out."""
        self._link.run(self._serve, self._note_outage)

    def stop(self) -> None:
        self._link.stop()

    def _note_outage(self, cause: str) -> bool:
        if not self.ready.is_set():
            raise TraplineError(f"cannot listen to {self._url}: {cause}")
        if cause != self._trouble:
            _log.warning("No link to %s (%s). Trying again.", self._url, cause)
        self._trouble = cause
        return True

    def _serve(self, session: Session) -> None:
        session.subscribe(*self._topics)
        while True:
            notice = session.wait(LONGEST_WAIT)
            if isinstance(notice, Accepted):
                if notice.refusal:
                    raise LinkDownError(f"the broker refused the subscription: {notice.refusal}")
                self._on_ready()
                self._trouble = None
                self.ready.set()
            elif isinstance(notice, Received):
                self._receive(notice)

    def _receive(self, received: Received) -> None:
        try:
            documents = self._decoder.decode(received.topic, received.payload)
        except WireError as error:
            _log.warning("Ignored a malformed message on %r: %s.", received.topic, error)
        else:
            for document in documents:
                self._on_document(document)
