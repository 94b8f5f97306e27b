"""Learning curves, as a picture."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from trapline_edge.files import replacing
from trapline_trainer.fitting import Point


def draw_curves(curves: Mapping[str, Sequence[Point]], path: Path) -> None:
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    losses, scores = figure.subplots(1, 2)
    for title, curve in curves.items():
        steps, loss, score = zip(*curve, strict=True)
        losses.plot(steps, loss, marker="o")
        scores.plot(steps, score, marker="o", label=title)
    losses.set(title="Training loss", xlabel="step")
    scores.set(title="On validation", xlabel="step")
    scores.legend()
    with replacing(path) as file:
        figure.savefig(file, format="png")
