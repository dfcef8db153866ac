"""Tests of which columns go with the target, allowing for how many were tried."""

import numpy as np
from scipy import stats

# The chance that a family of tests passes any column of pure noise.
_FALSE_ALARM = 0.02
_WAVES = (2, 3, 4)


def standardised(X: np.ndarray) -> np.ndarray:
    """Columns with mean 0 and variance 1, or all zeros if constant."""
    centred = X - X.mean(axis=0)
    return centred / np.where(np.ptp(X, axis=0) > 0, centred.std(axis=0), np.inf)


def target_columns(y: np.ndarray) -> np.ndarray:
    """A regression target as one column, or class indices as a flag for each class (one for two classes)."""
    if y.dtype.kind == "f":
        return y[:, None]
    classes = np.unique(y)
    return (y[:, None] == classes[int(len(classes) == 2) :]).astype(float)


def shapes(Z: np.ndarray) -> list[np.ndarray]:
    """Standardised columns, their squares, and waves along their ranks, which detect bands of values."""
    ranks = ((stats.rankdata(Z, axis=0) - 0.5) * (np.pi / len(Z))).astype(Z.dtype)
    return [Z, standardised(Z * Z), *(standardised(np.cos(wave * ranks)) for wave in _WAVES)]


def evidence(Z: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each standardised column's greatest score statistic against a centred target, chi-squared on noise."""
    squares = np.square(targets)
    # The larger of the pooled and the robust variance, so that rare flags and rare classes pass no sooner.
    variances = np.maximum(np.square(Z).T @ squares, squares.sum(axis=0))
    return (np.square(Z.T @ targets) / np.maximum(variances, 1e-12)).max(axis=1)


def pair_evidence(Z: np.ndarray, target: np.ndarray) -> np.ndarray:
    """:func:`evidence` for the product of each pair of columns, which is how XOR shows."""
    weighted = Z * target[:, None]
    variances = np.maximum(np.square(weighted).T @ np.square(Z), max(target @ target, 1e-12))
    return np.triu(np.square(weighted.T @ Z) / variances, 1)


def threshold(tests: int) -> float:
    """The evidence that the best of several ``tests`` seldom reaches on noise (Bonferroni's bound)."""
    return float(stats.chi2.isf(_FALSE_ALARM / max(1, tests), 1))
