"""The frozen values that pass between stages."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import IntEnum, IntFlag
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trapline_edge.viewpoints import Viewpoint

Pixels = NDArray[np.uint8]
"""Height × width × RGB."""
Floats = NDArray[np.float32]

UNNAMED = 0
"""The root of every taxonomy: an animal that was not named. People and vehicles carry it too."""


class Kind(IntEnum):
    """Numbered as MegaDetector's categories."""

    ANIMAL = 1
    PERSON = 2
    VEHICLE = 3

    @property
    def word(self) -> str:
        return self.name.lower()


class RuntimeState(IntEnum):
    CPU = 0
    TENSORRT = 1
    FELL_BACK = 2
    """TensorRT should be in use, and at least one stage is on the CPU."""


class Fault(IntFlag):
    """What a heartbeat can say is wrong."""

    DISK_FULL = 1
    JOURNAL_DAMAGED = 2
    CAMERA_DOWN = 4
    VIEW_BLACK = 8
    VIEW_BLOCKED = 16
    CLOCK_UNTRUSTED = 32
    BATTERY_LOW = 64
    BUDGET_SPENT = 128
    SENSOR_FAILED = 256
    POWER_CONTROL_FAILED = 512
    DEADLINE_MISSED = 1024

    @property
    def words(self) -> list[str]:
        return [str(each.name).lower() for each in Fault if each in self]


NO_FAULT = Fault(0)


class Duty(IntEnum):
    """What a camera was doing. The time that it could see is the survey's effort."""

    ARMED = 0
    ASLEEP = 1
    BLIND = 2
    COVERED = 3
    """Asleep, while the trail camera whose card it reads kept watch."""

    @property
    def is_effort(self) -> bool:
        return self in (Duty.ARMED, Duty.COVERED)


class Box(NamedTuple):
    """Shares of the upright frame, from its top left corner."""

    x: float
    y: float
    width: float
    height: float

    def rounded(self, digits: int) -> list[float]:
        """Rounded by its corners, so that it stays inside the frame."""
        x, y = round(self.x, digits), round(self.y, digits)
        right, bottom = round(self.x + self.width, digits), round(self.y + self.height, digits)
        return [x, y, round(right - x, digits), round(bottom - y, digits)]


WHOLE_FRAME = Box(0.0, 0.0, 1.0, 1.0)


class Turn(NamedTuple):
    """A turned box, by its centre and the middles of its top and right edges, as shares."""

    x: float
    y: float
    top_x: float
    top_y: float
    right_x: float
    right_y: float


@dataclass(frozen=True)
class Mask:
    box: Box
    rows: tuple[str, ...]
    """A grid over that box, with "1" on the animal and "0" elsewhere."""


@dataclass(frozen=True)
class BodyPart:
    name: str
    box: Box
    confidence: float = 1.0


@dataclass(frozen=True)
class Anatomy:
    """What is known of an animal that matters for telling who it is."""

    of_interest: bool | None = None
    """Whether it is a subject of the picture (an AoI)."""
    census: bool | None = None
    """Whether its identifying marks can be seen."""
    census_score: float | None = None
    region: Box | None = None
    """Where those marks are."""
    turn: Turn | None = None
    mask: Mask | None = None
    parts: tuple[BodyPart, ...] = ()
    embedding: str | None = None
    """Packed, in hex."""


@dataclass(frozen=True)
class Frame:
    """A picture or video file whose header has been read, or one frame of a video."""

    path: Path
    file: str
    """Its name in reports: relative to the source, with forward slashes."""
    key: str
    """Stands for its content, wherever the card is mounted and whatever the file is called."""
    byte_count: int
    size: tuple[int, int]
    """Width and height, upright."""
    orientation: int = 1
    time: datetime | None = None
    time_trusted: bool = True
    frame_rate: float | None = None
    """Of a video."""
    number: int | None = None
    """Within a video, from 0."""
    content: bytes | None = field(default=None, compare=False, repr=False)
    """A JPEG, for a frame that is not a file of its own."""
    place: int = field(default=0, compare=False)
    """Among the files of its camera, or the sampled frames of its video."""

    @property
    def fingerprint(self) -> str:
        return self.key.partition("-")[0]


@dataclass(frozen=True)
class Failure:
    """A file that could not be read. It is never an empty."""

    file: str
    cause: str
    fingerprint: str | None = None
    """None if not even its header could be read."""


@dataclass(frozen=True)
class Detection:
    kind: Kind
    confidence: float
    box: Box
    taxon: int = UNNAMED
    """An index into the bundle's taxa."""
    taxon_confidence: float = 0.0
    traits: Mapping[str, str] = field(default_factory=dict, hash=False)
    viewpoint: Viewpoint | None = None
    anatomy: Anatomy | None = None
    track: int | None = None
    """From 1, within its burst."""


@dataclass(frozen=True)
class Finding:
    """What is reported of one frame."""

    detections: tuple[Detection, ...]
    faint: tuple[Detection, ...] = ()
    """Boxes under the camera's cut, listed for evaluation and part of no event."""
    traits: Mapping[str, str] = field(default_factory=dict)
    wic: Mapping[str, float] = field(default_factory=dict)
    """The gate's score for each species, if it has them."""


@dataclass(frozen=True)
class Sighting:
    """All of one species, or all people, or all vehicles, in a burst."""

    kind: Kind
    taxon: int
    count: int
    """The most in any one frame."""
    confidence: float
    taxon_confidence: float
    boxes: tuple[Box, ...]
    """From that frame, surest first. The wire may carry fewer than `count`."""
    viewpoint: Viewpoint | None = None
    """What most of them showed."""


@dataclass(frozen=True)
class Event:
    """What one burst showed."""

    time: datetime | None
    """By the camera's own clock: naive when its zone is unknown, None when no time was recorded."""
    duration: int
    """Seconds from the first occupied frame to the last."""
    frames: int
    """How many frames were occupied."""
    bundle: str
    sightings: tuple[Sighting, ...]
    """Most urgent first."""
    time_trusted: bool = True
    """False if the clock was unset or had jumped."""


@dataclass(frozen=True)
class Portrait:
    """The frame that is shown if someone asks to see an event."""

    path: str
    fingerprint: str
    number: int | None
    detections: tuple[Detection, ...]
    """The event's lead first."""
    may_show_person: bool
    studies: tuple["Portrait", ...] = ()
    """For each track that is worth identifying, its best frame with only that animal."""
    beside: tuple[int, ...] = ()
    """Of a study: the earlier studies' tracks that shared a frame with it, so are other animals."""


@dataclass(frozen=True)
class Burst:
    """Frames that the journal holds, and the event that they made, if any."""

    findings: tuple[tuple[Frame, Finding], ...]
    bundle: str
    signature: str
    """Stands for the bundle and settings that judged the frames."""
    event: Event | None
    event_id: str | None
    resumed: bool = False
    """Whether an earlier run did the work."""
    view_fault: Fault = NO_FAULT
