"""`trapline listen`."""

from contextlib import suppress
from itertools import count
from pathlib import Path

import click

from trapline_edge.commands import options
from trapline_edge.errors import TraplineError


@click.command()
@options.broker
@options.unencrypted
@options.config
@click.option("--device", metavar="NAME", help="Only this camera. [default: all]")
@click.option("--alerts", is_flag=True, help="Print alerts too.")
@click.option("--health", is_flag=True, help="Print heartbeats too.")
@click.option("--count", "limit", type=click.IntRange(min=1), metavar="N", help="Stop after N.")
def listen(
    broker: str | None,
    unencrypted: bool | None,
    config: Path | None,
    device: str | None,
    alerts: bool,
    health: bool,
    limit: int | None,
) -> None:
    """Print cameras' events as JSON lines."""
    from trapline_edge.config import load_settings
    from trapline_edge.telemetry.listener import Document, Listener

    link = {"broker.url": broker, "broker.unencrypted": unencrypted}
    settings = load_settings(config, link | {"device": device})
    if not settings.broker.url:
        raise TraplineError("name the broker, as --broker mqtt://HOST:PORT")
    printed = count(1)

    def show(document: Document) -> None:
        number = next(printed)
        if not limit or number <= limit:
            click.echo(document.model_dump_json())
        if number == limit:
            listener.stop()

    def announce() -> None:
        click.echo(f"Listening to {settings.broker.url}.", err=True)

    listener = Listener(settings.broker, show, device or "+", alerts, health, announce)
    with suppress(KeyboardInterrupt):
        listener.run()
