"""`trapline doctor`."""

import json
from dataclasses import asdict
from pathlib import Path

import click

from trapline_edge.commands import options

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


@click.command()
@click.argument("source", type=options.PATH, required=False)
@options.config
@options.bundle
@options.broker
@options.unencrypted
@options.state
@click.option("--models", is_flag=True, help="Check only the bundle and the runtime.")
@options.as_json
def doctor(
    source: Path | None,
    config: Path | None,
    bundle: Path | None,
    broker: str | None,
    unencrypted: bool | None,
    state: Path | None,
    models: bool,
    as_json: bool,
) -> None:
    """Check this machine, and build its TensorRT engines."""
    from trapline_edge.config import load_settings
    from trapline_edge.device.doctor import examine, examine_models
    from trapline_edge.reports.wording import printable

    link = {"broker.url": broker, "broker.unencrypted": unencrypted}
    settings = load_settings(config, link | {"bundle": bundle, "state": state})
    checks = []
    for check in examine_models(settings) if models else examine(settings, source):
        checks.append(check)
        if not as_json:
            status = click.style(f"{check.status:<8}", fg=_COLOURS[check.status])
            click.echo(f"{status} {check.name:<8} {printable(check.finding)}")
            if check.remedy:
                click.echo(f"{'':<17} {check.remedy}")
    if as_json:
        click.echo(json.dumps([asdict(check) for check in checks], indent=1))
    if any(check.status == "failed" for check in checks):
        raise SystemExit(1)
