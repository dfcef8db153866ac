"""A table's column as typed values, or an error that names the line at fault."""

import unicodedata
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from qiskit_autoqml.readers.tables import values
from qiskit_autoqml.readers.tables.table import Table
from qiskit_autoqml.support.messages import Message, Setting, counted, listed

# The kinds of a column whose decimal mark is not its file's.
_OWN_MARKS = {"number_point": ".", "number_comma": ","}
FEATURE_KINDS = ("number", *_OWN_MARKS, "text", "date", "date_dmy", "date_mdy")
# With this share of numbers or dates, the other cells are mistakes and not categories.
_MOSTLY = 0.9
_FEW_VALUES = 10
_POINTS = Message(
    "Points are read as decimal marks. If they mark thousands, pass ", Setting("decimal", ","), "."
)
_WITH_UNIT = r"^[-+]?\d[\d.,]* ?(?P<unit>[\pL°/]{1,8})$"


def shown_decimal(table: Table) -> str | None:
    """The decimal mark that more of the file's numbers need, or ``None`` if they leave it open."""
    rows = np.arange(0, len(table.lines), max(1, len(table.lines) * len(table.cells) // 2000))
    sample = [cell for cells in list(table.cells.values())[:500] for cell in cells.take(rows).to_pylist()]
    texts = values.respelt(pa.array(map(str, sample)))
    points, commas = (values.matches(texts, values.NUMBER[mark]).sum() for mark in ".,")
    return None if points == commas else "." if points > commas else ","


def read_column(table: Table, name: str, kind: str | None = None) -> tuple[Any, str]:
    """A column's floats, datetimes or ``Categorical``, and its kind, which is worked out unless given."""
    cells = table.cells[name]
    if kind == "text":
        return values.read_categories(cells, table.missing), kind
    own_mark, kind = _OWN_MARKS.get(kind or ""), "number" if kind in _OWN_MARKS else kind
    mark = "." if table.is_typed else own_mark or table.decimal
    texts = cells
    if (numbers := values.plain_numbers(cells, mark)) is None:
        numbers = values.plain_numbers(texts := values.trimmed(cells, table.missing), mark)
    if numbers is not None and kind in (None, "number"):
        return _finite(table, name, numbers), "number"

    present = texts.cast("string").drop_null()
    probe = present[:: max(1, len(present) // 200)]
    probe = probe.filter(~values.is_gap(probe))
    if kind != "number" and (kind or values.matches(probe, values.DATE).sum() >= _MOSTLY * len(probe) > 0):
        return _dates(table, name, texts.cast("string"), kind)
    units = set(pc.struct_field(pc.extract_regex(probe, _WITH_UNIT), 0).to_pylist())
    # A few doses or sizes are left as categories.
    if len(units) == 1 and (unit := units.pop()) and (kind or len(probe.unique()) > _FEW_VALUES):
        table.notes.append(f"Read column {name!r} as numbers, without the unit {unit!r}.")
        texts = pc.replace_substring_regex(texts, f" ?{unit}$", "")
    elif kind is None and 2 * values.is_number(probe).sum() < len(probe):
        return read_column(table, name, "text")
    return _numbers(table, name, texts, own_mark, must_be=kind == "number")


def _numbers(table: Table, name: str, texts: Any, own_mark: str | None, must_be: bool) -> tuple[Any, str]:
    # Semicolons are what spreadsheets write when the comma is taken.
    has_commas = values.matches(texts, ".*,.*").any()
    mark = own_mark or table.decimal or ("," if table.separator == ";" and has_commas else ".")
    gaps, numbers, kind = values.is_gap(texts), values.read_numbers(texts, mark), "number"
    if (strays := np.isnan(numbers) & ~gaps).any():
        # One column may follow the other convention, as after pasting from elsewhere.
        other = values.read_numbers(texts, values.THOUSANDS[mark])
        if np.isnan(other).sum() < np.isnan(numbers).sum():
            numbers, strays = other, np.isnan(other) & ~gaps
            kind = "number_point" if mark == "," else "number_comma"
            if not strays.any():
                table.notes.append(f"Column {name!r} does not have the decimal mark {mark!r}, but the other.")
    elif (
        not (own_mark or table.decimal)
        and table.separator != ";"
        and values.matches(texts, r"[^.,]*,[^.,]*").any()
    ):
        example = texts.filter(values.matches(texts, ".*,.*"))[0]
        problem = (
            f"{table.path}, column {name!r}: the comma in '{example}' may mark decimals or thousands. Pass "
        )
        raise ValueError(Message(problem, Setting("decimal", ","), " or ", Setting("decimal", "."), "."))
    if not strays.any():
        return _finite(table, name, numbers), kind
    found = numbers[~np.isnan(numbers)]
    mostly = len(found) >= _MOSTLY * (len(found) + strays.sum())
    # Levels such as 0, 1, 2 and 3+ are text; one odd cell, or a few among measurements, is a slip.
    if must_be or (mostly and (strays.sum() == 1 or len(pd.unique(found)) > _FEW_VALUES)):
        raise _stray_error(table, name, strays, "numbers", must_be)
    if mostly:
        table.notes.append(f"Column {name!r} is read as text, because of line {table.lines[strays][0]}.")
    return read_column(table, name, "text")


def _finite(table: Table, name: str, numbers: np.ndarray) -> np.ndarray:
    """``numbers`` with NaN for infinity and for the user's missing values, and notes on what is in doubt."""
    is_in_doubt = table.decimal is None and table.separator != "," and _POINTS not in table.notes
    if is_in_doubt and values.matches(table.cells[name][:200], r"-?\d+\.\d{3}").any():
        table.notes.append(_POINTS)
    if (infinite := np.isinf(numbers)).any():
        table.notes.append(f"Read {counted(int(infinite.sum()), 'infinite value')} in {name!r} as missing.")
    if extra := table.missing - values.MISSING - {""}:
        infinite |= np.isin(numbers, values.read_numbers(pa.array(extra), table.decimal or "."))
    return np.where(infinite, np.nan, numbers) if infinite.any() else numbers


def _dates(table: Table, name: str, texts: Any, kind: str | None) -> tuple[np.ndarray, str]:
    parts = pc.extract_regex(texts.unique(), f"^{values.SHORT_DATE}$").drop_null()
    first, second = (np.array(parts.field(part).cast("int64")) for part in ("first", "second"))
    order = (kind or "")[5:] if table.day_first is None else "dmy" if table.day_first else "mdy"
    if (first > 12).any() != (second > 12).any():
        order = "dmy" if (first > 12).any() else "mdy"
    elif not order and (first != second).any():
        if (first > 12).any() or not values.matches(parts.field("mark"), r"\.").all():
            problem = f"{table.path}, column {name!r}: dates such as '{texts.drop_null()[0]}' do not show "
            problem += "whether the day or the month comes first. Pass "
            raise ValueError(
                Message(problem, Setting("day_first", True), " or ", Setting("day_first", False), ".")
            )
        order = "dmy"
    dates = values.read_dates(texts, order == "dmy")
    if np.isnat(dates).any() and (strays := np.isnat(dates) & ~values.is_gap(texts)).any():
        raise _stray_error(table, name, strays, "dates", kind is not None)
    return dates, f"date_{order}" if order and len(parts) else "date"


def _stray_error(table: Table, name: str, strays: np.ndarray, what: str, must_be: bool) -> ValueError:
    places = zip(table.cells[name].filter(strays).to_pylist(), table.lines[strays], strict=True)
    found = listed(f"{cell!r} on line {line}" for cell, line in places)
    problem = f"{table.path}, column {name!r} should hold {what}, but has {found}. "
    remedy = "Correct or empty those cells, or list the words that mean no value in ", Setting("missing")
    others = () if must_be else (", or name the column in ", Setting("text"), " or ", Setting("drop"))
    return ValueError(Message(problem, *remedy, *others, "."))


def read_labels(table: Table, name: str, as_text: bool = False) -> np.ndarray:
    """The labels in a column. The rows that have none are taken out of ``table``."""
    distinct = values.trimmed(table.cells[name].unique(), table.missing).drop_null()
    # A few labels of which one is a word are all words, and 007 is a name.
    if len(distinct) <= 2 * _FEW_VALUES:
        as_text |= not (values.is_number(distinct) | values.is_gap(distinct)).all()
    else:
        as_text |= table.declared.get(name) == "text"
    has_leading_zeros = values.matches(distinct, r"0\d+").any()
    labels, kind = read_column(table, name, "text" if as_text or has_leading_zeros else None)
    labels = read_column(table, name, "text")[0] if kind.startswith("date") else labels
    if (absent := pd.isna(labels)).all():
        problem = f"{table.path}, column {name!r} holds no labels. Name another in "
        raise ValueError(Message(problem, Setting("target"), "."))
    if absent.any():
        rows = counted(int(absent.sum()), "row")
        table.notes.append(f"Left out {rows} with no value in {name!r}: line {listed(table.lines[absent])}.")
        table.keep_rows(~absent)
        labels = labels[~absent]
    if not kind.startswith("number"):
        note_spellings(table, name, labels)
        return np.array(labels.categories, dtype=str).take(labels.codes)
    return labels.astype(np.int64) if not (labels % 1).any() and abs(labels).max() < 2**53 else labels


def note_spellings(table: Table, name: str, texts: pd.Categorical) -> None:
    """Point out categories that may be one category typed in two ways."""
    spellings: dict[str, list[str]] = {}
    for text in texts.categories.tolist():
        spellings.setdefault(unicodedata.normalize("NFKC", text).casefold().rstrip("."), []).append(text)
    if pairs := [" and ".join(map(repr, forms)) for forms in spellings.values() if len(forms) > 1]:
        table.notes.append(f"In column {name!r}, these count as different values: {listed(pairs, 3, '; ')}.")


def read_groups(table: Table, name: str) -> np.ndarray:
    """Each row's group, as text."""
    groups = values.read_text(table.cells[name], table.missing)
    if (absent := pd.isna(groups)).any():
        lines = listed(table.lines[absent])
        raise ValueError(f"{table.path}, column {name!r} gives no group on line {lines}. Give every row one.")
    return groups.astype(str)
