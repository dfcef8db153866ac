"""Where the table is in a file's rows: below titles and a header, above totals and footnotes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from qiskit_autoqml.readers.images.pixels import has_image_suffix
from qiskit_autoqml.readers.notes import counted, listed
from qiskit_autoqml.readers.tables import files as table_files
from qiskit_autoqml.readers.tables.values import MISSING, clean, decimal_mark, is_gap, is_value, read_number

_FEW_ROWS = 5
_SAMPLE_ROWS = 200
_SAMPLE_CELLS = 20_000
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|mean|average):?", re.IGNORECASE)


@dataclass
class Table:
    """Named columns of cells, which are strings unless the file format has types."""

    path: Path
    cells: dict[str, np.ndarray]
    lines: np.ndarray
    has_header: bool
    notes: list[str]
    decimal: str | None = "."
    separator: str | None = ","
    day_first: bool | None = None
    missing: frozenset[str] = MISSING
    # Empty columns after the last one in ``cells``: stray separators, or gaps in a few rows to predict.
    blank_tail: int = 0

    def match(self, name: str) -> str | None:
        """The column called ``name``, or else the only one that differs just in case and punctuation."""
        if name in self.cells:
            return name
        similar = [column for column in self.cells if name_key(column) == name_key(name)]
        return similar[0] if len(similar) == 1 else None

    def find(self, column: str | int) -> str:
        """The name of a column given by name, or by position from 0."""
        names = list(self.cells)
        if not isinstance(column, str):
            if -len(names) <= column < len(names):
                return names[column]
        elif (name := self.match(column)) is not None:
            return name
        close = get_close_matches(str(column), names, n=1)
        hint = f" Did you mean {close[0]!r}?" if close and self.has_header else ""
        raise ValueError(f"{self.path} has no column {column!r}.{hint} Its columns are: {listed(names, 30)}.")

    def keep_rows(self, mask: np.ndarray) -> None:
        """Narrow the table to the rows in ``mask``."""
        self.cells = {name: cells[mask] for name, cells in self.cells.items()}
        self.lines = self.lines[mask]


def name_key(name: str) -> str:
    """What is left of a column name without case, spaces and joining punctuation."""
    return re.sub(r"[\s_.()\[\]-]", "", unicodedata.normalize("NFKC", name).casefold())


def positional_name(position: int) -> str:
    """The name of a column that has none."""
    return f"column_{position + 1}"


def is_positional(name: str) -> bool:
    """Whether ``name`` came from `positional_name`."""
    return bool(re.fullmatch(r"column_[1-9]\d{0,5}", name))


def read_table(
    path: Path,
    *,
    expected: Collection[str] = (),
    header: bool | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Table:
    """The table in ``path``. ``expected`` holds names that mark a row as the header."""
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give a table file, or read images with load_images.")
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods", ".numbers", ".json", ".zip", ".gz"):
        raise ValueError(f"{path}: {suffix} files are not read. Save the table as CSV, xlsx or Parquet.")
    if suffix in table_files.PARQUET_SUFFIXES:
        return _typed_table(path, table_files.read_parquet(path))
    if suffix in table_files.WORKBOOK_SUFFIXES:
        rows = table_files.read_workbook(path, sheet)
    else:
        rows = table_files.read_delimited(path, separator, encoding)
    if not rows.cells:
        raise ValueError(f"{path} is empty.")
    return _text_table(path, rows, {name_key(name) for name in expected}, header)


def _typed_table(path: Path, frame: pd.DataFrame) -> Table:
    if frame.empty:
        raise ValueError(f"{path} has no data rows.")
    cells = {}
    for name, (_, column) in zip(_unique(map(str, frame.columns)), frame.items(), strict=True):
        if column.dtype.kind in "iuf":
            cells[name] = column.to_numpy(float, na_value=np.nan) if column.hasnans else column.to_numpy()
        else:
            cells[name] = np.where(column.isna(), "", column.astype(str).to_numpy(dtype=object))
    return Table(path, cells, np.arange(1, len(frame) + 1), has_header=True, notes=[])


def _text_table(path: Path, rows: table_files.Rows, expected: set[str], header: bool | None) -> Table:
    count = max(12, min(_SAMPLE_ROWS, _SAMPLE_CELLS // max(map(len, rows.cells[:_SAMPLE_ROWS]))))
    sample = [[clean(cell) for cell in row] for row in rows.cells[:count]]
    heading, start = _find_header(sample, expected, header)
    names = [] if heading is None else sample[heading]
    stop = _find_end(rows.cells, start)
    for where, skipped in (("above", range(start)), ("below", range(stop, len(rows.cells)))):
        quoted = [f"line {rows.lines[i]} ({_start_of(rows.cells[i])!r})" for i in skipped if i != heading]
        if quoted:
            rows.notes.append(f"Skipped {where} the data: {listed(quoted)}.")
    repeated = None if heading is None or all(is_value(n) for n in names if n) else rows.cells[heading]
    kept = [index for index in range(start, stop) if rows.cells[index] != repeated]
    if len(kept) < stop - start:
        rows.notes.append(f"Skipped {counted(stop - start - len(kept), 'repeat')} of the header.")
    if not kept:
        raise ValueError(f"{path} has a header but no data rows.")
    body, lines = [rows.cells[index] for index in kept], np.array(rows.lines)[kept]
    if rows.separator is not None:
        usual = _check_widths(path, body, lines, names)
        # R writes no heading over its row names.
        if names and len(names) == usual - 1 and body[0][-1].strip():
            names = ["", *names]
    width = max(len(names), *map(len, body))
    grid = np.array(
        [row if len(row) == width else row + [""] * (width - len(row)) for row in body], dtype=object
    )
    names += [""] * (width - len(names))
    used = [index for index in range(width) if names[index] or any(map(str.strip, grid[:, index]))]
    # An empty column within a file without a header still holds its place.
    used = list(range(used[0] if rows.separator is None else 0, used[-1] + 1)) if heading is None else used
    labels = _unique(names[index] or positional_name(place) for place, index in enumerate(used))
    if heading is None:
        rows.notes.append(f"The file has no header, so its columns are called {labels[0]} to {labels[-1]}.")
    spread = grid[:: max(1, grid.size // _SAMPLE_CELLS)].ravel()
    return Table(
        path,
        {label: grid[:, index] for label, index in zip(labels, used, strict=True)},
        lines,
        has_header=heading is not None,
        notes=rows.notes,
        # A workbook's true numbers always have points; a column of text may still use commas.
        decimal="." if rows.separator is None else decimal_mark(spread, rows.separator),
        separator=rows.separator,
        blank_tail=width - 1 - used[-1],
    )


def _filled(row: Sequence[str]) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def _start_of(row: Sequence[str]) -> str:
    return " ".join(_filled(row))[:40]


def _find_header(sample: list[list[str]], expected: set[str], header: bool | None) -> tuple[int | None, int]:
    """The header's row, if there is one, and the first row of data."""
    width = max(map(len, sample))
    rows = [row + [""] * (width - len(row)) for row in sample]
    lower = rows[len(rows) // 2 :]
    # The columns in which a word cannot be data.
    valued = [
        index
        for index, cells in enumerate(zip(*lower, strict=True))
        if 2 * sum(is_value(cell) or has_image_suffix(cell) for cell in cells)
        > sum(not is_gap(c) for c in cells)
    ]

    def words(row: list[str]) -> int:
        return sum(not (is_gap(row[i]) or is_value(row[i]) or has_image_suffix(row[i])) for i in valued)

    def is_caption(row: list[str]) -> bool:
        return words(row) > sum(is_value(row[index]) for index in valued)

    usual = np.median([len(_filled(row)) for row in lower])
    length = min(map(len, sample[len(rows) // 2 :][:3]))
    top = 0
    while top < len(rows) - 1 and not is_value(_filled(rows[top])[0]):
        filled = len(_filled(rows[top]))
        if filled >= usual or (
            2 * filled > usual and len(sample[top]) >= min(length - 1, usual) and filled > 1
        ):
            break
        # Sparse, so a title, unless it is a row of data with many gaps.
        if filled > 2 and any(is_value(rows[top][index]) for index in valued) and len(sample[top]) == width:
            break
        top += 1
    if header is False:
        return None, top

    def continues_heading(row: list[str]) -> bool:
        # One odd word in a full row, or in a short file, is more likely data than a unit.
        telling = words(row) > 1 or 0 < words(row) == len(_filled(row))
        return len(rows) > _FEW_ROWS and telling and not any(is_value(row[index]) for index in valued)

    start = top + is_caption(rows[top])
    while start < min(len(rows) - 1, top + 8) and continues_heading(rows[start]):
        start += 1
    hits = [
        (len(expected.intersection(map(name_key, row))), len(_filled(row)))
        for row in rows[: max(start, top + 3)]
    ]
    if max(hits)[0] > 0 and not all(is_value(name) for name in expected):
        heading = hits.index(max(hits))
    elif start > top:
        # Rows of group names and of units repeat themselves or have gaps.
        heading = max(range(top, start), key=lambda index: len(set(_filled(rows[index]))))
    elif header or _are_names(rows[top], rows[top + 1 :], valued, expected):
        heading = top
    else:
        return None, top
    return heading, max(start, heading + 1)


def _are_names(row: list[str], below: list[list[str]], valued: list[int], expected: set[str]) -> bool:
    """Whether ``row`` is a header although it has numbers over most columns of numbers."""
    cells = _filled(row)
    if len(set(cells)) < len(cells):
        return False
    if expected and expected <= set(map(name_key, row)):
        return True
    columns = list(zip(*below, strict=True)) or [()] * len(row)
    worded = [index for index in sorted(set(range(len(row))) - set(valued)) if row[index]][:50]
    worded = [index for index in worded if not is_value(row[index])]
    recurring = sum(row[index] in columns[index] for index in worded)
    if not valued:
        # Given names that are not there, a lone row of words is data.
        return 2 * recurring < len(worded) and not (
            expected and all(key.startswith("column") for key in expected)
        )
    figures = [row[index] for index in valued if is_value(row[index])]
    numbers = [read_number(cell, ".") or read_number(cell, ",") or 0.0 for cell in figures]
    rising = all(a < b for a, b in pairwise(numbers)) and not recurring
    if any(not is_gap(row[i]) and not is_value(row[i]) and not has_image_suffix(row[i]) for i in valued):
        # A word among years or wavelengths is a name; among other numbers it is a slip in the data.
        return rising
    if len(numbers) > 1 and numbers == list(range(len(numbers))) and not recurring:
        # What pandas writes over unnamed columns, unless the data looks the same.
        return bool(below) and (len(numbers) > 3 or any("." in cell for cell in below[0]))
    # Years or wavelengths, beside a word that is not one of the classes below it.
    over_classes = any(0 < 4 * len(set(columns[index])) <= len(below) for index in worded)
    return len(numbers) > 2 and rising and over_classes


def _find_end(rows: list[list[str]], start: int) -> int:
    """The end of the data, before footnotes and totals."""
    stop = len(rows)
    while stop - start > 2:
        filled = _filled(rows[stop - 1])
        position = [cell.strip() for cell in rows[stop - 1]].index(filled[0])
        above = (row[position].strip() for row in islice(rows, start, stop - 1) if len(row) > position)
        lone = (
            len(filled) == 1 and position == 0 and len(_filled(rows[start])) > 1 and not is_value(filled[0])
        )
        if not (lone or _TOTAL.fullmatch(filled[0])) or has_image_suffix(filled[0]) or filled[0] in above:
            break
        stop -= 1
    return stop


def _check_widths(path: Path, body: list[list[str]], lines: np.ndarray, names: list[str]) -> int:
    """The usual number of cells in a line. A line with another number has shifted or lost values."""
    usual = Counter(map(len, body)).most_common(1)[0][0]
    named = max((index + 1 for index, name in enumerate(names) if name), default=usual)
    for row, line in zip(body, lines, strict=True):
        if len(row) == usual:
            continue
        if len(row) < min(usual, named) or (
            len(row) > max(usual, named) and _filled(row[max(usual, named) :])
        ):
            raise ValueError(
                f"{path}, line {line} has {counted(len(row), 'cell')} where others have {usual}. "
                "Complete or remove the line, and put quotes around text that contains the separator."
            )
    if names and (usual < named or (usual > len(names) + 1 and _filled(body[0][len(names) + 1 :]))):
        raise ValueError(
            f"The header of {path} has {counted(named, 'name')}, but line {lines[0]} has "
            f"{counted(len(body[0]), 'cell')}. Check the separator, and quote cells that contain it."
        )
    return usual


def _unique(names: Iterable[str]) -> list[str]:
    """The names, with a number after each repeat."""
    result: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for name in names:
        candidate = name
        while candidate in result:
            repeats[name] += 1
            candidate = f"{name}.{repeats[name]}"
        result[candidate] = None
    return list(result)
