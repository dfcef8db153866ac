"""A table file as rows of text, before any meaning is given to them."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow
import pyarrow.parquet
from charset_normalizer import from_bytes

from qiskit_autoqml.readers.notes import listed
from qiskit_autoqml.support.memory import require_memory

MAX_ROWS = 10_000_000
MAX_COLUMNS = 100_000

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
PARQUET_SUFFIXES = (".parquet", ".pq")
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".data", ".dat", *WORKBOOK_SUFFIXES, *PARQUET_SUFFIXES)

# In order of preference, so that decimal commas do not pass for separators.
_SEPARATORS = "\t;|,"
_ENCODINGS = ["utf_16", "utf_32", "cp1252", "cp1251", "cp932", "gb18030", "cp949"]
# A short cell takes about this many times its length as a Python string in a list.
_BYTES_PER_CHARACTER = 20
_BINARY = re.compile("[\x01-\x08]")
_COVER_ROWS = 10
_SPLIT_IT = "Split the file, or save fewer columns."


@dataclass
class Rows:
    """The rows that are not empty, and the line on which each ends."""

    cells: list[list[str]] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    # None in a workbook, where rows may differ in length.
    separator: str | None = None
    notes: list[str] = field(default_factory=list)


def check_size(path: Path, rows: int, columns: int) -> None:
    """Refuse a table past the stated limits."""
    if rows > MAX_ROWS:
        raise ValueError(f"{path} is over the limit of {MAX_ROWS:,} rows. Split it, or use a sample.")
    if columns > MAX_COLUMNS:
        raise ValueError(f"{path} is over the limit of {MAX_COLUMNS:,} columns. Save fewer columns.")


def read_delimited(path: Path, separator: str | None, encoding: str | None) -> Rows:
    """The rows of a CSV file or any other delimited text."""
    size = path.stat().st_size
    require_memory(2 * size, f"Reading {path}", _SPLIT_IT)
    raw = path.read_bytes()
    check_size(path, raw.count(b"\n") - 1, 0)
    require_memory(_BYTES_PER_CHARACTER * size, f"Reading {path}", _SPLIT_IT)
    codec = encoding or _guess_encoding(raw)
    try:
        text = raw.decode(codec)
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"Cannot read {path} as {codec} text ({error}). Give its encoding, or save it as CSV (UTF-8), "
            "xlsx or Parquet."
        ) from error
    if _BINARY.search(text, 0, 1000):
        raise ValueError(
            f"{path} is not a text file. Save the table as CSV, or name it .xlsx or .parquet if it is one."
        )
    stream = io.StringIO(text.lstrip("\ufeff").replace("\0", ""), newline=None)
    separator = separator or _sniff(path, [line for line in islice(stream, 200) if line.strip()])
    if len(separator) != 1:
        raise ValueError(f"separator must be one character, got {separator!r}.")
    stream.seek(0)
    lines = map(str.strip, stream) if separator == " " else stream
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        rows = _collect(path, ((reader.line_num, row) for row in reader))
    except csv.Error as error:
        raise ValueError(f"{path}, line {reader.line_num}: {error}. Look for an unclosed quote.") from error
    rows.separator = separator
    if encoding is None and not codec.startswith("utf"):
        rows.notes.append(f"Read the text as {codec}. If letters look wrong, give the encoding.")
    return rows


def _guess_encoding(raw: bytes) -> str:
    # A table has little prose to rank encodings by: left to that, valid UTF-8 can pass for Korean, and
    # a lone Western accent for Cyrillic. So those two win unless the text reads as another language.
    with suppress(UnicodeDecodeError):
        raw.decode()
        return "utf_8"
    matches = from_bytes(raw, cp_isolation=_ENCODINGS)
    best = matches.best()
    if best is None or any("cp1252" in match.could_be_from_charset for match in matches):
        return "cp1252"
    return best.encoding if best.bom or best.coherence > 0 or best.multi_byte_usage > 0.1 else "cp1252"


def _sniff(path: Path, lines: list[str]) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    check_size(path, 0, max((line.count(mark) + 1 for line in lines for mark in _SEPARATORS), default=0))
    # Quoted text says nothing about the separator, and misleads the sniffer.
    lines = re.sub(
        r'"[^"]*"|\'', "", "".join(lines[: max(4, 2**18 // max(map(len, lines), default=1))])
    ).splitlines()
    # In a short file a title or a footer hides the pattern, so the middle gets a say too.
    middle = lines[len(lines) // 2 :][: max(1, len(lines) // 4)]
    for sample in (lines, middle):
        with suppress(csv.Error):
            return sniffer.sniff("\n".join(sample), _SEPARATORS).delimiter
    if any(mark in line for line in middle for mark in _SEPARATORS):
        raise ValueError(
            f"Cannot tell what separates the cells in {path}, because its lines differ in their number of "
            "cells. Give the separator, and the first such line will be named."
        )
    return " " if lines and all(len(line.split()) > 1 for line in lines) else ","


def _collect(path: Path, numbered: Iterable[tuple[int, list[str]]]) -> Rows:
    rows = Rows()
    for line, row in numbered:
        if any(map(str.strip, row)):
            rows.cells.append(row)
            rows.lines.append(line)
            check_size(path, len(rows.lines) - 1, len(row))
    return rows


def read_workbook(path: Path, sheet: str | None) -> Rows:
    """The rows of the named sheet, or of the first visible one that is more than a cover page."""
    # Imported here because it is slow to load, and most tables are text.
    import openpyxl

    try:
        with zipfile.ZipFile(path) as members:
            unpacked = sum(member.file_size for member in members.infolist())
        require_memory(3 * unpacked, f"Reading {path}", _SPLIT_IT)
        with (
            open(path, "rb") as file,
            closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book,
        ):
            names = [page.title for page in book.worksheets if page.sheet_state == "visible"]
            if sheet is not None and sheet not in book.sheetnames:
                raise ValueError(f"it has no sheet {sheet!r}, only {listed(names, 20)}")
            rows, chosen = Rows(), ""
            for name in names if sheet is None else [sheet]:
                # Programs often record a wrong extent.
                book[name].reset_dimensions()
                found = _collect(path, enumerate(map(_as_text, book[name].values), start=1))
                if _full_rows(found) > _full_rows(rows) or not rows.cells:
                    rows, chosen = found, name
                if _full_rows(rows) > _COVER_ROWS:
                    break
            if sheet is None and len(names) > 1:
                rows.notes.append(f"Read sheet {chosen!r}. The workbook has: {listed(names)}.")
            return rows
    except (MemoryError, PermissionError):
        raise
    except Exception as error:
        # A damaged workbook fails in the zip, XML or style reader, each with its own exceptions.
        raise ValueError(f"Cannot read {path} as an xlsx workbook: {error}.") from error


def _full_rows(rows: Rows) -> int:
    return sum(len(row) - row.count("") > 1 for row in rows.cells)


def _as_text(row: Sequence[Any]) -> list[str]:
    cells = ["" if cell is None else str(cell) for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def read_parquet(path: Path) -> pd.DataFrame:
    """A Parquet file's columns, with their types."""
    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            rows, columns = file.metadata.num_rows, file.metadata.num_columns
            check_size(path, rows, columns)
            require_memory(32.0 * rows * columns, f"Reading {path}", _SPLIT_IT)
            if nested := [
                column.name for column in file.schema_arrow if pyarrow.types.is_nested(column.type)
            ]:
                raise ValueError(f"{path} has lists or records in {listed(nested)}. Save one value per cell.")
            frame = file.read().to_pandas()
    except (pyarrow.ArrowException, OSError) as error:
        raise ValueError(f"Cannot read {path} as Parquet: {error}") from error
    return frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
