"""MegaDetector batch JSON 1.6, which Timelapse and AddaxAI open."""

import json
import os
import sqlite3
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from trapline_edge.errors import TraplineError
from trapline_edge.files import replacing
from trapline_edge.taxonomy import Name
from trapline_edge.telemetry.documents import LookUp
from trapline_edge.values import Burst, Detection, Failure, Kind


class MegaDetectorReport:
    def __init__(self, path: Path, look_up: LookUp, detector: str, threshold: float) -> None:
        _check_writable(path)
        self._path, self._look_up = path, look_up
        self._detector, self._threshold = detector, threshold
        self._categories: dict[Name, str] = {}
        # A temporary database sorts millions of records without holding them in memory.
        self._spool = sqlite3.connect("")
        self._spool.execute("CREATE TABLE images (file TEXT, record TEXT)")

    def add(self, result: Burst | Failure) -> None:
        if isinstance(result, Failure):
            self._keep({"file": result.file, "failure": result.cause, "detections": None})
            return
        for frame, finding in result.findings:
            listed = finding.detections + finding.faint
            record: dict[str, Any] = {
                "file": frame.file,
                "width": frame.size[0],
                "height": frame.size[1],
                "detections": [self._detection(each, result.bundle) for each in listed],
            }
            if frame.time:
                record["datetime"] = frame.time.strftime("%Y:%m:%d %H:%M:%S")
            if finding.detections:
                record["event_id"] = result.event_id
            if finding.traits:
                record["traits"] = dict(finding.traits)
            if finding.wic:
                record["wic"] = {name: round(score, 4) for name, score in finding.wic.items()}
            self._keep(record)

    def finish(self) -> None:
        head = {
            "info": {
                "format_version": "1.6",
                "detector": self._detector,
                "detection_completion_time": datetime.now().strftime("%Y-%m-%d %H:%M:%S"),
                "detector_metadata": {
                    "megadetector_version": f"trapline {version('trapline')}",
                    "typical_detection_threshold": self._threshold,
                },
            },
            "detection_categories": {str(kind.value): kind.word for kind in Kind},
            "classification_categories": {
                number: name.name for name, number in self._categories.items()
            },
        }
        with replacing(self._path) as file:
            file.write(json.dumps(head, indent=1).removesuffix("\n}").encode() + b',\n "images": [')
            rows = self._spool.execute("SELECT record FROM images ORDER BY file")
            for index, (record,) in enumerate(rows):
                file.write(f"{',' if index else ''}\n  {record}".encode())
            file.write(b"\n ]\n}\n")

    def close(self) -> None:
        self._spool.close()

    def _keep(self, record: dict[str, Any]) -> None:
        row = json.dumps(record["file"]), json.dumps(record)
        self._spool.execute("INSERT INTO images VALUES (?, ?)", row)

    def _detection(self, detection: Detection, bundle: str) -> dict[str, Any]:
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
        return record

    def _category(self, name: Name, taxon: int) -> str:
        """The taxon's own number, unless an earlier run's bundle used it for another name."""
        if name not in self._categories:
            while str(taxon) in self._categories.values():
                taxon += 1
            self._categories[name] = str(taxon)
        return self._categories[name]


def _check_writable(path: Path) -> None:
    """Before the run, so that hours of work do not end in a wrong path."""
    if path.suffix.lower() != ".json":
        raise TraplineError(f"the output {path} must end in .json")
    if path.is_dir():
        raise TraplineError(f"the output {path} is a folder")
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise TraplineError(f"cannot write {path}: its folder is read-only")
