"""All that a new camera needs, in one archive."""

import io
import json
import tarfile
from pathlib import Path

import trapline_edge
from trapline_deploy.folder import Fleet
from trapline_deploy.ledger import Issued
from trapline_deploy.server import key_of
from trapline_deploy.signing import roots

UNPACKER = "trapline_edge.device.updates.assembly"
"""Run with the parcel's folder on its path, and given that folder and the camera's home."""
_PACKAGE = Path(trapline_edge.__file__).parent


def write_parcel(fleet: Fleet, camera: str, issued: Issued, path: Path) -> None:
    refs = {issued.order, *issued.parts.values()}
    refs |= {ref for part in issued.parts.values() for ref in fleet.objects.listing(part).values()}
    files = {f"objects/{ref.digest}": fleet.objects.path(ref) for ref in refs}
    files |= {"camera.key": key_of(fleet, camera), "root.json": roots(fleet)[-1]}
    files |= {str(each.relative_to(_PACKAGE.parent)): each for each in _PACKAGE.rglob("*.py")}
    label = json.dumps(issued.model_dump(include={"serial", "order", "parts"})).encode()
    with tarfile.open(path, "w", dereference=True) as parcel:
        for name, file in files.items():
            parcel.add(file, name)
        (entry := tarfile.TarInfo("label.json")).size = len(label)
        parcel.addfile(entry, io.BytesIO(label))
