"""Columns that identify a row instead of describing it.

Files are often sorted or numbered by class, and a model would then learn the number.
"""

import re

import numpy as np
import pandas as pd

from qiskit_autoqml.readers.tables.layout import is_positional

_ID_WORDS = {"id", "uuid", "guid", "identifier", "mrn", "rowid", "patientid", "unnamed"}
# These also end the names of measurements, so the values must agree.
_WEAK_ID_WORDS = {"no", "nr", "num", "number", "code", "key", "idx", "barcode", "accession", "serial"}
_ROW_WORDS = {"index", "row", "sample", "case", "patient", "subject", "participant", "record", "#"}
_MIN_ROWS = 8
_MANY_VALUES = 20


def identifier_reason(name: str, values: np.ndarray, labels: np.ndarray, is_first: bool) -> str | None:
    """Why the column is an id, or ``None``. ``labels`` holds an integer code for each row."""
    present = ~pd.isna(values)
    values, labels = values[present], labels[present]
    if values.dtype.kind == "M" or not len(values):
        return None
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|#", name)] or [""]
    named_id = words[0] in _ID_WORDS or words[-1] in _ID_WORDS
    if values.dtype.kind == "f" and (values != np.round(values)).any():
        return None
    distinct = len(pd.unique(values))
    share = distinct / len(values)
    if named_id and (distinct > _MANY_VALUES or share > 0.5 or _within_one_class(values, labels)):
        return "its name marks it as an id"
    if len(values) < _MIN_ROWS:
        return None
    if values.dtype.kind == "O":
        return "most of its texts differ" if share > (0.5 if distinct > _MANY_VALUES else 0.9) else None
    if _counts_rows(values, labels):
        return "it counts the rows"
    if share >= 0.9 and (words[-1] in _WEAK_ID_WORDS or set(words) <= _ROW_WORDS):
        return "its name and its distinct whole numbers mark it as an id"
    if is_first and is_positional(name) and share >= 0.85 and np.median(values) >= 10_000:
        return "it is an unnamed first column of long, distinct whole numbers"
    if is_first and len(values) >= _MANY_VALUES and (np.diff(values) > 0).all():
        return "it is a first column of whole numbers that rise with every row"
    return None


def _within_one_class(values: np.ndarray, labels: np.ndarray) -> bool:
    """Whether each value belongs to one label, as the id of a patient with several rows does."""
    return bool(pd.Series(labels).groupby(values).nunique().max() == 1)


def _counts_rows(values: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the numbers run through the file or through each class, in any row order."""

    def is_run(numbers: np.ndarray) -> bool:
        return len(np.unique(numbers)) == len(numbers) and np.ptp(numbers) < 1.25 * len(numbers)

    classes = np.unique(labels)
    if is_run(values):
        return True
    if len(values) >= 4 * len(classes) and all(is_run(values[labels == label]) for label in classes):
        return True
    # Hours and months count up too, but start again much more often.
    steps = np.diff(values)
    restarts = min(len(classes), len(values) // 4)
    return bool(np.mean(steps == 1) >= 0.8 and np.sum(steps <= 0) < restarts <= _MANY_VALUES)
