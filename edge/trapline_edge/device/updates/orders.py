"""An order tells one camera what to run. It is TUF's root and targets metadata, without the clock.

TUF's expiry dates would strand a camera whose clock is wrong. Rising serial numbers stop a replay.
"""

import json
from dataclasses import dataclass

from pydantic import BaseModel
from tuf.api.exceptions import RepositoryError
from tuf.api.metadata import Metadata, Root, Targets

from trapline_edge.device.updates.objects import Ref
from trapline_edge.errors import TraplineError

FORMAT_VERSION = 1
TERMS_FIELD = "x-trapline"


class RefusedError(TraplineError):
    pass


class Terms(BaseModel):
    camera: str
    release: int
    least_battery: float
    probation: float
    """Seconds for which the release must be healthy and connected."""
    trial: float
    """Seconds in which it must manage that."""


@dataclass(frozen=True)
class Order:
    serial: int
    terms: Terms
    parts: dict[str, Ref]
    """Listings of files."""
    root: bytes
    """The newest that the trusted one vouches for."""


def verify(document: bytes, trusted_root: bytes, camera: str) -> Order:
    """Raises RefusedError."""
    try:
        content = json.loads(document)
        if content["format_version"] != FORMAT_VERSION:
            raise RefusedError(f"it has the unknown format {content['format_version']!r}")
        root = Metadata[Root].from_bytes(trusted_root)
        for newer in map(Metadata[Root].from_dict, content["roots"]):
            if newer.signed.version == root.signed.version + 1 and isinstance(newer.signed, Root):
                for signer in (root, newer):
                    signer.signed.verify_delegate(Root.type, newer.signed_bytes, newer.signatures)
                root = newer
        order = Metadata[Targets].from_dict(content["order"])
        root.signed.verify_delegate(Targets.type, order.signed_bytes, order.signatures)
        terms = Terms.model_validate(order.signed.unrecognized_fields[TERMS_FIELD])
        targets = order.signed.targets.items()
        parts = {name: Ref(target.hashes["sha256"], target.length) for name, target in targets}
    except RepositoryError as error:
        raise RefusedError("it is not signed by the fleet's keys") from error
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise RefusedError("it is not a signed order") from error
    if terms.camera != camera:
        raise RefusedError(f"it is meant for {terms.camera}")
    return Order(order.signed.version, terms, parts, root.to_bytes())
