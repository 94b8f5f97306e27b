"""What this machine does with a bundle: latency, throughput, memory and energy."""

import io
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image
from pydantic import TypeAdapter, ValidationError

from trapline_edge.bundle.folder import Bundle, open_bundle
from trapline_edge.bundle.names import INPUT
from trapline_edge.capture.card import CardSource
from trapline_edge.capture.folder import Card, list_card, read_cameras
from trapline_edge.capture.picture import Picture, UnreadableError
from trapline_edge.config import Settings
from trapline_edge.device.board import ROOT, read_board
from trapline_edge.device.power_monitor import find_power_monitor
from trapline_edge.errors import TraplineError, explain
from trapline_edge.files import read_text
from trapline_edge.pipeline.examiner import Examiner
from trapline_edge.pipeline.loop import Loop
from trapline_edge.runtime.loading import Runners
from trapline_edge.telemetry.journal import Journal
from trapline_edge.values import Box, Burst

_LATENCY_FRAMES = 40
_COMPOSED_SIZE = (2048, 1536)
_CROP = Box(0.3, 0.3, 0.4, 0.4)


@dataclass(frozen=True)
class Latency:
    median_ms: float
    worst_ms: float


@dataclass(frozen=True)
class Benchmark:
    board: str | None
    runtime: str
    bundle: str
    source: str
    latency: dict[str, Latency]
    """Of each stage alone, on one thread, resizing and decoding included."""
    frames: int
    occupied: int
    frames_per_second: float
    cpu_ms_per_frame: float
    peak_memory_mb: float
    idle_watts: float | None
    watts: float | None
    joules_per_frame: float | None


def run_bench(
    settings: Settings, source: Path | None, seconds: float, root: Path = ROOT
) -> Benchmark:
    bundle = open_bundle(settings.bundle)
    with TemporaryDirectory() as scratch, closing(Runners(bundle, settings.runtime)) as runners:
        folder = source or _composed_card(bundle, Path(scratch))
        examiner = Examiner(bundle, runners.by_stage, settings.detection)
        latency = _latencies(examiner, list_card(folder))
        monitor = find_power_monitor(root)
        rest = partial(time.sleep, min(2, seconds))
        idle_watts = monitor.mean_watts_during(rest) if monitor else None
        occupied: list[bool] = []

        def work() -> None:
            while not occupied or time.perf_counter() < began + seconds:
                with closing(Journal(None, None, "bench")) as journal:
                    card = CardSource(folder, journal.database)
                    with closing(
                        Loop(examiner, journal, settings).read(card.batches(), True)
                    ) as results:
                        for result in results:
                            if isinstance(result, Burst):
                                occupied.extend(bool(f.detections) for _, f in result.findings)
                            if occupied and time.perf_counter() > began + seconds:
                                return

        began, cpu_began = time.perf_counter(), time.process_time()
        watts = None
        if monitor:
            watts = monitor.mean_watts_during(work)
        else:
            work()
        rate = len(occupied) / (time.perf_counter() - began)
        return Benchmark(
            board=read_board(root).model,
            runtime=runners.describe(),
            bundle=f"{bundle.manifest.name} {bundle.id}",
            source=str(source or "the self-test's picture, enlarged to 3 megapixels"),
            latency=latency,
            frames=len(occupied),
            occupied=sum(occupied),
            frames_per_second=rate,
            cpu_ms_per_frame=1000 * (time.process_time() - cpu_began) / len(occupied),
            peak_memory_mb=_peak_memory() / 1e6,
            idle_watts=idle_watts,
            watts=watts,
            joules_per_frame=watts and watts / rate,
        )


def read_bench(file: Path) -> Benchmark:
    try:
        return TypeAdapter(Benchmark).validate_json(read_text(file))
    except ValidationError as error:
        raise TraplineError(
            f"{file} is not from `trapline bench --json`: {explain(error)}"
        ) from error


def _latencies(examiner: Examiner, card: Card) -> dict[str, Latency]:
    timings: dict[str, list[float]] = {}
    frames = (frame for batch in read_cameras(card) for frame in batch.frames)
    for frame in islice(frames, _LATENCY_FRAMES):
        try:
            for name, step in _steps(examiner, Picture(frame)):
                step()  # a shape's first run sets up its buffers
                began = time.perf_counter()
                step()
                timings.setdefault(name, []).append(1000 * (time.perf_counter() - began))
        except UnreadableError:
            continue
    if not timings:
        raise TraplineError(f"there is no readable picture in {card.root}")
    return {name: _latency(values) for name, values in timings.items()}


def _steps(examiner: Examiner, picture: Picture) -> Iterator[tuple[str, Callable[[], object]]]:
    decode = partial(picture.decode, examiner.size_needed(picture.frame.size))
    pixels = decode()
    yield "decode", decode
    if examiner.wic:
        yield "wic", partial(examiner.wic.scores, pixels)
    if examiner.localizer:
        yield "localizer", partial(examiner.localizer.find, pixels, examiner.cut)
    describer = examiner.describer
    if describer.labeler:
        yield "labeler", partial(describer.labeler.describe, pixels, [_CROP])
    for name, stage in describer.heads.items():
        yield name, partial(stage.describe, pixels, [_CROP])
    if describer.parts:
        yield "parts", partial(describer.parts.parts_of, pixels, [_CROP])


def _latency(values: Sequence[float]) -> Latency:
    return Latency(statistics.median(values), max(values))


def _composed_card(bundle: Bundle, folder: Path) -> Path:
    """With grain, since a smooth picture would decode faster than any real frame."""
    stage = next(iter(bundle.manifest.stages.present().values()))
    with np.load(bundle.folder / stage.graphs.cpu.golden) as golden:
        pixels = np.asarray(Image.fromarray(golden[INPUT][0]).resize(_COMPOSED_SIZE))
    grain = np.random.default_rng(0).integers(0, 14, (*pixels.shape[:2], 1), np.uint8)
    Image.fromarray(np.minimum(pixels, 241) + grain).save(file := io.BytesIO(), "JPEG", quality=80)
    for number in range(_LATENCY_FRAMES):
        (folder / f"{number}.jpg").write_bytes(file.getvalue())
    return folder


def _peak_memory() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024
