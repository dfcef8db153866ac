"""Delimited text, workbooks and Parquet, through the libraries that parse them."""

import csv
import io
import json
import re
import zipfile
from collections import Counter
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from qiskit_autoqml.readers.tables.table import Table, check_size, named
from qiskit_autoqml.support.messages import Message, Setting, listed

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
PARQUET_SUFFIXES = (".parquet", ".pq")
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".data", ".dat", *WORKBOOK_SUFFIXES, *PARQUET_SUFFIXES)
# A sheet with no more rows than this may be a cover page.
_COVER_ROWS = 10
# The NUL and Ctrl-Z with which some programs pad or end a file, and then line ends.
_CONTROLS = {"\0": "", "\x1a": "", "\r\r\n": "\n", "\r\n": "\n", "\r": "\n"}
# A whole cell between two quote marks.
_QUOTED = r"(?m)(^|[\t;|, ]){0}[^{0}\n]*{0}([\t;|,]|$)"
_EVERY_LINE = {"newlines_in_values": True, "ignore_empty_lines": False}
_AS_TEXT = {"strings_can_be_null": True, "null_values": [""], "check_utf8": False}


def read_characters(path: Path, encoding: str | None) -> str:
    """The file's text, with every kind of line end as one line feed."""
    check_size(path, memory=10 * path.stat().st_size)
    raw = path.read_bytes()
    try:
        text = raw.decode(encoding or json.detect_encoding(raw))
    except (UnicodeError, LookupError) as error:
        problem = f"Cannot decode {path} ({error}). Save it as UTF-8, or name its encoding, such as "
        remedy = Setting("encoding", "cp1252")
        raise UnicodeError(Message(problem, remedy, " for a file from Windows in the West.")) from error
    if re.search("[\x01-\x08]", text[:1000]):
        raise ValueError(f"{path} is not a text file. Save the table as CSV, xlsx or Parquet.")
    for old, new in _CONTROLS.items():
        text = text.replace(old, new) if old[0] in text else text
    return text.lstrip("\ufeff")


def read_delimited(path: Path, text: str, separator: str | None, quote: str | None) -> Table:
    """Every line as a row of strings, empty lines and any header included. An empty cell is null."""
    for name, mark in (("separator", separator), ("quote", quote)):
        if mark is not None and len(mark) != 1:
            raise ValueError(Message(Setting(name), f" must be one character, got {mark!r}."))
    # A very wide table needs a longer start to show a dozen lines.
    start = text[: max(2**18, 12 * text.find("\n", 2**17))]
    sample = list(islice(filter(str.strip, start.split("\n")), 100))
    head = "\n".join(sample)[: 2**16]
    quote = quote or max("\"'", key=lambda mark: mark in head and len(re.findall(_QUOTED.format(mark), head)))
    separator, width = _separator_and_width(sample, separator, quote)
    check_size(path, columns=width)
    # Arrow knows neither runs of spaces as a separator, nor a space before a quote.
    if separator == " ":
        text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
    elif f"{separator} {quote}" in head:
        text = re.sub(f"(?<={re.escape(separator)}) +(?={re.escape(quote)})", "", text)
    names, skipped = list(map(str, range(width))), []

    def set_aside(row: Any) -> str:
        skipped.append(row)
        return "skip"

    cells = pyarrow.csv.read_csv(
        pa.BufferReader(text.encode()),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**26),
        pyarrow.csv.ParseOptions(
            delimiter=separator, quote_char=quote, invalid_row_handler=set_aside, **_EVERY_LINE
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), **_AS_TEXT),
    )
    dialect: dict[str, Any] = {"delimiter": separator, "quotechar": quote}
    check_size(path, (count := len(cells) + len(skipped)) - 1)
    has_breaks = quote in text and count < text.count("\n") + (not text.endswith("\n"))
    lines = _first_lines(path, text, dialect) if has_breaks else np.arange(1, count + 1)
    ragged = {int(lines[row.number - 1]): next(csv.reader([row.text], **dialect)) for row in skipped}
    if ragged:
        # Arrow set aside the rows of another width, such as titles. They go back in place, cut or padded.
        padded = list(zip_longest(*ragged.values(), names, fillvalue=""))[:width]
        cells = pa.concat_tables([cells, pa.table([column[:-1] for column in padded], names)])
        cells = cells.take(np.argsort(np.r_[lines[~np.isin(lines, list(ragged))], list(ragged)], stable=True))
    # Arrow's rows do not show whether an empty line had separators, so those at the end are counted here.
    end = text[-(2**16) :].rstrip(" \n")
    tail = end.count("\n", len(end.rstrip(f"{separator} \n")))
    return Table(path, named(cells.columns), lines, False, separator, ragged=ragged, empty_tail=tail)


