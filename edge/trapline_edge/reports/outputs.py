"""All that a run writes for its user: the summary, and the files that were asked for."""

from pathlib import Path

from trapline_edge.bundle.folder import Bundle
from trapline_edge.pipeline.examiner import Examiner
from trapline_edge.reports.megadetector import MegaDetectorReport
from trapline_edge.reports.summary import Summary
from trapline_edge.taxonomy import Name
from trapline_edge.telemetry.journal import Journal
from trapline_edge.values import Burst, Failure


class Outputs:
    def __init__(
        self, bundle: Bundle, source: Path, output: Path | None, annotate: Path | None
    ) -> None:
        self.summary = Summary()
        self._annotated = None
        if annotate:  # what a run does not use, it does not wait for
            from trapline_edge.reports.annotated import AnnotatedReport

            self._annotated = AnnotatedReport(annotate, source, self._name)
        detector = f"trapline {bundle.manifest.name} {bundle.id}"
        self._listed = MegaDetectorReport(output, self._name, detector) if output else None
        self._cut = 0.0

    def attach(self, journal: Journal, examiner: Examiner) -> None:
        """Those that the next results come from."""
        self._journal, self._signature, self._cut = journal, examiner.signature, examiner.cut

    def add(self, result: Burst | Failure) -> None:
        self.summary.add(result, self._signature, self._name)
        if self._listed:
            self._listed.add(result)
        if self._annotated:
            self._annotated.add(result)

    def finish(self) -> None:
        if self._listed:
            self._listed.finish(self._cut)
        if self._annotated:
            self._annotated.finish()

    def close(self) -> None:
        if self._listed:
            self._listed.close()

    def _name(self, bundle: str, taxon: int) -> Name | None:
        return self._journal.name(bundle, taxon)
