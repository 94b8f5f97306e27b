"""`trapline run` as a service, in a process of its own."""

import json
import os
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from support.brokers import PATIENCE, eventually
from support.command import PROGRAM


class Camera:
    def __init__(self, folder, bundle, card, url, device="cam"):
        self.folder = folder / f"{device}-home"
        (self.folder / "bin").mkdir(parents=True)
        self.process = None
        self.environment = {"PATH": f"{self.folder / 'bin'}{os.pathsep}{os.environ['PATH']}"}
        self.settings = {
            "device": device,
            "bundle": bundle,
            "state": self.folder / "state",
            "source.location": card,
            "source.watch": True,
            "source.settle": 0.1,
            "detection.burst_gap": 1,
            "broker.url": url,
        }

    @property
    def state(self):
        return self.settings["state"]

    def start(self, *arguments, **changes):
        """`source__settle=3` sets "source.settle", and None unsets it."""
        self.settings |= {key.replace("__", "."): value for key, value in changes.items()}
        lines = [
            f"{key} = {json.dumps(value, default=str)}\n"
            for key, value in self.settings.items()
            if value is not None
        ]
        (config := self.folder / "trapline.toml").write_text("".join(lines))
        with (self.folder / "output").open("a") as output:
            self.process = subprocess.Popen(
                [PROGRAM, "run", "--config", config, *arguments],
                stdout=output,
                stderr=output,
                env=os.environ | self.environment,
            )
        return self

    def stop(self):
        """What it has printed."""
        assert self.process.poll() is None, self.output()
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0, self.output()
        assert "Traceback" not in self.output()
        return self.output()

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def output(self):
        return (self.folder / "output").read_text(errors="replace")

    def until(self, condition, timeout=PATIENCE):
        def check():
            assert self.process.poll() is None, self.output()
            return condition()

        try:
            return eventually(check, timeout)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.output()}") from None

    def says(self, words, times=1):
        return self.until(lambda: self.output().count(words) >= times)

    def rows(self, query):
        try:
            address = f"file:{self.state}/journal.sqlite?mode=ro"
            with closing(sqlite3.connect(address, uri=True)) as journal:
                return journal.execute(query).fetchall()
        except sqlite3.DatabaseError:
            return []

    def count(self, table):
        return sum(row[0] for row in self.rows(f"SELECT count(*) FROM {table}"))

    def fake_program(self, name, script):
        """For hardware that we lack. Returns a function that lists its calls."""
        calls, program = self.folder / f"{name}.calls", self.folder / "bin" / name
        calls.touch()
        program.write_text(f'#!/bin/sh\necho "$@" >> "{calls}"\n{script}\n')
        program.chmod(0o755)
        return lambda: calls.read_text().splitlines()

    def resources(self):
        """Megabytes in memory, and open files."""
        process = Path("/proc") / str(self.process.pid)
        pages = int((process / "statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 1e6, len(list((process / "fd").iterdir()))
