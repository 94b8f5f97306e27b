"""`trapline demo`."""

import sys
from contextlib import ExitStack
from pathlib import Path

import click

from trapline_edge.commands import options
from trapline_edge.commands.progress import progress_bar
from trapline_edge.signals import stop_on_signal, wait_for

FRAMES = Path(__file__).parent / "frames"


@click.command()
@click.argument("folder", type=options.PATH, required=False)
@options.bundle
@options.annotate
@click.option("--port", type=int, default=0, metavar="N", help="Of the pages. [default: any]")
@click.option(
    "--serve/--no-serve",
    default=None,
    help="Keep the pages up until Ctrl-C. [default: in a terminal, or with --port]",
)
def demo(
    folder: Path | None, bundle: Path | None, annotate: Path | None, port: int, serve: bool | None
) -> None:
    """Run a camera, a broker and a station on this machine."""
    from trapline_station.demo.loop import run_demo

    if not folder:
        click.echo(
            "These frames are composed from public-domain photographs, and their times are made up"
            f".\nCredits: {FRAMES.with_name('CREDITS.md')}\nFor real frames: trapline demo FOLDER\n"
        )
    with ExitStack() as stack:
        with progress_bar("Frames") as advance:
            shown = stack.enter_context(run_demo(folder or FRAMES, bundle, annotate, port, advance))
        click.echo("Received over MQTT, and decoded without the bundle:")
        click.echo("\n".join([*shown.received, "", *shown.summary.lines(), ""]))
        if serve or (serve is None and (port or sys.stdout.isatty())):
            stop = stop_on_signal()
            click.echo(f"See them in the station: {shown.pages}/events (Ctrl-C ends it)")
            wait_for(stop)
        else:
            click.echo("`trapline demo --serve` shows them in the station's pages.")
