"""Where the table is in a file: below titles and a header, above totals and footnotes."""

import re
from collections.abc import Callable, Iterable
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc

from qiskit_autoqml.readers.tables import files, formats
from qiskit_autoqml.readers.tables.header import find_header, is_value
from qiskit_autoqml.readers.tables.table import Table, named
from qiskit_autoqml.readers.tables.values import clean
from qiskit_autoqml.support.files import PathLike
from qiskit_autoqml.support.messages import counted, listed

_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|mean|average):?", re.IGNORECASE)


def read_table(
    path: PathLike,
    *,
    expected: Iterable[str] = (),
    every_row: bool = False,
    header: bool | None = None,
    separator: str | None = None,
    quote: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Table:
    """The table in ``path``. ``expected`` names mark the header, and ``every_row`` keeps empty rows."""
    if isinstance(path, Table):
        return path
    if not (path := Path(path)).is_file():
        raise (IsADirectoryError if path.is_dir() else FileNotFoundError)(f"There is no table file {path}.")
    if path.suffix.lower() in files.PARQUET_SUFFIXES:
        table = files.read_parquet(path)
    elif path.suffix.lower() in files.WORKBOOK_SUFFIXES:
        table = files.read_workbook(path, sheet)
    else:
        formats.refuse_other_formats(path)
        table = formats.read_text_format(path, files.read_characters(path, encoding), separator, quote)
    if not (len(table.lines) and table.cells):
        raise ValueError(f"{path} has no data rows.")
    if not table.has_header:
        _trim(table, list(expected), header, every_row)
    return table


def _trim(table: Table, expected: list[str], header: bool | None, every_row: bool) -> None:
    """Name the columns, and take out the rows that are not data."""
    width, is_empty = len(table.cells), _rows_where(table, _is_blank)
    if not len(rows := np.flatnonzero(~is_empty)):
        raise ValueError(f"{table.path} is empty.")
    names, last_heading = list(table.declared), rows[0] - 1
    if not names:
        sample = _rows(table, rows[: max(12, min(100, 20_000 // width))])
        heading, start = find_header(sample, expected, header)
        if start == len(rows):
            raise ValueError(f"{table.path} has a header but no data rows.")
        stop = _find_end(table, rows, start, every_row)
        # The text of a title or footer may be private, and the notes go into model files and reports.
        for where, skipped in (("above", range(start)), ("below", range(stop, len(rows)))):
            if lines := [table.lines[rows[index]] for index in skipped if index != heading]:
                table.notes.append(f"Skipped {where} the data: line {listed(lines)}.")
        names = [] if heading is None else sample[heading]
        is_repeat = _rows_where(table, lambda cells, column: pc.equal(cells, column[rows[heading or 0]]))
        last_heading, rows = rows[start - 1] if start else -1, rows[start:stop]
        if (repeats := int(is_repeat[rows].sum())) and not is_value([n for n in names if n]).all():
            table.notes.append(f"Skipped {counted(repeats, 'repeat')} of the header.")
            table.cells = {n: pc.if_else(is_repeat, "", cells) for n, cells in table.cells.items()}
            rows = rows[~is_repeat[rows]]
    # R writes no heading over its row names.
    if names and len(names) == width - 1 and not table.declared and _rows(table, rows[:1])[0][-1]:
        names = ["", *names]
    _check_widths(table, table.lines[rows], names)
    if every_row:
        # Rows of bare separators at the end are rows too, but blank lines there are not.
        every = np.arange(last_heading + 1, rows[-1] + 1 + table.bare_tail)
        table.empty_lines, rows = table.lines[np.setdiff1d(every, rows, assume_unique=True)], every
    table.keep_rows(rows)
    table.has_header = bool(names)

    names, columns = (names + [""] * width)[:width], list(table.cells.values())
    used = [k for k in range(width) if names[k] or not pc.all(_is_blank(columns[k])).as_py()]
    if not table.has_header:
        # An empty column still holds its place, unless it is a margin.
        used = list(range(0 if table.separator else used[0], width if every_row else used[-1] + 1))
        table.notes.append(
            f"The file has no header, so its columns are called column_1 to column_{len(used)}."
        )
    table.cells = named([names[k] for k in used], [columns[k] for k in used])


def _rows(table: Table, indices: np.ndarray) -> list[list[str]]:
    rows = zip(*(cells.take(indices).to_pylist() for cells in table.cells.values()), strict=True)
    return [
        list(map(clean, table.ragged.get(line, row)))
        for line, row in zip(table.lines[indices], rows, strict=True)
    ]


def _rows_where(table: Table, test: Callable[[Any, Any], Any]) -> np.ndarray:
    """A mask of the rows in which every cell passes ``test(cells, their whole column)``."""
    first, *others = table.cells.values()
    passes = np.array(test(first, first)).copy()
    for column in takewhile(lambda _: passes.any(), others):
        passes[passes] = np.array(test(column.filter(passes), column))
    return passes


def _is_blank(cells: Any, _: Any = None) -> Any:
    return pc.or_(pc.equal(cells, ""), pc.utf8_is_space(cells))


def _find_end(table: Table, rows: np.ndarray, start: int, every_row: bool) -> int:
    """The end of the data among ``rows``, before footnotes and totals."""
    first, stop, columns = _rows(table, rows[start : start + 1])[0], len(rows), list(table.cells.values())
    while stop - start > 2:
        last = _rows(table, rows[stop - 1 : stop])[0]
        filled = [cell for cell in last if cell]
        position = min(last.index(filled[0]), len(columns) - 1)
        is_note = (
            position == 0 and (len(filled) == 1 or 2 * len(last) <= len(first)) and sum(map(bool, first)) > 1
        )
        # A row to predict may hold nothing but a name.
        is_note &= not (every_row and len(last) == len(first) and not is_value(first[:1])[0])
        if not (_TOTAL.fullmatch(filled[0]) or (is_note and not is_value(filled).any())):
            break
        if pc.index(columns[position], filled[0], rows[start], rows[stop - 1]).as_py() >= 0:
            break
        stop -= 1
    return stop


def _check_widths(table: Table, lines: np.ndarray, names: list[str]) -> None:
    """Refuse a line with another number of cells than the rest, since it has shifted or lost values."""
    width = len(table.cells)
    headings = max((position for position, name in enumerate(names, start=1) if name), default=width)
    for line in np.intersect1d(lines, list(table.ragged)).astype(int) if table.ragged else ():
        if len(row := table.ragged[line]) < min(width, headings) or "".join(row[width:]).strip():
            raise ValueError(
                f"{table.path}, line {line} has {counted(len(row), 'cell')} where others have {width}. "
                "Complete or remove the line, and put quotes around text that contains the separator."
            )
    first = _rows(table, np.searchsorted(table.lines, lines[:1]))[0]
    if width < headings or (names and any(first[len(names) :])):
        raise ValueError(
            f"The header of {table.path} has {counted(headings, 'name')}, but line {lines[0]} has "
            f"{counted(width, 'cell')}. Check the separator, and quote cells that contain it."
        )
