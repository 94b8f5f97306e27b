"""`trapline run`."""

from pathlib import Path

import click

from trapline_edge.commands import options
from trapline_edge.commands.progress import progress_bar


@click.command()
@click.argument("source", type=options.PATH)
@click.option("--output", type=options.PATH, metavar="FILE.json", help="Write MegaDetector JSON.")
@options.state
@options.bundle
@options.config
@options.broker
@click.option("--device", metavar="NAME", help="The name in topics. [default: the host's]")
@click.option(
    "--min-confidence",
    type=float,
    metavar="X",
    help="List boxes down to X, for evaluation. Those under the camera's cut make no event.",
)
@options.annotate
def run(
    source: Path,
    output: Path | None,
    state: Path | None,
    bundle: Path | None,
    config: Path | None,
    broker: str | None,
    device: str | None,
    min_confidence: float | None,
    annotate: Path | None,
) -> None:
    """Find and report the animals in a folder of frames."""
    from trapline_edge.config import load_settings
    from trapline_edge.job import run_folder

    overrides = {
        "state": state,
        "bundle": bundle,
        "device": device,
        "broker.url": broker,
        "detection.min_confidence": min_confidence,
    }
    settings = load_settings(config, overrides)
    with progress_bar("Frames") as advance:
        summary = run_folder(source, settings, output, annotate, advance)
    click.echo("\n".join(summary.lines()))
