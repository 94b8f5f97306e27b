"""The keys that sign orders. The root key signs only keys, so it can be kept offline."""

import json
from collections.abc import Mapping
from datetime import datetime, timezone
from pathlib import Path

from cryptography.hazmat.primitives.serialization import load_pem_private_key
from securesystemslib.signer import CryptoSigner
from tuf.api.metadata import Metadata, Root, TargetFile, Targets

from trapline_deploy.folder import Fleet, put
from trapline_edge.device.updates.objects import Ref
from trapline_edge.device.updates.orders import FORMAT_VERSION, TERMS_FIELD, Terms
from trapline_edge.errors import TraplineError

_NEVER = datetime(9999, 1, 1, tzinfo=timezone.utc)


def roots(fleet: Fleet) -> list[Path]:
    """Oldest first."""
    return sorted(fleet.trust.glob("root-*.json"), key=lambda path: int(path.stem[5:]))


def make_signing_keys(fleet: Fleet) -> None:
    """The first pair, or the next. The old root vouches for the new, so no camera needs a visit."""
    version = len(roots(fleet)) + 1
    vouching = [_signer(fleet, "root")] if version > 1 else []
    root, release = CryptoSigner.generate_ed25519(), CryptoSigner.generate_ed25519()
    metadata = Metadata(Root(version, expires=_NEVER))
    metadata.signed.add_key(root.public_key, Root.type)
    metadata.signed.add_key(release.public_key, Targets.type)
    for signer in (*vouching, root):
        metadata.sign(signer, append=True)
    for role, signer in (("root", root), ("release", release)):
        put(fleet.keys / f"{role}-{version}.key", signer.private_bytes)
    put(fleet.trust / f"root-{version}.json", metadata.to_bytes())
    for role in ("root", "release"):
        (fleet.keys / f"{role}-{version - 1}.key").unlink(missing_ok=True)


def sign_order(fleet: Fleet, serial: int, terms: Terms, parts: Mapping[str, Ref]) -> bytes:
    targets = {
        name: TargetFile(ref.size, {"sha256": ref.digest}, name) for name, ref in parts.items()
    }
    extra = {TERMS_FIELD: {key: str(value) for key, value in terms}}  # its JSON has no fractions
    order = Metadata(Targets(serial, expires=_NEVER, targets=targets, unrecognized_fields=extra))
    order.sign(_signer(fleet, "release"))
    later = [json.loads(path.read_bytes()) for path in roots(fleet)[1:]]
    document = {"format_version": FORMAT_VERSION, "roots": later, "order": order.to_dict()}
    return json.dumps(document, separators=(",", ":")).encode()


def _signer(fleet: Fleet, role: str) -> CryptoSigner:
    if not (path := fleet.keys / f"{role}-{len(roots(fleet))}.key").exists():
        raise TraplineError(f"{path} is missing: put it back")
    return CryptoSigner(load_pem_private_key(path.read_bytes(), None))
