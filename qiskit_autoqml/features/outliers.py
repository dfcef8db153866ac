"""Pulling far outliers in, so that a stray value or a code for "missing" does not set a column's scale."""

import numpy as np

from qiskit_autoqml.features.pca import block_rows
from qiskit_autoqml.support.threads import row_blocks

# A column's bulk is the middle 80% of its distinct values. A value is far if it lies this many widths of
# the bulk beyond it, which in a normal column is 9 standard deviations.
_TAIL_SHARE, _FENCE = 0.1, 3.0
# Far values are pulled in only if they multiply the variance by more than this.
_INFLATION = 2.0

Knots = dict[int, np.ndarray]


def outlier_knots(X: np.ndarray) -> Knots:
    """For each column whose variance is mostly due to far values, the arguments of ``np.interp``.

    That map leaves the other values as they are, and moves the far ones, in order, to within half the
    bulk's width of them. Ordinary columns get no entry.
    """
    knots = {}
    for block in row_blocks(X.shape[1], block_rows(len(X))):
        columns = np.array(X[:, block].T, np.float64, order="C")
        columns.sort(axis=1)
        low, high, width = _bulk(columns)
        floor, ceiling = low - _FENCE * width, high + _FENCE * width
        for k in np.flatnonzero((columns[:, 0] < floor) | (columns[:, -1] > ceiling)):
            values = columns[k]
            near = values[(values >= floor[k]) & (values <= ceiling[k])]
            edges = np.array([values[0], near[0], near[-1], values[-1]])
            moved = edges.clip(near[0] - width[k] / 2, near[-1] + width[k] / 2)
            if values.var() > _INFLATION * np.interp(values, edges, moved).var():
                knots[block.start + int(k)] = np.array([edges, moved])
    return knots


def pulled_in(X: np.ndarray, knots: Knots) -> np.ndarray:
    """``X`` with the maps of :func:`outlier_knots` applied. It is copied only if there are any."""
    if knots:
        X = X.astype(np.float64)
        for column, (edges, moved) in knots.items():
            X[:, column] = np.interp(X[:, column], edges, moved)
    return X


def _bulk(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ends and the width of the bulk of each sorted row.

    Each distinct value counts once, so a frequent -9999 is still far, and a column that is mostly zeros
    still has a width.
    """
    steps = np.diff(ordered, axis=1, prepend=ordered[:, :1])
    ranks = np.cumsum(steps > 0, axis=1, dtype=np.int32)
    top = ranks[:, -1:]
    # With one or two distinct values, there is nothing to call one of them far from.
    tail = np.maximum(_TAIL_SHARE * (top + 1), 1).astype(np.int32) * (top > 1)
    rows = np.arange(len(ordered))
    low, high = (ordered[rows, (ranks < rank).sum(axis=1)] for rank in (tail, top - tail))
    return low, high, np.maximum(high - low, steps.min(axis=1, where=steps > 0, initial=np.inf))
