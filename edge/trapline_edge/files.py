"""Files that are whole: written in one step, and checked by their hash."""

import hashlib
import os
import secrets
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from trapline_edge.errors import TraplineError

_USUAL = "sha256"
_ahead: dict[tuple[Path, str], Future[str]] = {}


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(4)}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise TraplineError(f"{path} is not UTF-8 text: save it as UTF-8") from error


def digest_ahead(path: Path, pool: Executor) -> Future[str]:
    """The next `digest_of` that path takes this one's answer."""
    _ahead[path, _USUAL] = pool.submit(_digest, path, _USUAL)
    return _ahead[path, _USUAL]


def digest_of(path: Path, algorithm: str = _USUAL) -> str:
    ahead = _ahead.pop((path, algorithm), None)
    return ahead.result() if ahead else _digest(path, algorithm)


def _digest(path: Path, algorithm: str) -> str:
    digest = hashlib.new(algorithm)
    with path.open("rb") as file:
        while block := file.read(1 << 22):
            digest.update(block)
    return digest.hexdigest()
