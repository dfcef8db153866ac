"""An SVM solver: sequential minimal optimisation with second-order pair selection.

It exists because one ``SVC.fit`` call takes longer than everything else in a fitness evaluation.
Like libsvm's kernel cache, it works in single precision.
"""

from typing import Any, NamedTuple

import numpy as np

from qiskit_autoqml.engine.simd import (
    eight_lanes_on,
    empty_like,
    full_like,
    if_greater,
    lanes_of,
    largest,
    load,
    store,
)
from qiskit_autoqml.support.compiling import compiled, inner

LANES = lanes_of(np.float32)
_FAR = 1e30
# Rows of the solver's work array.
_BETA, _LOWER, _UPPER, _GRADIENT, _RISE, _FALL, _INDEX, _DIAGONAL = range(8)
# The most steps for each row, times the tolerance. Hopeless settings (a flat kernel and a huge C)
# would otherwise take most of the search's time.
_PATIENCE = 0.3
# With more classes, a search sets each class only against this many of the nearest, which make most of its
# errors. Nearness is judged on six rows of each.
_RIVALS, _ROWS_TO_COMPARE = 7, 6


class Splits(NamedTuple):
    """The rows' side of a cross-validation.

    Rows are sorted by class, and the classes begin at ``class_starts``; a single class means regression on
    ``targets``. ``folds`` (repeats, rows) gives the fold that holds each row out, or -1. ``huber`` is the
    violation of the margin up to which the SVM's loss is quadratic, and 0 for the hinge loss.
    """

    targets: np.ndarray
    weights: np.ndarray
    class_starts: np.ndarray
    folds: np.ndarray
    epsilon: float
    huber: float
    tolerance: float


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
    """The largest of ``best`` and its index. Ties break alike in registers of 8 and of 16 lanes."""
    top = largest(best)
    own = if_greater(top, best, _FAR, where)
    other = eight_lanes_on(own)
    first = if_greater(own, other, other, own)
    return top, np.int64(largest(if_greater(_FAR, first, first, -1.0)))


@inner
def _solve(K: np.ndarray, size: int, work: np.ndarray, epsilon: float, tolerance: float) -> Any:
    """Minimise ``b'Kb / 2 - y'b + epsilon |b|`` with ``sum(b) = 0`` within the bounds; return the bias.

    ``K`` has ``padded(size)`` columns. The gradient starts as ``y``, beta as 0.
    """
    stride, row = padded(size), work.shape[1]
    gradient, rise, fall, index = _GRADIENT * row, _RISE * row, _FALL * row, _INDEX * row
    diagonal = _DIAGONAL * row
    for k in range(stride):
        _mark(work, k, epsilon)
        work[_DIAGONAL, k] = 0.5 * K[k, k] if k < size else 0.5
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

        best, where, lowest, own = zero, zero, zero + _FAR, work[_DIAGONAL, i]
        for k in range(0, stride, LANES):
            slope = load(work, gradient + k) + load(work, fall + k)
            lowest = if_greater(lowest, slope, slope, lowest)
            gap, curvature = top - slope, load(work, diagonal + k) + own - load(K, i * stride + k)
            gap = if_greater(gap, 0.0, gap, 0.0)
            gain = gap * gap / if_greater(curvature, 1e-9, curvature, 1e-9)
            where = if_greater(gain, best, load(work, index + k), where)
            best = if_greater(gain, best, gain, best)
        bottom = -largest(zero - lowest)
        if top - bottom < tolerance:
            break
        j = _argmax(best, where)[1]

        bend = np.float64(K[i, i]) + np.float64(K[j, j]) - 2 * np.float64(K[i, j])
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


@inner
def _copy(source: np.ndarray, target: np.ndarray, count: int) -> None:
    for k in range(count):
        target[k] = source[k]


@inner
def _near_pairs(K: np.ndarray, starts: np.ndarray, every_pair: bool) -> np.ndarray:
    """Which pairs of classes to solve: those in which one class is among the other's nearest."""
    classes = len(starts) - 1
    is_near = np.empty((classes, classes), np.bool_)
    is_near[:] = every_pair or classes <= _RIVALS + 1
    if is_near[0, 0]:
        return is_near
    means = np.empty((classes, classes))
    for a in range(classes):
        for b in range(a + 1):
            total, count = 0.0, 1e-9
            for i in range(starts[a], min(starts[a] + _ROWS_TO_COMPARE, starts[a + 1])):
                for j in range(starts[b], min(starts[b] + _ROWS_TO_COMPARE, starts[b + 1], i)):
                    total, count = total + K[i, j], count + 1
            means[a, b] = means[b, a] = total / count
    for a in range(classes):
        for _ in range(_RIVALS):
            nearest, least = a, np.inf
            for b in range(classes):
                if b != a and not is_near[a, b] and means[b, b] - 2 * means[a, b] < least:
                    nearest, least = b, means[b, b] - 2 * means[a, b]
            is_near[a, nearest] = True
    return is_near


