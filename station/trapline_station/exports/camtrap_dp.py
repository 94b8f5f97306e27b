"""Camtrap DP 1.0.2."""

import csv
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from importlib.metadata import version
from pathlib import Path
from typing import Any

from trapline_edge.errors import TraplineError
from trapline_edge.times import zoned
from trapline_labels.tables import as_text
from trapline_station.exports.context import Context, package
from trapline_station.records.deployments import Deployment, list_deployments
from trapline_station.records.seconds import in_zone, now
from trapline_station.records.views import EventView, Observed

_HOME = "https://raw.githubusercontent.com/tdwg/camtrap-dp/1.0.2"
_COLUMNS = {
    "deployments": "deploymentID locationID locationName latitude longitude coordinateUncertainty "
    "deploymentStart deploymentEnd setupBy cameraID cameraModel cameraDelay cameraHeight "
    "cameraDepth cameraTilt cameraHeading detectionDistance timestampIssues baitUse featureType "
    "habitat deploymentGroups deploymentTags deploymentComments",
    "media": "mediaID deploymentID captureMethod timestamp filePath filePublic fileName "
    "fileMediatype exifData favorite mediaComments",
    "observations": "observationID deploymentID mediaID eventID eventStart eventEnd "
    "observationLevel observationType cameraSetupType scientificName count lifeStage sex behavior "
    "individualID individualPositionRadius individualPositionAngle individualSpeed bboxX bboxY "
    "bboxWidth bboxHeight classificationMethod classifiedBy classificationTimestamp "
    "classificationProbability observationTags observationComments",
}
_Write = Callable[..., None]


def write(context: Context, output: Path) -> None:
    placed = {each.label: each for each in list_deployments(context.connection)}
    if not placed:
        raise TraplineError("Camtrap DP needs each camera's place and dates: add deployments first")
    taxa: dict[str, dict[str, Any]] = {}
    doubted = set()
    with package(output) as folder:
        with _table(folder, "media") as media, _table(folder, "observations") as observations:
            for event in context.viewer.every():
                if not (event.deployment and event.time):
                    reason = "with no time" if event.deployment else "outside every deployment"
                    context.exported.left_out[f"events {reason}"] += 1
                    continue
                start = zoned(event.time, placed[event.deployment].time_zone)
                doubted |= {event.deployment} if event.badly_timed else set()
                _write_event(context, event, start, observations, taxa)
                _write_media(context, event, start, media, folder)
        with _table(folder, "deployments") as deployments:
            for label, each in placed.items():
                deployments(**_deployment(context, each), timestampIssues=label in doubted)
        descriptor = _descriptor(context, list(placed.values()), list(taxa.values()))
        (folder / "datapackage.json").write_text(json.dumps(descriptor, indent=1))


@contextmanager
def _table(folder: Path, name: str) -> Iterator[_Write]:
    def cell(value: object) -> object:
        if isinstance(value, datetime):
            return value.isoformat(timespec="seconds")
        return str(value).lower() if isinstance(value, bool) else as_text(value)

    with (folder / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, _COLUMNS[name].split())
        writer.writeheader()
        yield lambda **row: writer.writerow({key: cell(value) for key, value in row.items()})


def _write_event(
    context: Context, event: EventView, start: datetime, write: _Write, taxa: dict[str, Any]
) -> None:
    context.exported.events += 1
    for number, each in enumerate(event.observed, 1):
        tags = [f"viewpoint:{each.viewpoint}"] * bool(each.viewpoint)
        tags += ["time:untrusted"] * event.badly_timed
        write(
            observationID=f"{event.event_id}-{number}",
            deploymentID=event.deployment,
            eventID=event.event_id,
            eventStart=start,
            eventEnd=start + timedelta(seconds=event.duration),
            observationLevel="event",
            observationType="human" if each.kind == "person" else each.kind,
            scientificName=_scientific_name(each, taxa),
            count=each.count or None,
            classificationMethod="human" if event.review else "machine",
            classifiedBy=None if event.review else f"Trapline bundle {event.bundle}",
            classificationProbability=None if event.review else each.confidence,
            observationTags=" | ".join(tags),
        )


