"""A table's column as typed values, or an error that names the line at fault."""

import re
import unicodedata

import numpy as np
import pandas as pd

from qiskit_autoqml.readers.notes import counted, listed
from qiskit_autoqml.readers.tables.layout import Table
from qiskit_autoqml.readers.tables.values import (
    date_order,
    is_date,
    is_gap,
    is_value,
    read_dates,
    read_number,
    read_numbers,
    read_text,
    split_unit,
)

FEATURE_KINDS = ("number", "text", "date", "date_dmy", "date_mdy")
# With this share of numbers or dates, the other cells are mistakes and not categories.
_MOSTLY = 0.9
_FEW_VALUES = 10
_PROBED_CELLS = 200
_GROUPED = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def read_column(table: Table, name: str, kind: str | None = None) -> tuple[np.ndarray, str]:
    """A column's values and its kind, which is worked out unless given."""
    cells = table.cells[name]
    spread = cells[:: max(1, len(cells) // _PROBED_CELLS)] if cells.dtype == object else cells[:0]
    probe = [cell for cell in read_text(spread, table.missing) if isinstance(cell, str) and not is_gap(cell)]
    if unit := _shared_unit(probe, kind):
        table.notes.append(f"Read column {name!r} as numbers, without the unit {unit!r}.")
        cells = np.array([cell.strip().removesuffix(unit) for cell in cells], dtype=object)
    elif kind is None and probe:
        if sum(map(is_date, probe)) >= _MOSTLY * len(probe):
            return _dates(table, name, None)
        if 2 * sum(map(is_value, probe)) < len(probe):
            kind = "text"
    if kind is not None and kind.startswith("date"):
        return _dates(table, name, kind)
    if kind == "text":
        return read_text(cells, table.missing), "text"

    numbers, strays = read_numbers(cells, table.decimal or ".", table.missing)
    if strays.any():
        found = numbers[~np.isnan(numbers)]
        mostly = len(found) >= _MOSTLY * (len(found) + strays.sum())
        # Levels such as 0, 1, 2 and 3+ are text; one odd cell, or a few among measurements, is a slip.
        if kind == "number" or (mostly and (strays.sum() == 1 or len(np.unique(found)) > _FEW_VALUES)):
            raise _stray_error(table, name, strays, "numbers")
        if mostly:
            table.notes.append(f"Column {name!r} is read as text, because of {cells[strays][0]!r}.")
        return read_text(cells, table.missing), "text"
    if table.decimal is None and (
        unclear := [c for c in probe if "," in c and read_number(c, ".") is not None]
    ):
        raise ValueError(
            f"{table.path}, column {name!r}: the comma in {unclear[0]!r} may mark decimals or thousands. "
            "Pass decimal=',' or decimal='.'."
        )
    dotted = {cell for cell in probe if "." in cell}
    if (
        table.separator != ","
        and table.decimal != ","
        and len(dotted) > 3
        and all(map(_GROUPED.fullmatch, dotted))
    ):
        table.notes.append(
            f"In column {name!r}, the point in {min(dotted)} is read as a decimal mark. "
            "If it marks thousands, pass decimal=','."
        )
    if (infinite := np.isinf(numbers)).any():
        numbers[infinite] = np.nan
        table.notes.append(f"Read {counted(int(infinite.sum()), 'infinite value')} in {name!r} as missing.")
    return numbers, "number"


def _shared_unit(probe: list[str], kind: str | None) -> str | None:
    """The unit after every number of a measurement. A few doses or sizes are left as categories."""
    if kind == "number" or (kind is None and len(set(probe)) > _FEW_VALUES):
        units = {parts and parts[1] for parts in map(split_unit, probe)}
        return units.pop() if len(units) == 1 else None
    return None


def _dates(table: Table, name: str, kind: str | None) -> tuple[np.ndarray, str]:
    texts = read_text(table.cells[name], table.missing)
    distinct = pd.unique(texts[~pd.isna(texts)])
    order = date_order(distinct)
    if order is None:
        order = (kind or "")[5:] if table.day_first is None else "dmy" if table.day_first else "mdy"
        if not order:
            raise ValueError(
                f"{table.path}, column {name!r}: dates such as {distinct[0]!r} do not show whether the day "
                "or the month comes first. Pass day_first=True or False, or write them as 2024-01-31."
            )
    dates, strays = read_dates(texts, order == "dmy")
    if strays.any():
        raise _stray_error(table, name, strays, "dates")
    return dates, f"date_{order}" if order else "date"


def _stray_error(table: Table, name: str, strays: np.ndarray, what: str) -> ValueError:
    places = zip(table.cells[name][strays], table.lines[strays], strict=True)
    return ValueError(
        f"{table.path}, column {name!r} should hold {what}, but has "
        f"{listed(f'{str(cell)!r} on line {line}' for cell, line in places)}. Correct or empty those cells, "
        "list the words that mean no value in missing=, or name the column in text= or drop=."
    )


def read_labels(table: Table, name: str, as_text: bool = False) -> np.ndarray:
    """The labels in a column. The rows that have none are taken out of ``table``."""
    texts = read_text(table.cells[name], table.missing)
    distinct = pd.unique(texts[~pd.isna(texts)])
    # A few labels of which one is a word are all words, and 007 is a name.
    few_words = len(distinct) <= 2 * _FEW_VALUES and not all(
        is_value(text) or is_gap(text) for text in distinct
    )
    labels = texts
    if not (as_text or few_words or any(re.fullmatch(r"0\d+", text) for text in distinct)):
        values, kind = read_column(table, name)
        labels = values if kind == "number" else texts
    absent = pd.isna(labels)
    if absent.all():
        raise ValueError(f"{table.path}, column {name!r} holds no labels. Name the target column.")
    if absent.any():
        table.notes.append(
            f"Left out {counted(int(absent.sum()), 'row')} with no value in {name!r}: "
            f"line {listed(table.lines[absent])}."
        )
        table.keep_rows(~absent)
        labels = labels[~absent]
    if labels.dtype == object:
        note_spellings(table, name, labels)
        return labels.astype(str)
    return (
        labels.astype(np.int64)
        if (labels == np.round(labels)).all() and abs(labels).max() < 2**53
        else labels
    )


def note_spellings(table: Table, name: str, texts: np.ndarray) -> None:
    """Point out categories that may be one category typed in two ways."""
    spellings: dict[str, list[str]] = {}
    for text in pd.unique(texts[~pd.isna(texts)]):
        spellings.setdefault(unicodedata.normalize("NFKC", text).casefold().rstrip("."), []).append(
            repr(text)
        )
    if pairs := [" and ".join(forms) for forms in spellings.values() if len(forms) > 1]:
        table.notes.append(f"In column {name!r}, these count as different values: {listed(pairs, 3, '; ')}.")


def read_groups(table: Table, name: str) -> np.ndarray:
    """Each row's group, as text."""
    groups = read_text(table.cells[name], table.missing)
    if (absent := pd.isna(groups)).any():
        raise ValueError(
            f"{table.path}, column {name!r} gives no group on line {listed(table.lines[absent])}. "
            "Give every row one."
        )
    return groups.astype(str)
