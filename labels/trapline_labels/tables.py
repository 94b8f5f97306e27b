"""CSV files as people and spreadsheets save them."""

import csv
import io
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from trapline_edge.errors import TraplineError
from trapline_edge.files import read_text
from trapline_edge.taxonomy import tidy

_TITLE_ROWS = 10
_FENCE = re.compile(r"```\w*")
_NO_VALUE = {"", "na", "n/a", "#n/a", "nan", "null", "-"}


@dataclass(frozen=True)
class Row:
    place: str
    """File and line, for a complaint."""
    cells: Mapping[str, str]
    """By tidied heading, without those that hold no value."""

    def text(self, *headings: str) -> str | None:
        return next((self.cells[name] for name in headings if name in self.cells), None)

    def number(self, *headings: str) -> float | None:
        if (text := self.text(*headings)) is None:
            return None
        try:
            value = float(text.removesuffix("%").replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise TraplineError(f"{self.place}: {headings[0]} is {text!r}, which is not a number")
        return value / 100 if text.endswith("%") else value


def read_table(path: Path, key_headings: Collection[str]) -> list[Row]:
    return parse_table(read_text(path), str(path), key_headings)


def parse_table(text: str, path: str, key_headings: Collection[str]) -> list[Row]:
    """The header is the first row with one of `key_headings`, which also shows the delimiter."""
    for delimiter in ",;\t":
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
        )
        try:
            lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error as error:
            raise TraplineError(f"{path}, line {reader.line_num}: {error}") from error
        lines = [line for line in lines if not _FENCE.fullmatch("".join(line[1]))]
        for start, (_, cells) in enumerate(lines[:_TITLE_ROWS]):
            if set(header := list(map(tidy, cells))).intersection(key_headings):
                rows = (row_of(f"{path}, line {n}", header, each) for n, each in lines[start + 1 :])
                return [row for row in rows if row.cells]
    raise TraplineError(f"{path} has no column called {' or '.join(sorted(key_headings))}")


def as_text(cell: object) -> object:
    """A spreadsheet would run text that begins like a formula."""
    risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if risky else cell


def write_table(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    writer = csv.writer(file)
    writer.writerow(header)
    writer.writerows(map(as_text, row) for row in rows)


def row_of(place: str, header: list[str], cells: list[str]) -> Row:
    if any(cells[len(header) :]):
        raise TraplineError(f"{place} has more cells than the header")
    pairs = zip(header, cells, strict=False)
    return Row(place, {name: cell for name, cell in pairs if cell.lower() not in _NO_VALUE})
