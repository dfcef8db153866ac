"""Which columns, and which directions across them, matter for a target.

Each function takes rows ``X`` and centred ``targets`` (rows, outputs), and returns a matrix that maps a row
to its features, scaled so that distances between them serve a Gaussian kernel.
"""

import numpy as np
from scipy.linalg import cho_solve
from scipy.optimize import minimize

from qiskit_autoqml.support.lapack import factorise, invert_factorised

_ITERATIONS = 12
# The prior's standard deviation for a feature's log weight about the mean of them all.
_SPREAD = 2.0
# The first model's ridge, and the power of its gradients' outer product that scales a direction. The square
# root would follow the noise in the gradients too far. Results on tables change little around these values.
_RIDGE, _POWER = 0.1, 0.35
# This share of the mean variance is added before whitening, so that empty directions are not magnified.
_SHRINKAGE = 0.05


def gradient_weights(X: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each column, weighted by the typical slope of a first kernel model along it."""
    return np.diag(np.sqrt(_gradient_products(X, targets).diagonal()))


def gradient_directions(X: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The directions in which a first kernel model changes, weighted by how much it does."""
    values, vectors = np.linalg.eigh(_gradient_products(X, targets))
    return vectors * values.clip(0) ** _POWER


def whitened_directions(X: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The same, after the variation that the targets do not explain is whitened halfway."""
    centred = X - X.mean(axis=0)
    unexplained = centred - targets @ np.linalg.lstsq(targets, centred, rcond=1e-6)[0]
    values, vectors = np.linalg.eigh(unexplained.T @ unexplained)
    whitening = vectors * (values.clip(0) + _SHRINKAGE * values.mean() + 1e-12) ** -0.25
    return whitening @ gradient_directions(X @ whitening, targets)


def _gradient_products(X: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The summed outer product of the gradients of a ridge regression with a Matérn 3/2 kernel."""
    X = ((X - X.mean(axis=0)) / np.sqrt(X.var(axis=0).sum() / 1.5)).astype(np.float32)
    kernel = _squared_distances(X, np.empty((len(X), len(X)), np.float32))
    slopes = np.exp(-np.sqrt(kernel, out=kernel))
    kernel += 1
    kernel *= slopes
    kernel.flat[:: len(X) + 1] += _RIDGE
    # The ridge keeps it positive definite.
    factorise(kernel)
    duals = cho_solve((kernel.T, True), targets.astype(np.float32), check_finite=False)
    pulls = slopes @ (duals[:, :, None] * X[:, None]).reshape(len(X), -1)
    gradients = pulls.reshape(-1, X.shape[1]) - ((slopes @ duals)[:, :, None] * X[:, None]).reshape(
        -1, X.shape[1]
    )
    return (gradients.T @ gradients).astype(np.float64)


def _squared_distances(X: np.ndarray, out: np.ndarray) -> np.ndarray:
    # In place, because fresh matrices of this size cost more in page faults than in arithmetic.
    norms = np.square(X).sum(axis=1)
    np.matmul(-2 * X, X.T, out=out)
    return np.add(np.add(out, norms, out=out), norms[:, None], out=out).clip(0, 900, out=out)


def likeliest_weights(X: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each column, with the weight under which a Gaussian process best explains the targets.

    This is relevance determination, with the kernel ``a * exp(-|w (x - x')|^2) + noise``. It is slower than
    the gradients, but finds a few useful columns among many.
    """
    X, targets = X - X.mean(axis=0), (targets / (targets.std() or 1.0)).astype(np.float32)
    rows, outputs = targets.shape
    origin = np.full(X.shape[1], -np.log(2 * X.var(axis=0).sum()) / 2)
    # The matrices are symmetric, and only their upper triangles are kept.
    smooth, inverse, work = np.empty((3, rows, rows), np.float32)
    upper, ones = np.tri(rows, dtype=np.float32).T.copy(), np.ones(rows, np.float32)

    def cost(point: np.ndarray) -> tuple[float, np.ndarray]:
        shifts, (signal, noise) = point[:-2], np.exp(point[-2:]).tolist()
        scaled = (X * np.exp(origin + shifts)).astype(np.float32)
        # Smaller entries would make subnormal numbers, which are slow.
        np.negative(_squared_distances(scaled, smooth).clip(0, 15, out=smooth), out=smooth)
        np.multiply(np.exp(smooth, out=smooth), upper, out=smooth)
        np.multiply(smooth, signal, out=inverse)
        inverse.flat[:: rows + 1] += noise
        if not factorise(inverse):
            return 100.0 * rows, np.zeros(len(point))
        log_determinant = np.log(inverse.diagonal()).sum()
        invert_factorised(inverse)
        solved = inverse @ targets + inverse.T @ targets - inverse.diagonal()[:, None] * targets
        pull = (shifts - shifts.mean()) / _SPREAD**2
        value = 0.5 * np.vdot(solved, targets) / outputs + log_determinant + 0.5 * pull @ shifts
        slope = np.subtract(inverse, np.dot(solved, solved.T / outputs, out=work), out=inverse)
        pulls = np.multiply(smooth, slope, out=smooth)
        totals = pulls @ ones + ones @ pulls
        by_weight = signal * (4 * ((pulls @ scaled) * scaled).sum(axis=0) - 2 * totals @ np.square(scaled))
        by_signal = signal * (totals.sum() - pulls.trace()) / 2
        return value, np.r_[by_weight + pull, by_signal, noise * slope.trace() / 2]

    bounds = [(-7, 4)] * len(origin) + [(-3, 3), (-5, 1)]
    first = np.r_[np.zeros(len(origin) + 1), -1.0]
    options = {"maxiter": _ITERATIONS, "maxfun": _ITERATIONS + 3}
    best = minimize(cost, first, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    return np.diag(np.exp(origin + best[:-2]))
