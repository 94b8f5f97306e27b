"""An archive over a Dask cluster, a camera to a task.

Workers only judge. Their bursts are journalled here, in the order that one process would have
reached them, so events get the same numbers and the workers need no state.
"""

import logging
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from trapline_edge.bundle.folder import Bundle, open_bundle
from trapline_edge.capture.source import Batch
from trapline_edge.config import RuntimeSettings, Settings
from trapline_edge.errors import TraplineError
from trapline_edge.pipeline.examiner import Examiner
from trapline_edge.pipeline.loop import Loop, Result
from trapline_edge.runtime.loading import Runners
from trapline_edge.telemetry.journal import Entry, Journal, Recalled
from trapline_edge.toml_files import overridden
from trapline_edge.values import Burst, Failure, Frame

_MOST_IN_FLIGHT = 500_000
"""Frames, whose results wait in memory until those before them are in."""
_CONNECT_SECONDS = 15


@dataclass(frozen=True)
class _Task:
    camera: str
    recalled: Recalled
    scene: dict[str, bytes]
    root: Path
    bundle: Path
    bundle_id: str
    settings: Settings


class _Notebook(Journal):
    """Starts from what the real journal knows, and keeps what must be added to it."""

    def __init__(self, task: _Task) -> None:
        super().__init__(None, None, "worker")
        self.entries: list[Entry] = []
        self.learned: dict[str, bytes | None] = {}
        self._task = task

    def recall(self, frames: object) -> Recalled:
        return self._task.recalled

    def scene(self, camera: str) -> dict[str, bytes]:
        return self._task.scene

    def commit(self, entry: Entry) -> Burst:
        for slot, content in (entry.scene or {}).items():
            self.learned[slot] = content
            if not content and slot not in self._task.scene:
                del self.learned[slot]
        self.entries.append(replace(entry, scene=None))
        return Burst((), entry.bundle, entry.signature, None, None)


def read_on_cluster(
    cluster: str,
    batches: Iterable[Batch],
    journal: Journal,
    root: Path,
    bundle: Bundle,
    settings: Settings,
) -> Generator[Result, None, None]:
    """What `Loop.read` would yield. A camera is journalled whole, or not at all."""
    one_thread = overridden(settings, {"detection.workers": 1})  # Dask's own run side by side
    pending: deque[tuple[Any, int]] = deque()
    in_flight = 0
    with _client(cluster) as client:
        for batch in _whole_cameras(batches):
            for failure in batch.failures:
                journal.note_failure(failure)
                yield failure
            recalled = journal.recall(batch.frames)
            yield from recalled.failures
            yield from recalled.earlier
            if recalled.fresh:
                # Only a video that was read in part needs to know how far.
                begun = [
                    each for each in recalled.earlier if any(f.frame_rate for f, _ in each.findings)
                ]
                known = Recalled(begun, [], recalled.fresh), journal.scene(batch.camera)
                task = _Task(
                    batch.camera, *known, root, bundle.folder.resolve(), bundle.id, one_thread
                )
                pending.append((client.submit(_judge, task, pure=False), len(recalled.fresh)))
                in_flight += len(recalled.fresh)
            while pending and (in_flight > _MOST_IN_FLIGHT or pending[0][0].done()):
                future, count = pending.popleft()
                in_flight -= count
                yield from _journalled(future, journal)
        while pending:
            yield from _journalled(pending.popleft()[0], journal)


@contextmanager
def _client(cluster: str) -> Iterator[Any]:
    try:
        from distributed import Client, LocalCluster
    except ModuleNotFoundError as error:
        raise TraplineError('--cluster needs Dask: run pip install ".[cluster]"') from error
    with ExitStack() as stack:
        where: dict[str, Any] = {"address": cluster}
        if cluster.isdecimal() and int(cluster):
            local = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR}
            where["address"] = stack.enter_context(
                LocalCluster(n_workers=int(cluster), threads_per_worker=1, **local)
            )
        elif Path(cluster).is_file():
            where = {"scheduler_file": cluster}
        elif not cluster.startswith(("tcp://", "tls://")):
            raise TraplineError(
                f"--cluster {cluster} is not a number of processes, a scheduler's file, or its "
                "tcp:// or tls:// address"
            )
        try:
            client = Client(**where, timeout=_CONNECT_SECONDS)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise TraplineError(f"cannot reach the cluster {cluster}: {error}") from error
        yield stack.enter_context(client)


def _whole_cameras(batches: Iterable[Batch]) -> Iterator[Batch]:
    frames: list[Frame] = []
    for batch in batches:
        frames += batch.frames
        yield replace(batch, frames=frames if batch.last else ())
        frames = [] if batch.last else frames


def _journalled(future: Any, journal: Journal) -> list[Result]:
    from distributed import CancelledError, KilledWorker

    try:
        entries, failures = future.result()
    except (CancelledError, KilledWorker) as error:
        raise TraplineError(f"the cluster failed, and the same --state resumes: {error}") from error
    with journal.database.transaction():
        for failure in failures:
            journal.note_failure(failure)
        return [*map(journal.commit, entries), *failures]


def _judge(task: _Task) -> tuple[list[Entry], list[Failure]]:
    """On a worker."""
    if not task.root.is_dir():  # or every frame would be a failure
        raise TraplineError(f"a worker has no folder {task.root}: mount it there on every machine")
    bundle, runners = _loaded(task.bundle, task.bundle_id, task.settings.runtime)
    examiner = Examiner(bundle, runners.by_stage, task.settings.detection)
    with closing(_Notebook(task)) as notebook:
        batch = Batch(task.camera, task.recalled.fresh, last=True)
        results = Loop(examiner, notebook, task.settings).read([batch])
        failures = [each for each in results if isinstance(each, Failure)]
    last = [replace(each, scene=notebook.learned) for each in notebook.entries[-1:]]
    return notebook.entries[:-1] + last, failures


@lru_cache(1)
def _loaded(folder: Path, identity: str, runtime: RuntimeSettings) -> tuple[Bundle, Runners]:
    if (bundle := open_bundle(folder)).id != identity:
        raise TraplineError(f"a worker has another bundle in {folder}")
    return bundle, Runners(bundle, runtime)
