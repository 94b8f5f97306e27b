"""Which frames to label next: those that the models are unsure of, and that differ most."""

import csv
import io
from collections.abc import Callable, Collection
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from trapline_edge.bundle.folder import Bundle
from trapline_edge.capture.folder import list_card, read_cameras
from trapline_edge.config import load_settings
from trapline_edge.errors import TraplineError
from trapline_edge.files import replacing
from trapline_edge.pipeline.examiner import Examiner
from trapline_edge.pipeline.looks import Look
from trapline_edge.runtime.loading import Runners
from trapline_edge.values import WHOLE_FRAME, Floats
from trapline_edge.workers import Workers

_SOME_DOUBT = 0.05
"""So that a scene unlike any other is suggested even when the models feel sure of it."""


@dataclass(frozen=True)
class Suggestion:
    file: str
    uncertainty: float
    reason: str


def suggest(
    folder: Path,
    bundle: Bundle,
    count: int,
    labelled: Collection[Path] = (),
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> list[Suggestion]:
    card, done = list_card(folder), {path.resolve() for path in labelled}
    settings = load_settings(None, {"detection.gate": False, "detection.min_confidence": 0.02})
    threads = settings.detection.workers
    options, appearances, total = [], [], len(card)
    with (
        closing(Runners(bundle, settings.runtime)) as runners,
        closing(Workers(threads, lead=4 * threads)) as pool,
    ):
        examiner = Examiner(bundle, runners.by_stage, settings.detection)
        for batch in read_cameras(card):
            for look in pool.map(
                examiner.look, [f for f in batch.frames if f.path.resolve() not in done]
            ):
                if isinstance(look, Look):
                    options.append(_doubt(look))
                    appearances.append(_appearance(look))
                    on_progress(len(options), total)
    if not options:
        raise TraplineError(f"{folder} has no readable frame that is still unlabelled")
    doubts = np.array([each.uncertainty for each in options]) + _SOME_DOUBT
    return [options[index] for index in spread_out(doubts, np.array(appearances), count)]


def spread_out(doubts: Floats, appearances: Floats, count: int) -> list[int]:
    """Greedily, the most doubt times distance from all that were chosen before."""
    distance = np.ones(len(doubts))
    chosen: list[int] = []
    for _ in range(min(count, len(doubts))):
        merit = doubts * distance
        merit[chosen] = -1
        chosen.append(int(merit.argmax()))
        distance = np.minimum(distance, np.maximum(0, 1 - appearances @ appearances[chosen[-1]]))
    return chosen


def write_suggestions(suggestions: list[Suggestion], path: Path) -> None:
    """With a blank species column: filled in, it is a dataset."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["file", "species", "uncertainty", "reason"])
    for each in suggestions:
        # "./" names the same file, and keeps a spreadsheet from running it as a formula.
        file = each.file if each.file[0].isalpha() else f"./{each.file}"
        writer.writerow([file, "", f"{each.uncertainty:.2f}", each.reason])
    with replacing(path) as output:
        output.write(text.getvalue().encode("utf-8-sig", errors="replace"))


def _doubt(look: Look) -> Suggestion:
    confidence = look.candidates[0].detection.confidence if look.candidates else 0.0
    doubts = {"is anything there": 1 - abs(2 * confidence - 1)}
    doubts["which species"] = max(
        (
            each.detection.confidence * (1 - float(np.max(each.beliefs[1:])))
            for each in look.candidates
            if each.beliefs is not None
        ),
        default=0.0,
    )
    reason = max(doubts, key=doubts.__getitem__)
    return Suggestion(look.frame.file, doubts[reason], reason)


def _appearance(look: Look) -> Floats:
    """Of the scene and of its subject, as a unit vector."""
    subject = look.candidates[0].detection.box if look.occupied else WHOLE_FRAME
    return np.concatenate([look.view.patch(WHOLE_FRAME), look.view.patch(subject)]) * np.float32(
        0.5**0.5
    )
