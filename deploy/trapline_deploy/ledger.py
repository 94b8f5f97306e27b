"""The fleet's records. Commands write the ledger and the depot writes its log book, never both."""

from pathlib import Path
from typing import Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError

from trapline_deploy.inventory import RolloutRules
from trapline_edge.device.updates.objects import Ref
from trapline_edge.device.updates.protocol import Progress
from trapline_edge.errors import TraplineError, explain
from trapline_edge.files import replacing

LEDGER, LOG_BOOK = "ledger.json", "logbook.json"


class Release(BaseModel):
    number: int
    made: float
    note: str = ""
    software: Ref
    cameras: dict[str, dict[str, Ref]]
    """Each camera's listings, by part."""


class Issued(BaseModel):
    """A signed order."""

    serial: int
    release: int
    order: Ref
    parts: dict[str, Ref]
    provisioned: bool = False


class Rollout(BaseModel):
    number: int
    release: int | None
    """None for a rollback, in which each camera may go to another."""
    waves: list[dict[str, int]]
    """Cameras with their orders' serials. The first holds the canaries, if `cautious`."""
    cautious: bool
    rules: RolloutRules
    before: dict[str, int] = Field(default_factory=dict)
    """The release that each camera ran."""
    withdraw: list[str] = Field(default_factory=list)
    """Cameras that are to drop whatever they were told earlier."""


class Ledger(BaseModel):
    format_version: Literal[1] = 1
    releases: list[Release] = Field(default_factory=list)
    orders: dict[str, list[Issued]] = Field(default_factory=dict)
    rollout: Rollout | None = None
    certificates: dict[str, list[int]] = Field(default_factory=dict)
    """The serial numbers that each camera's present key has had."""
    revoked_certificates: list[int] = Field(default_factory=list)
    revoked: list[str] = Field(default_factory=list)

    def issued(self, camera: str, serial: int | None) -> Issued | None:
        return next((each for each in self.orders.get(camera, []) if each.serial == serial), None)

    def provisioned(self, camera: str) -> int:
        return max((e.serial for e in self.orders.get(camera, []) if e.provisioned), default=0)


class Word(BaseModel):
    """The last that the depot had of a camera."""

    assigned: int | None = None
    progress: Progress | None = None
    heard: float | None = None
    next_contact: int = 0
    heartbeat: str = ""


class LogBook(BaseModel):
    format_version: Literal[1] = 1
    cameras: dict[str, Word] = Field(default_factory=dict)
    rollout: int = 0
    waves: list[float] = Field(default_factory=list)
    """When each of that rollout's was announced."""
    halted: str | None = None
    alive: float = 0

    def of(self, camera: str) -> Word:
        return self.cameras.setdefault(camera, Word())


_Record = TypeVar("_Record", Ledger, LogBook)


def load(kind: type[_Record], path: Path) -> _Record:
    try:
        return kind.model_validate_json(path.read_bytes()) if path.exists() else kind()
    except ValidationError as error:
        raise TraplineError(
            f"{path} is damaged, or from a newer Trapline: {explain(error)}"
        ) from error


def save(record: Ledger | LogBook, path: Path) -> None:
    with replacing(path) as file:
        file.write(record.model_dump_json().encode())


def running(ledger: Ledger, book: LogBook, camera: str) -> Issued | None:
    progress = book.of(camera).progress
    return ledger.issued(
        camera, max(progress.running if progress else 0, ledger.provisioned(camera))
    )
