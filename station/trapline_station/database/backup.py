"""A backup is one SQLite file, whichever database it came from and goes back to."""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from sqlalchemy import func, select, text

from trapline_edge.errors import TraplineError
from trapline_station.database import tables
from trapline_station.database.store import Store


def back_up(store: Store, output: Path) -> int:
    """Of one moment, while the station runs. Returns how many events it holds."""
    if output.exists():
        raise TraplineError(f"{output} exists already, and was left as it is")
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
        with closing(Store(partial := Path(scratch, "backup"))) as copy:
            count = _copy(store, copy)
        partial.replace(output)
    return count


def restore(backup: Path, store: Store) -> int:
    try:
        with closing(
            sqlite3.connect(f"{backup.absolute().as_uri()}?immutable=1", uri=True)
        ) as file:
            file.execute("SELECT * FROM alembic_version, station")
    except sqlite3.Error as error:
        raise TraplineError(f"{backup} is not a station's backup: {error}") from error
    with store.read() as connection:
        named = tables.cameras, tables.users, tables.clips, tables.photographs
        if any(connection.scalar(select(each.c.name)) for each in named):
            raise TraplineError(f"{store.name} is in use: restore into a new one")
    # An older backup is migrated first, which must not change the file itself.
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(Store(Path(shutil.copyfile(backup, Path(scratch, "backup"))))) as source,
    ):
        return _copy(source, store)


def _copy(source: Store, target: Store) -> int:
    with source.read() as reading, target.write() as writing:
        writing.execute(tables.station.delete())
        for table in tables.metadata.sorted_tables:
            size = 100 if "jpeg" in table.c else 5000
            rows = reading.execute(select(table).execution_options(yield_per=size))
            for page in rows.partitions():
                writing.execute(table.insert(), [row._asdict() for row in page])
            if target.is_shared and "id" in table.c:
                sequence = f"pg_get_serial_sequence('{table.name}', 'id')"
                writing.execute(text(f"SELECT setval({sequence}, max(id)) FROM {table.name}"))
        return writing.scalar(select(func.count()).select_from(tables.events)) or 0