def _separator_and_width(sample: list[str], separator: str | None, quote: str) -> tuple[str, int]:
    """The separator that splits the most lines alike, and the number of cells that it gives them."""
    lines = [re.sub(f"{re.escape(quote)}.*?{re.escape(quote)}", "x", line) for line in sample]
    alike, widths = {}, {}
    # In order of preference, so that decimal commas do not pass for separators.
    for mark in separator or "\t;|, ":
        counts = Counter(len(line.split()) if mark == " " else line.count(mark) + 1 for line in lines)
        alike[mark], widths[mark] = max((count * (width > 1), width) for width, count in counts.items())
    # Spaces also stand between words, so they must split nearly every line, and commas few.
    if not separator and (alike[" "] < 0.8 * len(lines) or 2 * max(alike[m] for m in ";|,") > len(lines)):
        del alike[" "]
    best = max(alike, key=alike.__getitem__) if any(alike.values()) else separator or ","
    return best, widths[best]


def _first_lines(path: Path, text: str, dialect: dict[str, Any]) -> np.ndarray:
    """The line on which each row starts, when cells hold line breaks. Arrow accepts an unclosed quote."""
    reader, starts = csv.reader(io.StringIO(text), strict=True, **dialect), [1]
    try:
        starts.extend(reader.line_num + 1 for _ in reader)
    except csv.Error as error:
        raise ValueError(f"{path}, line {starts[-1]}: {error}. Look for an unclosed quote.") from error
    return np.array(starts[:-1])


def read_workbook(path: Path, sheet: str | None) -> Table:
    """The named sheet, or the first visible one that is more than a cover page."""
    try:
        with zipfile.ZipFile(path) as members:
            check_size(path, memory=3 * sum(member.file_size for member in members.infolist()))
        with pd.ExcelFile(path, engine="openpyxl") as book:
            names = [page.title for page in book.book.worksheets if page.sheet_state == "visible"]
            if sheet is not None and sheet not in book.sheet_names:
                raise ValueError(f"it has no sheet {sheet!r}, only {listed(names, 20)}")
            frames, sizes = {}, {}
            for name in names if sheet is None else [sheet]:
                frame = pd.read_excel(book, name, header=None, dtype=object, na_filter=False).fillna("")
                frames[name], sizes[name] = frame, ((frame != "").sum(axis=1) > 1).sum()
                if sizes[name] > _COVER_ROWS:
                    break
    except (MemoryError, PermissionError):
        raise
    except Exception as error:
        # A damaged workbook fails in the zip, XML or style reader, each with its own exceptions.
        raise ValueError(f"Cannot read {path} as an xlsx workbook: {error}.") from error
    frame = frames[chosen := max(sizes, key=sizes.__getitem__)]
    notes = [f"Read sheet {chosen!r}. The workbook has: {listed(names)}."] * (not sheet and len(names) > 1)
    grid, lines = frame.to_numpy(object), np.arange(1, len(frame) + 1)
    cells = named(pa.array(list(map(str, column))) for column in grid.T)
    return Table(path, cells, lines, False, notes=notes, is_typed=float in map(type, grid.flat))


def read_parquet(path: Path) -> Table:
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(path) as file:
            rows, width = file.metadata.num_rows, file.metadata.num_columns
            check_size(path, rows, width, memory=32.0 * rows * width)
            if nested := [column.name for column in file.schema_arrow if pa.types.is_nested(column.type)]:
                raise ValueError(f"{path} has lists or records in {listed(nested)}. Save one value per cell.")
            frame = file.read().to_pandas()
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"Cannot read {path} as Parquet: {error}") from error
    frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    columns = [c if c.dtype.kind in "iuf" else c.astype(str).where(c.notna(), "") for _, c in frame.items()]
    cells = named(map(pa.array, columns), map(str, frame.columns))
    return Table(path, cells, np.arange(1, rows + 1), is_typed=True)
