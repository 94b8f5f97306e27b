"""Strict settings from a TOML file, under options from the command line."""

import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from trapline_edge.errors import TraplineError, explain
from trapline_edge.files import read_text

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

FilePath = Annotated[Path, AfterValidator(Path.expanduser)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Deferred(Strict):
    """Or a camera that wakes would wait for dozens of validators that it never uses."""

    model_config = ConfigDict(defer_build=True)


_Table = TypeVar("_Table", bound=Strict)


def parsed_by(parse: Callable[[str], object]) -> AfterValidator:
    """Keeps the text, once `parse` has accepted it."""

    def check(text: str) -> str:
        parse(text)
        return text

    return AfterValidator(check)


def read_toml(file: Path) -> dict[str, Any]:
    try:
        content: dict[str, Any] = tomllib.loads(read_text(file))
    except OSError as error:
        raise TraplineError(f"cannot read {file}: {error.strerror}") from error
    except tomllib.TOMLDecodeError as error:
        raise TraplineError(f"{file} is not valid TOML: {error}") from error
    return content


def read_settings(model: type[_Table], file: Path) -> _Table:
    try:
        return anchored(model.model_validate(read_toml(file)), file.absolute().parent)
    except ValidationError as error:
        raise TraplineError(f"{file}: {explain(error)}") from error


def overridden(settings: _Table, overrides: Mapping[str, Any]) -> _Table:
    """`overrides` are keyed as "broker.url", and those that are None change nothing."""
    content = settings.model_dump(exclude_unset=True)
    for key, value in overrides.items():
        if value is not None:
            table, _, name = key.rpartition(".")
            (content.setdefault(table, {}) if table else content)[name] = value
    try:
        return type(settings).model_validate(content)
    except ValidationError as error:
        raise TraplineError(explain(error)) from error


def anchored(table: _Table, folder: Path) -> _Table:
    """A file's paths are relative to the file, since a service starts in any folder."""
    changes: dict[str, Any] = {}
    for name in table.model_fields_set:
        if isinstance(value := getattr(table, name), Path):
            changes[name] = folder / value
        elif isinstance(value, Strict):
            changes[name] = anchored(value, folder)
    return table.model_copy(update=changes)