def _scientific_name(observed: Observed, taxa: dict[str, Any]) -> str | None:
    """Where only a common name is known, that must stand in."""
    if observed.kind == "person":
        name, rank = "Homo sapiens", "species"
    elif observed.species:
        name, rank = observed.scientific_name or observed.species, observed.rank or "other"
    elif observed.kind == "animal":
        name, rank = "Animalia", "kingdom"
    else:
        return None
    taxon = taxa.setdefault(name, {"scientificName": as_text(name)})
    taxon |= {} if rank == "other" else {"taxonRank": rank}
    taxon |= {"vernacularNames": {"eng": observed.species}} if observed.species else {}
    return name


def _write_media(
    context: Context, event: EventView, start: datetime, write: _Write, folder: Path
) -> None:
    context.note_withheld(event)
    has_person = any(each.kind == "person" for each in event.observed)
    for picture in event.pictures:
        path = context.save(event, picture, folder)
        write(
            mediaID=Path(path).stem,
            deploymentID=event.deployment,
            timestamp=start,
            filePath=path,
            filePublic=not (has_person or (picture.may_show_person and not picture.reviewed)),
            fileName=picture.name.rpartition("/")[2],
            fileMediatype="image/jpeg",
            mediaComments="The timestamp is that of the event's start.",
        )


def _dates(deployment: Deployment) -> tuple[datetime, datetime]:
    end = deployment.end or max(now(), deployment.start)
    return in_zone(deployment.start, deployment.time_zone), in_zone(end, deployment.time_zone)


def _deployment(context: Context, deployment: Deployment) -> dict[str, Any]:
    position, (start, end) = context.disclosure.position(deployment), _dates(deployment)
    notes = [f"Position coarsened to {context.disclosure.grid} degrees."] * position.coarsened
    notes += ["Still running when it was exported."] * (not deployment.end)
    return {
        "deploymentID": deployment.label,
        "locationName": deployment.place,
        "latitude": position.latitude,
        "longitude": position.longitude,
        "coordinateUncertainty": position.uncertainty_metres,
        "deploymentStart": start,
        "deploymentEnd": end,
        "cameraID": deployment.camera,
        "deploymentComments": " ".join(notes),
    }


def _descriptor(
    context: Context, placed: list[Deployment], taxa: list[dict[str, Any]]
) -> dict[str, Any]:
    positions = list(map(context.disclosure.position, placed))
    west, *_, east = sorted(each.longitude for each in positions * 2)
    south, *_, north = sorted(each.latitude for each in positions * 2)
    ring = [[west, south], [east, south], [east, north], [west, north], [west, south]]
    days = [moment.date() for each in placed for moment in _dates(each)]
    precision = (
        {}
        if context.disclosure.exact_positions
        else {"coordinatePrecision": context.disclosure.grid}
    )
    return {
        "resources": [
            {
                "name": name,
                "path": f"{name}.csv",
                "profile": "tabular-data-resource",
                "format": "csv",
                "mediatype": "text/csv",
                "encoding": "utf-8",
                "schema": f"{_HOME}/{name}-table-schema.json",
            }
            for name in _COLUMNS
        ],
        "profile": f"{_HOME}/camtrap-dp-profile.json",
        "created": in_zone(now()).isoformat(),
        "title": context.project.title,
        "contributors": [{"title": context.project.contact, "role": "contact"}],
        "sources": [{"title": "Trapline", "version": version("trapline")}],
        "project": {
            "title": context.project.title,
            "samplingDesign": context.project.sampling_design,
            "captureMethod": ["activityDetection"],
            "individualAnimals": False,
            "observationLevel": ["event"],
        },
        **precision,
        "spatial": {"type": "Polygon", "bbox": [west, south, east, north], "coordinates": [ring]},
        "temporal": {"start": str(min(days)), "end": str(max(days))},
        "taxonomic": taxa,
    }
