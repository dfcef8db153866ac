"""Checking targets, which a classifier also takes one-hot, as Qiskit's data generators return them."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import assert_all_finite, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets


def one_hot_classes(y: Any) -> np.ndarray | None:
    """The class that each column of ``y`` stands for: its name or its position. ``None`` for plain labels."""
    shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
    if len(shape) != 2 or shape[1] < 2:
        return None
    return np.array(list(y.columns)) if isinstance(y, pd.DataFrame) else np.arange(shape[1])


def plain_labels(y: Any) -> np.ndarray:
    """One label for each row."""
    if (classes := one_hot_classes(y)) is None:
        return np.ravel(y)
    flags = np.asarray(y.toarray() if sparse.issparse(y) else y)
    is_one_hot = ((flags == 1).sum(axis=1) == 1) & ((flags == 0).sum(axis=1) == len(classes) - 1)
    if not is_one_hot.all():
        row = is_one_hot.argmin()
        raise ValueError(
            f"y has {len(classes)} columns, but row {row} is not one-hot: {flags[row]}. "
            "Give each row one label, or a 1 in one column and 0 in the others."
        )
    return classes[flags.argmax(axis=1)]


def checked_target(y: Any, classify: bool, name: str) -> tuple[np.ndarray, np.ndarray | None]:
    """Class indices and the classes, or regression targets and ``None``."""
    if y is None:
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")
    if classify and one_hot_classes(y) is not None:
        y = plain_labels(y)
    y = column_or_1d(y.to_numpy() if isinstance(y, pd.Series) else y, warn=True)
    if pd.isna(y).any():
        raise ValueError(f"Input y contains NaN: row {np.argmax(pd.isna(y))} has no label. Drop such rows.")
    if not classify:
        return check_array(y, ensure_2d=False, dtype=np.float64, input_name="y"), None
    if y.dtype.kind == "f":
        assert_all_finite(y, input_name="y")
    check_classification_targets(y)
    classes, codes = np.unique(y, return_inverse=True)
    return codes, classes
