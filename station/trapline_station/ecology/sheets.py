"""The figures as CSV, with NA for what is unknown, as R reads it."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import astuple

from trapline_labels.tables import write_table
from trapline_station.ecology.histories import Histories
from trapline_station.ecology.survey import Survey

_DOUBTS = ["share_unreviewed", "share_unnamed", "share_badly_timed"]


def species_sheet(survey: Survey) -> str:
    columns = ["name", "kind", "scientific_name", "is_species", "observations"]
    columns += ["independent_events", "rated_events", "per_100_trap_nights", "sites"]
    rows = (
        [*(getattr(each, name) for name in columns), *astuple(each.doubts), *each.by_hour]
        for each in survey.species
    )
    return _sheet([*columns, *_DOUBTS, *(f"hour_{hour}" for hour in range(24))], rows)


def sites_sheet(survey: Survey) -> str:
    columns = [
        "site",
        "camera",
        "place",
        "trap_nights",
        "independent_events",
        "per_100_trap_nights",
    ]
    rows = (
        [
            *(getattr(each, name) for name in columns),
            *astuple(each.diversity),
            *astuple(each.doubts),
        ]
        for each in survey.sites
    )
    return _sheet([*columns, "richness", "shannon", "simpson", "evenness", *_DOUBTS], rows)


def histories_sheet(histories: Histories) -> str:
    columns = [f"{what}.{day}" for what in ("y", "effort") for day in histories.occasions]
    rows = ([each.site, each.place, *each.detected, *each.trap_nights] for each in histories.sites)
    return _sheet(["site", "place", *columns], rows)


def _sheet(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    filled = (["NA" if cell is None else cell for cell in row] for row in rows)
    write_table(file := io.StringIO(newline=""), header, filled)
    return file.getvalue()
