"""`trapline run`."""

import gc
from pathlib import Path

import click

from trapline_edge.commands import options
from trapline_edge.commands.progress import progress_bar
from trapline_edge.errors import TraplineError
from trapline_edge.signals import stop_on_signal


@click.command()
@click.argument("source", required=False)
@click.option("--watch", is_flag=True, help="Keep watching the folder for new files.")
@click.option("--output", type=options.PATH, metavar="FILE.json", help="Write MegaDetector JSON.")
@options.state
@options.bundle
@options.config
@options.broker
@options.unencrypted
@click.option("--device", metavar="NAME", help="The name in topics. [default: the host's]")
@click.option(
    "--min-confidence",
    type=float,
    metavar="X",
    help="List boxes down to X, for evaluation. Those under the camera's cut make no event.",
)
@click.option(
    "--tile", type=int, metavar="PIXELS", help="Search large frames in tiles of this size."
)
@click.option(
    "--cluster",
    metavar="N|ADDRESS|FILE",
    help="Spread a folder's cameras over N processes, or over a Dask scheduler's workers.",
)
@options.annotate
def run(
    source: str | None,
    watch: bool,
    output: Path | None,
    state: Path | None,
    bundle: Path | None,
    config: Path | None,
    broker: str | None,
    unencrypted: bool | None,
    device: str | None,
    min_confidence: float | None,
    tile: int | None,
    cluster: str | None,
    annotate: Path | None,
) -> None:
    """Find and report the animals in a folder, a video or a live camera.

    A live SOURCE is rtsp://…, /dev/video0, csi://0 or gst:PIPELINE. The config may name it instead.
    """
    from trapline_edge.runtime.head_start import start_loading

    if not config:  # then the graphs need not wait for the settings' own imports
        start_loading(bundle)
    from trapline_edge.config import load_settings

    overrides = {
        "source.location": source,
        "source.watch": watch or None,
        "state": state,
        "bundle": bundle,
        "device": device,
        "broker.url": broker,
        "broker.unencrypted": unencrypted,
        "detection.min_confidence": min_confidence,
        "detection.tile": tile,
    }
    settings = load_settings(config, overrides)
    if not (location := settings.source.location):
        raise TraplineError("name a SOURCE, or give source.location in the config")
    if config:
        start_loading(settings.bundle, settings.runtime.use)
    gc.freeze()  # or the next imports would set off a search of all these for garbage
    if settings.is_service:
        if cluster:
            raise TraplineError("--cluster is for a folder that is read once")
        from trapline_edge.service.supervisor import serve

        summary = serve(settings, stop_on_signal(), output, annotate)
    else:
        from trapline_edge.job import run_folder

        with progress_bar("Frames") as advance:
            summary = run_folder(Path(location), settings, output, annotate, advance, cluster)
    click.echo("\n".join(summary.lines()))
