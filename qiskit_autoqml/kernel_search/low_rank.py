"""The final model when there are too many rows for their Gram matrix."""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
from scipy.linalg import block_diag, cholesky, solve_triangular
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from qiskit_autoqml.kernel_search.data import target_units
from qiskit_autoqml.model.svm import SVM
from qiskit_autoqml.support.threads import row_blocks

_LANDMARKS_PER_SOLVE, _LANDMARKS_IN_ALL = 1000, 3000
_MOST_ROWS_PER_SOLVE = 200_000
# The Hessian is estimated from this many rows for each landmark, afresh for each of these runs of L-BFGS.
_ROWS_PER_LANDMARK, _STEPS = 6, (6, 15, 1000)
# A run ends with a step that gains less than this share of the loss.
_LEAST_GAIN = 1e-7

# From outputs and targets, each row's loss and its first and second derivative.
Loss = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]


def _squared(outputs: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return (outputs - y) ** 2 / 2, outputs - y, np.ones(len(y))


def _logistic(outputs: np.ndarray, signs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    wrong = expit(-signs * outputs)
    return -log_expit(signs * outputs), -signs * wrong, wrong * (1 - wrong)


def solve_low_rank(
    kernel: Any,
    X: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    C: float,
    epsilon: float | None,
    huber: float,
) -> SVM:
    """A Nyström model in the form of an SVM: random landmark rows take the place of support vectors.

    Each pair of classes gets a logistic regression, and a regression target a ridge regression.
    """
    rng, costs = np.random.default_rng(0), weights * C / (huber or 1)
    if epsilon is not None:
        landmarks, (mean, spread) = (
            X[rng.permutation(len(X))[:_LANDMARKS_PER_SOLVE]],
            target_units(y, weights),
        )
        solution = spread * _nystroem(
            kernel, X, (y - mean) / spread, costs / spread, landmarks, _squared, rng
        )
        return SVM(
            landmarks, np.full(2, len(landmarks)), solution[None, :-1], solution[-1:] + mean, C, epsilon
        )

    members = [np.flatnonzero(y == code) for code in range(y.max() + 1)]
    each = max(20, min(_LANDMARKS_PER_SOLVE // 2, _LANDMARKS_IN_ALL // len(members)))
    chosen = [rng.permutation(rows)[:each] for rows in members]
    starts, centres = np.cumsum([0, *map(len, chosen)]), X[np.concatenate(chosen)]
    dual_coef, intercept = np.zeros((len(members) - 1, len(centres))), []
    for a, b in combinations(range(len(members)), 2):
        rows = np.r_[members[a], members[b]]
        own, other = np.arange(starts[a], starts[a + 1]), np.arange(starts[b], starts[b + 1])
        signs = np.where(y[rows] == (b if len(members) == 2 else a), 1.0, -1.0)
        # Log loss needs margins about twice as wide as hinge loss does.
        solution = _nystroem(
            kernel, X[rows], signs, 4 * costs[rows], centres[np.r_[own, other]], _logistic, rng
        )
        dual_coef[b - 1, own], dual_coef[a, other] = np.split(solution[:-1], [len(own)])
        intercept.append(solution[-1])
    return SVM(centres, np.diff(starts), dual_coef, np.array(intercept), C, None)


def _nystroem(
    kernel: Any,
    X: np.ndarray,
    y: np.ndarray,
    costs: np.ndarray,
    landmarks: np.ndarray,
    loss: Loss,
    rng: np.random.Generator,
) -> np.ndarray:
    """The landmarks' coefficients, and then the bias, with the least ``costs @ loss + |w|^2 / 2``.

    A Hessian of all rows takes as long as dozens of gradients. One of a sample serves to precondition L-BFGS.
    """
    values, vectors = np.linalg.eigh(kernel.evaluate(landmarks))
    kept = values > 1e-9 * values[-1]
    basis = block_diag(vectors[:, kept] / np.sqrt(values[kept]), 1.0)
    rows = rng.permutation(len(X))[:_MOST_ROWS_PER_SOLVE]
    K, y, costs = np.ones((len(rows), len(basis))), y[rows], costs[rows]
    for block in row_blocks(len(rows), 4096):
        K[block, :-1] = kernel.evaluate(X[rows[block]], landmarks)
    few = slice(_ROWS_PER_LANDMARK * len(basis))
    sample, point = K[few] @ basis, np.zeros(basis.shape[1])
    penalty = np.r_[np.ones(len(point) - 1), 0.0]

    def objective(move: np.ndarray, start: np.ndarray, root: np.ndarray) -> tuple[float, np.ndarray]:
        point = start + solve_triangular(root, move, check_finite=False)
        losses, slopes, _ = loss(K @ (basis @ point), y)
        gradient = (costs * slopes) @ K @ basis + penalty * point
        return costs @ losses + penalty @ point**2 / 2, solve_triangular(
            root, gradient, "T", check_finite=False
        )

    for steps in _STEPS:
        scaled = (
            sample * np.sqrt(costs[few] * loss(sample @ point, y[few])[2] * len(K) / len(sample))[:, None]
        )
        root = cholesky(scaled.T @ scaled + np.eye(len(point)))
        options = {"maxiter": steps, "ftol": _LEAST_GAIN, "maxcor": 30}
        best = minimize(objective, 0 * point, (point, root), "L-BFGS-B", jac=True, options=options)
        point = point + solve_triangular(root, best.x)
    return basis @ point
