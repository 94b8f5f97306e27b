"""fleet.toml: the cameras, their groups and sites, and the settings that each ends up with."""

import difflib
import re
from collections.abc import Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, ValidationError, model_validator

from trapline_edge.config import DeviceName, Settings
from trapline_edge.errors import TraplineError, explain
from trapline_edge.toml_files import FilePath, Strict, parsed_by

Platform = Literal["jetpack6", "jetpack7", "this", "preinstalled"]
Table = dict[str, Any]

_SSH = re.compile(r"(?:(\w[\w.-]*)@)?(\w[\w.-]*|\[[0-9a-fA-F:]+\])(?::(\d{1,5}))?")
_Port = Annotated[int, Field(ge=1, le=65535, strict=True)]
_Host = Annotated[str, Field(pattern=r"^[A-Za-z0-9:][A-Za-z0-9.:-]{0,252}$")]
_Seconds = Annotated[float, Field(ge=0, le=86400, strict=True)]
# Relative to a release's folder on the camera.
_MANAGED = {
    "state": "../../state",
    "runtime": {"engine_cache": "../../engines"},
    "broker": {
        "ca_file": "ca.pem",
        "certificate_file": "camera.pem",
        "key_file": "../../identity/camera.key",
        "ignore_clock": True,
    },
}


class Login(NamedTuple):
    user: str | None
    host: str
    port: int | None


def parse_ssh(text: str) -> Login:
    if not (found := _SSH.fullmatch(text)):
        raise ValueError(f"{text!r} is not of the form USER@HOST or USER@HOST:PORT")
    return Login(found[1], found[2].strip("[]"), int(found[3]) if found[3] else None)


class Server(Strict):
    host: _Host
    other_names: tuple[_Host, ...] = ()
    port: _Port = 8883
    listen: _Host | None = None
    staff_port: _Port = 8884


class RolloutRules(Strict):
    batch: Annotated[int, Field(ge=1, strict=True)] = 10
    least_battery: Annotated[float, Field(ge=0, le=100, strict=True)] = 50
    probation: _Seconds = 60
    trial: _Seconds = 600
    answer_within: _Seconds = 60

    @model_validator(mode="after")
    def _check(self) -> "RolloutRules":
        if self.trial <= self.probation:
            raise ValueError("trial must be longer than probation")
        return self


class Camera(Strict):
    ssh: Annotated[str, parsed_by(parse_ssh)] | None = None
    platform: Platform | None = None
    site: str | None = None
    groups: tuple[str, ...] = ()
    canary: bool = False
    settings: Table = Field(default_factory=dict)


class Shared(Strict):
    settings: Table = Field(default_factory=dict)


class Inventory(Strict):
    platform: Platform = "jetpack6"
    ssh_key: FilePath | None = None
    server: Server
    rollout: RolloutRules = RolloutRules()
    settings: Table = Field(default_factory=dict)
    sites: dict[str, Shared] = Field(default_factory=dict)
    groups: dict[str, Shared] = Field(default_factory=dict)
    cameras: dict[DeviceName, Camera] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check(self) -> "Inventory":
        for name, camera in self.cameras.items():
            unknown = [f"sites.{camera.site}"] * (camera.site not in (None, *self.sites))
            unknown += [f"groups.{each}" for each in camera.groups if each not in self.groups]
            if unknown:
                raise ValueError(f"cameras.{name}: there is no [{unknown[0]}]")
            if len(name.encode()) > 64:
                raise ValueError(f"cameras.{name}: a certificate holds a name of 64 bytes at most")
        return self

    def platform_of(self, name: str) -> Platform:
        return self.cameras[name].platform or self.platform

    def settings_of(self, name: str) -> Table:
        """Shared ones, under its site's, its groups' and its own. `bundle` is a local path."""
        camera = self.cameras[name]
        host = f"[{self.server.host}]" if ":" in self.server.host else self.server.host
        layers = [self.settings, *([self.sites[camera.site].settings] if camera.site else [])]
        layers += [*(self.groups[each].settings for each in camera.groups), camera.settings]
        chosen = reduce(_merged, layers, {"broker": {"url": f"mqtts://{host}:{self.server.port}"}})
        table = _merged(chosen, _MANAGED | {"device": name})
        try:
            if _merged(table, chosen) != table:
                raise TraplineError("device, state, engine_cache and certificates are the fleet's")
            settings = Settings.model_validate(table)
            if not (settings.source.location and settings.is_service):
                raise TraplineError("it needs a live source, a watched one, or the solar profile")
            if not (settings.is_live or Path(settings.source.location).is_absolute()):
                raise TraplineError("source.location must be an absolute path")
        except (ValidationError, TraplineError) as error:
            cause = explain(error) if isinstance(error, ValidationError) else error
            raise TraplineError(f"the settings of {name}: {cause}") from error
        return table

    def select(self, words: Sequence[str]) -> list[str]:
        """Cameras by their own name, their group's or their site's; with no word, all."""
        tags = {n: {n, camera.site, *camera.groups} for n, camera in self.cameras.items()}
        for word in words:
            if word not in (known := [*self.cameras, *self.groups, *self.sites]):
                hint = "".join(
                    f"; did you mean {w!r}?" for w in difflib.get_close_matches(word, known, 1)
                )
                raise TraplineError(f"there is no camera, group or site {word!r}{hint}")
        return [name for name, own in tags.items() if not words or own.intersection(words)]


def _merged(under: Table, over: Mapping[str, Any]) -> Table:
    return under | {
        key: _merged(under[key], value)
        if isinstance(value, dict) and isinstance(under.get(key), dict)
        else value
        for key, value in over.items()
    }
