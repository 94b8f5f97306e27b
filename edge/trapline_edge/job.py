"""One run over a folder, from settings to summary."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from trapline_edge.bundle.folder import open_bundle
from trapline_edge.capture.card import CardSource
from trapline_edge.capture.folder import root_of
from trapline_edge.config import Settings
from trapline_edge.device.health import Vitals
from trapline_edge.device.host import host_name
from trapline_edge.pipeline.examiner import Examiner
from trapline_edge.pipeline.loop import Loop
from trapline_edge.reports.outputs import Outputs
from trapline_edge.reports.summary import Summary
from trapline_edge.runtime.loading import Runners
from trapline_edge.telemetry.database import DamagedJournalError
from trapline_edge.telemetry.journal import Delivery, Journal
from trapline_edge.telemetry.salvage import salvage
from trapline_edge.values import Burst, RuntimeState


def run_folder(
    source: Path,
    settings: Settings,
    output: Path | None = None,
    annotate: Path | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    cluster: str | None = None,
) -> Summary:
    """`cluster` is a number of processes, or a Dask scheduler's address or file."""
    attempt = partial(_run, source, settings, output, annotate, on_progress, cluster)
    try:
        return attempt()
    except DamagedJournalError:
        if not (folder := settings.state_folder()):
            raise
        salvage(folder)
        return attempt()


def _run(
    source: Path,
    settings: Settings,
    output: Path | None,
    annotate: Path | None,
    on_progress: Callable[[int, int], None],
    cluster: str | None,
) -> Summary:
    began, root, state = time.monotonic(), root_of(source), settings.state_folder()
    if settings.broker.url:  # now, while the graphs are still loading
        from trapline_edge.telemetry.uplink import Uplink
    bundle = open_bundle(settings.bundle)
    with ExitStack() as stack:
        outputs = stack.enter_context(closing(Outputs(bundle, root, output, annotate)))
        journal = stack.enter_context(closing(Journal(state, settings.device, host_name())))
        runners = stack.enter_context(closing(Runners(bundle, settings.runtime)))
        examiner = Examiner(bundle, runners.by_stage, settings.detection)
        outputs.attach(journal, examiner)
        summary, uplink = outputs.summary, None
        loop = Loop(examiner, journal, settings, lambda alert: uplink and uplink.alert(alert))
        vitals = Vitals(settings.power, state, bundle.id, lambda: runners.state)
        if settings.broker.url:
            vitals.read_battery()
            health = partial(vitals.health, journal)
            uplink = stack.enter_context(closing(Uplink(journal, settings, health)))

        card = CardSource(source, journal.database, "all", settings.time_zone)
        if cluster:
            from trapline_edge.cluster import read_on_cluster

            results = read_on_cluster(cluster, card.batches(), journal, root, bundle, settings)
        else:
            results = loop.read(card.batches(), at_hand=True)
        for result in stack.enter_context(closing(results)):
            outputs.add(result)
            if uplink and isinstance(result, Burst) and result.event and not result.resumed:
                uplink.wake()
            on_progress(summary.frames, card.total)

        outputs.finish()
        if runners.state is not RuntimeState.CPU:
            summary.runtime = runners.describe()
        summary.passed_over, summary.state = card.passed_over, state
        summary.seconds = time.monotonic() - began
        if uplink:
            uplink.finish()
            summary.traffic = uplink.traffic
        summary.waiting = journal.count(Delivery.WAITING)
    return summary
