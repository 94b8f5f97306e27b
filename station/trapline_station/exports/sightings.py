"""Sightings of individuals, as `trapline census` reads them."""

from pathlib import Path

from trapline_labels.tables import write_table
from trapline_station.exports.context import Context, text_file
from trapline_station.individuals.listings import census_sightings


def write(context: Context, output: Path) -> None:
    found = census_sightings(context.connection)
    rows = (
        (s.individual, s.species, s.flank, s.time and s.time.isoformat(), s.camera) for s in found
    )
    with text_file(output, "utf-8-sig") as file:
        write_table(file, ("individual", "species", "flank", "time", "camera"), rows)
    context.exported.events = len(found)
