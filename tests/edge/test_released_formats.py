"""What a release stored must open in every later one. Add to tests/formats; never rewrite it."""

import shutil
from pathlib import Path

from trapline_edge.telemetry import wire

FORMATS = Path(__file__).parents[1] / "formats"


def test_bundle_1(run):
    summary = run(FORMATS / "card", bundle=FORMATS / "bundle-1")
    assert summary.subjects == {"red fox": 1}
    assert summary.images["fox.jpg"]["detections"][0]["traits"] == {"antlers": "unknown"}


def test_journal_1_resumes_and_sends_what_waited(run, broker, tmp_path):
    (tmp_path / "state").mkdir()
    shutil.copy(FORMATS / "journal-1.sqlite", tmp_path / "state/journal.sqlite")
    spy = broker.watch()
    summary = run(FORMATS / "card", state=tmp_path / "state", broker__url=broker.url)
    assert (summary.events, summary.resumed) == (0, 1)
    assert summary.images["fox.jpg"]["detections"][0]["bbox"] == [0.1, 0.2, 0.05, 0.0667]
    [event] = map(wire.decode, spy.until_stopped().payloads("/events"))
    assert (event.sequence, event.event.time.isoformat()) == (1, "2026-05-01T12:00:00")
    assert wire.decode(spy.payloads("/2")[0]).name.name == "red fox"
