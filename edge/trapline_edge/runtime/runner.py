"""The one contract that every back end keeps."""

from collections.abc import Mapping
from typing import Protocol

from trapline_edge.errors import TraplineError
from trapline_edge.values import Floats, Pixels


class RunnerError(TraplineError):
    """A graph could not be loaded or run, or gave wrong answers."""


class Runner(Protocol):
    def run(self, images: Pixels) -> Mapping[str, Floats]:
        """Outputs by name for a batch of uint8 RGB images. Any thread may call it."""
