"""A quick estimate of how much each feature matters, to suggest first circuits."""

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize

_ITERATIONS = 25
# The prior's standard deviation for a feature's log weight about the mean of them all.
_SPREAD = 2.0


def feature_weights(X: np.ndarray, targets: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The weights under which a Gaussian process best explains the targets (relevance determination).

    The kernel is ``a * exp(-|w (x - x')|^2) + noise``. ``targets`` is (rows, outputs), and the weights
    begin in proportion to ``start``.
    """
    targets = targets - targets.mean(axis=0)
    targets /= targets.std() or 1.0
    rows, outputs = targets.shape
    origin = np.log(start / np.linalg.norm(start) * np.sqrt(0.5))

    def cost(point: np.ndarray) -> tuple[float, np.ndarray]:
        shifts, (signal, noise) = point[:-2], np.exp(point[-2:])
        scaled = X * np.exp(origin + shifts)
        norms = np.square(scaled).sum(axis=1)
        smooth = signal * np.exp(np.clip(2 * scaled @ scaled.T - norms - norms[:, None], -30, 0))
        factor = lapack.dpotrf(smooth + noise * np.eye(rows), lower=True)[0]
        inverse = lapack.dpotri(factor, lower=True)[0]
        inverse += np.tril(inverse, -1).T
        solved = inverse @ targets
        pull = (shifts - shifts.mean()) / _SPREAD**2
        value = (
            0.5 * np.vdot(solved, targets) / outputs + np.log(factor.diagonal()).sum() + 0.5 * pull @ shifts
        )
        slope = 0.5 * (inverse - solved @ solved.T / outputs)
        smooth *= slope
        by_weight = 4 * ((smooth @ scaled) * scaled).sum(axis=0) - 4 * smooth.sum(axis=1) @ np.square(scaled)
        return value, np.r_[by_weight + pull, smooth.sum(), noise * slope.trace()]

    bounds = [(-7, 4)] * len(origin) + [(-3, 5), (-5, 1)]
    first = np.r_[np.zeros(len(origin) + 1), -1.0]
    options = {"maxiter": _ITERATIONS, "maxfun": 2 * _ITERATIONS}
    return np.exp(
        origin + minimize(cost, first, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x[:-2]
    )
