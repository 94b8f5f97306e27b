"""Messages to bytes and back, as docs/wire-format.md specifies."""

from collections.abc import Callable
from typing import Any

from trapline_edge.telemetry import messages
from trapline_edge.telemetry.wire import events, pictures, upkeep
from trapline_edge.telemetry.wire.fields import Reader, WireError

VERSION = 1
MAX_PAYLOAD = 65536

# In the order of their type numbers.
_CODECS: dict[type, tuple[Callable[[Any], bytes], Callable[[Reader], messages.Message]]] = {
    messages.Report: (events.write_report, events.read_report),
    messages.Alert: (events.write_alert, events.read_alert),
    messages.Naming: (events.write_naming, events.read_naming),
    messages.Heartbeat: (upkeep.write_heartbeat, upkeep.read_heartbeat),
    messages.Receipt: (upkeep.write_receipt, upkeep.read_receipt),
    messages.Gone: (upkeep.write_gone, upkeep.read_gone),
    messages.Backlog: (events.write_backlog, events.read_backlog),
    messages.Effort: (upkeep.write_effort, upkeep.read_effort),
    messages.Request: (pictures.write_request, pictures.read_request),
    messages.Photo: (pictures.write_photo, pictures.read_photo),
    messages.Part: (pictures.write_part, pictures.read_part),
    messages.Study: (pictures.write_study, pictures.read_study),
}
_TYPES = list(_CODECS)


def encode(message: messages.Message) -> bytes:
    write, _ = _CODECS[type(message)]
    return bytes([VERSION << 4 | _TYPES.index(type(message))]) + write(message)


def decode(payload: bytes) -> messages.Message:
    """Raises WireError, and nothing else, on bytes that are not a message."""
    if len(payload) > MAX_PAYLOAD:
        raise WireError(f"it is longer than {MAX_PAYLOAD} bytes")
    reader = Reader(payload)
    version, kind = divmod(reader.fixed(1), 16)
    if version != VERSION:
        raise WireError(f"it has wire version {version}, and this Trapline reads {VERSION}")
    if kind >= len(_TYPES):
        raise WireError(f"it has the unknown message type {kind}")
    _, read = _CODECS[_TYPES[kind]]
    message = read(reader)
    if reader.remaining:
        raise WireError(f"it has {reader.remaining} bytes too many")
    return message
