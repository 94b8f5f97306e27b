"""Fetching a catalogue's model, checked against the hash that its makers publish."""

import hashlib
import json
import logging
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.request import urlopen

from trapline_edge.device.host import cache_home
from trapline_edge.errors import TraplineError
from trapline_edge.files import digest_of, replacing
from trapline_export.importing import catalogue

_log = logging.getLogger(__name__)
_TIMEOUT = 60


def fetch(entry: catalogue.Entry) -> Path:
    """The model's file, from the cache if it is there. Its labels.txt, if any, lies beside it."""
    folder = cache_home() / "models" / entry.title.replace(" ", "-")
    if entry.url and entry.md5:
        return _download(entry.url, folder / "model.pt", entry.md5)
    if not (model := folder / "model.onnx").exists():
        name, url, md5 = _find_in_zenodo(entry.title)
        if name.endswith(".onnx"):
            return _download(url, model, md5)
        archive = _download(url, folder / "model.zip", md5)
        _unpack(archive, folder)
        archive.unlink()
    return model


def _find_in_zenodo(title: str) -> tuple[str, str, str]:
    with _opened(catalogue.ZENODO_RECORD) as response:
        files = json.load(response)["files"]
    endings = tuple(f"{title}{suffix}".lower() for suffix in (".zip", ".onnx"))
    for file in files:
        if file["key"].lower().endswith(endings):
            return file["key"], file["links"]["self"], file["checksum"].removeprefix("md5:")
    raise TraplineError(f"{catalogue.ZENODO_RECORD} has no file for {title}")


def _download(url: str, path: Path, md5: str) -> Path:
    if path.exists() and digest_of(path, "md5") == md5:
        return path
    _log.info("Downloading %s", url)
    digest = hashlib.md5()
    with replacing(path) as file, _opened(url) as response:
        while block := response.read(1 << 20):
            digest.update(block)
            file.write(block)
        if digest.hexdigest() != md5:
            raise TraplineError(f"{url} does not have the hash that its makers publish")
    return path


def _unpack(archive: Path, folder: Path) -> None:
    """Under names of our own, and the model last, since its presence means that all is there."""
    with zipfile.ZipFile(archive) as content:
        members = [PurePosixPath(name) for name in content.namelist()]
        labels = [each for each in members if each.suffix == ".txt" and "label" in each.name]
        models = [each for each in members if each.suffix == ".onnx" and "fp16" not in each.name]
        if not models:
            raise TraplineError(f"{archive} holds no ONNX model")
        for found, name in ((labels, "labels.txt"), (models, "model.onnx")):
            if found:
                with replacing(folder / name) as file:
                    file.write(content.read(str(found[0])))


@contextmanager
def _opened(url: str) -> Iterator[Any]:
    try:
        with urlopen(url, timeout=_TIMEOUT) as response:
            yield response
    except (OSError, HTTPException, ValueError, KeyError) as error:
        raise TraplineError(
            f"cannot fetch {url} ({getattr(error, 'reason', error)}): download the model "
            "yourself, and import the file"
        ) from error
