"""Engines on disk. One serves only the model, TensorRT version and GPU that it was built for."""

import hashlib
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from trapline_edge.files import replacing
from trapline_edge.runtime.engine_builder import Shape

_log = logging.getLogger(__name__)

_MAGIC = b"trapline cache 1\n"
_ENGINES_KEPT = 12
_RETRY_AFTER = 24 * 3600


class EngineCache:
    """Never fails: what cannot be read is built again, and what cannot be written is still used."""

    def __init__(self, folder: Path, platform: str) -> None:
        self._folder, self._platform = folder, platform
        self.timings = folder / f"{_digest(platform)}.timings"

    def path_for(self, model_hash: str, shapes: Sequence[Shape]) -> Path:
        return self._folder / f"{_digest(f'{self._platform} {model_hash} {list(shapes)}')}.engine"

    def read(self, path: Path) -> bytes | None:
        """Checked against its hash first, because TensorRT can crash on a damaged engine."""
        with suppress(OSError):
            stored = path.read_bytes()
            content = stored[len(_header(b"")) :]
            if stored.startswith(_header(content)):
                with suppress(OSError):
                    path.touch()
                return content
            _log.warning("%s is damaged, and is made again.", path)
        return None

    def write(self, path: Path, content: bytes) -> None:
        try:
            with replacing(path) as file:
                file.write(_header(content) + content)
            path.with_suffix(".failed").unlink(missing_ok=True)
            others = set(self._folder.glob("*.engine")) - {path}
            for old in sorted(others, key=lambda each: -each.stat().st_mtime)[_ENGINES_KEPT - 1 :]:
                old.unlink()
        except OSError as error:
            _log.warning("Cannot keep %s (%s), so each start makes it again.", path, error.strerror)

    def note_failure(self, path: Path, cause: str) -> None:
        """A build takes minutes, which a camera on a battery must not spend at every wake."""
        with suppress(OSError), replacing(path.with_suffix(".failed")) as file:
            file.write(cause.encode())

    def recent_failure(self, path: Path) -> str | None:
        note = path.with_suffix(".failed")
        with suppress(OSError):
            if abs(time.time() - note.stat().st_mtime) < _RETRY_AFTER:
                return note.read_text("utf-8", errors="replace")
        return None


def _header(content: bytes) -> bytes:
    return _MAGIC + hashlib.sha256(content).digest()


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]
