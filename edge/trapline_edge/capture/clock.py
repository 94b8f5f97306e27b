"""Whether to believe a trail camera's clock, judged by the counter in its files' names."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import pairwise

_COUNTER = re.compile(r"(\d+)(\D*)$")
_DCIM_FOLDER = re.compile(r"(?:^|/)(\d{3})[^/]*/[^/]*$")
_NEAR = 10
_SETBACK = timedelta(minutes=65)
"""More than the end of summer time."""
_SET_AT_LAST = timedelta(days=60)
_FIRST_LIKELY_YEAR = 2003


@dataclass(frozen=True)
class Reading:
    """One file's time."""

    file: str
    time: datetime
    """Naive."""
    era: int = 0
    """Rises with each jump. Frames go by era first, so that their order holds."""
    doubted_until: datetime | None = None
    """The clock is wrong until it has passed this."""

    @property
    def trusted(self) -> bool:
        likely = _FIRST_LIKELY_YEAR <= self.time.year <= max(datetime.now().year, 2027) + 1
        return likely and not self.doubted_until


def judge(previous: Reading | None, reading: Reading, heed_counter: bool) -> Reading:
    """`previous` is the file before it in name order, already judged."""
    step = _step(previous.file, reading.file) if previous and heed_counter else None
    if not previous or not step:
        doubt = datetime.max if _is_factory_default(reading.time) else None
        return replace(reading, era=previous.era if previous else 0, doubted_until=doubt)
    era, doubt = previous.era, previous.doubted_until
    if _set_back(previous, reading):
        return replace(reading, era=era + 1, doubted_until=doubt or previous.time)
    leapt = doubt == datetime.max and reading.time - previous.time >= _SET_AT_LAST
    if doubt and (reading.time >= doubt or leapt):
        return replace(reading, era=era + 1)
    return replace(reading, era=era, doubted_until=doubt)


def counter_follows_time(readings: Iterable[Reading]) -> bool:
    """False for files that were shuffled or renamed, whose names say nothing of the clock."""
    pairs = setbacks = 0
    for earlier, later in pairwise(readings):
        pairs += 1
        setbacks += _set_back(earlier, later)
    return setbacks <= max(2, pairs / 20)


def _set_back(earlier: Reading, later: Reading) -> bool:
    backwards = later.time < earlier.time - _SETBACK
    return backwards and (_step(earlier.file, later.file) or _NEAR + 1) <= _NEAR


def _is_factory_default(time: datetime) -> bool:
    return (time.month, time.day, time.hour) == (1, 1, 0) and time.minute < 30


def _step(earlier: str, later: str) -> int | None:
    """How far the counter rose from one name to the next, if they are of one series."""
    old, new = _DCIM_FOLDER.search(earlier), _DCIM_FOLDER.search(later)
    if old and new and int(new[1]) == int(old[1]) + 1:
        return 1
    old, new = (_COUNTER.search(name.rpartition(".")[0]) for name in (earlier, later))
    if not old or not new or earlier[: old.start()] != later[: new.start()] or old[2] != new[2]:
        return None
    return max(int(new[1]) - int(old[1]), 0) or None
