"""Files kept under their own SHA-256, so that none is fetched or stored twice."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from trapline_edge.errors import TraplineError
from trapline_edge.files import digest_of, replacing


class Ref(NamedTuple):
    digest: str
    size: int


class Objects:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._sound: set[Ref] = set()

    def path(self, ref: Ref) -> Path:
        return self.folder / bytes.fromhex(ref.digest).hex()

    def has(self, ref: Ref) -> bool:
        """It is read once to make sure, since an SD card rots."""
        if ref.size and self.fetched(ref) >= ref.size:
            self._partial(ref).replace(self.path(ref))
        if ref not in self._sound and (path := self.path(ref)).exists():
            if digest_of(path) == ref.digest:
                self._sound.add(ref)
            else:
                path.unlink()
        return ref in self._sound

    def read(self, ref: Ref) -> bytes:
        return self.path(ref).read_bytes()

    def add(self, content: bytes) -> Ref:
        ref = Ref(hashlib.sha256(content).hexdigest(), len(content))
        if not self.has(ref):
            with replacing(self.path(ref)) as file:
                file.write(content)
        return ref

    def add_listing(self, files: Mapping[str, Ref]) -> Ref:
        return self.add(json.dumps(files, sort_keys=True, separators=(",", ":")).encode())

    def listing(self, ref: Ref) -> dict[str, Ref]:
        """Files by their paths within a release."""
        files = {name: Ref(*each) for name, each in json.loads(self.read(ref)).items()}
        if any(PurePosixPath(n).is_absolute() or ".." in PurePosixPath(n).parts for n in files):
            raise TraplineError("it lists a file outside its own folder")
        return files

    def fetched(self, ref: Ref) -> int:
        """How many of its bytes have come."""
        partial = self._partial(ref)
        return partial.stat().st_size if partial.exists() else 0

    def append(self, ref: Ref, data: bytes) -> bool:
        """False if that made it whole, and it is not what its digest says."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with self._partial(ref).open("ab") as file:
            file.write(data)
        return self.fetched(ref) < ref.size or self.has(ref)

    def clear_unused(self) -> None:
        """A release's files are links to these, so the file system keeps the count."""
        self._sound.clear()
        for path in self.folder.iterdir():
            if path.stat().st_nlink == 1:
                path.unlink()

    def _partial(self, ref: Ref) -> Path:
        return self.path(ref).with_suffix(".partial")
