"""Which board and JetPack this is."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path("/")

# Jetson Linux releases, by the first that each JetPack shipped.
_JETPACKS = {
    (39, 0): "7.2",
    (38, 0): "7.0 or 7.1",
    (36, 4): "6.1 or 6.2",
    (36, 0): "6.0",
    (34, 0): "5",
}
_OLDEST_SUPPORTED = (36, 4)


@dataclass(frozen=True)
class Board:
    model: str | None
    release: tuple[int, int] | None
    """Of Jetson Linux."""

    @property
    def is_jetson(self) -> bool:
        return self.release is not None or "jetson" in (self.model or "").lower()

    @property
    def jetpack(self) -> str:
        release = self.release or (0, 0)
        return next((name for first, name in _JETPACKS.items() if release >= first), "4 or older")

    @property
    def supported(self) -> bool:
        return self.release is not None and self.release >= _OLDEST_SUPPORTED


def read_board(root: Path = ROOT) -> Board:
    found = re.search(r"R(\d+).*?REVISION: (\d+)", read_system_file(root / "etc/nv_tegra_release"))
    return Board(
        model=read_system_file(root / "proc/device-tree/model") or None,
        release=(int(found[1]), int(found[2])) if found else None,
    )


def read_system_file(path: Path) -> str:
    """Empty on a machine that lacks it."""
    try:
        return path.read_text("utf-8", errors="replace").strip("\0\n ")
    except OSError:
        return ""
