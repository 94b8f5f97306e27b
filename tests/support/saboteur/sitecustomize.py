"""Kills a camera, launcher and all, just before each step of an update that it has not yet met."""

import os
import re
import signal
import sys
from pathlib import Path

HOME = os.environ.get("SABOTEUR_HOME", "")
CHANGES = {"os.rename", "os.mkdir", "os.link", "os.remove", "shutil.rmtree", "subprocess.Popen"}
OWN = re.compile(r"/(objects|releases|identity|launch\.json)")


def watch(event, arguments):
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if not (writes or event in CHANGES):
        return
    about = str(arguments[1] if event in ("os.link", "subprocess.Popen") else arguments[0])
    steps = Path(HOME, "steps")
    if not OWN.search(about) or "__pycache__" in about or "../state" in about or not steps.exists():
        return
    # Files of one kind are one step, but each change of the launch file is its own.
    what = re.sub(
        r"[0-9a-f]{8,}|(?<=\.partial/).*?(?='|$)|'/\S*python\S*'", "…", about.replace(HOME, "")
    )
    launch = Path(HOME, "launch.json").read_text() if "launch.json" in about else ""
    launch = re.sub(r'"trial_starts": \d+|"doubt": ".*?"|\s', "", launch)
    step = f"{event} {what} {launch}\n"
    if step not in steps.read_text():
        with steps.open("a") as file:
            file.write(step)
        os.killpg(0, signal.SIGKILL)


if HOME:
    sys.addaudithook(watch)
