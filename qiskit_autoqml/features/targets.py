"""Winsorising regression targets that are outliers which the columns do not explain."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from qiskit_autoqml.features.outliers import outlier_knots
from qiskit_autoqml.features.tables import TableEncoder
from qiskit_autoqml.support.messages import counted

# Far targets in more rows than this are a part of the distribution.
_MOST_SHARE = 0.1
# Unless they are all one of these codes for "missing", and in under half of the rows.
_CODES = 10.0 ** np.arange(2, 11) - 1
# A heavy tail seldom has a value this many times as far from the median as the next one.
_JUMP = 8.0
_FOREST_ROWS = 2000


def winsorised_targets(X: Any, y: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """``y`` with far values that ``X`` does not explain moved to the others' range, and a note.

    Squared error would otherwise be all about those rows. A heavy tail or a rare regime that ``X``
    predicts is left as it is.
    """
    if not (knots := outlier_knots(y[:, None])):
        return y, []
    winsorised, median = y, np.median(np.unique(y))
    expected = _expected_ranks(X, y, (y < knots[0][0, 1]) | (y > knots[0][0, 2]))
    for side, edge in ((-1, knots[0][0, 1]), (1, knots[0][0, 2])):
        reach, ranks = side * (y - median), expected if side > 0 else 1 - expected
        tail = np.unique(reach[reach >= side * (edge - median)])
        jumps = tail[:-1][tail[1:] > _JUMP * tail[:-1]]
        for limit in [*tail[: len(tail) > 1], *jumps]:
            far = reach > limit
            # By chance, the mean of these ranks is 0.5 with a standard error of 0.29 / sqrt(rows).
            is_explained = ranks[far].mean() > np.clip(0.5 + 0.7 / np.sqrt(far.sum()), 0.75, 0.9)
            most = 0.5 if np.isin(np.abs(y[far]), _CODES).all() else _MOST_SHARE
            if far.mean() <= most and (not is_explained or (limit in jumps and far.sum() < 3)):
                winsorised = np.where(far, median + side * limit, winsorised)
                break
    if not (moved := winsorised != y).any():
        return y, []
    worst = y[np.abs(y - winsorised).argmax()]
    return winsorised, [
        f"The target is far out in {counted(moved.sum(), 'row')} (as far as {worst:g}), and "
        "the columns do not explain that. Training took the nearest ordinary value instead."
    ]


def _expected_ranks(X: Any, y: np.ndarray, far: np.ndarray) -> np.ndarray:
    """Where, from 0 to 1, a forest that has not seen a row puts its target among the others."""
    from sklearn.ensemble import ExtraTreesRegressor

    rows = np.flatnonzero(far | (np.arange(len(y)) % -(-len(y) // _FOREST_ROWS) == 0))
    X = (
        TableEncoder.fit(X).ordinal(X.iloc[rows])
        if isinstance(X, pd.DataFrame)
        else X[rows].reshape(len(rows), -1)
    )
    share = min(1.0, 100 / X.shape[1])
    forest = ExtraTreesRegressor(60, max_features=share, bootstrap=True, oob_score=True, random_state=0)
    # Trees work in single precision, which ranks fit into whatever the values.
    forest.fit(stats.rankdata(X, axis=0), stats.rankdata(y)[rows])
    expected, ordinary = np.full(len(y), 0.5), np.sort(forest.oob_prediction_[~far[rows]])
    expected[rows] = np.searchsorted(ordinary, forest.oob_prediction_) / len(ordinary)
    return expected