@compiled
def solve_folds(
    K: np.ndarray, C: float, splits: Splits, margins: np.ndarray, decisions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Solve an SVM for each fold and pair of classes, and write what it says of the held-out rows.

    Parameters
    ----------
    K : float32 array of shape (rows, padded(rows))
        Huber's loss is the hinge loss with ``huber / (C * weights)`` added to this diagonal, which the
        caller does.
    margins : array of shape (repeats, rows, classes)
        Gets each row's margin for its own class against another, or its prediction in regression.
        Pairs of classes that are far apart are skipped, unless ``decisions`` are wanted or no row is
        held out.
    decisions : array of shape (repeats, pairs, rows), or an empty one
        Gets the decision values of all pairs, in libsvm's order and positive for the first class.

    Returns
    -------
    The coefficients (classes - 1, rows) and biases (pairs) of the last fold, as libsvm lays them out.
    """
    targets, weights, starts, folds, epsilon, _, tolerance = splits
    rows, classes = len(weights), len(starts) - 1
    stride = padded(rows)
    work = empty_like(K, (8, stride))
    members = np.empty(stride, np.int64)
    total = empty_like(K, (stride,))
    coefficients = np.empty((max(1, classes - 1), rows))
    biases = np.empty(max(1, classes * (classes - 1) // 2))
    last_fold = -1
    for k in range(stride):
        work[_INDEX, k] = k
        for repeat in range(len(folds) if k < rows else 0):
            last_fold = max(last_fold, folds[repeat, k])
    is_near = _near_pairs(K, starts, len(decisions) > 0 or last_fold < 0)
    # One buffer serves every pair, since fresh memory costs more to touch than a pair takes to solve.
    pair, room = -1, total[:0]
    for first in range(classes - 1 if classes > 1 else 1):
        for second in range(first + 1 if classes > 1 else 0, classes):
            pair += 1
            if not (is_near[first, second] or is_near[second, first]):
                continue
            size = positives = starts[first + 1] - starts[first]
            if classes > 1:
                size += starts[second + 1] - starts[second]
            for k in range(padded(size)):
                members[k] = starts[first] + k if k < positives else starts[second] + k - positives
                members[k] = members[k] if k < size else 0
            part = K
            if size < rows:
                if len(room) < size * padded(size):
                    room = empty_like(K, (min(2 * size * padded(size), K.size),))
                part = room[: size * padded(size)].reshape(size, padded(size))
                for a in range(size):
                    _copy(K[members[a], starts[first] :], part[a], positives)
                    _copy(K[members[a], starts[second] :], part[a, positives:], size - positives)
                    for b in range(size, padded(size)):
                        part[a, b] = 0.0

            for repeat in range(len(folds)):
                for fold in range(max(last_fold, 0) + 1):
                    for k in range(padded(size)):
                        trains = k < size and folds[repeat, members[k]] != fold
                        bound = C * weights[members[k]] if trains else 0.0
                        sign = 1.0 if k < positives else -1.0
                        work[_BETA, k] = 0.0
                        work[_GRADIENT, k] = targets[members[k]] if classes == 1 else sign
                        work[_UPPER, k] = bound if sign > 0 else 0.0
                        work[_LOWER, k] = -bound if sign < 0 or classes == 1 else 0.0
                    biases[pair] = bias = _solve(part, size, work, epsilon, tolerance)
                    for k in range(size):
                        row, is_first = members[k], k < positives
                        coefficients[max(0, second - 1) if is_first else first, row] = work[_BETA, k]
                        if folds[repeat, row] == fold:
                            # The gradient is a row's target less its kernel sum.
                            sign, rest = 1.0 if is_first else -1.0, bias - work[_GRADIENT, k]
                            margin = (targets[row] if classes == 1 else 1.0) + sign * rest
                            margins[repeat, row, second if is_first else first] = margin
                    if len(decisions):
                        total[:] = bias
                        for k in range(size):
                            for at in range(0, stride if work[_BETA, k] != 0 else 0, LANES):
                                term = work[_BETA, k] * load(K, members[k] * stride + at)
                                store(total, at, load(total, at) + term)
                        for k in range(rows):
                            if folds[repeat, k] == fold:
                                decisions[repeat, pair, k] = total[k]
    return coefficients, biases
