"""One run over a folder, from settings to summary."""

import os
import re
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from trapline_edge.bundle.folder import STARTER, open_bundle
from trapline_edge.capture.folder import list_card
from trapline_edge.config import Settings
from trapline_edge.pipeline.examiner import Examiner
from trapline_edge.pipeline.loop import read_card
from trapline_edge.reports.annotated import AnnotatedReport
from trapline_edge.reports.megadetector import MegaDetectorReport
from trapline_edge.reports.summary import Summary
from trapline_edge.telemetry.journal import Delivery, Journal
from trapline_edge.telemetry.uplink import Uplink


def run_folder(
    source: Path,
    settings: Settings,
    output: Path | None = None,
    annotate: Path | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Summary:
    began = time.monotonic()
    card = list_card(source)
    examiner = Examiner(open_bundle(settings.bundle or STARTER), settings.detection)
    summary = Summary(passed_over=card.passed_over, state=_state_folder(settings))
    with ExitStack() as stack:
        journal = stack.enter_context(closing(Journal(summary.state, settings.device, _hostname())))
        reports: list[MegaDetectorReport | AnnotatedReport] = []
        if output:
            detector = f"trapline {examiner.bundle.manifest.name} {examiner.bundle.id}"
            report = MegaDetectorReport(output, journal.name, detector, examiner.cut)
            reports.append(stack.enter_context(closing(report)))
        if annotate:
            reports.append(AnnotatedReport(annotate, card.root, journal.name))
        uplink = None
        if settings.broker.url:
            uplink = stack.enter_context(closing(Uplink(journal, settings.broker)))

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
        summary.seconds = time.monotonic() - began
        if uplink:
            uplink.finish()
            summary.traffic = uplink.traffic
        summary.waiting = journal.count(Delivery.WAITING)
    return summary


def _state_home() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "trapline"


def _state_folder(settings: Settings) -> Path | None:
    """Events that are meant for a broker always get a journal that outlives the run."""
    if settings.state or not settings.broker.url:
        return settings.state
    return _state_home() / (settings.device or _hostname())


def _hostname() -> str:
    return re.sub(r"[^\w-]", "-", socket.gethostname().split(".")[0]).strip("-") or "camera"
