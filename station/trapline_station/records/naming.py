"""What each camera's taxon numbers mean, bundle by bundle."""

from collections.abc import Collection, Iterable

from sqlalchemy import Connection, select

from trapline_edge.taxonomy import Name, tidy
from trapline_station.database.store import insert, pages
from trapline_station.database.tables import names, taxa

Key = tuple[str, str, int]
"""Camera, bundle and taxon. No camera's word is taken for another's."""
_MOST_REMEMBERED = 200_000


class Names:
    """A bundle's names never change, so those that were found are remembered."""

    def __init__(self) -> None:
        self._known: dict[Key, Name] = {}

    def load(self, connection: Connection, keys: Iterable[Key]) -> None:
        if len(self._known) > _MOST_REMEMBERED:
            self._known.clear()
        cameras = {key[0] for key in keys if key[2] and key not in self._known}
        parsed: dict[str, Name] = {}
        for page in pages(cameras, 5000):
            rows = connection.execute(select(names).where(names.c.camera.in_(page)))
            for camera, bundle, taxon, text in rows:
                parsed[text] = parsed.get(text) or Name.model_validate_json(text)
                self._known[camera, bundle, taxon] = parsed[text]

    def get(self, camera: str, bundle: str, taxon: int) -> Name | None:
        """Of those that were loaded."""
        return self._known.get((camera, bundle, taxon))

    def learn(self, connection: Connection, said: dict[Key, Name]) -> set[str]:
        """Returns the cameras that said something new."""
        self.load(connection, said)
        new = {key: name for key, name in said.items() if key[2] and key not in self._known}
        rows = [
            {"camera": camera, "bundle": bundle, "taxon": taxon, "name": name.model_dump_json()}
            for (camera, bundle, taxon), name in new.items()
        ]
        if rows:
            connection.execute(names.insert(), rows)
            add_taxa(connection, set(new.values()))
        return {key[0] for key in new}

    def forget(self) -> None:
        """After a transaction failed, in which names may have been learned."""
        self._known.clear()


def add_taxa(connection: Connection, new: Collection[Name]) -> None:
    """A species goes by its tidied name, so that "Red_Fox" and "red fox" are one."""
    rows = [name.model_dump() | {"name": tidy(name.name)} for name in new]
    rows.sort(key=lambda row: row["name"])
    connection.execute(insert(connection, taxa).on_conflict_do_nothing(), rows)


def list_taxa(connection: Connection) -> dict[str, Name]:
    rows = connection.execute(select(taxa).order_by(taxa.c.name)).mappings()
    return {row["name"]: Name.model_construct(**row) for row in rows}
