"""The one interface that folders, videos and live cameras share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from trapline_edge.values import Failure, Fault, Frame


@dataclass(frozen=True)
class Batch:
    """What has arrived from one camera, in order."""

    camera: str
    frames: Sequence[Frame] = ()
    failures: Sequence[Failure] = ()
    last: bool = False
    """Whether the camera has gone quiet, which ends its burst."""


IDLE = Batch("")


class Source(Protocol):
    @property
    def faults(self) -> Fault: ...

    def batches(self) -> Iterator[Batch]:
        """While nothing arrives it yields `IDLE` every second, so that its reader can do chores."""

    def stop(self) -> None:
        """Makes `batches` end the bursts that are complete, and return."""

    def close(self) -> None: ...
