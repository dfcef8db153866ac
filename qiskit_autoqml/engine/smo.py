"""The search's SVM solver: sequential minimal optimisation with second-order pair selection.

It exists because one ``SVC.fit`` call takes longer than everything else in a fitness evaluation.
Fitted models use libsvm. Like libsvm's kernel cache, it works in single precision.
"""

from typing import Any

import numpy as np

from qiskit_autoqml.engine.simd import full_like, if_greater, largest, load, store
from qiskit_autoqml.support.compiling import compiled, inner

LANES = 8
_FAR = 1e30
# Rows of the solver's work array.
_BETA, _LOWER, _UPPER, _GRADIENT, _RISE, _FALL, _INDEX = range(7)
# The most steps for each row, times the tolerance. Hopeless settings (a flat kernel and a huge C)
# would otherwise take most of the search's time.
_PATIENCE = 0.3


@inner
def padded(size: int) -> int:
    return (size + LANES - 1) // LANES * LANES


@inner
def _mark(work: np.ndarray, i: int, epsilon: float) -> None:
    """What to add to the gradient to get the gain of raising, or the cost of lowering, beta[i]."""
    beta = work[_BETA, i]
    work[_RISE, i] = -_FAR if beta >= work[_UPPER, i] else -epsilon if beta >= 0 else epsilon
    work[_FALL, i] = _FAR if beta <= work[_LOWER, i] else epsilon if beta <= 0 else -epsilon


@inner
def _argmax(best: Any, where: Any) -> tuple[Any, Any]:
    top = largest(best)
    return top, np.int64(largest(if_greater(top, best, -1.0, where)))


@inner
def _solve(K: np.ndarray, size: int, work: np.ndarray, epsilon: float, tolerance: float) -> Any:
    """Minimise ``b'Kb / 2 - y'b + epsilon |b|`` with ``sum(b) = 0`` within the bounds; return the bias.

    ``K`` has a unit diagonal and ``padded(size)`` columns. The gradient starts as ``y``, beta as 0.
    """
    stride, row = padded(size), work.shape[1]
    gradient, rise, fall, index = _GRADIENT * row, _RISE * row, _FALL * row, _INDEX * row
    for k in range(stride):
        _mark(work, k, epsilon)
    zero = full_like(load(work, 0), 0.0)
    i = j = np.int64(0)
    step = top = bottom = np.float32(0)
    for _ in range(int(_PATIENCE * (size + 16) / tolerance)):
        best, where = zero - _FAR, zero
        for k in range(0, stride, LANES):
            slope = load(work, gradient + k) - step * (load(K, i * stride + k) - load(K, j * stride + k))
            store(work, gradient + k, slope)
            slope += load(work, rise + k)
            where = if_greater(slope, best, load(work, index + k), where)
            best = if_greater(slope, best, slope, best)
        top, i = _argmax(best, where)

        best, where, lowest = zero, zero, zero + _FAR
        for k in range(0, stride, LANES):
            slope = load(work, gradient + k) + load(work, fall + k)
            lowest = if_greater(lowest, slope, slope, lowest)
            gap, curvature = top - slope, 1.0 - load(K, i * stride + k)
            gap = if_greater(gap, 0.0, gap, 0.0)
            gain = gap * gap / if_greater(curvature, 1e-9, curvature, 1e-9)
            where = if_greater(gain, best, load(work, index + k), where)
            best = if_greater(gain, best, gain, best)
        bottom = -largest(zero - lowest)
        if top - bottom < tolerance:
            break
        j = _argmax(best, where)[1]

        bend = 2 - 2 * np.float64(K[i, j])
        wanted = (top - work[_GRADIENT, j] - work[_FALL, j]) / (bend if bend > 1e-12 else 1e-12)
        # A step ends at a bound, or at zero, where |b| has its corner.
        ceiling = work[_UPPER, i] if work[_BETA, i] >= 0 else np.float32(0)
        floor = work[_LOWER, j] if work[_BETA, j] <= 0 else np.float32(0)
        headroom, legroom = ceiling - work[_BETA, i], work[_BETA, j] - floor
        step = headroom if headroom < legroom else legroom
        step = np.float32(wanted) if wanted < step else step
        work[_BETA, i] = ceiling if step == headroom else work[_BETA, i] + step
        work[_BETA, j] = floor if step == legroom else work[_BETA, j] - step
        _mark(work, i, epsilon)
        _mark(work, j, epsilon)
    # With rows of only one class to train on, the bias is bounded on one side.
    if top < -0.5 * _FAR or bottom > 0.5 * _FAR:
        return (top > -0.5 * _FAR) * top + (bottom < 0.5 * _FAR) * bottom
    return 0.5 * (top + bottom)


@compiled
def held_out_decisions(
    K: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    class_starts: np.ndarray,
    folds: np.ndarray,
    C: float,
    epsilon: float,
    tolerance: float,
    out: np.ndarray,
) -> None:
    """Cross-validate an SVM with the given ``C``, writing each held-out row's decision values.

    ``K`` is the float32 Gram matrix with ``padded(rows)`` columns. Rows are sorted by class, which
    begin at ``class_starts``; a single class means regression on ``targets``. ``folds`` (repeats, rows)
    gives the fold that holds each row out, or -1. ``out`` is (repeats, pairs, rows), with pairs of
    classes in libsvm's order and positive values for the first. Each pair is solved on its own rows.
    """
    rows, classes = len(weights), len(class_starts) - 1
    stride = padded(rows)
    work = np.empty((7, stride), np.float32)
    members = np.empty(stride, np.int64)
    total = np.empty(stride, np.float32)
    for k in range(stride):
        work[_INDEX, k] = k
    pair = 0
    for first in range(classes - 1 if classes > 1 else 1):
        for second in range(first + 1 if classes > 1 else 0, classes):
            size = positives = class_starts[first + 1] - class_starts[first]
            if classes > 1:
                size += class_starts[second + 1] - class_starts[second]
            for k in range(padded(size)):
                members[k] = (
                    class_starts[first] + k if k < positives else class_starts[second] + k - positives
                )
                members[k] = members[k] if k < size else 0
            part = K
            if size < rows:
                part = np.empty((size, padded(size)), np.float32)
                for a in range(size):
                    for b in range(padded(size)):
                        part[a, b] = K[np.uint64(members[a]), np.uint64(members[b])]

            for repeat in range(len(folds)):
                fold, last_fold = 0, 0
                while fold <= last_fold:
                    for k in range(padded(size)):
                        trains = k < size and folds[repeat, members[k]] != fold
                        bound = C * weights[members[k]] if trains else 0.0
                        sign = 1.0 if k < positives else -1.0
                        work[_BETA, k] = 0.0
                        work[_GRADIENT, k] = targets[members[k]] if classes == 1 else sign
                        work[_UPPER, k] = bound if sign > 0 else 0.0
                        work[_LOWER, k] = -bound if sign < 0 or classes == 1 else 0.0
                    total[:] = _solve(part, size, work, epsilon, tolerance)
                    for k in range(size):
                        if work[_BETA, k] != 0:
                            for at in range(0, stride, LANES):
                                term = work[_BETA, k] * load(K, members[k] * stride + at)
                                store(total, at, load(total, at) + term)
                    for k in range(rows):
                        if folds[repeat, k] == fold:
                            out[repeat, pair, k] = total[k]
                        elif folds[repeat, k] < 0:
                            out[repeat, pair, k] = 0.0
                        elif folds[repeat, k] > last_fold:
                            last_fold = folds[repeat, k]
                    fold += 1
            pair += 1
