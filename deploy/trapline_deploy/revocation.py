"""Shutting a camera out, and seeing that it is."""

import shutil
import tempfile
import time
from pathlib import Path

from trapline_deploy.folder import Fleet
from trapline_deploy.server import certificate_of, drop_key, key_of, set_up
from trapline_edge.config import BrokerSettings
from trapline_edge.errors import TraplineError
from trapline_edge.telemetry.link import Link

_TRIES = 6


def revoke(fleet: Fleet, camera: str) -> bool:
    """Whether its own key was tried at the broker, and refused."""
    with tempfile.TemporaryDirectory(dir=fleet.root) as scratch:
        with fleet.changing() as ledger:
            if camera not in (*ledger.certificates, *ledger.revoked):
                raise TraplineError(f"no camera {camera!r} has a certificate")
            files = [certificate_of(fleet, camera), key_of(fleet, camera)]
            copies = [Path(shutil.copy(each, scratch)) for each in files if each.exists()]
            was_in = len(copies) == 2 and _gets_in(fleet, *copies)
            drop_key(fleet, ledger, camera)
            ledger.revoked += [camera] * (camera not in ledger.revoked)
            set_up(fleet, ledger)
        for _ in range(_TRIES * was_in):
            time.sleep(0.3)
            if not _gets_in(fleet, *copies):
                return True
        if was_in:
            raise TraplineError(
                f"{camera} is revoked, but the broker still lets it in: restart the broker"
            )
    return False


def _gets_in(fleet: Fleet, certificate: Path, key: Path) -> bool:
    """The broker then drops the camera's own connection, as both have one name."""
    server, refusals = fleet.inventory.server, []
    host = server.listen or "127.0.0.1"
    settings = BrokerSettings(
        url=f"mqtts://[{host}]:{server.port}" if ":" in host else f"mqtts://{host}:{server.port}",
        protocol="5",
        ca_file=fleet.trust / "cameras-ca.pem",
        certificate_file=certificate,
        key_file=key,
    )

    def give_up(cause: str) -> bool:
        refusals.append(cause)
        return False

    Link(settings, "revoked").run(lambda session: None, give_up)
    return not refusals
