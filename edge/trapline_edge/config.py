"""Settings, from a TOML file and the command line. Unknown keys are refused."""

import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from trapline_edge.device.host import cache_home, host_name, state_home, usable_cores
from trapline_edge.errors import TraplineError, explain
from trapline_edge.files import read_text
from trapline_edge.telemetry.address import parse_address

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_MOST_DEFAULT_WORKERS = 8


def _default_workers() -> int:
    return min(usable_cores(), _MOST_DEFAULT_WORKERS)


def _device_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise ValueError(
            f"{name!r} must be 1 to 64 letters, digits, '_', '.' or '-', and begin with neither "
            "of the last two"
        )
    return name


def _broker_url(url: str) -> str:
    parse_address(url)
    return url


DeviceName = Annotated[str, AfterValidator(_device_name)]
_Cut = Annotated[float, Field(gt=0, le=1, strict=True)]
_Seconds = Annotated[float, Field(ge=0, le=86400, strict=True)]
_Path = Annotated[Path, AfterValidator(Path.expanduser)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


_Table = TypeVar("_Table", bound=_Strict)


class DetectionSettings(_Strict):
    confidence: _Cut | None = None
    min_confidence: Annotated[float, Field(ge=0, le=1, strict=True)] | None = None
    gate: bool = True
    scene: bool = True
    species: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    burst_gap: _Seconds = 60.0
    workers: Annotated[int, Field(ge=1, le=256, strict=True, default_factory=_default_workers)]


class RuntimeSettings(_Strict):
    use: Literal["auto", "cpu"] = "auto"
    engine_cache: _Path = Field(default_factory=lambda: cache_home() / "engines")


class BrokerSettings(_Strict):
    url: Annotated[str, AfterValidator(_broker_url)] | None = None
    protocol: Annotated[Literal["auto", "5", "3.1.1"], BeforeValidator(str)] = "auto"
    payload: Literal["binary", "json"] = "binary"
    alerts: bool = False
    patience: Annotated[_Seconds, Field(ge=1)] = 10.0
    username: str | None = None
    password_file: _Path | None = None
    ca_file: _Path | None = None


class Settings(_Strict):
    device: DeviceName | None = None
    state: _Path | None = None
    bundle: _Path | None = None
    detection: DetectionSettings = Field(
        default_factory=lambda: DetectionSettings.model_validate({})
    )
    runtime: RuntimeSettings = Field(default_factory=RuntimeSettings)
    broker: BrokerSettings = BrokerSettings()

    def state_folder(self) -> Path | None:
        """Events that are meant for a broker always get a journal that outlives the run."""
        if self.state or not self.broker.url:
            return self.state
        return state_home() / (self.device or host_name())


def load_settings(file: Path | None, overrides: Mapping[str, Any]) -> Settings:
    """The file's settings under `overrides`, which are keyed as "broker.url" and may be None."""
    content = _read(file).model_dump(exclude_unset=True) if file else {}
    for key, value in overrides.items():
        if value is not None:
            table, _, name = key.rpartition(".")
            (content.setdefault(table, {}) if table else content)[name] = value
    try:
        return Settings.model_validate(content)
    except ValidationError as error:
        raise TraplineError(explain(error)) from error


def _read(file: Path) -> Settings:
    try:
        settings = Settings.model_validate(tomllib.loads(read_text(file)))
    except OSError as error:
        raise TraplineError(f"cannot read the config {file}: {error.strerror}") from error
    except tomllib.TOMLDecodeError as error:
        raise TraplineError(f"{file} is not valid TOML: {error}") from error
    except ValidationError as error:
        raise TraplineError(f"{file}: {explain(error)}") from error
    return _anchored(settings, file.parent)


def _anchored(table: _Table, folder: Path) -> _Table:
    """A file's paths are relative to the file, since a service starts in any folder."""
    changes: dict[str, Any] = {}
    for name in table.model_fields_set:
        if isinstance(value := getattr(table, name), Path):
            changes[name] = folder / value
        elif isinstance(value, _Strict):
            changes[name] = _anchored(value, folder)
    return table.model_copy(update=changes)
