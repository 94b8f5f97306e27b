"""MegaDetector batch JSON 1.6, which Timelapse and AddaxAI open."""

import json
import os
import sqlite3
from datetime import datetime
from importlib.metadata import version
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from trapline_edge.capture.video import is_video
from trapline_edge.errors import TraplineError
from trapline_edge.files import replacing
from trapline_edge.geometry import Size, measures_of
from trapline_edge.taxonomy import LookUp, Name
from trapline_edge.values import Anatomy, Burst, Detection, Failure, Finding, Frame, Kind


class MegaDetectorReport:
    def __init__(self, path: Path, look_up: LookUp, detector: str) -> None:
        _check_writable(path)
        self._path, self._look_up = path, look_up
        self._detector = detector
        self._categories: dict[Name, str] = {}
        # A temporary database sorts millions of records without holding them in memory.
        self._spool = sqlite3.connect("")
        self._spool.execute("CREATE TABLE images (file, number, record, UNIQUE (file, number))")

    def add(self, result: Burst | Failure) -> None:
        if isinstance(result, Failure):
            record = {"file": result.file, "failure": result.cause, "detections": None}
            unplayed = {"frame_rate": -1, "frames_processed": []} if is_video(result.file) else {}
            self._keep(record | unplayed, -1)
            return
        for frame, finding in result.findings:
            self._keep(self._record(frame, finding, result), frame.number or 0)

    def finish(self, threshold: float) -> None:
        head = {
            "info": {
                "format_version": "1.6",
                "detector": self._detector,
                "detection_completion_time": datetime.now().strftime("%Y-%m-%d %H:%M:%S"),
                "detector_metadata": {
                    "megadetector_version": f"trapline {version('trapline')}",
                    "typical_detection_threshold": threshold,
                },
            },
            "detection_categories": {str(kind.value): kind.word for kind in Kind},
            "classification_categories": {
                number: name.name for name, number in self._categories.items()
            },
        }
        with replacing(self._path) as file:
            file.write(json.dumps(head, indent=1).removesuffix("\n}").encode() + b',\n "images": [')
            rows = self._spool.execute("SELECT file, record FROM images ORDER BY file, number")
            for index, (_, group) in enumerate(groupby(rows, itemgetter(0))):
                record = _merged([text for _, text in group])
                file.write(f"{',' if index else ''}\n  {record}".encode())
            file.write(b"\n ]\n}\n")

    def close(self) -> None:
        self._spool.close()

    def _keep(self, record: dict[str, Any], number: int) -> None:
        name = json.dumps(record["file"])
        if number >= 0 and "frame_rate" not in record:  # a watched file may have come again, whole
            self._spool.execute("DELETE FROM images WHERE file = ?", (name,))
        row = name, number, json.dumps(record)
        self._spool.execute("INSERT OR REPLACE INTO images VALUES (?, ?, ?)", row)

    def _record(self, frame: Frame, finding: Finding, burst: Burst) -> dict[str, Any]:
        place = {} if frame.number is None else {"frame_number": frame.number}
        listed = finding.detections + finding.faint
        record: dict[str, Any] = {
            "file": frame.file,
            "width": frame.size[0],
            "height": frame.size[1],
            "detections": [
                self._detection(each, burst.bundle, frame.size) | place for each in listed
            ],
        }
        if frame.frame_rate:
            record |= {"frame_rate": frame.frame_rate, "frames_processed": [frame.number]}
        if frame.time:
            record["datetime"] = frame.time.strftime("%Y:%m:%d %H:%M:%S")
            record |= {} if frame.time_trusted else {"time_trusted": False}
        if finding.detections:
            record["event_id"] = burst.event_id
        if finding.traits:
            record["traits"] = dict(finding.traits)
        if finding.wic:
            record["wic"] = {name: round(score, 4) for name, score in finding.wic.items()}
        return record

    def _detection(self, detection: Detection, bundle: str, size: Size) -> dict[str, Any]:
        record: dict[str, Any] = {
            "category": str(detection.kind.value),
            "conf": round(detection.confidence, 4),
            "bbox": detection.box.rounded(4),
        }
        if name := self._look_up(bundle, detection.taxon):
            record["classifications"] = [
                [self._category(name, detection.taxon), round(detection.taxon_confidence, 3)]
            ]
        if detection.traits:
            record["traits"] = dict(detection.traits)
        if detection.viewpoint:
            record["viewpoint"] = detection.viewpoint
        if detection.track:
            record["track"] = detection.track
        return record | _anatomy(detection.anatomy, size) if detection.anatomy else record

    def _category(self, name: Name, taxon: int) -> str:
        """The taxon's own number, unless an earlier run's bundle used it for another name."""
        if name not in self._categories:
            while str(taxon) in self._categories.values():
                taxon += 1
            self._categories[name] = str(taxon)
        return self._categories[name]


def _anatomy(anatomy: Anatomy, size: Size) -> dict[str, Any]:
    mask, turn = anatomy.mask, anatomy.turn
    parts = [
        {"name": each.name, "conf": each.confidence, "bbox": each.box.rounded(4)}
        for each in anatomy.parts
    ]
    said = {
        "interest": anatomy.of_interest,
        "census": anatomy.census,
        "census_score": anatomy.census_score,
        "census_region": anatomy.region and anatomy.region.rounded(4),
        "turned_box": turn and [round(each, 1) for each in measures_of(turn, size)],
        "mask": mask and {"bbox": mask.box.rounded(4), "rows": mask.rows},
        "parts": parts or None,
        "embedding": anatomy.embedding,
    }
    return {name: value for name, value in said.items() if value is not None}


def _merged(records: list[str]) -> str:
    """A video's frames as one record. One that failed keeps the id of any event that it made."""
    if len(records) == 1:
        return records[0]
    whole, *others = map(json.loads, records)
    for other in others:
        if "event_id" in other:
            whole.setdefault("event_id", other["event_id"])
        if "failure" not in whole:
            whole["detections"] += other["detections"]
            whole["frames_processed"] += other["frames_processed"]
    return json.dumps(whole)


def _check_writable(path: Path) -> None:
    """Before the run, so that hours of work do not end in a wrong path."""
    if path.suffix.lower() != ".json":
        raise TraplineError(f"the output {path} must end in .json")
    if path.is_dir():
        raise TraplineError(f"the output {path} is a folder")
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise TraplineError(f"cannot write {path}: its folder is read-only")
