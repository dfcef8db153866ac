"""Input checks that every kernel shares."""

from typing import Any

import numpy as np


def check_gamma(gamma: float) -> None:
    """Refuse a rate at which the projected kernel is not one."""
    if not 0 < gamma < np.inf:
        raise ValueError(f"gamma must be a positive number, got {gamma!r}.")


def checked_rows(values: Any, num_parameters: int, name: str = "x_vec") -> np.ndarray:
    """``values`` as a finite float64 matrix with one column for each parameter of the feature map."""
    rows = np.asarray(values)
    if np.iscomplexobj(rows):
        raise ValueError(f"{name} is complex, and gate angles are real. Pass real numbers.")
    rows = rows.astype(np.float64, copy=False)
    if rows.ndim == 1:
        rows = rows[None]
    if rows.ndim != 2 or rows.shape[1] != num_parameters:
        raise ValueError(
            f"{name} has shape {rows.shape}, but the feature map has {num_parameters} parameters, so it "
            f"must have shape (rows, {num_parameters}). For an evolved feature map, pass model.encode(X)."
        )
    if not np.isfinite(rows).all():
        row = np.flatnonzero(~np.isfinite(rows).all(axis=1))[0]
        raise ValueError(f"{name} contains NaN or infinity, first in row {row}. Impute or drop those rows.")
    return rows


def checked_pair(x_vec: Any, y_vec: Any, num_parameters: int) -> tuple[np.ndarray, np.ndarray | None]:
    """Both sides, checked. The second is ``None`` if it equals the first, as when ``QSVC`` trains."""
    X = checked_rows(x_vec, num_parameters)
    Y = None if y_vec is None else checked_rows(y_vec, num_parameters, "y_vec")
    return X, None if Y is None or np.array_equal(X, Y) else Y
