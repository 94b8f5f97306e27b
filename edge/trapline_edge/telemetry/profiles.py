"""What each kind of link allows."""

from dataclasses import dataclass, replace

from trapline_edge.config import LinkSettings
from trapline_edge.telemetry.wire import MAX_PAYLOAD


@dataclass(frozen=True)
class Profile:
    daily_bytes: int | None
    largest_payload: int
    contact_every: float
    """Seconds between heartbeats."""
    stays_connected: bool
    """If not, it calls at each contact, and for whatever is urgent."""
    keepalive: int
    longest_delay: float
    """Between attempts to connect, each of which costs bytes."""
    batch_from: int
    """How many events must wait before they share messages."""
    timeout: float
    """Seconds for an answer."""


PROFILES = {
    "wifi": Profile(None, MAX_PAYLOAD, 600, True, 60, 120, 100, 10),
    "cellular": Profile(1_000_000, 1200, 3600, True, 240, 600, 2, 30),
    "satellite": Profile(50_000, 340, 6 * 3600, False, 600, 1800, 2, 60),
}


def profile_of(settings: LinkSettings) -> Profile:
    changes = settings.model_dump(exclude={"profile"}, exclude_none=True)
    return replace(PROFILES[settings.profile], **changes)
