"""Subjects and decisions, as the database holds them."""

import json
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Connection, select

from trapline_edge.embeddings import Embedding
from trapline_station.database.tables import sightings
from trapline_station.identity.curation import Decision
from trapline_station.identity.evidence import Evidence
from trapline_station.identity.marks import Marks
from trapline_station.identity.subjects import Subject, Tags
from trapline_station.records.changes import NotFoundError

DECISION, EVIDENCE = TypeAdapter(Decision), TypeAdapter(Evidence)
SUBJECT = sightings.c["species", "flank", "guessed", "track", "beside", "marks", "embedding"]


def tag_columns(tags: Tags) -> dict[str, Any]:
    return vars(tags) | {"beside": json.dumps(tags.beside)}


def subject_columns(subject: Subject) -> dict[str, Any]:
    marks, embedding = (each and each.packed() for each in (subject.marks, subject.embedding))
    return tag_columns(subject.tags) | {"marks": marks, "embedding": embedding}


def subject_of(row: Any) -> Subject:
    tags = Tags(row.species, row.flank, row.guessed, row.track, tuple(json.loads(row.beside)))
    marks = Marks.unpacked(row.marks) if row.marks else None
    return Subject(tags, marks, Embedding.unpacked(row.embedding or b""))


def read_subject(connection: Connection, number: int) -> Subject:
    if not (row := connection.execute(select(*SUBJECT).filter_by(id=number)).first()):
        raise NotFoundError(f"there is no sighting {number}")
    return subject_of(row)
