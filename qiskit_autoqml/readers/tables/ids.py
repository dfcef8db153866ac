"""Columns that identify a row, or whom it belongs to, instead of describing it.

Files are often sorted or numbered by class, and a model would then learn the number.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from qiskit_autoqml.features.duplicates import merge_groups
from qiskit_autoqml.features.id_names import ends_in_id, is_named_id, is_plain_id, may_be_id, names_people
from qiskit_autoqml.features.table_groups import MANY_VALUES, are_people, filled_codes
from qiskit_autoqml.readers.tables.table import Table, is_positional
from qiskit_autoqml.readers.tables.values import read_categories
from qiskit_autoqml.support.messages import Message, Setting, counted

_MIN_ROWS = 8
_LAST_PART = r"[-_. ][^-_. ]*$"


def identifier_reason(name: str, values: Any, labels: np.ndarray, is_first: bool) -> str | None:
    """Why the column is an id, or ``None``. ``labels`` holds an integer code for each row."""
    is_text = isinstance(values, pd.Categorical)
    if not is_text and (
        values.dtype.kind == "M" or any((np.floor(v) < v).any() for v in (values[:50], values))
    ):
        return None
    texts = values.categories if is_text else None
    absent, values = pd.isna(values), values.codes if is_text else values
    if absent.any():
        values, labels = values[~absent], labels[~absent]
    counts_rows = not is_text and len(values) >= _MIN_ROWS and _counts_rows(values, labels)
    if not (is_text or is_first or is_named_id(name) or may_be_id(name) or names_people(name)):
        return "it counts the rows" if counts_rows else None
    distinct = len(values) if (rises := (np.diff(values) > 0).all()) else len(pd.unique(values))
    share, many = distinct / len(values), distinct > MANY_VALUES
    is_long = is_first and is_positional(name) and np.median(values) >= 10_000
    if is_named_id(name) and (many or share > 0.5 or _within_one_class(values, labels)):
        return "its name marks it as an id"
    is_people = names_people(name) or is_plain_id(name) or (is_text and many and ends_in_id(name))
    if is_people and are_people(name, texts if is_text else pd.unique(values)):
        return "its name marks it as an id"
    if len(values) < _MIN_ROWS:
        return None
    if (may_be_id(name) or is_long) and _are_owners(values, labels):
        return "each of its many values has one label"
    if is_text:
        return "most of its texts differ" if share > (0.5 if many else 0.9) else None
    if counts_rows:
        return "it counts the rows"
    if share >= 0.9 and may_be_id(name):
        return "its name and its distinct whole numbers mark it as an id"
    if is_long and share >= 0.85:
        return "it is an unnamed first column of long, distinct whole numbers"
    if is_first and len(values) >= MANY_VALUES and rises:
        return "it is a first column of whole numbers that rise with every row"
    return None


def _are_owners(values: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the values repeat, far outnumber the classes, and each have one label."""
    least = max(10, 3 * (labels.max() + 1) if labels.max() < MANY_VALUES else 0)
    return least <= len(pd.unique(values)) < 0.85 * len(values) and _within_one_class(values, labels)


def _within_one_class(values: np.ndarray, labels: np.ndarray) -> bool:
    """Whether each value belongs to one label, as the id of a patient with several rows does."""
    return bool(pd.Series(labels).groupby(values).nunique().max() == 1)


def _counts_rows(values: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the numbers run through the file or through each class, in any row order."""

    def is_run(numbers: np.ndarray) -> bool:
        return len(numbers) - 1 <= np.ptp(numbers) < 1.25 * len(numbers) and pd.Index(numbers).is_unique

    classes = np.flatnonzero(np.bincount(labels))
    if is_run(values) or (
        len(values) >= 4 * len(classes) and all(is_run(values.compress(labels == c)) for c in classes)
    ):
        return True
    # Hours and months count up too, but start again much more often.
    steps, restarts = np.diff(values), min(len(classes), len(values) // 4)
    return bool(np.mean(steps == 1) >= 0.8 and np.sum(steps <= 0) < restarts <= MANY_VALUES)


def named_ids(table: Table, names: Iterable[str], labels: np.ndarray) -> dict[str, Any]:
    """The values of those columns among ``names`` that are ids by their name."""
    likely = [name for name in names if is_named_id(name) or may_be_id(name)]
    texts = {name: read_categories(table.cells[name], table.missing) for name in likely}
    return {n: v for n, v in texts.items() if len(v.categories) and identifier_reason(n, v, labels, False)}


def shared_ids(table: Table, ids: dict[str, Any], labels: np.ndarray) -> tuple[np.ndarray | None, list[str]]:
    """Groups that keep the rows of each repeated id together, and the columns that they come from."""
    groups = np.arange(len(labels))
    sources: dict[str, str] = {}
    for name in sorted(ids, key=lambda name: (not names_people(name), not is_named_id(name))):
        if is_start := pd.Index(values := ids[name]).is_unique:
            if not isinstance(values, pd.Categorical):
                continue
            # In an id such as S07_3, the start may name the person.
            values = pd.Series(values).str.replace(_LAST_PART, "", regex=True)
        count = (codes := pd.factorize(values)[0]).max() + 1
        codes = filled_codes(codes)
        if is_start and not _are_owners(codes, labels):
            continue
        merged = merge_groups(groups, codes)
        restates_label = count <= min(MANY_VALUES, labels.max() + 1) and _within_one_class(codes, labels)
        # A filler such as "none", or visit numbers that all patients share, would join most of the rows.
        is_trusted = not sources and (is_named_id(name) or names_people(name))
        largest = np.bincount(merged).max()
        if (
            merged.max() < groups.max()
            and not restates_label
            and (is_trusted or largest <= max(2, len(labels) / 8))
        ):
            groups = merged
            sources[name] = f"the start of {name!r}" if is_start else f"a value of {name!r}"
    if not sources:
        return None, []
    kept = f"Rows that share {' or '.join(sources.values())} stay on one side of every split: "
    kept += f"{counted(groups.max() + 1, 'group')}. If they are unrelated, pass "
    table.notes.append(Message(kept, Setting("groups", False), "."))
    return groups, list(sources)
