"""Cells as numbers, dates or text. Each function takes a whole Arrow array."""

import unicodedata
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

MISSING = frozenset(
    {"", "?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "<null>", "NaT"}
    | {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"}
)
# Among words these may be categories; among numbers and dates they are gaps.
_GAPS = pa.array([*map(str.lower, MISSING), "-", "--", "\u2013", "\u2014", ".", "none", "n.a.", "missing"])
_RESPELLINGS = {
    "\u2212": "-",
    r"^([-+]?)[$€£¥] ?| ?[$€£¥]$": r"\1",
    r"^\(([\d.,]+)\)$|^([\d.,]+)-$": r"-\1\2",
}
_NUMBER = r"[-+]?((([1-9]\d?\d?([T '\x{2019}]\d\d\d)+|\d+)([D]\d*)?|[D]\d+)(e[-+]?\d+)? ?%?|inf(inity)?)"
# By decimal mark (D above): the thousands mark (T), and the pattern of a number.
THOUSANDS = {".": ",", ",": "."}
NUMBER = {mark: _NUMBER.replace("D", mark).replace("T", other) for mark, other in THOUSANDS.items()}
_TIME = r"(?:[ T,]+\d\d?:\d\d.*)?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLEAR_DATE = (
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[ -]{_MONTH}[ ,-]+\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}}){_TIME}"
)
SHORT_DATE = rf"(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)[-/.](?:\d\d){{1,2}}{_TIME}"
DATE = f"{_CLEAR_DATE}|{SHORT_DATE}"


def matches(texts: Any, pattern: str) -> np.ndarray:
    return np.array(pc.match_substring_regex(texts, f"(?i)^(?:{pattern})$").fill_null(False))


def is_gap(texts: Any) -> np.ndarray:
    return np.array(pc.is_in(pc.utf8_trim_whitespace(pc.utf8_lower(texts.fill_null(""))), _GAPS))


def clean(cell: str) -> str:
    """``cell`` in one Unicode form, with single spaces between words and none around."""
    return " ".join(unicodedata.normalize("NFC", cell).split())


def trimmed(cells: Any, missing: frozenset[str]) -> Any:
    """The cells as strings without spaces around them, and null for the missing ones."""
    texts = pc.ascii_trim_whitespace(cells.cast("string"))
    is_missing = pc.is_in(texts, pa.array(list(missing)))
    return pc.if_else(is_missing, None, texts) if pc.any(is_missing).as_py() else texts


def read_categories(cells: Any, missing: frozenset[str] = MISSING) -> pd.Categorical:
    encoded = pa.chunked_array(cells.cast("string").fill_null("").dictionary_encode()).combine_chunks()
    texts = map(clean, encoded.dictionary.to_pylist())
    # Spreadsheets write TRUE where Python writes True.
    tidy = [None if t in missing else t.capitalize() if t.lower() in ("true", "false") else t for t in texts]
    codes, categories = pd.factorize(np.array(tidy, dtype=object))
    return pd.Categorical.from_codes(codes[encoded.indices.to_numpy()], categories)


def read_text(cells: Any, missing: frozenset[str] = MISSING) -> np.ndarray:
    """Cleaned strings as an object array, with NaN for the missing ones."""
    return np.asarray(read_categories(cells, missing), dtype=object)


def plain_numbers(cells: Any, decimal: str | None) -> np.ndarray | None:
    """The cells as floats, if all are spelt so plainly that a cast reads them."""
    if decimal == ",":
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "!"), ",", ".")
    with suppress(pa.ArrowInvalid):
        # A cast is slow to fail, so a few cells go first.
        cells[:200].cast("float64", safe=False)
        return np.array(cells.cast("float64", safe=False))
    return None


def read_numbers(texts: Any, decimal: str) -> np.ndarray:
    """Trimmed cells in any spelling of a number with this decimal mark, and NaN for all others."""
    texts = pc.if_else(matches(texts := respelt(texts), NUMBER[decimal]), texts, None)
    digits = pc.replace_substring_regex(texts, f"[{THOUSANDS[decimal]} '\u2019%]", "")
    numbers = np.array(pc.replace_substring(digits, ",", ".").cast("float64"))
    return numbers / np.where(matches(texts, ".*%"), 100, 1)


def is_number(texts: Any) -> np.ndarray:
    return matches(respelt(texts), "|".join(NUMBER.values()))


def respelt(texts: Any) -> Any:
    """The cells with plain digits and minus signs, and without currency signs."""
    texts = pc.utf8_trim_whitespace(pc.utf8_normalize(texts, "NFKC"))
    for pattern, replacement in _RESPELLINGS.items():
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts


def read_dates(texts: Any, day_first: bool) -> np.ndarray:
    """Trimmed cells as datetimes (UTC, if they name a zone), and NaT for all others."""
    with suppress(pa.ArrowInvalid):
        return np.array(texts.cast("timestamp[us]"))
    dates = np.full(len(texts), np.datetime64("NaT", "us"))
    # Given dayfirst, pandas would swap month and day in year-first dates too.
    for pattern, swap in ((_CLEAR_DATE, False), (SHORT_DATE, day_first)):
        codes, distinct = pd.factorize(np.array(texts.filter(rows := matches(texts, pattern))))
        parsed = pd.to_datetime(distinct, format="mixed", dayfirst=swap, utc=True, errors="coerce")
        dates[rows] = parsed.tz_localize(None).to_numpy()[codes]
    return dates
