"""Starts a camera's release, and goes back to the last one if a new one fails.

Provisioning installs a copy that no release replaces, so that no release can break it. It must
therefore need nothing but Python, and go on reading what later releases write.
"""

import ctypes
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path

HOME_VARIABLE = "TRAPLINE_HOME"

_FILE = "launch.json"
_TRIAL_STARTS = 3
"""A power cut during a trial is not the release's fault, but it must not go on for ever."""
_CRASHES, _STEADY = 5, 600.0
_STOP_WAIT = 30
_PR_SET_PDEATHSIG = 1


@dataclass
class Launch:
    """Releases go by the serial number of their order. Only one process writes this at a time."""

    current: int
    previous: int | None = None
    trial: int | None = None
    trial_starts: int = 0
    trial_seconds: float = 600
    faults_before: list[str] = field(default_factory=list)
    doubt: str = ""
    """What the release on trial last found wrong with itself."""
    serial: int = 0
    """Of the latest order that was accepted."""
    order: str = ""
    """That order's digest."""
    failure: str = ""
    """Why that order is not the one that runs."""
    format_version: int = 1

    @classmethod
    def read(cls, home: Path) -> "Launch":
        """If the file is lost, the newest release that is whole will do."""
        with suppress(OSError, ValueError, TypeError, AttributeError):
            known = {each.name for each in fields(cls)}
            content = json.loads((home / _FILE).read_bytes())
            launch = cls(**{key: value for key, value in content.items() if key in known})
            if release_folder(home, launch.current).is_dir():
                return launch
        newest = max(
            int(each.name) for each in (home / "releases").iterdir() if each.name.isdigit()
        )
        return cls(newest, serial=newest)

    def write(self, home: Path) -> None:
        """This is the switch: all of it happens, or none."""
        with (partial := home / f"{_FILE}.partial").open("w") as file:
            json.dump(asdict(self), file)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(home / _FILE)
        folder = os.open(home, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def release_folder(home: Path, serial: int) -> Path:
    return home / "releases" / str(serial)


def command_for(release: Path, *arguments: str) -> tuple[list[str], dict[str, str]]:
    """`trapline ARGUMENTS` as that release has it, and the environment to run it in."""
    own = (release / "environment").resolve() / "bin/python"
    python = str(own) if own.exists() else sys.executable
    outer = [
        p for p in os.environ.get("PYTHONPATH", "").split(os.pathsep) if p and "/releases/" not in p
    ]
    path = os.pathsep.join([str(release / "app"), *outer])
    command = [
        python,
        "-m",
        "trapline_edge",
        *arguments,
        "--config",
        str(release / "trapline.toml"),
    ]
    return command, os.environ | {"PYTHONPATH": path}


class Launcher:
    def __init__(self, home: Path) -> None:
        self._home, self._stopping, self._crashes = home, False, 0
        self._child: subprocess.Popen[bytes] | None = None
        self._launch = Launch.read(home)

    def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._stop)
        while not self._stopping:
            launch = self._launch
            if launch.trial and launch.trial_starts >= _TRIAL_STARTS:
                self._go_back(f"it was started {_TRIAL_STARTS} times, and never proved itself")
            elif launch.trial:
                launch.trial_starts += 1
                self._save()
            self._supervise(launch.trial or launch.current)

    def _supervise(self, serial: int) -> None:
        on_trial, began = serial == self._launch.trial, time.monotonic()
        written = self._stamp()
        _say(f"Starting order {serial}{' on trial' * on_trial}.")
        command, environment = command_for(release_folder(self._home, serial), "run")
        environment[HOME_VARIABLE] = str(self._home)
        self._child = child = subprocess.Popen(
            command, env=environment, preexec_fn=_die_with_parent
        )
        if self._stopping:
            child.terminate()
        overdue = False
        try:
            child.wait(self._launch.trial_seconds if on_trial else None)
        except subprocess.TimeoutExpired:
            if overdue := Launch.read(self._home).trial == serial:
                child.terminate()
                with suppress(subprocess.TimeoutExpired):
                    child.wait(_STOP_WAIT)
                child.kill()
            child.wait()
        if self._stamp() != written:  # otherwise ours stands, which a full disk may not have taken
            self._launch = Launch.read(self._home)
        launch, ended = self._launch, f"it ended with status {child.returncode}"
        if self._stopping:
            return
        if launch.trial == serial:
            doubt = launch.doubt or "it hung"
            late = f"it did not prove itself in {launch.trial_seconds:.0f} s: {doubt}"
            self._go_back(late if overdue else ended)
        elif child.returncode:
            self._crashes = self._crashes + 1 if time.monotonic() - began < _STEADY else 1
            if self._crashes >= _CRASHES and launch.previous:
                launch.current, launch.previous, self._crashes = launch.previous, None, 0
                self._go_back(f"{ended}, {_CRASHES} times in a row")
            time.sleep(min(2 ** (self._crashes - 1), 15))

    def _go_back(self, cause: str) -> None:
        _say(f"Going back to order {self._launch.current}: {cause}.")
        self._launch.trial, self._launch.failure = None, cause
        self._save()

    def _save(self) -> None:
        with suppress(OSError):  # a camera with a full disk must still start
            self._launch.write(self._home)

    def _stamp(self) -> bytes | None:
        with suppress(OSError):
            return (self._home / _FILE).read_bytes()
        return None

    def _stop(self, *_: object) -> None:
        self._stopping = True
        if self._child:
            self._child.terminate()


def _die_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


def _say(news: str) -> None:
    print(news, file=sys.stderr, flush=True)


if __name__ == "__main__":
    home, *asked = Path(sys.argv[1]).resolve(), *sys.argv[2:]
    if not asked:
        Launcher(home).run()
    else:  # such as `doctor`
        command, environment = command_for(release_folder(home, Launch.read(home).current), *asked)
        os.execve(command[0], command, environment)
