"""`trapline train`, `calibrate` and `suggest`."""

from pathlib import Path
from typing import Any

import click

from trapline_edge.commands import options
from trapline_edge.commands.progress import progress_bar
from trapline_edge.errors import TraplineError
from trapline_labels.commands import images

_STAGES = ["wic", "localizer", "labeler", "trait", "viewpoint", "mask", "aoi", "census", "region"]
_STAGES += ["orientation", "parts", "embedder"]
_output = click.option("--output", type=options.PATH, required=True, metavar="BUNDLE")
_recall = click.option(
    "--recall",
    type=click.FloatRange(0.5, 1),
    help="Share of occupied frames to keep. [default: 0.99 for a WIC, 0.95 for a localizer]",
)


@click.command()
@click.argument("stage", type=click.Choice(_STAGES))
@click.argument("dataset", type=options.PATH)
@_output
@click.option("--base", type=options.PATH, metavar="BUNDLE", help="[default: the starter]")
@images
@click.option("--epochs", type=click.FloatRange(0, 10_000, min_open=True), help="At most.")
@click.option("--seed", type=click.IntRange(0, 2**31), default=0)
@_recall
@click.option("--licence", help="Of the new stage, for its manifest.")
@click.option("--teacher", metavar="BUNDLE|dinov2", help="Labels --unlabelled, or else DATASET.")
@click.option(
    "--unlabelled", type=options.PATH, metavar="DIR", help="More frames, for the teacher."
)
@click.option("--per-species", is_flag=True, help="wic: a score for each species.")
@click.option("--trait", metavar="NAME", help="trait: the column or field that holds it.")
@click.option(
    "--on", "subject", type=click.Choice(["crop", "frame"]), default="crop", help="trait."
)
@click.option(
    "--models",
    type=click.IntRange(1, 12),
    help="An ensemble's size. A head averages them; a trait's best three vote. [default: 1; 3]",
)
def train(**settings: Any) -> None:
    """Train one stage. Run it again to resume."""
    from trapline_trainer import training

    if result := training.train(training.Job(**settings)):
        bundle, notes = result
        click.echo("\n".join([*notes, f"Wrote bundle {bundle.id} to {settings['output']}"]))


@click.command()
@click.argument("dataset", type=options.PATH)
@_output
@options.bundle
@click.option(
    "--stage", "stages", type=click.Choice(["wic", "localizer", "labeler"]), multiple=True
)
@click.option("--split", metavar="NAME", help="[default: val, if the dataset has it]")
@_recall
@images
def calibrate(
    dataset: Path,
    output: Path,
    bundle: Path | None,
    stages: tuple[str, ...],
    split: str | None,
    recall: float | None,
    images: Path | None,
) -> None:
    """Set thresholds on cameras that a bundle was not trained on."""
    from trapline_edge.bundle.folder import open_bundle
    from trapline_labels.datasets import read_dataset
    from trapline_labels.frames import split_of
    from trapline_trainer.training import calibrate_bundle

    frames = read_dataset(dataset, images).frames
    chosen = [frame for frame in frames if frame.split == (split_of(split) or "val")]
    if split and not chosen:
        raise TraplineError(f"{dataset} has no frames in a split called {split!r}")
    written, figures = calibrate_bundle(
        open_bundle(bundle), chosen or frames, stages, recall, output
    )
    for stage, figure in figures.items():
        click.echo(f"{stage}, cross-fitted: {figure}.")
    click.echo(f"Wrote bundle {written.id} to {output}")


@click.command()
@click.argument("folder", type=options.PATH)
@click.option("--output", type=options.PATH, required=True, metavar="FILE.csv")
@click.option("--count", type=click.IntRange(1), default=100, show_default=True)
@click.option("--labelled", type=options.PATH, metavar="DATASET", help="Frames to leave out.")
@options.bundle
def suggest(
    folder: Path, output: Path, count: int, labelled: Path | None, bundle: Path | None
) -> None:
    """List the frames that are most worth labelling next."""
    from trapline_edge.bundle.folder import open_bundle
    from trapline_labels.datasets import read_dataset
    from trapline_trainer import suggestions

    if output.exists():
        raise TraplineError(f"{output} exists, and may hold your labels: choose another name")
    done = [frame.path for frame in read_dataset(labelled, folder).frames] if labelled else []
    with progress_bar("Frames") as advance:
        found = suggestions.suggest(folder, open_bundle(bundle), count, done, advance)
    suggestions.write_suggestions(found, output)
    click.echo(
        f"Wrote {len(found):,} frames to {output}. Fill in its species column to train on it."
    )
