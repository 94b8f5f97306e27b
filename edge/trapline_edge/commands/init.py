"""`trapline init`."""

import json
import os
import re
from pathlib import Path

import click

from trapline_edge.commands import options
from trapline_edge.errors import TraplineError

TEMPLATE = Path(__file__).parents[1] / "settings.toml"


@click.command()
@click.argument("file", type=options.PATH, default="trapline.toml")
@click.option("--device", metavar="NAME", help="The camera's name.")
@click.option("--source", metavar="SOURCE", help="A folder to watch, or a live camera.")
@options.broker
@click.option("--zone", metavar="ZONE", help="Such as Africa/Nairobi or +03:00.")
@click.option("--power", type=click.Choice(["mains", "solar"]))
@click.option("--link", type=click.Choice(["wifi", "cellular", "satellite"]))
def init(
    file: Path,
    device: str | None,
    source: str | None,
    broker: str | None,
    zone: str | None,
    power: str | None,
    link: str | None,
) -> None:
    """Write a config with every setting explained. [default: trapline.toml]"""
    from trapline_edge.capture.location import is_live
    from trapline_edge.config import load_settings

    folder = str(Path(source).absolute()) if source and not is_live(source) else None
    chosen = {
        "device": device,
        "zone": zone,
        "source.location": folder or source,
        "source.watch": bool(folder and power != "solar") or None,
        "broker.url": broker,
        "power.profile": power,
        "link.profile": link,
    }
    load_settings(None, chosen)
    text = filled_in({key: value for key, value in chosen.items() if value is not None})
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        # For its owner alone, since an IP camera's address holds its password.
        descriptor = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        raise TraplineError(f"{file} exists already, and was left as it is") from None
    with os.fdopen(descriptor, "w", encoding="utf-8") as written:
        written.write(text)
    click.echo(f"Wrote {file}. Read it through, and then: trapline run --config {file}")


def filled_in(values: dict[str, object]) -> str:
    """The template, with each of these keys ("broker.url") set where it is explained."""
    lines, table = [], ""
    for line in TEMPLATE.read_text("utf-8").splitlines(keepends=True):
        if line.startswith("["):
            table = line.strip("[]\n") + "."
        elif (key := re.match(r"#(\w+) = ", line)) and table + key[1] in values:
            line = f"{key[1]} = {json.dumps(values[table + key[1]], ensure_ascii=False)}\n"
        lines.append(line)
    return "".join(lines)
