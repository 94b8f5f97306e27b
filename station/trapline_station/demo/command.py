"""`trapline demo`."""

from pathlib import Path

import click

from trapline_edge.commands import options
from trapline_edge.commands.progress import progress_bar

FRAMES = Path(__file__).parent / "frames"


@click.command()
@click.argument("folder", type=options.PATH, required=False)
@options.bundle
@options.annotate
def demo(folder: Path | None, bundle: Path | None, annotate: Path | None) -> None:
    """Run a camera, a broker and a listener on this machine."""
    from trapline_station.demo.loop import run_demo

    if not folder:
        click.echo(
            "These frames are composed from public-domain photographs, and their times are made up"
            f".\nCredits: {FRAMES.with_name('CREDITS.md')}\nFor real frames: trapline demo FOLDER\n"
        )
    with progress_bar("Frames") as advance:
        summary, received = run_demo(folder or FRAMES, bundle, annotate, advance)
    click.echo("Received over MQTT, and decoded without the bundle:")
    click.echo("\n".join([*received, "", *summary.lines()]))
