"""Opening the database, and transactions on it."""

import secrets
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, Table, create_engine, event, make_url, select, text
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError

from trapline_edge.errors import TraplineError
from trapline_station.database.tables import cameras, station

FILE_NAME = "station.sqlite"
_MIGRATION_LOCK = 0x7472_6170
_Item = TypeVar("_Item")


class Store:
    def __init__(self, place: Path | str) -> None:
        """An SQLite file, or PostgreSQL's URL. It is made, or migrated, as needed."""
        if isinstance(place, Path):
            self.name = str(place)
            place.touch(0o600)  # positions lead poachers to animals
            url = URL.create("sqlite", database=self.name)
            self.engine = create_engine(url, connect_args={"timeout": 120}, max_overflow=-1)
            event.listen(self.engine, "connect", _tune_sqlite)
            event.listen(self.engine, "begin", _begin_sqlite)
        else:
            try:
                url = make_url(place).set(drivername="postgresql+psycopg")
            except (ArgumentError, ValueError):
                raise TraplineError("the database's URL cannot be read") from None
            self.name = f"the database {url.database}"
            self.engine = create_engine(url, pool_pre_ping=True, max_overflow=30)
        self.is_shared = not isinstance(place, Path)
        try:
            self.identity = self._migrate()
        except (DBAPIError, CommandError) as error:
            self.close()
            cause = getattr(error, "orig", "a newer Trapline made it: upgrade Trapline")
            raise TraplineError(f"cannot use {self.name}: {cause}") from error

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """Of one moment, however long it is read for."""
        with self.engine.connect() as connection:
            if self.is_shared:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        with self.engine.connect() as connection, connection.execution_options(writes=True).begin():
            yield connection

    def _migrate(self) -> str:
        with self.write() as connection:
            if self.is_shared:  # workers start together
                connection.execute(text(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"))
            command.upgrade(alembic_config(connection), "head")
            row = {"name": "identity", "value": secrets.token_hex(4)}
            connection.execute(insert(connection, station).on_conflict_do_nothing(), row)
            return str(connection.scalar(select(station.c.value).filter_by(name="identity")))


def open_store(folder: Path, url: str | None, create: bool = False) -> Store:
    if create:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    elif not url and not (folder / FILE_NAME).exists():
        raise TraplineError(f"there is no station in {folder}")
    return Store(url or folder / FILE_NAME)


def alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    folder = str(Path(__file__).with_name("migrations"))
    config.set_main_option("script_location", folder.replace("%", "%%"))
    return config


def insert(connection: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    """With `on_conflict_…`, which both dialects spell alike."""
    return (sqlite if connection.dialect.name == "sqlite" else postgresql).insert(table)  # type: ignore[no-any-return]


def lock_cameras(connection: Connection, names: Collection[str]) -> dict[str, Any]:
    """Their rows, made if need be. Whoever changes a camera's records holds it, so none race."""
    found: dict[str, Any] = {}
    for page in pages(sorted(names), 5000):  # always in one order, or two workers would deadlock
        known = set(connection.scalars(select(cameras.c.name).where(cameras.c.name.in_(page))))
        if new := [{"name": name} for name in page if name not in known]:
            connection.execute(insert(connection, cameras).on_conflict_do_nothing(), new)
        query = select(cameras).where(cameras.c.name.in_(page)).order_by(cameras.c.name)
        found |= {row.name: row for row in connection.execute(query.with_for_update())}
    return found


def touch_cameras(connection: Connection, names: Collection[str]) -> None:
    """Their figures must be worked out again."""
    for page in pages(names, 5000):
        changed = cameras.update().where(cameras.c.name.in_(page))
        connection.execute(changed.values(version=cameras.c.version + 1))


def pages(items: Iterable[_Item], size: int) -> Iterator[list[_Item]]:
    rest = iter(items)
    while page := list(islice(rest, size)):
        yield page


def _tune_sqlite(connection: Any, _: object) -> None:
    connection.isolation_level = None  # so that transactions begin when we say
    for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
        connection.execute(f"PRAGMA {pragma}")
    for pragma in (
        "cache_size = -32000",
        "wal_autocheckpoint = 10000",
        "journal_size_limit = 64000000",
    ):
        connection.execute(f"PRAGMA {pragma}")


def _begin_sqlite(connection: Connection) -> None:
    # A reader that later writes would fail at once if another had written meanwhile.
    writes = connection.get_execution_options().get("writes")
    connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
