"""A fleet's folder, which only its owner can read."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from trapline_deploy.inventory import Inventory
from trapline_deploy.ledger import LEDGER, LOG_BOOK, Ledger, LogBook, load, save
from trapline_edge.device.updates.objects import Objects
from trapline_edge.errors import TraplineError
from trapline_edge.files import replacing
from trapline_edge.toml_files import read_settings

INVENTORY = "fleet.toml"
TEMPLATES = Path(__file__).with_name("templates")


class Fleet:
    def __init__(self, root: Path) -> None:
        os.umask(0o077)
        self.root = root.resolve()
        self.keys, self.trust, self.server = (self.root / n for n in ("keys", "trust", "server"))
        self.depot = self.server / "depot"
        self.objects = Objects(self.depot / "objects")
        if not (self.root / INVENTORY).exists():
            raise TraplineError(
                f"there is no fleet in {root}: give --fleet, or run `trapline fleet init`"
            )

    @cached_property
    def inventory(self) -> Inventory:
        return read_settings(Inventory, self.root / INVENTORY)

    def ledger(self) -> Ledger:
        return load(Ledger, self.depot / LEDGER)

    def log_book(self) -> LogBook:
        return load(LogBook, self.depot / LOG_BOOK)

    @contextmanager
    def changing(self) -> Iterator[Ledger]:
        """One command at a time. It is saved even after a failure, as it may list a certificate."""
        with (self.root / ".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            before = (ledger := self.ledger()).model_copy(deep=True)
            try:
                yield ledger
            finally:
                if ledger != before:
                    save(ledger, self.depot / LEDGER)


def put(path: Path, content: bytes | str) -> bool:
    """Whether that changed it."""
    data = content.encode() if isinstance(content, str) else content
    if changed := not path.exists() or path.read_bytes() != data:
        with replacing(path) as file:
            file.write(data)
    return changed
