"""Camtrap DP 1.0."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from pathlib import Path

from trapline_edge.values import Box
from trapline_labels.frames import Annotation, LabelledFrame, frame_of
from trapline_labels.tables import Row, read_table

_BOX = ("bboxx", "bboxy", "bboxwidth", "bboxheight")


def read_camtrap_dp(folder: Path, root: Path) -> list[LabelledFrame]:
    """An event's label goes to each of its frames that has none of its own."""
    by_media, by_deployment = defaultdict(list), defaultdict(list)
    for row in read_table(folder / "observations.csv", ["observationtype"]):
        if row.text("observationtype") == "unclassified":
            continue
        if row.text("observationlevel") == "media":
            by_media[row.text("mediaid")].append(row)
        else:
            by_deployment[row.text("deploymentid")].append(row)
    events = defaultdict(
        list, {name: sorted(rows, key=_start) for name, rows in by_deployment.items()}
    )
    places = {}
    if (folder / "deployments.csv").exists():
        deployments = read_table(folder / "deployments.csv", ["deploymentid"])
        places = {
            row.text("deploymentid"): row.text("locationid", "locationname") for row in deployments
        }
    frames = []
    for media in read_table(folder / "media.csv", ["filepath"]):
        deployment, time = media.text("deploymentid"), media.text("timestamp") or ""
        rows = by_media[media.text("mediaid")] or _during(events[deployment], time)
        if rows and (media.text("filemediatype") or "image").startswith("image"):
            file = media.text("filepath") or ""
            if "://" in file:  # published packages point at a server; the pictures are ours to find
                file = f"media/{media.text('filename') or file.rsplit('/', 1)[-1]}"
            frames.append(
                frame_of(
                    root / file,
                    map(_annotation, rows),
                    camera=places.get(deployment) or deployment,
                    burst=rows[0].text("eventid"),
                    model_labelled=rows[0].text("classificationmethod") == "machine",
                )
            )
    return frames


def _start(row: Row) -> str:
    """One deployment keeps one offset, so its ISO times sort as text."""
    return row.text("eventstart") or "~"


def _during(events: list[Row], time: str) -> list[Row]:
    """The rows of the last event to begin by `time`, if it had not ended."""
    end = bisect_right(events, time, key=_start)
    first = bisect_left(events, _start(events[end - 1]), key=_start) if end else 0
    return [row for row in events[first:end] if time <= (row.text("eventend") or "")]


def _annotation(row: Row) -> Annotation:
    kind = row.text("observationtype") or "unknown"
    sides = [side for name in _BOX if (side := row.number(name)) is not None]
    name = (row.text("scientificname") or kind) if kind == "animal" else kind
    return Annotation(name, Box(*sides) if len(sides) == 4 else None, attributes=row.cells)
