"""The `trapline` command. Subcommands come from entry points and load when they are used."""

import gc
import io
import logging
import os
import signal
import sys
import warnings
from importlib.metadata import entry_points
from typing import Any

import click

from trapline_edge.errors import TraplineError


class Commands(click.Group):
    """Its own, and those that other packages register under `entry_group`."""

    entry_group = "trapline.commands"

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*self.commands, *entry_points(group=self.entry_group).names})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """Command modules import their heavy libraries only once they run, so help is quick."""
        entries = entry_points(group=self.entry_group, name=cmd_name)
        return next((entry.load() for entry in entries), self.commands.get(cmd_name))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except TraplineError as error:
            raise click.ClickException(" ".join(str(error).split())) from error
        except BrokenPipeError:
            raise  # Click ends quietly, as `trapline listen | head` should
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{place}{error.strerror or error}") from error
        except ModuleNotFoundError as error:
            entries = entry_points(group=self.entry_group, name=ctx.invoked_subcommand or "")
            if not (extras := ",".join(extra for entry in entries for extra in entry.extras)):
                raise
            raise click.ClickException(
                f"`{ctx.command_path} {ctx.invoked_subcommand}` needs {error.name}: "
                f'in Trapline\'s folder, run pip install ".[{extras}]"'
            ) from error


class _Stderr(logging.Handler):
    """Looks up stderr for each line, because a progress bar replaces it while it runs."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="trapline")
def trapline() -> None:
    """Camera-trap firmware: finds and labels animals, and reports them in a few dozen bytes."""


def log_to_stderr() -> None:
    for package in (
        "trapline_edge",
        "trapline_export",
        "trapline_trainer",
        "trapline_station",
        "trapline_deploy",
    ):
        logging.getLogger(package).setLevel(logging.INFO)
        logging.getLogger(package).addHandler(_Stderr())
        logging.getLogger(package).propagate = False


def main() -> None:
    # Nothing here multiplies large matrices, and OpenBLAS's idle threads spin at start-up.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Pydantic would search every installed package for plug-ins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    warnings.filterwarnings("ignore", module="PIL")  # a bad file is reported as its failure
    if isinstance(sys.stdout, io.TextIOWrapper):  # a service may start in an ASCII locale
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    log_to_stderr()
    gc.set_threshold(50_000)  # starting up makes many objects, and no garbage
    try:
        trapline()
    finally:
        gc.freeze()  # or leaving would search them all once more
