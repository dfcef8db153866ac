"""Groups that travel with a DataFrame, so that rows of one patient stay together without an argument."""

from typing import Any

import numpy as np
import pandas as pd

_KEY = "qiskit_autoqml.groups"


def attach_groups(frame: pd.DataFrame, groups: np.ndarray) -> None:
    """Record each row's group in ``frame``, whose index counts from 0. Selecting rows keeps the record."""
    # pandas copies, compares and saves attrs in most operations, which is safe and cheap for a string.
    frame.attrs[_KEY] = pd.factorize(groups)[0].astype("<u4").tobytes().hex()


def carried_groups(X: Any) -> np.ndarray | None:
    """The groups of the rows of a table from ``load_table``, or ``None`` if it has none."""
    if not isinstance(X, pd.DataFrame) or _KEY not in X.attrs:
        return None
    groups = np.frombuffer(bytes.fromhex(X.attrs[_KEY]), "<u4").astype(np.int64)
    rows = pd.RangeIndex(len(groups)).get_indexer(X.index.to_flat_index())
    return groups[rows] if (rows >= 0).all() else None
