"""`trapline station`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trapline_edge.commands import options
from trapline_edge.commands.progress import progress_bar
from trapline_edge.device.host import state_home
from trapline_edge.errors import TraplineError
from trapline_edge.files import read_text
from trapline_edge.signals import stop_on_signal, wait_for

if TYPE_CHECKING:
    from trapline_station.database.store import Store
    from trapline_station.settings import StationSettings


def where(command: Callable[..., None]) -> Callable[..., None]:
    """The options that say which station is meant."""
    database = click.option(
        "--database", metavar="URL", help="postgresql://USER@HOST/NAME. [default: SQLite, in DIR]"
    )
    data = click.option(
        "--data",
        type=options.PATH,
        metavar="DIR",
        default=lambda: state_home().with_name("trapline-station"),
        help="The station's folder. [default: ~/.local/state/trapline-station]",
    )
    return data(database(command))


@contextmanager
def opened(
    data: Path, database: str | None, create: bool = False
) -> Iterator[tuple["Store", "StationSettings"]]:
    from trapline_station.database.store import open_store
    from trapline_station.settings import load_station_settings

    settings = load_station_settings(data, {"database": database})
    with closing(open_store(data, settings.database, create)) as store:
        yield store, settings


@click.group()
def station() -> None:
    """The base station: events, review, alerts, ecology and exports."""


@station.command()
@where
@options.broker
@options.unencrypted
@click.option(
    "--host", metavar="ADDRESS", help="Beyond loopback it needs logins. [default: 127.0.0.1]"
)
@click.option("--port", type=int, metavar="N", help="Of the pages. [default: 8080]")
@click.option("--workers", type=int, metavar="N", help="Ingest processes, on PostgreSQL.")
def serve(
    data: Path,
    database: str | None,
    broker: str | None,
    unencrypted: bool | None,
    host: str | None,
    port: int | None,
    workers: int | None,
) -> None:
    """Store what cameras send, and serve the pages. With no --broker it runs its own."""
    from trapline_station.serving import running
    from trapline_station.settings import load_station_settings, write_template

    overrides = {"database": database, "broker.url": broker, "workers": workers}
    overrides |= {"broker.unencrypted": unencrypted}
    settings = load_station_settings(data, overrides | {"web.host": host, "web.port": port})
    stop = stop_on_signal()
    with running(data, settings) as started:
        write_template(data)
        click.echo(f"Pages   {started.pages}\nBroker  {started.broker}\nData    {data}")
        sys.stdout.flush()
        wait_for(stop)


@station.command()
@where
@click.option(
    "--format",
    "format_name",
    type=click.Choice(["csv", "camtrap-dp", "megadetector", "coco", "dataset", "sightings"]),
    required=True,
    help="`dataset` is for `trapline train`, and `sightings` for `trapline census`.",
)
@click.option("--output", type=options.PATH, required=True, help="A file; or a folder or .zip.")
@click.option("--exact-positions", is_flag=True, help="They can lead poachers to animals.")
@click.option("--people", is_flag=True, help="Include pictures that may show a person.")
def export(
    data: Path,
    database: str | None,
    format_name: str,
    output: Path,
    exact_positions: bool,
    people: bool,
) -> None:
    """Write every event in another program's format."""
    from trapline_station import exports
    from trapline_station.records.privacy import Disclosure

    if output.resolve().parent == data.resolve() and output.name.startswith("station."):
        raise TraplineError(f"{output} would take the place of the station's own file")
    with opened(data, database) as (store, settings):
        disclosure = Disclosure(settings.project.coarse_degrees, exact_positions, people)
        done = exports.export(store, format_name, output, disclosure, settings.project)
    pictures = f" and {done.pictures:,} pictures" if done.pictures else ""
    what = "sightings" if format_name == "sightings" else "events"
    click.echo(f"Wrote {done.events:,} {what}{pictures} to {output}.")
    for why, count in done.left_out.items():
        click.echo(f"Left out {count:,} {why}.")


