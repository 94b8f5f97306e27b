"""Where one burst ends and the next begins."""

from collections.abc import Sequence
from datetime import datetime

from trapline_edge.pipeline.looks import Look, Precedent

MAX_FRAMES = 300
"""A camera that never stops firing must still report, and in bounded memory."""
_MOST_HELD = 64_000_000
"""Bytes of JPEG, from frames that are not files of their own."""
_QUIET_FRAMES = 5


def continues(burst: Sequence[Look], look: Look, gap: float) -> bool:
    if look.follows:  # a run that resumed here would lack the frame before
        return True
    last = burst[-1]
    if len(burst) >= MAX_FRAMES or not is_next(last, look, gap):
        return False
    if look.frame.content and sum(len(each.frame.content or b"") for each in burst) > _MOST_HELD:
        return False
    if look.frame.time or look.frame.frame_rate:
        return True
    # With no clock, a run of empty frames is the only sign that a visit is over.
    recent = burst[-_QUIET_FRAMES:]
    quiet = len(recent) == _QUIET_FRAMES and not any(each.occupied for each in recent)
    return not (quiet and look.occupied and any(each.occupied for each in burst))


def is_next(last: Look | Precedent, look: Look, gap: float) -> bool:
    """Whether nothing in these two frames alone parts them."""
    if look.frame.size != last.frame.size:
        return False
    if look.frame.number is not None and look.frame.path == last.frame.path:
        return True
    if last.frame.time and look.frame.time:
        return abs(seconds_between(last.frame.time, look.frame.time)) <= gap
    if last.frame.time or look.frame.time or last.frame.frame_rate or look.frame.frame_rate:
        return False
    return last.view.same_moment(look.view)


def seconds_between(earlier: datetime, later: datetime) -> int:
    """On the camera's own clock, since only some frames may state a zone."""
    return int((later.replace(tzinfo=None) - earlier.replace(tzinfo=None)).total_seconds())
