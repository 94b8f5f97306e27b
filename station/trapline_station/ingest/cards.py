"""An SD card's results, or a camera's state folder, brought in by hand."""

import json
import shutil
import tempfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path, PurePosixPath

from PIL import Image

from trapline_edge.bundle.folder import open_bundle
from trapline_edge.capture.folder import camera_of, natural_key
from trapline_edge.capture.headers import read_frame
from trapline_edge.capture.picture import Picture, UnreadableError
from trapline_edge.capture.video import with_pixels
from trapline_edge.errors import TraplineError
from trapline_edge.pipeline.bursts import seconds_between
from trapline_edge.pipeline.events import summarise
from trapline_edge.taxonomy import Name, tidy
from trapline_edge.telemetry.database import FILE_NAME
from trapline_edge.telemetry.journal import Journal
from trapline_edge.telemetry.messages import Mark, Report, Stint, parse_event_id
from trapline_edge.telemetry.records import EVENT, read_portrait
from trapline_edge.values import Finding, Frame, Kind
from trapline_labels.datasets import reading_json
from trapline_labels.formats.megadetector import Result, Results, read_results

_BURST_GAP = 60
_FRAMES_AN_EVENT = 3
_LONG_SIDE = 1280


@dataclass(frozen=True)
class Exhibit:
    """A frame that may be kept with its event."""

    path: Path
    name: str
    number: int | None
    marks: tuple[Mark, ...]
    fingerprint: str | None = None
    may_show_person: bool = False


@dataclass(frozen=True)
class Brought:
    camera: str
    report: Report
    exhibits: tuple[Exhibit, ...]


@dataclass
class Card:
    events: list[Brought] = field(default_factory=list)
    names: dict[tuple[str, int], Name] = field(default_factory=dict)
    """By bundle and taxon."""
    stints: list[tuple[str, int, Stint]] = field(default_factory=list)
    """With their camera and epoch."""


def read_state(folder: Path, device: str | None) -> Card:
    """From a copy, because opening a journal may migrate it."""
    card = Card()
    with tempfile.TemporaryDirectory() as scratch:
        for path in folder.glob(f"{FILE_NAME}*"):
            shutil.copyfile(path, Path(scratch, path.name))
        with closing(Journal(Path(scratch), None, "camera")) as journal:
            camera = device or journal.device
            with journal.database.transaction() as database:
                for bundle, taxon, text in database.execute("SELECT * FROM names"):
                    card.names[bundle, taxon] = Name.model_validate_json(text)
                query = "SELECT sequence, event, portrait FROM events ORDER BY sequence"
                for sequence, text, portrait in database.execute(query):
                    report = Report(journal.epoch, sequence, EVENT.validate_json(text))
                    card.events.append(Brought(camera, report, _portrayed(folder, portrait)))
            card.stints = [(camera, journal.epoch, each) for each in journal.stints.every()]
    return card


def _portrayed(folder: Path, text: str | None) -> tuple[Exhibit, ...]:
    if not text:
        return ()
    portrait = read_portrait(text)
    path = Path(portrait.path)
    shelved = folder.joinpath("frames", *path.parts[-2:])  # the folder has moved since
    marks = tuple(Mark(each.kind, each.taxon, each.box) for each in portrait.detections)
    place = (shelved if shelved.exists() else path, path.name, portrait.number)
    return (Exhibit(*place, marks, portrait.fingerprint, portrait.may_show_person),)


