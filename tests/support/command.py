"""The installed command, as users run it."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

PROGRAM = Path(sys.executable).with_name("trapline")


def start(*arguments, **options):
    command = [PROGRAM, *map(str, arguments)]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, **options)


def trapline(*arguments, **options):
    """What it printed. It must succeed."""
    output, errors = (process := start(*arguments, **options)).communicate(timeout=600)
    assert process.returncode == 0, errors
    assert "Traceback" not in errors
    return output


def refusal(*arguments, **options):
    """Its complaint. It must fail, and in one line."""
    _, errors = (process := start(*arguments, **options)).communicate(timeout=600)
    assert process.returncode != 0
    assert len(errors.splitlines()) == 1, errors
    return errors


def terminate_unheard(process):
    """SIGTERM by way of another thread, which Linux may choose, so the main one is not woken."""
    threads = [int(each.name) for each in Path(f"/proc/{process.pid}/task").iterdir()]
    os.kill(max(threads, key=lambda each: (each != process.pid, -each)), signal.SIGTERM)


def images_of(output):
    return {image["file"]: image for image in json.loads(output.read_text())["images"]}
