"""Threads that work a little ahead of whoever takes their results."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Workers:
    def __init__(self, count: int, lead: int) -> None:
        """At most `lead` results wait to be taken, which bounds their memory."""
        self._pool = ThreadPoolExecutor(count)
        self._lead = lead

    def map(self, work: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
        """In order."""
        pending: deque[Future[_Result]] = deque()
        for item in items:
            pending.append(self._pool.submit(work, item))
            if len(pending) > self._lead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
