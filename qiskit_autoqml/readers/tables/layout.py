"""Where the table is in a file: below titles and a header, above totals and footnotes."""

import re
from collections.abc import Iterable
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
    width = len(table.cells)
    if not len(rows := np.flatnonzero(~_rows_like(table, [""] * width))):
        raise ValueError(f"{table.path} is empty.")
    names, first = list(table.declared), rows[0]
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
        above, rows = rows[:start], rows[start:stop]
        first = above[-1] + 1 if start else 0
        if heading is not None:
            names, rows = sample[heading], _without_repeats(table, rows, above[heading])
        # R writes no heading over its row names.
        if names and len(names) == width - 1 and _rows(table, rows[:1])[0][-1]:
            names = ["", *names]
    _check_widths(table, rows, names)
    if every_row:
        # Rows of bare separators at the end are rows too, but blank lines there are not.
        every = np.arange(first, rows[-1] + 1 + table.empty_tail)
        table.empty_lines, rows = table.lines[np.setdiff1d(every, rows, assume_unique=True)], every
    table.keep_rows(rows)
    _name_columns(table, names, every_row)


def _name_columns(table: Table, names: list[str], every_row: bool) -> None:
    """Give the columns their names, and leave out those with neither a name nor a value."""
    table.has_header, columns = bool(names), list(table.cells.values())
    names = names + [""] * len(columns)
    used = [k for k, cells in enumerate(columns) if names[k] or not _equal(cells, "").all()]
    if not table.has_header:
        # An empty column still holds its place, unless it is a margin.
        used = list(range(0 if table.separator else used[0], len(columns) if every_row else used[-1] + 1))
        last = f"column_{len(used)}"
        table.notes.append(f"The file has no header, so its columns are called column_1 to {last}.")
    table.cells = named([columns[k] for k in used], [names[k] for k in used])


def _without_repeats(table: Table, rows: np.ndarray, heading: int) -> np.ndarray:
    """``rows`` less the copies of the header, as in joined files. The copies become empty rows."""
    names = [(cells[heading].as_py() or "").strip() for cells in table.cells.values()]
    is_repeat = _rows_like(table, names)
    # Data may equal a header of numbers.
    if not (repeats := int(is_repeat[rows].sum())) or is_value([name for name in names if name]).all():
        return rows
    table.notes.append(f"Skipped {counted(repeats, 'repeat')} of the header.")
    table.cells = {name: pc.if_else(is_repeat, "", cells) for name, cells in table.cells.items()}
    return rows[~is_repeat[rows]]


def _rows(table: Table, indices: np.ndarray) -> list[list[str]]:
    """Some rows as lists of clean text, each with as many cells as its line has."""
    rows = zip(
        *(cells.take(indices).fill_null("").to_pylist() for cells in table.cells.values()), strict=True
    )
    lines = table.lines[indices]
    return [list(map(clean, table.ragged.get(line, row))) for line, row in zip(lines, rows, strict=True)]


def _rows_like(table: Table, texts: list[str]) -> np.ndarray:
    """A mask of the rows that hold ``texts``."""
    mask = np.ones(len(table.lines), bool)
    for cells, text in zip(table.cells.values(), texts, strict=True):
        if mask.any():
            mask[mask] = _equal(cells if mask.all() else cells.filter(mask), text)
    return mask


def _equal(cells: Any, text: str) -> np.ndarray:
    return np.array(pc.equal(pc.utf8_trim_whitespace(cells), text).fill_null(not text))


def _find_end(table: Table, rows: np.ndarray, start: int, every_row: bool) -> int:
    """The end of the data among ``rows``, before footnotes and totals."""
    first, stop, columns = _rows(table, rows[start : start + 1])[0], len(rows), list(table.cells.values())
    while stop - start > 2:
        last = _rows(table, rows[stop - 1 : stop])[0]
        filled = [cell for cell in last if cell]
        position = min(last.index(filled[0]), len(columns) - 1)
        is_short = len(filled) == 1 or 2 * len(last) <= len(first)
        is_note = position == 0 and is_short and sum(map(bool, first)) > 1
        # A row to predict may hold nothing but a name.
        is_note &= not (every_row and len(last) == len(first) and not is_value(first[:1])[0])
        if not (_TOTAL.fullmatch(filled[0]) or (is_note and not is_value(filled).any())):
            break
        # A word that also stands higher up in its column is a category.
        if pc.index(columns[position], filled[0], rows[start], rows[stop - 1]).as_py() >= 0:
            break
        stop -= 1
    return stop


def _check_widths(table: Table, rows: np.ndarray, names: list[str]) -> None:
    """Refuse a line with another number of cells than the rest, since it has shifted or lost values."""
    width, lines = len(table.cells), table.lines[rows]
    headings = max((position for position, name in enumerate(names, start=1) if name), default=width)
    for line in np.intersect1d(lines, list(table.ragged)).astype(int) if table.ragged else ():
        if len(row := table.ragged[line]) < min(width, headings) or "".join(row[width:]).strip():
            raise ValueError(
                f"{table.path}, line {line} has {counted(len(row), 'cell')} where others have {width}. "
                "Complete or remove the line, and put quotes around text that contains the separator."
            )
    if width < headings or (names and any(_rows(table, rows[:1])[0][len(names) :])):
        raise ValueError(
            f"The header of {table.path} has {counted(headings, 'name')}, but line {lines[0]} has "
            f"{counted(width, 'cell')}. Check the separator, and quote cells that contain it."
        )
