"""Settings, from a TOML file and the command line. Unknown keys are refused."""

import re
from collections.abc import Mapping
from datetime import tzinfo
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ByteSize,
    Field,
    model_validator,
)

from trapline_edge.capture.location import is_live
from trapline_edge.device.host import cache_home, host_name, state_home, usable_cores
from trapline_edge.telemetry.address import parse_address
from trapline_edge.times import parse_hours, parse_zone
from trapline_edge.toml_files import Deferred, FilePath, overridden, parsed_by, read_settings

_MOST_DEFAULT_WORKERS = 8


def _default_workers() -> int:
    return min(usable_cores(), _MOST_DEFAULT_WORKERS)


def _table() -> Any:
    """One that may be left out, for its defaults."""
    return Field(default_factory=dict, validate_default=True)


def check_device_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise ValueError(
            f"{name!r} must be 1 to 64 letters, digits, '_', '.' or '-', and begin with neither "
            "of the last two"
        )
    return name


DeviceName = Annotated[str, AfterValidator(check_device_name)]
_Cut = Annotated[float, Field(gt=0, le=1, strict=True)]
_Seconds = Annotated[float, Field(ge=0, le=86400, strict=True)]
_Interval = Annotated[float, Field(ge=1, le=7 * 86400, strict=True)]
_Percent = Annotated[float, Field(ge=0, le=100, strict=True)]
_Reading = Annotated[float, Field(strict=True, allow_inf_nan=False)]
_Side = Annotated[int, Field(ge=16, le=8192, strict=True)]
_MOST_BUFFERED = 60


class SourceSettings(Deferred):
    location: Annotated[str, Field(min_length=1)] | None = None
    watch: bool = False
    settle: _Seconds = 2.0
    frames_per_second: Annotated[float, Field(ge=0.01, le=120, strict=True)] = 2.0
    size: tuple[_Side, _Side] = (1280, 720)
    triggers: Annotated[tuple[Literal["motion", "pir", "timelapse"], ...], Field(min_length=1)] = (
        "motion",
    )
    before: _Seconds = 2.0
    after: _Seconds = 5.0
    motion_area: _Cut = 0.002
    pir_pin: Annotated[int, Field(ge=1, le=40, strict=True)] | None = None
    timelapse_every: Annotated[_Seconds, Field(gt=0)] = 300.0
    stall: Annotated[_Seconds, Field(ge=1, le=60)] = 15.0

    @model_validator(mode="after")
    def _check(self) -> "SourceSettings":
        if "pir" in self.triggers and not self.pir_pin:
            raise ValueError("the pir trigger needs pir_pin")
        if self.before * self.frames_per_second > _MOST_BUFFERED:
            raise ValueError(f"before × frames_per_second may be {_MOST_BUFFERED} frames at most")
        return self


class DetectionSettings(Deferred):
    confidence: _Cut | None = None
    min_confidence: Annotated[float, Field(ge=0, le=1, strict=True)] | None = None
    gate: bool = True
    scene: bool = True
    species: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    burst_gap: _Seconds = 60.0
    tile: Annotated[int, Field(ge=128, le=8192, strict=True)] | None = None
    workers: Annotated[int, Field(ge=1, le=256, strict=True, default_factory=_default_workers)]


class RuntimeSettings(Deferred):
    use: Literal["auto", "cpu"] = "auto"
    engine_cache: FilePath = Field(default_factory=lambda: cache_home() / "engines")


class BrokerSettings(Deferred):
    url: Annotated[str, parsed_by(parse_address)] | None = None
    protocol: Annotated[Literal["auto", "5", "3.1.1"], BeforeValidator(str)] = "auto"
    payload: Literal["binary", "json"] = "binary"
    alerts: bool = False
    patience: Annotated[_Seconds, Field(ge=1)] | None = None
    username: str | None = None
    password_file: FilePath | None = None
    ca_file: FilePath | None = None
    certificate_file: FilePath | None = None
    key_file: FilePath | None = None
    ignore_clock: bool = False
    unencrypted: bool = False

    @model_validator(mode="after")
    def _check(self) -> "BrokerSettings":
        if bool(self.certificate_file) != bool(self.key_file):
            raise ValueError("certificate_file and key_file go together")
        if self.ignore_clock and not self.ca_file:
            raise ValueError("ignore_clock needs a ca_file of your own")
        return self


