"""Who is in each picture of a folder, with no help from a person."""

import os
import pickle
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

from trapline_edge.bundle.folder import Bundle
from trapline_edge.capture.folder import list_card, natural_key, read_cameras
from trapline_edge.errors import TraplineError
from trapline_edge.values import Box, Failure
from trapline_edge.workers import Workers
from trapline_station.identity.catalogue import Catalogue
from trapline_station.identity.comparing import Comparer
from trapline_station.identity.photographs import Photographed, Photographer, are_crops
from trapline_station.identity.roster import label
from trapline_station.identity.subjects import Subject, Tags

_VIEWS_OF_A_TRACK = 4


@dataclass(frozen=True)
class Identified:
    """An animal in a picture, or a picture with none."""

    file: str
    individual: str | None = None
    species: str | None = None
    flank: str | None = None
    time: datetime | None = None
    camera: str | None = None
    box: Box | None = None
    might_be: str | None = None
    """Another individual that the verifier could not rule out."""
    note: str | None = None


@dataclass(frozen=True)
class Identification:
    rows: list[Identified]
    were_crops: bool


class Shelf:
    """Subjects in a scratch file, since a large folder's would not fit in memory."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._starts = file, [0]

    def put(self, subject: Subject) -> int:
        self._starts.append(self._file.seek(0, os.SEEK_END))
        marks = subject.marks and replace(subject.marks)  # without what it has cached
        pickle.dump(replace(subject, marks=marks), self._file)
        return len(self._starts) - 1

    def get(self, number: int) -> Subject:
        self._file.seek(self._starts[number])
        subject: Subject = pickle.load(self._file)
        return subject


def identify_folder(
    folder: Path,
    bundle: Bundle,
    known: Tags | None = None,
    crops: bool | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Identification:
    """`known` holds a species or a flank that is true of every picture."""
    if not (card := list_card(folder)):
        raise TraplineError(f"there are no pictures in {folder}")
    batches, known = list(read_cameras(card)), known or Tags()
    frames = [frame for batch in batches for frame in batch.frames]
    crops = are_crops(frames, crops)
    cameras = {f.file: None if b.camera == "." else b.camera for b in batches for f in b.frames}
    found: list[tuple[Identified, int | str | None]] = []
    files: set[str] = set()
    with (
        tempfile.TemporaryFile() as file,
        closing(Photographer(bundle)) as photographer,
        closing(Workers(1, lead=4)) as worker,
    ):
        catalogue, enrolled = Catalogue((shelf := Shelf(file)).get), Counter[Tags]()
        for result, comparer in worker.map(_prepared, photographer.read(batches, crops)):
            if isinstance(result, Failure):
                found.append((Identified(result.file, note=result.cause), None))
            else:
                frame, each = result
                subject = replace(each.subject, tags=each.subject.tags.corrected(known))
                tags, view = subject.tags, None
                enrolled[tags] += not each.flaw
                if not each.flaw and (not tags.track or enrolled[tags] <= _VIEWS_OF_A_TRACK):
                    catalogue.enrol(view := shelf.put(subject), comparer)
                facts = tags.species, tags.flank, frame.time, cameras[frame.file], each.box
                found.append(
                    (Identified(frame.file, None, *facts, note=each.flaw), view or tags.track)
                )
            files.add(found[-1][0].file)
            on_progress(len(files), len(card))
    return Identification(_named(found, catalogue), crops)


def _prepared(result: Photographed | Failure) -> tuple[Photographed | Failure, Comparer | None]:
    if isinstance(result, Failure) or result[1].flaw:
        return result, None
    return result, Comparer(result[1].subject)


def _named(
    found: Sequence[tuple[Identified, int | str | None]], catalogue: Catalogue
) -> list[Identified]:
    """Each row comes with its view, or else its track. Individuals are numbered as they appear."""
    owners: dict[int | str | None, int | None] = {}
    tracked = defaultdict(set)
    for view, tags in catalogue.tags.items():
        owners[view] = catalogue.curation.roster.individual(view)
        if tags.track:
            owners[tags.track] = owners[view]
            tracked[tags.track].add(tags.flank)
    turned = {owners[track] for track, flanks in tracked.items() if len(flanks - {None}) > 1}
    found = sorted(found, key=lambda pair: natural_key(pair[0].file))
    members = defaultdict(list)
    for row, key in found:
        members[owners.get(key)].append(row)
    members.pop(None, None)
    names = {owner: label(number) for number, owner in enumerate(members, 1)}
    species = {owner: _usual(row.species for row in rows) for owner, rows in members.items()}
    flanks = {o: _usual(filter(None, (row.flank for row in rows))) for o, rows in members.items()}
    rivals: dict[int | None, str] = {}
    for first, second in catalogue.curation.questions():
        if owners[first] != owners[second]:
            rivals.setdefault(owners[first], names[owners[second]])
            rivals.setdefault(owners[second], names[owners[first]])

    def named(row: Identified, owner: int | None) -> Identified:
        if not owner:
            return row
        # Marks match only on one flank, so views that matched outvote a guess.
        flank = row.flank if owner in turned else flanks[owner]
        facts = {"individual": names[owner], "species": species[owner], "flank": flank}
        return replace(row, **facts, might_be=rivals.get(owner), note=None)  # type: ignore[arg-type]

    return [named(row, owners.get(key)) for row, key in found]


def _usual(values: Iterable[str | None]) -> str | None:
    return next((value for value, _ in Counter(values).most_common(1)), None)
