"""New sightings, from cameras' studies and from uploaded photographs."""

import json
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image
from sqlalchemy import Connection, select

from trapline_edge.capture.headers import read_frame
from trapline_edge.capture.picture import UnreadableError, encode_jpeg
from trapline_edge.capture.source import Batch
from trapline_edge.embeddings import Embedding
from trapline_edge.errors import TraplineError
from trapline_edge.files import digest_of
from trapline_edge.taxonomy import WIDE_RANKS
from trapline_edge.values import Failure, Kind, Pixels
from trapline_edge.viewpoints import side_of
from trapline_labels.frames import UNNAMED
from trapline_station.database.store import Store
from trapline_station.database.tables import (
    observations,
    photographs,
    pictures,
    sightings,
    studies,
    taxa,
)
from trapline_station.identity.photographs import Photographer, are_crops
from trapline_station.identity.subjects import Subject, Tags
from trapline_station.individuals.listings import NO_ANIMAL, WITHDRAWN
from trapline_station.individuals.rows import subject_columns, tag_columns
from trapline_station.records.pictures import crop_name
from trapline_station.records.seconds import now, on_clock

_SHOWN_SIDE = 640


@dataclass(frozen=True)
class Upload:
    """What a person says of a photograph. Its own time and position fill in what they do not."""

    name: str
    author: str
    known: Tags
    crop: bool | None = None
    time: datetime | None = None
    position: tuple[float, float] | None = None
    no_people: bool = False


def take_study(store: Store, photographer: Callable[[], Photographer]) -> bool:
    """One that is new, or whose event has been reviewed since. False if there is none."""
    with store.read() as connection:
        query = select(studies).filter_by(waiting=True).order_by(*studies.primary_key).limit(1)
        if not (study := connection.execute(query).first()):
            return False
        key = {"event": study.event, "track": f"{study.event}/{study.track}"}
        known = connection.execute(select(*sightings.c["id", "flaw"]).filter_by(**key)).first()
        picture = {"event": study.event, "name": crop_name(study.track)}
        jpeg = connection.scalar(select(pictures.c.jpeg).filter_by(**picture))
    subject = Subject(Tags(), embedding=Embedding.unpacked(study.embedding or b""))
    flaw = known.flaw if known and known.flaw != NO_ANIMAL else subject.flaw
    if jpeg and (not known or known.flaw == NO_ANIMAL):  # which has hidden any flaw of its own
        pixels: Any = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)
        cutout = None if pixels is None else photographer().study(pixels[..., ::-1].copy(), False)
        subject, flaw = (cutout.subject, cutout.flaw) if cutout else (subject, "damaged")
    with store.write() as connection:
        # First, so that a review which comes meanwhile is either seen, or marks it again.
        done = studies.update().filter_by(event=study.event, track=study.track)
        connection.execute(done.values(waiting=False))
        tags = _standing_tags(connection, study)
        values = {"flaw": flaw if tags else NO_ANIMAL, "waiting": True}
        if known:
            values |= tag_columns(tags) if tags else {}
            values |= {"flaw": WITHDRAWN} if known.flaw == WITHDRAWN else {}
            connection.execute(sightings.update().filter_by(id=known.id), values)
        else:
            columns = subject_columns(replace(subject, tags=tags or Tags()))
            connection.execute(sightings.insert(), columns | key | values)
    return True


def take_photograph(store: Store, photographer: Photographer, path: Path, upload: Upload) -> int:
    """Returns its number, which is that of the earlier one if it has come before."""
    digest = digest_of(path)
    with store.read() as connection:
        earlier = connection.scalar(select(photographs.c.id).filter_by(digest=digest))
    if earlier:
        if upload.no_people:
            with store.write() as connection:
                its_own = sightings.update().filter_by(photograph=earlier)
                connection.execute(its_own.values(near_person=False))
        return int(earlier)
    try:
        frame = read_frame(path)
    except UnreadableError as error:
        raise TraplineError(f"{upload.name}: {error}") from error
    cutouts, is_crop = [], are_crops([frame], upload.crop)
    for result in photographer.read([Batch(".", [frame], [], last=True)], is_crop):
        if isinstance(result, Failure):
            raise TraplineError(f"{upload.name}: {result.cause}")
        cutouts.append(result[1])
    near_person = not upload.no_people and photographer.may_show_person(frame)
    time = upload.time or frame.time
    latitude, longitude = upload.position or _position_in(path) or (None, None)
    row = {"name": upload.name, "digest": digest, "author": upload.author, "made": now()}
    row |= {"local_time": time and on_clock(time), "latitude": latitude, "longitude": longitude}
    with store.write() as connection:
        added = photographs.insert().values(row).returning(photographs.c.id)
        number: int = connection.execute(added).scalar_one()
        for each in cutouts:
            subject = replace(each.subject, tags=each.subject.tags.corrected(upload.known))
            shown = {"jpeg": _shown(each.crop), "near_person": near_person}
            values = {"photograph": number, "flaw": each.flaw, "waiting": True}
            connection.execute(sightings.insert(), subject_columns(subject) | shown | values)
    return number


def _standing_tags(connection: Connection, study: Any) -> Tags | None:
    """The camera's word, unless a reviewer's leaves only one answer. None if it is no animal."""
    query = select(observations).filter_by(event=study.event, kind=int(Kind.ANIMAL))
    if not (animals := connection.execute(query).all()):
        return None
    species, viewpoint = study.label, study.viewpoint
    if len(animals) == 1 and (animals[0].reviewed or species in UNNAMED):
        species = animals[0].species
        lone = animals[0].reviewed and animals[0]._mapping["count"] == 1
        viewpoint = (lone and animals[0].viewpoint) or viewpoint
    rank = connection.scalar(select(taxa.c.rank).filter_by(name=species))
    species = None if species in UNNAMED or rank in WIDE_RANKS else species
    tracks = [f"{study.event}/{each}" for each in (study.track, *json.loads(study.beside))]
    return Tags(species, side_of(viewpoint), False, tracks[0], tuple(tracks[1:]))


def _shown(crop: Pixels) -> bytes:
    (image := Image.fromarray(crop)).thumbnail((_SHOWN_SIDE, _SHOWN_SIDE))
    return encode_jpeg(np.asarray(image)[..., ::-1])


def _position_in(path: Path) -> tuple[float, float] | None:
    with suppress(Exception), Image.open(path) as image:  # a damaged tag is only no position
        gps = image.getexif().get_ifd(ExifTags.IFD.GPSInfo)
        north, east = (
            sum(float(part) / 60**n for n, part in enumerate(gps[tag]))
            * (-1 if gps[tag - 1][0] in "SW" else 1)
            for tag in (ExifTags.GPS.GPSLatitude, ExifTags.GPS.GPSLongitude)
        )
        if math.hypot(north, east) > 0 and abs(north) <= 90 and abs(east) <= 180:
            return north, east
    return None
