"""This machine's name, cores and folders."""

import os
import re
import socket
import sys
from pathlib import Path


def host_name() -> str:
    return re.sub(r"[^\w-]", "-", socket.gethostname().split(".")[0]).strip("-") or "camera"


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def state_home() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "trapline"


def cache_home() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "trapline"
