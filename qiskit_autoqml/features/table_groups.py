"""The groups that a DataFrame implies, so that rows of one patient stay together without an argument."""

from typing import Any

import numpy as np
import pandas as pd

from qiskit_autoqml.features.id_names import is_named_id, names_subjects

_GROUPS, _ROWS = "qiskit_autoqml.groups", "qiskit_autoqml.rows"
_HASHED_COLUMNS = 32
_LEAST_SUBJECTS, MANY_VALUES = 5, 20


def attach_groups(frame: pd.DataFrame, groups: np.ndarray | None) -> None:
    """Record each row's group, or that there are none, in ``frame``, whose index counts from 0."""
    # pandas copies, compares and saves attrs in most operations, which is safe and cheap for a string.
    frame.attrs[_GROUPS] = "" if groups is None else pd.factorize(groups)[0].astype("<u4").tobytes().hex()
    if groups is not None:
        frame.attrs[_ROWS] = _hashes(frame).tobytes().hex()


def table_groups(X: Any) -> tuple[np.ndarray | None, list[str]]:
    """The groups that ``load_table`` recorded, or else those of a column of subjects, and a note on that."""
    if not isinstance(X, pd.DataFrame):
        return None, []
    if _GROUPS in X.attrs:
        return _attached(X) if X.attrs[_GROUPS] else None, []
    for place, name in enumerate(X.columns):
        if isinstance(name, str) and names_subjects(name) and not X.iloc[:, place].dropna().is_unique:
            codes, values = pd.factorize(X.iloc[:, place])
            if are_people(name, values):
                note = (
                    f"Rows that share a value of {name!r} stay on one side of every split. If they are "
                    "unrelated, pass groups=range(len(X))."
                )
                return filled_codes(codes), [note]
    return None, []


def are_people(name: str, distinct: Any) -> bool:
    """Whether a column named for people has ids, and not a few school subjects, or yes and no."""
    if len(distinct) < _LEAST_SUBJECTS or (distinct.dtype.kind == "f" and np.any(distinct % 1)):
        return False
    is_numbered = all(any(map(str.isdigit, str(value))) for value in distinct[:MANY_VALUES])
    return len(distinct) > MANY_VALUES or is_numbered or is_named_id(name)


def filled_codes(codes: np.ndarray) -> np.ndarray:
    """``codes`` with one of its own for each row that has none."""
    return np.where(codes < 0, codes.max() + 1 + np.arange(len(codes)), codes)


def _attached(frame: pd.DataFrame) -> np.ndarray | None:
    """Rows are known by their values if the index was reset, and by the index if the values were changed."""
    groups = np.frombuffer(bytes.fromhex(frame.attrs[_GROUPS]), "<u4").astype(np.int64)
    known, hashes = np.frombuffer(bytes.fromhex(frame.attrs[_ROWS]), "<u8"), _hashes(frame)
    rows = pd.RangeIndex(len(groups)).get_indexer(frame.index.to_flat_index())
    if (rows < 0).any() or (known[rows] != hashes).any():
        distinct, first = np.unique(known, return_index=True)
        if ((places := pd.Index(distinct).get_indexer(hashes)) >= 0).all():
            rows = first[places]
    return groups[rows] if (rows >= 0).all() else None


def _hashes(frame: pd.DataFrame) -> np.ndarray:
    return pd.util.hash_pandas_object(frame.iloc[:, :_HASHED_COLUMNS], index=False).to_numpy("<u8")
