"""`trapline estimate`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from trapline_edge.commands import options

if TYPE_CHECKING:
    from trapline_edge.device.estimate import Estimate

_AMOUNT = click.FloatRange(0, 1e9)
_POSITIVE = click.FloatRange(1e-6, 1e9)
_SHARE = click.FloatRange(0, 1)


@click.command()
@options.config
@options.bundle
@click.option("--power", type=click.Choice(["mains", "solar"]), help="Outranks the config's.")
@click.option("--bench", type=options.PATH, metavar="FILE", help="The board's `bench --json`.")
@click.option("--triggers", type=_AMOUNT, metavar="N", help="A day.")
@click.option("--frames", type=_AMOUNT, metavar="N", help="For each trigger.")
@click.option("--battery-wh", type=_POSITIVE, metavar="WH", help="Volts × amp-hours.")
@click.option("--usable", type=_SHARE, metavar="SHARE", help="Of the battery.")
@click.option("--panel-watts", type=_AMOUNT, metavar="W")
@click.option("--sun-hours", type=click.FloatRange(0, 24), metavar="H", help="Of full sun, a day.")
@click.option("--panel-yield", type=_SHARE, metavar="SHARE")
@click.option("--frames-per-second", type=_POSITIVE, metavar="N", help="Instead of measuring it.")
@click.option("--working-watts", type=_POSITIVE, metavar="W")
@click.option("--idle-watts", type=_POSITIVE, metavar="W")
@click.option("--sleep-watts", type=_POSITIVE, metavar="W")
@click.option("--wake-seconds", type=click.FloatRange(0, 3600), metavar="S")
@click.option("--other-watts", type=_AMOUNT, metavar="W", help="Modem and camera, on average.")
@options.as_json
def estimate(
    config: Path | None,
    bundle: Path | None,
    power: str | None,
    bench: Path | None,
    as_json: bool,
    **values: float | None,
) -> None:
    """Work out how many days a battery and panel will last."""
    from trapline_edge.config import load_settings
    from trapline_edge.device import estimate as model
    from trapline_edge.device.bench import read_bench, run_bench

    settings = load_settings(config, {"bundle": bundle, "power.profile": power})
    given = {name: value for name, value in values.items() if value is not None}
    measured, where = {}, ""
    if bench or "frames_per_second" not in given:
        result = read_bench(bench) if bench else run_bench(settings, None, seconds=2)
        where = f"on {result.board or 'a computer that is not a Jetson'}"
        readings = {
            "frames_per_second": result.frames_per_second,
            "working_watts": result.watts,
            "idle_watts": result.idle_watts,
        }
        measured = {name: value for name, value in readings.items() if value}
    answer = model.estimate(settings.power, given, measured, where)
    click.echo(json.dumps(asdict(answer), indent=1) if as_json else "\n".join(_lines(answer)))


def _lines(answer: "Estimate") -> list[str]:
    lines = [f"With the {answer.profile} profile:"]
    for each in answer.inputs.values():
        note = f"{each.origin}{':' * (each.origin == 'assumed' and bool(each.note))} {each.note}"
        lines.append(f"{each.value:9,.4g} {each.meaning:<29} {note}".rstrip())
    lines += ["", "Each day:"]
    lines += [f"{used:9,.2f} Wh {what}" for what, used in answer.daily_wh.items() if used]
    lines += [f"{answer.harvest_wh:9,.2f} Wh from the panel"] * bool(answer.harvest_wh)
    life = f"It lasts {answer.days_without_sun:,.1f} days"
    if answer.days is None:
        life += " with no sun. The panel gives more than it uses"
    elif answer.harvest_wh:
        life += f" with no sun, and {answer.days:,.1f} with the panel"
    lines += ["", f"{life}."]
    if not answer.keeps_up:
        lines.append("It is not awake long enough for so many frames, and would fall behind.")
    return lines
