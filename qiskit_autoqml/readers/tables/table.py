"""Named columns of cells, before any meaning is given to them."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from qiskit_autoqml.readers.tables.values import MISSING
from qiskit_autoqml.support.memory import require_memory
from qiskit_autoqml.support.messages import listed

MAX_ROWS = 10_000_000
MAX_COLUMNS = 100_000


@dataclass
class Table:
    """``cells`` holds Arrow arrays, of strings unless the format has types. ``lines`` numbers the rows."""

    path: Path
    cells: dict[str, Any]
    lines: np.ndarray
    has_header: bool = True
    separator: str | None = None
    notes: list[str] = field(default_factory=list)
    # All the cells of each row that is longer or shorter than the others, by line.
    ragged: dict[int, list[str]] = field(default_factory=dict)
    # The lines of the empty rows that reading for prediction keeps.
    empty_lines: Any = ()
    # How many lines of nothing but separators follow the last value.
    empty_tail: int = 0
    # The kinds of the columns, "target" among them, where the format declares them.
    declared: dict[str, str | None] = field(default_factory=dict)
    omits_zeros: bool = False
    # Whether the format stores fractions as numbers, which have points whatever its text uses.
    is_typed: bool = False
    decimal: str | None = None
    day_first: bool | None = None
    missing: frozenset[str] = MISSING

    def __fspath__(self) -> str:
        """A table stands for its file, so that it can be handed to a reader without being read again."""
        return str(self.path)

    def match(self, name: str) -> str | None:
        """The column called ``name``, or else the only one that differs just in case and punctuation."""
        similar = [name] if name in self.cells else [n for n in self.cells if name_key(n) == name_key(name)]
        return similar[0] if len(similar) == 1 else None

    def find(self, column: str | int) -> str:
        """The name of a column given by name, or by position from 0."""
        names = list(self.cells)
        if not isinstance(column, str) and -len(names) <= column < len(names):
            return names[column]
        if isinstance(column, str) and (name := self.match(column)) is not None:
            return name
        close = get_close_matches(str(column), names, n=1)
        hint = f" Did you mean {close[0]!r}?" if close and self.has_header else ""
        raise ValueError(f"{self.path} has no column {column!r}.{hint} Its columns are: {listed(names, 30)}.")

    def keep_rows(self, rows: np.ndarray) -> None:
        """Narrow the table to a mask of rows, or to their ascending indices."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        is_run = len(rows) > 0 and rows[-1] - rows[0] == len(rows) - 1
        for name, cells in self.cells.items():
            self.cells[name] = cells.slice(rows[0], len(rows)) if is_run else cells.take(rows)
        self.lines = self.lines[rows]


def check_size(path: Path, rows: int = 0, columns: int = 0, memory: float = 0) -> None:
    """Refuse a table past the stated limits, or one that needs more bytes of memory than there are."""
    for count, limit, what in ((rows, MAX_ROWS, "rows"), (columns, MAX_COLUMNS, "columns")):
        if count > limit:
            raise ValueError(f"{path} is over the limit of {limit:,} {what}. Save fewer {what}.")
    require_memory(memory, f"Reading {path}", "Split the file, or save fewer columns.")


def name_key(name: str) -> str:
    """What is left of a column name without case, spaces and joining punctuation."""
    return re.sub(r"[\s_.()\[\]-]", "", unicodedata.normalize("NFKC", name).casefold())


def is_positional(name: str) -> bool:
    return bool(re.fullmatch(r"column_[1-9]\d{0,5}", name))


def named(columns: Iterable[Any], names: Iterable[str] = ()) -> dict[str, Any]:
    """The columns by name. A repeated name gets a number, and an empty one says the position."""
    cells: dict[str, Any] = {}
    repeats: dict[str, int] = {}
    for position, (column, name) in enumerate(zip_longest(columns, names), start=1):
        unique = name = name or f"column_{position}"
        while unique in cells:
            repeats[name] = repeats.get(name, 0) + 1
            unique = f"{name}.{repeats[name]}"
        cells[unique] = column
    return cells
