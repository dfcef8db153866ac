"""What a column's cells mean: numbers, dates, text, or nothing."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow

MISSING = frozenset(
    {"", "?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "NaT"}
    | {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"}
)
# Among words these may be categories; among numbers and dates they are gaps.
_GAPS = frozenset({"-", "--", "\u2013", "\u2014", ".", "none", "na", "n.a.", "n/a", "nan", "null", "missing"})
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:[{thousands} '\u2019]\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:e[-+]?\d+)?|[-+]?inf(?:inity)?",
        re.IGNORECASE,
    )
    for mark, thousands in (".,", ",.")
}
# Most cells look like this, and with that many decimals the point cannot be marking thousands.
_PLAIN_FRACTION = re.compile(r"-?[0-9]+\.(?:[0-9]{1,2}|[0-9]{4,})")
_CURRENCY = re.compile(r"^([-+]?)[$€£¥] ?| ?[$€£¥]$")
_ACCOUNTING = re.compile(r"^\(([\d.,]+)\)$|^([\d.,]+)-$")
_WITH_UNIT = re.compile(r"([-+]?\d[\d.,]*) ?((?:[^\W\d_]|[°/]){1,8})")
_TIME = r"(?:[ T,]+\d{1,2}:\d\d.*)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_PLAIN_DATE = re.compile(
    rf"(?:\d{{4}}([-/.])\d\d?\1\d\d?|\d\d?[ -]{_MONTH}[ ,-]+\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}}){_TIME}",
    re.IGNORECASE,
)
_SHORT_DATE = re.compile(rf"(\d\d?)([-/.])(\d\d?)\2(?:\d\d){{1,2}}{_TIME}")


def clean(cell: str) -> str:
    """``cell`` in one Unicode form, with single spaces between words and none around."""
    return " ".join(unicodedata.normalize("NFC", cell).split())


def is_gap(cell: str) -> bool:
    """Whether a cleaned cell stands for a missing number."""
    return cell in MISSING or cell.lower() in _GAPS


@lru_cache(maxsize=4096)
def read_number(cell: str, decimal: str) -> float | None:
    """The number in ``cell`` with this decimal mark, or ``None`` if it holds something else."""
    if _PLAIN_FRACTION.fullmatch(cell):
        return float(cell) if decimal == "." else None
    cell = _CURRENCY.sub(r"\1", unicodedata.normalize("NFKC", cell).strip().replace("\u2212", "-"))
    cell = _ACCOUNTING.sub(r"-\1\2", cell)
    digits = cell.removesuffix("%").rstrip()
    if not _NUMBER[decimal].fullmatch(digits):
        return None
    value = float(re.sub("[ '\u2019,]" if decimal == "." else "[ '\u2019.]", "", digits).replace(",", "."))
    return value if digits == cell else value / 100


def is_value(cell: str) -> bool:
    """Whether a cleaned cell is a number or a date, in any spelling."""
    return any(read_number(cell, mark) is not None for mark in ".,") or is_date(cell)


def split_unit(cell: str) -> tuple[str, str] | None:
    """``("39.1", "mm")`` for a cleaned cell such as ``"39.1 mm"``."""
    match = _WITH_UNIT.fullmatch(cell)
    return (match[1], match[2]) if match else None


def is_date(cell: str) -> bool:
    """Whether a cleaned cell is spelt like a date."""
    return bool(_PLAIN_DATE.fullmatch(cell) or _SHORT_DATE.fullmatch(cell))


def decimal_mark(cells: Iterable[str], separator: str | None) -> str | None:
    """The mark that more of ``cells`` need, or ``None`` if numbers like 1,234 leave it open."""
    lead, open_commas = 0, False
    for cell in cells:
        if "," in cell or "." in cell:
            point, comma = (read_number(cell, mark) is not None for mark in ".,")
            lead += point - comma
            open_commas |= point and comma and "," in cell
    if lead or not open_commas:
        return "," if lead < 0 else "."
    # Semicolons are what spreadsheets write when the comma is taken.
    return "," if separator == ";" else None


def read_text(cells: np.ndarray, missing: frozenset[str] = MISSING) -> np.ndarray:
    """Cleaned strings as an object array, with NaN for the missing ones."""
    codes, distinct = pd.factorize(cells)
    if cells.dtype.kind == "f":
        distinct = [str(value).removesuffix(".0") for value in distinct]
    texts = [clean(str(cell)) for cell in distinct]
    # Spreadsheets write TRUE where Python writes True.
    texts = [text.capitalize() if text.lower() in ("true", "false") else text for text in texts]
    return np.array([np.nan if text in missing else text for text in texts] + [np.nan], dtype=object)[codes]


def read_numbers(cells: np.ndarray, decimal: str, missing: frozenset[str]) -> tuple[np.ndarray, np.ndarray]:
    """The cells as floats, and a mask of those that hold something else."""
    if cells.dtype.kind in "iuf":
        return cells.astype(float), np.zeros(len(cells), dtype=bool)
    # Arrow is by far the quickest reader, but knows only the plainest spelling.
    if decimal == "." and missing is MISSING:
        with suppress(ValueError):
            return _floats(cells), np.zeros(len(cells), dtype=bool)
    codes, distinct = pd.factorize(cells)
    texts = [clean(cell) for cell in distinct]
    readings = []
    # One column may follow the other convention, as after pasting from elsewhere.
    for mark in (decimal, "," if decimal == "." else "."):
        readings.append(
            [np.nan if text in missing or is_gap(text) else read_number(text, mark) for text in texts]
        )
        if None not in readings[-1]:
            break
    numbers = min(readings, key=lambda reading: reading.count(None))
    return np.array(numbers, dtype=float)[codes], np.array([number is None for number in numbers])[codes]


def _floats(cells: np.ndarray) -> np.ndarray:
    return pyarrow.array(cells, mask=cells == "").cast("float64").to_numpy(False, writable=True)


def date_order(texts: Iterable[str]) -> str | None:
    """``"dmy"`` or ``"mdy"`` if the dates show it, ``""`` if it does not matter, else ``None``."""
    parts = [(int(m[1]), m[2], int(m[3])) for text in texts if (m := _SHORT_DATE.fullmatch(text))]
    day_first = any(first > 12 for first, _, _ in parts)
    month_first = any(second > 12 for _, _, second in parts)
    if day_first or month_first:
        return None if day_first and month_first else "dmy" if day_first else "mdy"
    if all(first == second for first, _, second in parts):
        return ""
    return "dmy" if all(mark == "." for _, mark, _ in parts) else None


def read_dates(texts: np.ndarray, day_first: bool) -> tuple[np.ndarray, np.ndarray]:
    """Cleaned cells as datetimes (UTC, if they name a zone), and a mask of those that are no date."""
    codes, distinct = pd.factorize(texts)
    dates = np.full(len(distinct) + 1, np.datetime64("NaT"), dtype="datetime64[us]")
    # Given dayfirst, pandas would swap month and day in year-first dates too.
    for pattern, swap in ((_PLAIN_DATE, False), (_SHORT_DATE, day_first)):
        chosen = np.flatnonzero([bool(pattern.fullmatch(text)) for text in distinct])
        parsed = pd.to_datetime(distinct[chosen], format="mixed", dayfirst=swap, utc=True, errors="coerce")
        dates[chosen] = parsed.tz_localize(None).to_numpy()
    gaps = np.array([is_gap(text) for text in distinct] + [True])
    return dates[codes], (np.isnat(dates) & ~gaps)[codes]
