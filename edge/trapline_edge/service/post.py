"""What a service keeps from one shift to the next."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from trapline_edge.bundle.folder import Bundle
from trapline_edge.config import Settings
from trapline_edge.device.clock import Clock
from trapline_edge.device.health import Vitals
from trapline_edge.device.watchdog import Watchdog
from trapline_edge.reports.outputs import Outputs

if TYPE_CHECKING:
    from trapline_edge.device.updates.agent import Agent


@dataclass
class Post:
    settings: Settings
    folder: Path
    bundle: Bundle
    outputs: Outputs
    vitals: Vitals
    clock: Clock
    stop: threading.Event
    on_overrun: Callable[[float], None]
    """Puts the board to sleep for so long, when the work will not end."""
    watchdog: Watchdog = field(default_factory=Watchdog)
    updates: "Agent | None" = None
    has_loaded: bool = False
    blank_frames: int = 0
    """How many of a card's latest frames in a row showed nothing."""
