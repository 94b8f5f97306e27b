"""One run over a folder, from settings to summary."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from trapline_edge.bundle.folder import STARTER, open_bundle
from trapline_edge.capture.folder import list_card
from trapline_edge.config import Settings
from trapline_edge.device.host import host_name
from trapline_edge.pipeline.examiner import Examiner
from trapline_edge.pipeline.loop import read_card
from trapline_edge.reports.annotated import AnnotatedReport
from trapline_edge.reports.megadetector import MegaDetectorReport
from trapline_edge.reports.summary import Summary
from trapline_edge.runtime.loading import Runners
from trapline_edge.telemetry.journal import Delivery, Journal
from trapline_edge.telemetry.uplink import Uplink
from trapline_edge.values import RuntimeState


def run_folder(
    source: Path,
    settings: Settings,
    output: Path | None = None,
    annotate: Path | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Summary:
    began = time.monotonic()
    card = list_card(source)
    bundle = open_bundle(settings.bundle or STARTER)
    summary = Summary(passed_over=card.passed_over, state=settings.state_folder())
    with ExitStack() as stack:
        journal = stack.enter_context(closing(Journal(summary.state, settings.device, host_name())))
        runners = stack.enter_context(closing(Runners(bundle, settings.runtime)))
        examiner = Examiner(bundle, runners.by_stage, settings.detection)
        reports: list[MegaDetectorReport | AnnotatedReport] = []
        if output:
            detector = f"trapline {bundle.manifest.name} {bundle.id}"
            report = MegaDetectorReport(output, journal.name, detector, examiner.cut)
            reports.append(stack.enter_context(closing(report)))
        if annotate:
            reports.append(AnnotatedReport(annotate, card.root, journal.name))
        uplink = None
        if settings.broker.url:
            uplink = stack.enter_context(
                closing(Uplink(journal, settings.broker, lambda: runners.state))
            )

        total = len(card)
        results = read_card(card, examiner, journal, settings.detection)
        for result in stack.enter_context(closing(results)):
            events_before = summary.events
            summary.add(result, examiner.signature, journal.name)
            if uplink and summary.events > events_before:
                uplink.wake()
            for each in reports:
                each.add(result)
            on_progress(summary.frames, total)

        for each in reports:
            each.finish()
        if runners.state is not RuntimeState.CPU:
            summary.runtime = runners.describe()
        summary.seconds = time.monotonic() - began
        if uplink:
            uplink.finish()
            summary.traffic = uplink.traffic
        summary.waiting = journal.count(Delivery.WAITING)
    return summary
