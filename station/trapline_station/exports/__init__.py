"""The station's events in other programs' formats."""

from collections.abc import Callable
from pathlib import Path

from trapline_station.database.store import Store
from trapline_station.exports import camtrap_dp, coco, megadetector, sheet, sightings
from trapline_station.exports.context import Context, Exported
from trapline_station.records.privacy import Disclosure
from trapline_station.records.views import Viewer
from trapline_station.settings import ProjectSettings

FORMATS: dict[str, tuple[Callable[[Context, Path], None], str]] = {
    "csv": (sheet.write, ".csv"),
    "camtrap-dp": (camtrap_dp.write, ".zip"),
    "megadetector": (megadetector.write, ".json"),
    "coco": (coco.write, ".json"),
    "dataset": (coco.write_dataset, ".zip"),
    "sightings": (sightings.write, ".csv"),
}
"""With the suffix that each has as one file."""


def export(
    store: Store, format_name: str, output: Path, disclosure: Disclosure, project: ProjectSettings
) -> Exported:
    with store.read() as connection:
        context = Context(connection, Viewer(connection, disclosure), disclosure, project)
        FORMATS[format_name][0](context, output)
    return context.exported