@station.command("import")
@click.argument("source", type=options.PATH)
@where
@click.option("--device", metavar="NAME", help="The camera's name at this station.")
@click.option(
    "--by-folder", is_flag=True, help="Each top folder in the results is a camera's name."
)
@click.option("--images", type=options.PATH, metavar="DIR", help="The card, to keep some frames.")
def import_(
    source: Path,
    data: Path,
    database: str | None,
    device: str | None,
    by_folder: bool,
    images: Path | None,
) -> None:
    """Add a card's results (MegaDetector JSON) or a camera's state folder, doubling nothing."""
    from trapline_edge.telemetry.database import FILE_NAME
    from trapline_station.ingest import cards
    from trapline_station.ingest.importing import import_card
    from trapline_station.records.naming import list_taxa

    if source.is_dir() and not (source / FILE_NAME).exists():
        raise TraplineError(
            f"{source} is no state folder: first run `trapline run {source} --output results.json`"
        )
    with opened(data, database, create=True) as (store, _), progress_bar("Events") as advance:
        if source.is_dir():
            card = cards.read_state(source, device)
        else:
            with store.read() as connection:
                known = list_taxa(connection).values()
            card = cards.read_results_file(
                source, images or source.parent, device, by_folder, known
            )
        done = import_card(store, card, advance)
    names = sorted({each.camera for each in card.events})
    of = f" of {names[0] if len(names) == 1 else f'{len(names)} cameras'}" if names else ""
    click.echo(
        f"{done.new:,} new events{of}, {done.known:,} known already, {done.pictures:,} pictures."
    )
    if done.pictures_missing:
        click.echo(f"{done.pictures_missing:,} frames were not found; --images names the card.")


@station.command()
@click.argument("file", type=options.PATH)
@where
def deployments(file: Path, data: Path, database: str | None) -> None:
    """Add or change deployments, from a spreadsheet's CSV."""
    from trapline_station.records.changes import save_deployments
    from trapline_station.records.deployment_forms import read_sheet

    text = read_text(file)
    with opened(data, database, create=True) as (store, settings), store.write() as connection:
        given = read_sheet(text, str(file), settings.project.zone)
        changed = save_deployments(connection, given)
    click.echo(f"{len(given):,} deployments, {changed:,} of them new or changed.")


@station.command()
@where
@click.option("--output", type=options.PATH, required=True, metavar="FILE")
def backup(data: Path, database: str | None, output: Path) -> None:
    """Copy the whole database to one file, while the station runs."""
    from trapline_station.database.backup import back_up

    with opened(data, database) as (store, _):
        click.echo(f"Wrote {back_up(store, output):,} events to {output}.")


@station.command()
@click.argument("file", type=options.PATH)
@where
def restore(file: Path, data: Path, database: str | None) -> None:
    """Fill a new station from a backup. Either may be on SQLite or on PostgreSQL."""
    from trapline_station.database.backup import restore as restore_backup

    with opened(data, database, create=True) as (store, _):
        click.echo(f"Restored {restore_backup(file, store):,} events.")


@station.group()
def user() -> None:
    """Logins. Once there is a user, everyone must log in."""


@user.command("add")
@click.argument("name")
@click.option("--role", type=click.Choice(["viewer", "admin"]), default="viewer", show_default=True)
@where
def add_user(name: str, role: Any, data: Path, database: str | None) -> None:
    """Add a user, or change one. The password is asked for, or read from standard input."""
    from trapline_station.records.accounts import set_user

    if sys.stdin.isatty():
        password = click.prompt("Password", hide_input=True, confirmation_prompt=True)
    else:
        password = sys.stdin.readline().rstrip("\r\n")
    with opened(data, database, create=True) as (store, _), store.write() as connection:
        set_user(connection, name, role, password)
    click.echo(f"{name} can log in as {'an admin' if role == 'admin' else 'a viewer'}.")


@user.command("remove")
@click.argument("name")
@where
def remove_user(name: str, data: Path, database: str | None) -> None:
    """Remove a user, and end that user's logins and tokens."""
    from trapline_station.records import accounts

    with opened(data, database) as (store, _), store.write() as connection:
        accounts.remove_user(connection, name)


@user.command("list")
@where
def list_users(data: Path, database: str | None) -> None:
    """Print each user's name and role."""
    from trapline_station.records import accounts

    with opened(data, database) as (store, _), store.read() as connection:
        for each in accounts.list_users(connection):
            click.echo(f"{each.name} {each.role}")


@user.command()
@click.argument("name")
@where
def token(name: str, data: Path, database: str | None) -> None:
    """Print a token for the API, which lasts until that user is changed or removed."""
    from trapline_station.records.accounts import log_in

    with opened(data, database) as (store, _), store.write() as connection:
        click.echo(log_in(connection, name, life=None))
