"""An evaluation as one HTML file that needs nothing else."""

import base64
import io
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageOps
from sklearn.metrics import roc_curve

from trapline_edge.capture.headers import read_frame
from trapline_edge.capture.picture import Picture, UnreadableError
from trapline_edge.files import replacing
from trapline_edge.reports.wording import printable
from trapline_edge.values import Kind
from trapline_labels.evaluation.evaluate import Evaluation
from trapline_labels.evaluation.figures import Figures
from trapline_labels.evaluation.pairing import Pair

_MISTAKES_SHOWN = 8
_THUMBNAIL = (360, 270)
_GREEN = "#1b7f4d"

MEASURES = {
    "frames": ("Frames", "{:,}"),
    "occupied": ("Occupied", "{:,}"),
    "reported": ("Occupied reported", "{:.1%}"),
    "silent": ("Empties silent", "{:.1%}"),
    "silent_at_95": ("Silent at 95% reported", "{:.1%}"),
    "auc": ("AUC", "{:.3f}"),
    "ap50": ("AP50", "{:.3f}"),
    "ap50_of_interest": ("AP50 on AoIs", "{:.3f}"),
    "people_reported": ("People as people", "{:.1%}"),
    "only_animals": ("Animals as animals only", "{:.1%}"),
    "bursts": ("Bursts", "{:,}"),
    "missed_bursts": ("Missed bursts", "{:,}"),
    "false_bursts": ("False bursts", "{:,}"),
}


def shown(figures: Figures) -> dict[str, str]:
    """By title, without what the labels cannot say."""
    values = ((title, form, getattr(figures, key)) for key, (title, form) in MEASURES.items())
    return {title: form.format(value) for title, form, value in values if value is not None}


def write_report(evaluation: Evaluation, path: Path) -> None:
    pairs, cut = evaluation.pairs, evaluation.threshold
    missed = [p for p in pairs if p.truth.annotations and not p.reported(cut)]
    alarms = [p for p in pairs if not p.truth.annotations and p.reported(cut)]
    wrong = sorted((n for n in evaluation.namings if n.grade == "wrong"), key=lambda n: -n.belief)
    confusion = Counter((n.truth, n.name or "(unnamed)") for n in evaluation.namings)
    source = Path(__file__).with_suffix(".html").read_text("utf-8")
    page = jinja2.Template(source, autoescape=True).render(
        e=evaluation,
        summary=evaluation.summary(),
        overall=shown(evaluation.overall),
        groups={
            title: {name: shown(figures) for name, figures in table.items()}
            for title, table in (
                ("Day and night", evaluation.by_light),
                ("Cameras", evaluation.by_camera),
            )
        },
        curves=_curves(evaluation),
        confusion=confusion,
        grades={(n.truth, n.name or "(unnamed)"): n.grade for n in evaluation.namings},
        truths=sorted({truth for truth, _ in confusion}),
        names=sorted({name for _, name in confusion}),
        mistakes={
            f"Missed ({len(missed):,})": _gallery(
                (
                    (p, f"best box {p.confidence:.2f}")
                    for p in sorted(missed, key=lambda p: p.confidence)
                ),
                cut,
            ),
            f"False alarms ({len(alarms):,})": _gallery(
                ((p, f"{p.confidence:.2f}") for p in sorted(alarms, key=lambda p: -p.confidence)),
                cut,
            ),
            f"Wrong names ({len(wrong):,})": _gallery(
                ((n.pair, f"{n.truth} called {n.name} ({n.belief:.2f})") for n in wrong), cut
            ),
        },
    )
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))


def _curves(evaluation: Evaluation) -> str | None:
    overall = evaluation.overall
    if overall.reported is None or overall.silent is None:
        return None
    occupied = [bool(pair.truth.annotations) for pair in evaluation.pairs]
    alarms, recall, _ = roc_curve(occupied, [pair.confidence for pair in evaluation.pairs])
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    roc, dropped = figure.subplots(1, 2)
    roc.plot(alarms, recall, color=_GREEN)
    roc.plot([1 - overall.silent], [overall.reported], "o", color="black", label="at the threshold")
    roc.set(title="ROC", xlabel="empty frames reported", ylabel="occupied frames reported")
    dropped.plot(recall, 1 - alarms, color=_GREEN)
    dropped.plot([overall.reported], [overall.silent], "o", color="black")
    dropped.set(
        title="What recall costs", xlabel="occupied frames reported", ylabel="empties dropped"
    )
    dropped.set_xlim(min(0.8, overall.reported - 0.02), 1.002)
    roc.legend(loc="lower right")
    for axes in (roc, dropped):
        axes.grid(alpha=0.3)
    figure.savefig(file := io.BytesIO(), format="svg")
    return _embedded("svg+xml", file)


def _gallery(mistakes: Iterable[tuple[Pair, str]], cut: float) -> list[dict[str, Any]]:
    """One to a burst, so that a single scene does not fill it. A report gets passed around, so
    frames with people in them stay out."""
    seen: dict[object, tuple[Pair, str]] = {}
    for pair, caption in mistakes:
        kinds = [each.kind for each in pair.truth.annotations]
        if Kind.PERSON not in kinds + [each.detection.kind for each in pair.reported(cut)]:
            seen.setdefault(pair.truth.burst or pair.truth.path, (pair, caption))
    return [
        {
            "picture": _thumbnail(pair, cut),
            "file": printable(pair.truth.path.name),
            "caption": caption,
        }
        for pair, caption in islice(seen.values(), _MISTAKES_SHOWN)
    ]


def _thumbnail(pair: Pair, cut: float) -> str | None:
    try:
        pixels = Picture(read_frame(pair.truth.path)).decode(_THUMBNAIL)
    except UnreadableError:
        return None
    image = ImageOps.contain(Image.fromarray(pixels), _THUMBNAIL)
    found = [each.detection.box for each in pair.reported(cut)]
    layers: Sequence[tuple[Any, str]] = ((pair.truth.boxes, "#3ddc84"), (found, "#ffd21f"))
    for boxes, colour in layers:
        for x, y, width, height in boxes:
            corners = np.array([x, y, x + abs(width), y + abs(height)]) * (image.size * 2)
            ImageDraw.Draw(image).rectangle(corners.tolist(), outline=colour, width=2)
    image.save(file := io.BytesIO(), "JPEG", quality=80)
    return _embedded("jpeg", file)


def _embedded(kind: str, file: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
