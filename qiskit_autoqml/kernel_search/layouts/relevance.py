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
    smooth, inverse, work = np.empty((3, rows, rows))

    def cost(point: np.ndarray) -> tuple[float, np.ndarray]:
        shifts, (signal, noise) = point[:-2], np.exp(point[-2:])
        scaled = X * np.exp(origin + shifts)
        norms = np.square(scaled).sum(axis=1)
        # In place, because fresh matrices of this size cost more in page faults than in arithmetic.
        np.matmul(2 * scaled, scaled.T, out=smooth)
        np.subtract(np.subtract(smooth, norms, out=smooth), norms[:, None], out=smooth)
        np.multiply(np.exp(smooth.clip(-30, 0, out=smooth), out=smooth), signal, out=smooth)
        work[:] = smooth
        work.flat[:: rows + 1] += noise
        factor = lapack.dpotrf(work.T, lower=True, overwrite_a=True)[0]
        log_determinant = np.log(factor.diagonal()).sum()
        triangle = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
        np.add(triangle, triangle.T, out=inverse)
        inverse.flat[:: rows + 1] /= 2
        solved = inverse @ targets
        pull = (shifts - shifts.mean()) / _SPREAD**2
        value = 0.5 * np.vdot(solved, targets) / outputs + log_determinant + 0.5 * pull @ shifts
        slope = np.subtract(inverse, np.dot(solved, solved.T / outputs, out=work), out=inverse)
        pulls = np.multiply(smooth, slope, out=smooth)
        totals = pulls.sum(axis=1)
        by_weight = 2 * ((pulls @ scaled) * scaled).sum(axis=0) - 2 * totals @ np.square(scaled)
        return value, np.r_[by_weight + pull, totals.sum() / 2, noise * slope.trace() / 2]

    bounds = [(-7, 4)] * len(origin) + [(-3, 5), (-5, 1)]
    first = np.r_[np.zeros(len(origin) + 1), -1.0]
    options = {"maxiter": _ITERATIONS, "maxfun": 2 * _ITERATIONS}
    return np.exp(
        origin + minimize(cost, first, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x[:-2]
    )
