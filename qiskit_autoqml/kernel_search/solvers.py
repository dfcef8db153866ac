"""Solving for the final SVM exactly, on the whole Gram matrix."""

from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from sklearn.svm import SVC, SVR

from qiskit_autoqml.engine.batch import gram_room
from qiskit_autoqml.engine.smo import Splits, solve_folds
from qiskit_autoqml.kernel_search.data import target_units
from qiskit_autoqml.kernels.exact import ExactKernel
from qiskit_autoqml.model.svm import SVM
from qiskit_autoqml.support.threads import row_blocks

# The most rows whose whole Gram matrix is formed: under half a GiB, in single precision.
MAX_EXACT_ROWS = 11_000
# Beyond this many rows libsvm takes seconds to minutes, and so does a tighter tolerance than the search's.
_FEW_ROWS = 2000
# The default loss is the square of a margin's violation, over 4, up to this violation, and linear beyond.
HUBER = 2.0


def solve_exactly(
    kernel: Any,
    X: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    C: float,
    epsilon: float | None,
    huber: float,
) -> SVM:
    """The SVM on all rows. ``epsilon`` is ``None`` for classification, and ``huber`` is as in ``Splits``."""
    is_small = len(X) <= _FEW_ROWS
    if is_small and not huber:
        return _libsvm(kernel, X, y, weights, C, epsilon)
    order = np.argsort(y, kind="stable") if epsilon is None else np.arange(len(y))
    K, X, y, weights = _gram(kernel, X, order), X[order], y[order], weights[order]
    mean, spread = (0.0, 1.0) if epsilon is None else target_units(y, weights)
    starts = np.searchsorted(y, range(y.max() + 2)) if epsilon is None else np.array([0, len(y)])
    K[range(len(y)), range(len(y))] += huber * spread / (C * weights)
    none_held, tube = np.full((1, len(y)), -1, np.int32), (epsilon or 0.0) / spread
    splits = Splits((y - mean) / spread, weights, starts, none_held, tube, huber, 1e-3 if is_small else 1e-2)
    coefficients, biases = solve_folds(
        K, C / spread, splits, np.empty((0, 0, 0), np.float32), np.empty((0, 0, 0))
    )
    # For two classes, scikit-learn's signs are the opposite of libsvm's.
    scale, support = -1.0 if len(starts) == 3 else spread, np.flatnonzero(coefficients.any(axis=0))
    support = support if len(support) else np.zeros(1, int)
    counts = np.diff(np.searchsorted(support, starts)) if epsilon is None else np.full(2, len(support))
    dual_coef = np.ascontiguousarray(scale * coefficients[:, support])
    return SVM(X[support], counts, dual_coef, scale * biases + mean, C, epsilon)


def _gram(kernel: Any, X: np.ndarray, order: np.ndarray) -> np.ndarray:
    """The Gram matrix of ``X[order]``, as the compiled solver takes it."""
    K = gram_room(len(X))[: len(X)]
    if len(X) <= _FEW_ROWS or not isinstance(kernel, ExactKernel):
        # A device was quoted for this one call.
        K[:, : len(X)] = kernel.evaluate(X)[np.ix_(order, order)]
        return K
    X = X[order]
    for rows, columns in combinations_with_replacement(row_blocks(len(X), 1000), 2):
        K[rows, columns] = kernel.evaluate(X[rows], None if rows == columns else X[columns])
        K[columns, rows] = K[rows, columns].T
    return K


def _libsvm(
    kernel: Any, X: np.ndarray, y: np.ndarray, weights: np.ndarray, C: float, epsilon: float | None
) -> SVM:
    options = {"kernel": "precomputed", "C": C}
    # Regression's tolerance is in the target's units.
    model = SVC(**options) if epsilon is None else SVR(epsilon=epsilon, tol=1e-3 * (y.std() or 1), **options)
    # Unseeded, it would draw from NumPy's global generator.
    model.random_state = 0
    model.fit(kernel.evaluate(X), y, sample_weight=weights)
    if not len(model.support_):
        return SVM(X[:1], np.ones(2, int), np.zeros((1, 1)), model.intercept_, C, epsilon)
    counts = model.n_support_ if epsilon is None else np.full(2, len(model.support_))
    return SVM(X[model.support_], counts, model.dual_coef_, model.intercept_, C, epsilon)
