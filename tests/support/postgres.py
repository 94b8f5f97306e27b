"""A real PostgreSQL on loopback, in a folder of its own."""

import glob
import itertools
import os
import shutil
import subprocess
import tempfile

import psycopg

from support.brokers import free_port


class Postgres:
    def __init__(self, durable=False):
        places = sorted(glob.glob("/usr/lib/postgresql/*/bin"))[::-1]  # noqa: PTH207
        self._control = shutil.which("pg_ctl", path=os.pathsep.join([*places, os.environ["PATH"]]))
        assert self._control, "PostgreSQL is not installed: `make test` installs it"
        self._folder = tempfile.mkdtemp(prefix="trapline-postgres-")
        self._user = "nobody" if os.geteuid() == 0 else None  # it will not run as root
        if self._user:
            shutil.chown(self._folder, self._user)
        self._port = free_port()
        self._durable, self._numbers = durable, itertools.count()
        self._run("initdb", "-o", "--auth=trust --username=test --no-sync -E UTF8 --locale=C")
        self.start()

    def start(self):
        options = f"-h 127.0.0.1 -p {self._port} -k {self._folder} {'' if self._durable else '-F'}"
        self._run("start", "-l", f"{self._folder}/log", "-o", options)

    def stop(self):
        self._run("stop", "-m", "immediate")

    def close(self):
        self.stop()
        shutil.rmtree(self._folder)

    def new_database(self):
        server, name = f"postgresql://test@127.0.0.1:{self._port}", f"s{next(self._numbers)}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _run(self, *arguments):
        command = [self._control, "-D", f"{self._folder}/data", *arguments]
        subprocess.run(command, user=self._user, cwd="/", check=True, stdout=subprocess.DEVNULL)
