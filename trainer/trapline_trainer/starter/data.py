"""The starter's frames: what it learns from, and what it is calibrated on."""

import csv
import hashlib
import io
import subprocess
import sys
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from pydantic import TypeAdapter
from rich.progress import track

from trapline_edge.errors import TraplineError
from trapline_labels.audit import audit
from trapline_labels.datasets import read_dataset
from trapline_labels.frames import LabelledFrame
from trapline_labels.splits import with_bursts
from trapline_trainer.networks.localizer import Localizer
from trapline_trainer.starter.teachers import add_boxes, detr_teacher, localizer_teacher

SETS = ("missouri", "caltech-night", "caltech-mixed", "jura", "nacti-deployment")

_BASE_PACKAGE = "zamba==2.7.2"
_BASE_MEMBER = "zamba/object_detection/yolox/assets/yolox_tiny_640_20220528.pth"
_BASE_SHA256 = "31f8690fc62f9d0756f1e8c09b0b02e5ade106173ed0a30743d47c004f88f4e0"
_NAME_LENGTH = 23
_FRAMES = TypeAdapter(list[LabelledFrame])


def megadetector_lite(work: Path) -> Localizer:
    """The localizer before any fitting, from the checkpoint inside zamba's wheel."""
    checkpoint = _from_base_package(work, _BASE_MEMBER)
    if hashlib.sha256(checkpoint).hexdigest() != _BASE_SHA256:
        raise TraplineError(f"the checkpoint in {_BASE_PACKAGE} does not have the expected hash")
    torch.manual_seed(0)
    network = Localizer()
    state = torch.load(io.BytesIO(checkpoint), map_location="cpu", weights_only=True)
    network.load_megadetector_lite(state["model"])
    return network


def base_notice(work: Path) -> str:
    """The MIT licence asks for its notice to go with anything made from the weights."""
    return _from_base_package(work, "LICENSE").decode()


def _from_base_package(work: Path, name: str) -> bytes:
    if not any(work.glob("zamba-*.whl")):
        download = ["pip", "download", "--quiet", "--no-deps", "--dest", str(work), _BASE_PACKAGE]
        subprocess.run([sys.executable, "-m", *download], check=True)
    with zipfile.ZipFile(next(work.glob("zamba-*.whl"))) as wheel:
        return wheel.read(next(member for member in wheel.namelist() if member.endswith(name)))


def read_split(data: Path, split: str) -> list[LabelledFrame]:
    frames = [frame for name in SETS for frame in read_dataset(data / name).frames]
    # The two Caltech sets share cameras, and one that either holds out must stay unseen.
    held_out = {frame.camera for frame in frames if frame.split == "val"} - {None}
    return [
        frame
        for frame in frames
        if frame.split == split and (split == "val" or frame.camera not in held_out)
    ]


def with_viewpoints(frames: Sequence[LabelledFrame], data: Path) -> list[LabelledFrame]:
    """Model-labelled: a vision model looked at the boxes that people drew, and skipped doubts."""
    with Path(__file__).with_name("viewpoints.csv").open(encoding="utf-8") as file:
        known = {tuple(row[:3]): row[3] for row in csv.reader(file)}

    def labelled(frame: LabelledFrame) -> LabelledFrame:
        picture = frame.path.relative_to(data.absolute()).parts[0], frame.path.stem[:_NAME_LENGTH]
        annotations = (
            replace(each, viewpoint=known.get((*picture, str(number))))
            for number, each in enumerate(frame.annotations)
        )
        return replace(frame, annotations=tuple(annotations))

    return list(map(labelled, frames))


def validation_frames(data: Path) -> list[LabelledFrame]:
    """Less the boxless frames of sets that have boxes, which often show no animal."""
    frames = [f for f in read_split(data, "val") if f.boxes or not (f.annotations and f.burst)]
    return with_bursts(audit(frames))


def training_frames(data: Path, work: Path) -> list[LabelledFrame]:
    """The train splits, each frame boxed by people, boxed by a teacher, or empty."""
    cache = work / "training-frames.json"
    if not cache.exists():
        frames = [frame for frame in read_split(data, "train") if not frame.flagged]
        teachers = localizer_teacher(megadetector_lite(work)), detr_teacher()
        boxed = [
            frame if frame.fully_boxed else add_boxes(frame, *teachers)
            for frame in track(frames, "teachers")
        ]
        cache.write_bytes(_FRAMES.dump_json([frame for frame in boxed if frame]))
    return _FRAMES.validate_json(cache.read_bytes())
