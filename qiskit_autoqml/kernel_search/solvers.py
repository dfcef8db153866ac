"""Solving for the final SVM: exactly, or in low rank when there are many rows."""

from itertools import combinations, combinations_with_replacement
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import SVC, SVR

from qiskit_autoqml.engine.smo import LANES, Splits, solve_folds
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
_LANDMARKS_PER_SOLVE, _LANDMARKS_IN_ALL = 1000, 3000
_MOST_ROWS_PER_SOLVE = 200_000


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
    K = np.zeros((len(X), -(-len(X) // LANES) * LANES), np.float32)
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


def solve_low_rank(
    kernel: Any,
    X: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    C: float,
    epsilon: float | None,
    huber: float,
) -> SVM:
    """A Nyström model in the same form: random landmark rows take the place of support vectors.

    Each pair of classes gets a logistic regression, and a regression target a ridge regression.
    """
    rng = np.random.default_rng(0)
    if epsilon is not None:
        landmarks = rng.permutation(len(X))[:_LANDMARKS_PER_SOLVE]
        ridge = Ridge(alpha=(huber or 1) * (y.std() or 1) / C, copy_X=False)
        coefficients, bias = _nystroem(kernel, X, y, weights, X[landmarks], ridge, rng)
        return SVM(X[landmarks], np.full(2, len(landmarks)), coefficients[None], np.array([bias]), C, epsilon)

    members = [np.flatnonzero(y == code) for code in range(y.max() + 1)]
    each = max(20, min(_LANDMARKS_PER_SOLVE // 2, _LANDMARKS_IN_ALL // len(members)))
    chosen = [rng.permutation(rows)[:each] for rows in members]
    starts, centres = np.cumsum([0, *map(len, chosen)]), X[np.concatenate(chosen)]
    dual_coef, intercept = np.zeros((len(members) - 1, len(centres))), []
    for a, b in combinations(range(len(members)), 2):
        rows = np.r_[members[a], members[b]]
        own, other = np.arange(starts[a], starts[a + 1]), np.arange(starts[b], starts[b + 1])
        positive = y[rows] == (b if len(members) == 2 else a)
        # Log loss needs margins about twice as wide as hinge loss does.
        logistic = LogisticRegression(
            C=4 * C / (huber or 1), solver="newton-cholesky", tol=1e-5, warm_start=True
        )
        pair = centres[np.r_[own, other]]
        coefficients, bias = _nystroem(kernel, X[rows], positive, weights[rows], pair, logistic, rng)
        dual_coef[b - 1, own], dual_coef[a, other] = np.split(coefficients, [len(own)])
        intercept.append(bias)
    return SVM(centres, np.diff(starts), dual_coef, np.array(intercept), C, None)


def _nystroem(
    kernel: Any,
    X: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    landmarks: np.ndarray,
    linear: Any,
    rng: np.random.Generator,
) -> tuple[np.ndarray, float]:
    """Fit ``linear`` in the landmarks' span, and return its coefficient for each landmark and its bias."""
    values, vectors = np.linalg.eigh(kernel.evaluate(landmarks))
    kept = values > 1e-9 * values[-1]
    basis = vectors[:, kept] / np.sqrt(values[kept])
    rows = rng.permutation(len(X))[:_MOST_ROWS_PER_SOLVE]
    features = np.empty((len(rows), basis.shape[1]))
    for block in row_blocks(len(rows), 4096):
        np.matmul(kernel.evaluate(X[rows[block]], landmarks), basis, out=features[block])
    few = slice(len(rows) // 8)
    if getattr(linear, "warm_start", False) and len(np.unique(y[rows[few]])) == 2:
        # Most of Newton's steps can be taken on a fraction of the rows.
        linear.fit(features[few], y[rows[few]], sample_weight=weights[rows[few]])
    linear.fit(features, y[rows], sample_weight=weights[rows])
    return basis @ linear.coef_.ravel(), float(np.ravel(linear.intercept_)[0])
