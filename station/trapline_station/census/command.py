"""`trapline census`."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from trapline_edge.commands import options
from trapline_edge.errors import TraplineError
from trapline_edge.reports.wording import counted, printable

if TYPE_CHECKING:
    from trapline_station.census.tally import Census


@click.command()
@click.argument("table", metavar="SIGHTINGS.csv", type=options.PATH)
@click.option(
    "--occasion", "occasions", multiple=True, metavar="DAY[..DAY]", help="Give two or more."
)
@click.option("--export", type=options.PATH, metavar="DIR", help="Write input for MARK and secr.")
@click.option(
    "--deployments", type=options.PATH, metavar="FILE.csv", help="Where cameras stood, for secr."
)
@options.as_json
def census(
    table: Path,
    occasions: tuple[str, ...],
    export: Path | None,
    deployments: Path | None,
    as_json: bool,
) -> None:
    """Estimate each population from sightings of known individuals."""
    from trapline_station.census.sightings import parse_occasions, read_sightings
    from trapline_station.census.tally import take_census

    if deployments and not export:
        raise TraplineError("--deployments is for --export")
    parsed = parse_occasions(occasions)
    found, groups = take_census(sightings := read_sightings(table), parsed)
    if not groups:
        days = [each.time.date() for each in sightings if each.time]
        raise TraplineError(
            "there is no estimate, because no known individual was seen on any occasion: the "
            f"sightings run from {min(days)} to {max(days)}"
        )
    if export:
        from trapline_edge.files import read_text
        from trapline_station.census.files import write_files
        from trapline_station.records.deployment_forms import read_sheet

        placed = read_sheet(read_text(deployments), str(deployments), None) if deployments else []
        write_files(export, groups, parsed, [each for _, each in placed])
    lines = map(printable, _lines(found))
    click.echo(json.dumps(asdict(found), indent=1) if as_json else "\n".join(lines))


def _lines(found: "Census") -> Iterator[str]:
    left_out = ", ".join(f"{count:,} {why}" for why, count in found.left_out.items() if count)
    yield counted(found.sightings, "sighting") + (f"; left out: {left_out}" if left_out else "")
    for each in found.populations:
        counts = ", ".join(f"{count:,}" for count in each.by_occasion)
        yield ""
        yield f"{each.species}, {each.flank} flank" if each.flank else each.species
        again = f"{each.resighted:,} more than once"
        yield f"  {each.individuals:,} seen ({counts} by occasion), {again}"
        for one in each.estimates:
            margin = "" if one.margin is None else f" ± {one.margin:,}"
            yield f"  {one.method:<17} {one.animals:,}{margin} (95%: {one.low:,} to {one.high:,})"
        yield from [f"  {each.note}"] if each.note else []
    for warning in found.warnings:
        yield from ("", warning)