def read_results_file(
    path: Path, images: Path, device: str | None, by_folder: bool, known: Iterable[Name]
) -> Card:
    """MegaDetector JSON, which gives names without ranks: those are taken from `known`."""
    with reading_json(path) as content:
        results = read_results(content)
    used = sorted({f.name for result in results.frames for f in result.found or () if f.name})
    bundle = f"{zlib.crc32(json.dumps([results.detector, used]).encode()):08x}"
    listed = {tidy(each.name): each for each in (*open_bundle().manifest.taxa, *known)}
    card, taxa = Card(), {name: taxon for taxon, name in enumerate(used, 1)}
    for name, taxon in taxa.items():
        facts = listed[name].model_dump(include=set(Name.model_fields)) if name in listed else {}
        card.names[bundle, taxon] = Name.model_validate(facts or {"name": name[:100]})
    own_epoch = zlib.crc32(path.read_bytes()) & 0xFFFFFF
    for number, burst in enumerate(_bursts(results), 1):
        frames = [pair for each in burst for pair in _frames(each, images, taxa, results.threshold)]
        if not (event := summarise(frames, bundle)):
            continue
        named, epoch, sequence = parse_event_id(burst[0].event_id or "") or (
            None,
            own_epoch,
            number,
        )
        camera = PurePosixPath(burst[0].file).parts[0] if by_folder else device or named
        if not camera:
            raise TraplineError(f"{path} does not name its camera: give --device or --by-folder")
        card.events.append(Brought(camera, Report(epoch, sequence, event), _fullest(frames)))
    return card


def _bursts(results: Results) -> Iterator[list[Result]]:
    """By the events that Trapline marked, or else by time within each folder."""
    marked, folders = defaultdict(list), defaultdict(list)
    for result in sorted(results.frames, key=_order):
        if result.event_id:
            marked[result.event_id].append(result)
        elif any(each.detection.confidence >= results.threshold for each in result.found or ()):
            folders[camera_of(Path("/", result.file).parent, Path("/"))].append(result)
    yield from marked.values()
    for frames in folders.values():
        burst = frames[:1]
        for result in frames[1:]:
            earlier, later = burst[-1].time, result.time
            if not (earlier and later and seconds_between(earlier, later) <= _BURST_GAP):
                yield burst
                burst = []
            burst.append(result)
        yield burst


def _order(result: Result) -> tuple[str, tuple[str, str]]:
    return str(result.time or "~"), natural_key(result.file)


def _frames(
    result: Result, images: Path, taxa: dict[str, int], cut: float
) -> Iterator[tuple[Frame, Finding]]:
    by_number = defaultdict(list)
    for each in result.found or ():
        if each.detection.confidence >= cut - 1e-4:
            taxon = taxa.get(each.name or "", 0) if each.detection.kind is Kind.ANIMAL else 0
            by_number[each.frame_number].append(replace(each.detection, taxon=taxon))
    for number in sorted(by_number, key=lambda number: number or 0):
        into = timedelta(seconds=int((number or 0) / max(result.frame_rate or 1, 1e-3)))
        frame = Frame(images / result.file, result.file, f"{result.file}@{number}", 0, (0, 0))
        timing = {"time": result.time and result.time + into, "time_trusted": result.time_trusted}
        yield replace(frame, number=number, **timing), Finding(tuple(by_number[number]))  # type: ignore[arg-type]


def _fullest(frames: Sequence[tuple[Frame, Finding]]) -> tuple[Exhibit, ...]:
    ranked = sorted(frames, key=lambda pair: -sum(each.confidence for each in pair[1].detections))
    return tuple(
        Exhibit(
            frame.path,
            frame.file if frame.number is None else f"{frame.file}.{frame.number:06}.jpg",
            frame.number,
            tuple(Mark(each.kind, each.taxon, each.box) for each in finding.detections),
        )
        for frame, finding in ranked[:_FRAMES_AN_EVENT]
    )


def develop(exhibit: Exhibit) -> Image.Image | None:
    """Small enough to keep, and without its EXIF, which may hold the camera's position."""
    with suppress(UnreadableError):
        frame = read_frame(exhibit.path)
        if exhibit.fingerprint in (None, frame.fingerprint):
            frame = with_pixels(replace(frame, number=exhibit.number))
            image = Image.fromarray(Picture(frame).decode((_LONG_SIDE, _LONG_SIDE // 2)))
            image.thumbnail((_LONG_SIDE, _LONG_SIDE))
            return image
    return None
