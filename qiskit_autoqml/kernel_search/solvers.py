"""Solving for the final SVM: exactly, or in low rank when there are many rows."""

from itertools import combinations
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import SVC, SVR

from qiskit_autoqml.model.svm import SVM
from qiskit_autoqml.support.threads import row_blocks

# The most rows whose whole Gram matrix is formed: half a GiB.
MAX_EXACT_ROWS = 8000
_LANDMARKS_PER_SOLVE, _LANDMARKS_IN_ALL = 1000, 3000
_MOST_ROWS_PER_SOLVE = 200_000


def solve_exactly(
    kernel: Any, X: np.ndarray, y: np.ndarray, weights: np.ndarray, C: float, epsilon: float | None
) -> SVM:
    """libsvm's solution. ``epsilon`` is ``None`` for classification."""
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
    kernel: Any, X: np.ndarray, y: np.ndarray, weights: np.ndarray, C: float, epsilon: float | None
) -> SVM:
    """A Nyström model in the same form: random landmark rows take the place of support vectors.

    Each pair of classes gets a logistic regression, and a regression target a ridge regression.
    """
    rng = np.random.default_rng(0)
    if epsilon is not None:
        landmarks = rng.permutation(len(X))[:_LANDMARKS_PER_SOLVE]
        ridge = Ridge(alpha=(y.std() or 1) / C, copy_X=False)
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
        logistic = LogisticRegression(C=4 * C, solver="newton-cholesky", tol=1e-5, warm_start=True)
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