class LinkSettings(Deferred):
    """What is left out comes from the profile."""

    profile: Literal["wifi", "cellular", "satellite"] = "wifi"
    daily_bytes: Annotated[ByteSize, Field(ge=4000)] | None = None
    largest_payload: Annotated[int, Field(ge=51, le=65536, strict=True)] | None = None
    contact_every: _Interval | None = None


class PowerSettings(Deferred):
    profile: Literal["mains", "solar"] = "mains"
    active: tuple[Annotated[str, parsed_by(parse_hours)], ...] = ()
    wake_every: _Interval = 3600.0
    deadline: Annotated[_Interval, Field(ge=5)] = 600.0
    sleep: Literal["idle", "suspend", "off"] | None = None
    mode: str | None = None
    battery_file: FilePath | None = None
    battery_command: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    battery_empty: _Reading = 0.0
    battery_full: _Reading = 100.0
    low: _Percent = 25.0
    critical: _Percent = 10.0

    @model_validator(mode="after")
    def _check(self) -> "PowerSettings":
        if self.battery_file and self.battery_command:
            raise ValueError("give battery_file or battery_command, not both")
        if self.battery_empty >= self.battery_full:
            raise ValueError("battery_empty must be less than battery_full")
        if self.critical > self.low:
            raise ValueError("critical must not be more than low")
        return self

    @property
    def sleep_kind(self) -> str:
        return self.sleep or ("suspend" if self.profile == "solar" else "idle")


class StorageSettings(Deferred):
    quota: Annotated[ByteSize, Field(ge=1_000_000)] | None = None
    audit_share: Annotated[float, Field(ge=0, le=1, strict=True)] = 0.02


class PictureSettings(Deferred):
    on_request: bool = True
    people: bool = False
    census: Literal["off", "crops", "embeddings"] = "off"


class Settings(Deferred):
    device: DeviceName | None = None
    zone: Annotated[str, parsed_by(parse_zone)] | None = None
    chosen_species: tuple[str, ...] = ()
    state: FilePath | None = None
    bundle: FilePath | None = None
    source: SourceSettings = _table()
    detection: DetectionSettings = _table()
    runtime: RuntimeSettings = _table()
    broker: BrokerSettings = _table()
    link: LinkSettings = _table()
    power: PowerSettings = _table()
    storage: StorageSettings = _table()
    pictures: PictureSettings = _table()

    @model_validator(mode="after")
    def _check(self) -> "Settings":
        narrow = self.link.largest_payload or self.link.profile == "satellite"
        if self.broker.payload == "json" and narrow:
            raise ValueError("JSON events cannot be held to a largest payload: use binary ones")
        if self.power.profile == "solar" and self.is_live:
            raise ValueError(
                "the solar profile sleeps, so it needs a trail camera's card and not a live camera"
            )
        return self

    @property
    def time_zone(self) -> tzinfo | None:
        return parse_zone(self.zone) if self.zone else None

    @property
    def is_live(self) -> bool:
        return is_live(self.source.location or "")

    @property
    def is_service(self) -> bool:
        """Whether a run goes on until it is stopped."""
        return self.is_live or self.source.watch or self.power.profile == "solar"

    def state_folder(self) -> Path | None:
        """A service, and events meant for a broker, get a journal that outlives the run."""
        if self.state or not (self.broker.url or self.is_service):
            return self.state
        return state_home() / (self.device or host_name())


def load_settings(file: Path | None, overrides: Mapping[str, Any]) -> Settings:
    """The file's settings under `overrides`, which are keyed as "broker.url" and may be None."""
    settings = read_settings(Settings, file) if file else Settings()
    if file and (location := settings.source.location) and not settings.is_live:
        anchored = str(file.parent / Path(location).expanduser())
        settings = overridden(settings, {"source.location": anchored})
    return overridden(settings, overrides)
