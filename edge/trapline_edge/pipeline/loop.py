"""The loop: frames → bursts → stages → tracks → events → journal."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from itertools import chain

from trapline_edge.capture import video
from trapline_edge.capture.source import Batch
from trapline_edge.config import Settings
from trapline_edge.pipeline.bursts import continues
from trapline_edge.pipeline.events import portray, summarise
from trapline_edge.pipeline.examiner import Examiner
from trapline_edge.pipeline.gating import RUN, SecondLook, in_runs, look_in_turn
from trapline_edge.pipeline.judging import intruders, judge
from trapline_edge.pipeline.looks import Look
from trapline_edge.pipeline.scene import Scene
from trapline_edge.pipeline.selection import check_can_select
from trapline_edge.taxonomy import at_or_below
from trapline_edge.telemetry.database import explained
from trapline_edge.telemetry.journal import Entry, Journal, Priority, Recalled
from trapline_edge.telemetry.messages import Alert
from trapline_edge.values import NO_FAULT, Burst, Failure, Frame, Kind
from trapline_edge.workers import Workers

Result = Burst | Failure
_Step = tuple[str, list[Frame] | Failure | Recalled | None]
"""For a camera. None says that it has gone quiet."""

_LEAD = 8
"""Frames that each thread may be ahead."""


@dataclass
class _Camera:
    name: str
    scene: Scene | None
    burst: list[Look] = field(default_factory=list)
    alerted: set[Kind] = field(default_factory=set)
    """Of that burst."""


class Loop:
    def __init__(
        self,
        examiner: Examiner,
        journal: Journal,
        settings: Settings,
        on_alert: Callable[[Alert], object] = lambda alert: None,
    ) -> None:
        self._examiner, self._journal, self._settings = examiner, journal, settings
        self._on_alert, self._run = on_alert, RUN if examiner.takes_precedents else 1
        check_can_select(examiner.bundle.manifest.stages, settings.pictures.census)
        taxa = examiner.bundle.manifest.taxa
        self._chosen = at_or_below(taxa, settings.chosen_species, "chosen_species")
        journal.learn_names(examiner.bundle.id, taxa)

    def read(
        self, batches: Iterable[Batch], at_hand: bool = False
    ) -> Generator[Result, None, None]:
        """Every frame, once, as part of a journalled burst or as a failure.

        If all the batches are `at_hand`, it reads ahead from one into the next.
        """
        cameras: dict[str, _Camera] = {}
        threads = self._settings.detection.workers
        # Each thread decodes and examines whole frames, so decoding overlaps inference. Second
        # looks have threads of their own, or they would wait for all that was read ahead.
        with (
            closing(Workers(threads, lead=_LEAD // self._run * threads)) as workers,
            closing(Workers(threads, lead=threads)) as helpers,
        ):
            second_look = partial(helpers.map, partial(self._examiner.look, gate=False))
            lots: Iterable[Iterable[_Step]] = map(self._steps, batches)
            for steps in [chain.from_iterable(lots)] if at_hand else lots:
                for name, step in chain.from_iterable(workers.map(self._look, steps)):
                    if isinstance(step, Failure):
                        yield self._flag(step)
                    elif isinstance(step, Recalled):
                        yield from step.failures
                        yield from step.earlier
                    elif isinstance(step, Look):
                        camera = cameras[name] = cameras.get(name) or self._meet(name)
                        gap = self._settings.detection.burst_gap
                        if camera.burst and not continues(camera.burst, step, gap):
                            yield self._end_burst(camera, second_look)
                        camera.burst.append(step)
                        self._raise_alarm(camera, step)
                    elif name in cameras:
                        yield self._end_burst(cameras.pop(name), second_look)

    def _steps(self, batch: Batch) -> Iterator[_Step]:
        yield from ((batch.camera, failure) for failure in batch.failures)
        if batch.frames:
            yield batch.camera, (recalled := self._journal.recall(batch.frames))
            yield from ((batch.camera, run) for run in in_runs(self._unread(recalled), self._run))
        if batch.last:
            yield batch.camera, None

    def _meet(self, name: str) -> _Camera:
        if not (self._settings.detection.scene and self._examiner.localizer):
            return _Camera(name, None)
        with explained(self._journal.folder):
            return _Camera(name, Scene(self._journal.scene(name)))

    def _unread(self, recalled: Recalled) -> Iterator[Frame | Failure]:
        """With each video as its frames, from where an earlier run stopped."""
        reached: dict[str, int] = {}
        for frame, _ in (pair for burst in recalled.earlier for pair in burst.findings):
            reached[frame.file] = max(reached.get(frame.file, 0), frame.number or 0)
        for frame in recalled.fresh:
            if frame.frame_rate:
                rate = self._settings.source.frames_per_second
                yield from video.sample(frame, rate, reached.get(frame.file, -1))
            else:
                yield frame

    def _look(self, step: _Step) -> list[tuple[str, Look | Failure | Recalled | None]]:
        name, work = step
        if not isinstance(work, list):
            return [(name, work)]
        return [(name, look) for look in look_in_turn(work, self._examiner)]

    def _flag(self, failure: Failure) -> Failure:
        self._journal.note_failure(failure)
        return failure

    def _raise_alarm(self, camera: _Camera, look: Look) -> None:
        found = intruders(look, camera.scene, self._examiner)
        if found and found[0].kind not in camera.alerted:
            camera.alerted.add(found[0].kind)
            bundle, expected = self._examiner.bundle.id, self._journal.highest + 1
            self._on_alert(Alert.early(expected, look.frame.time, bundle, found))

    def _end_burst(self, camera: _Camera, second_look: SecondLook) -> Burst:
        examiner = self._examiner
        # A watched folder's files may arrive out of order.
        looks = sorted(camera.burst, key=lambda look: _local(look.frame.time))
        camera.burst, camera.alerted = [], set()
        judged = judge(looks, camera.scene, examiner, second_look)
        event = summarise(judged.findings, examiner.bundle.id)
        urgent = event and any(
            each.kind is not Kind.ANIMAL or each.taxon in self._chosen for each in event.sightings
        )
        studied = self._settings.pictures.census != "off"
        burst = self._journal.commit(
            Entry(
                judged.findings,
                event,
                examiner.bundle.id,
                examiner.signature,
                priority=Priority.URGENT if urgent else Priority.EVENT,
                portrait=portray(judged.findings, event, judged.looks, studied) if event else None,
                camera=camera.name,
                scene=judged.learned,
            )
        )
        blind = not event and all(look.view.fault for look in looks)
        return replace(burst, view_fault=looks[-1].view.fault if blind else NO_FAULT)


def _local(time: datetime | None) -> datetime:
    return (time or datetime.min).replace(tzinfo=None)
