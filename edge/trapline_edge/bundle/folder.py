"""Opening a bundle, and checking that it is whole."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from trapline_edge.bundle.manifest import FORMAT_VERSION, Manifest
from trapline_edge.bundle.names import MANIFEST, STARTER
from trapline_edge.errors import TraplineError, explain
from trapline_edge.files import digest_of


class BundleError(TraplineError):
    def __init__(self, folder: Path, cause: str) -> None:
        super().__init__(f"cannot use the bundle {folder}: {cause}")


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest
    id: str
    """Eight hex digits that change with any weight, name or threshold."""


def open_bundle(folder: Path | None = None) -> Bundle:
    """With no `folder`, the starter."""
    if not (folder := folder or STARTER).is_dir():
        raise BundleError(folder, "there is no such folder")
    try:
        content = json.loads((folder / MANIFEST).read_bytes())
        version = content.get("format_version") if isinstance(content, dict) else None
        if version != FORMAT_VERSION:
            cause = f"its format_version is {version}, and this Trapline reads {FORMAT_VERSION}"
            raise BundleError(folder, cause)
        manifest = Manifest.model_validate(content)
        for name, digest in manifest.files.items():
            if digest_of(folder / name) != digest:
                raise BundleError(folder, f"{name} is damaged (its SHA-256 does not match)")
    except ValidationError as error:
        raise BundleError(folder, f"{MANIFEST}: {explain(error)}") from error
    except ValueError as error:
        raise BundleError(folder, f"{MANIFEST} is not valid JSON: {error}") from error
    except OSError as error:
        raise BundleError(folder, f"{error.filename}: {error.strerror}") from error
    canonical = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return Bundle(folder, manifest, hashlib.sha256(canonical.encode()).hexdigest()[:8])
