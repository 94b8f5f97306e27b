"""Where one burst ends and the next begins."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from trapline_edge.pipeline.examiner import Look
from trapline_edge.values import Failure

MAX_FRAMES = 300
"""A camera that never stops firing must still report, and in bounded memory."""
_QUIET_FRAMES = 5


def group_bursts(looks: Iterable[Look | Failure], gap: float) -> Iterator[list[Look] | Failure]:
    """One camera's bursts. A failure passes through without ending the burst around it."""
    burst: list[Look] = []
    for look in looks:
        if isinstance(look, Failure):
            yield look
            continue
        if burst and not continues(burst, look, gap):
            yield burst
            burst = []
        burst.append(look)
    if burst:
        yield burst


def continues(burst: Sequence[Look], look: Look, gap: float) -> bool:
    last = burst[-1]
    if len(burst) >= MAX_FRAMES or look.frame.size != last.frame.size:
        return False
    if last.frame.time and look.frame.time:
        return seconds_between(last.frame.time, look.frame.time) <= gap
    if last.frame.time or look.frame.time:
        return False
    # With no clock, a run of empty frames is the only sign that a visit is over.
    recent = burst[-_QUIET_FRAMES:]
    quiet = len(recent) == _QUIET_FRAMES and not any(each.occupied for each in recent)
    revisited = quiet and look.occupied and any(each.occupied for each in burst)
    return not revisited and last.view.same_moment(look.view)


def seconds_between(earlier: datetime, later: datetime) -> int:
    """On the camera's own clock, since only some frames may state a zone."""
    return int((later.replace(tzinfo=None) - earlier.replace(tzinfo=None)).total_seconds())
