"""`python -m trapline_trainer.starter DATA`."""

from pathlib import Path

import click

from trapline_edge.bundle.names import STARTER
from trapline_edge.commands.options import PATH
from trapline_edge.errors import TraplineError
from trapline_trainer.starter.recipe import make_starter


@click.command()
@click.argument("data", type=PATH)
@click.option("--output", type=PATH, default=STARTER, help="[default: the installed starter]")
@click.option("--work", type=PATH, default=".cache/starter", help="Checkpoints; a rerun resumes.")
def main(data: Path, output: Path, work: Path) -> None:
    """Train, calibrate and export the starter bundle from the datasets in DATA."""
    try:
        bundle = make_starter(data, work, output)
    except (TraplineError, OSError) as error:
        raise click.ClickException(str(error)) from error
    click.echo(f"Wrote bundle {bundle.id} to {bundle.folder}")


main()
