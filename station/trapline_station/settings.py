"""The station's settings: station.toml in its folder, under the command line's options."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from trapline_edge.config import BrokerSettings
from trapline_edge.times import parse_zone
from trapline_edge.toml_files import FilePath, Strict, overridden, parsed_by, read_settings

FILE_NAME = "station.toml"
TEMPLATE = Path(__file__).with_name(FILE_NAME)

_Port = Annotated[int, Field(ge=0, le=65535, strict=True)]
_Seconds = Annotated[float, Field(ge=0, le=30 * 86400, strict=True)]


def _check_database(url: str) -> None:
    if not url.startswith(("postgresql://", "postgres://")):
        raise ValueError("it must begin with postgresql://; leave it out for SQLite")


def _check_webhook(url: str) -> None:
    if not url.startswith(("http://", "https://")):
        raise ValueError("a webhook must begin with http:// or https://")


class WebSettings(Strict):
    host: str = "127.0.0.1"
    port: _Port = 8080
    certificate_file: FilePath | None = None
    key_file: FilePath | None = None
    public_url: str | None = None

    @model_validator(mode="after")
    def _check(self) -> "WebSettings":
        if bool(self.certificate_file) != bool(self.key_file):
            raise ValueError("certificate_file and key_file go together")
        return self


class AlertSettings(Strict):
    apprise: tuple[str, ...] = ()
    webhooks: tuple[Annotated[str, parsed_by(_check_webhook)], ...] = ()
    on: tuple[Literal["person", "vehicle", "silence", "battery"], ...] = (
        "person",
        "vehicle",
        "silence",
        "battery",
    )
    species: tuple[str, ...] = ()
    battery: Annotated[float, Field(ge=0, le=100, strict=True)] = 20
    quiet: _Seconds = 900
    spacing: _Seconds = 60
    grace: _Seconds = 300


class ProjectSettings(Strict):
    title: str = "Trapline survey"
    contact: str = "Trapline station"
    sampling_design: Literal[
        "simpleRandom",
        "systematicRandom",
        "clusteredRandom",
        "experimental",
        "targeted",
        "opportunistic",
    ] = "opportunistic"
    zone: Annotated[str, parsed_by(parse_zone)] | None = None
    coarse_degrees: Annotated[float, Field(ge=0.01, le=5, strict=True)] = 0.1


class StationSettings(Strict):
    database: Annotated[str, parsed_by(_check_database)] | None = None
    workers: Annotated[int, Field(ge=1, le=64, strict=True)] = 1
    republish: bool = False
    broker_port: _Port = 1883
    bundle: FilePath | None = None
    broker: BrokerSettings = BrokerSettings()
    web: WebSettings = WebSettings()
    alerts: AlertSettings = AlertSettings()
    project: ProjectSettings = ProjectSettings()


def load_station_settings(folder: Path, overrides: Mapping[str, Any]) -> StationSettings:
    file = folder / FILE_NAME
    settings = read_settings(StationSettings, file) if file.exists() else StationSettings()
    return overridden(settings, overrides)


def write_template(folder: Path) -> None:
    """For its owner alone, since alerts' addresses hold secrets."""
    with suppress(OSError):  # it is there already, or the folder is read-only
        (folder / FILE_NAME).touch(0o600, exist_ok=False)
        (folder / FILE_NAME).write_bytes(TEMPLATE.read_bytes())
