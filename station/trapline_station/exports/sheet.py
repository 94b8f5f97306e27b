"""A row for each event and species."""

from collections.abc import Iterator
from pathlib import Path

from trapline_labels.tables import write_table
from trapline_station.exports.context import Context, text_file

_COLUMNS = [
    "event_id",
    "kind",
    "species",
    "count",
    "scientific_name",
    "rank",
    "confidence",
    "viewpoint",
    "review",
    "time",
    "badly_timed",
    "camera_time",
    "duration",
    "frames",
    "camera",
    "deployment",
    "place",
    "latitude",
    "longitude",
    "position_coarsened",
    "model_said",
    "bundle",
]


def write(context: Context, output: Path) -> None:
    with text_file(output) as file:
        write_table(file, _COLUMNS, _rows(context))


def _rows(context: Context) -> Iterator[list[object]]:
    for event in context.viewer.every():
        context.exported.events += 1
        spot = event.position
        common: list[object] = [
            event.review.verdict if event.review else "unreviewed",
            event.time and event.time.isoformat(),
            event.badly_timed,
            event.camera_time and event.camera_time.isoformat(),
            event.duration,
            event.frames,
            event.camera,
            event.deployment,
            event.place,
            *([spot.latitude, spot.longitude, spot.coarsened] if spot else [None] * 3),
            "; ".join(f"{each.count} {each.species or each.kind}" for each in event.model),
            event.bundle,
        ]
        for each in event.observed:
            what = each.kind, each.species, each.count, each.scientific_name, each.rank
            yield [event.event_id, *what, each.confidence, each.viewpoint, *common]
