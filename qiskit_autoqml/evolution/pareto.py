"""Pareto fronts: the trade-off between size and loss, and the ranks of points with any objectives."""

from collections.abc import Sequence

import numpy as np

from qiskit_autoqml.support.compiling import compiled


def non_dominated(sizes: Sequence[float] | np.ndarray, losses: Sequence[float] | np.ndarray) -> list[int]:
    """The Pareto front: from small to large, the indices with a lower loss than all smaller ones."""
    kept: list[int] = []
    for index in np.lexsort(np.array([losses, sizes])).tolist():
        if not kept or losses[index] < losses[kept[-1]]:
            kept.append(index)
    return kept


def ranked(objectives: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The points' lexicographic order, and each one's rank and crowding distance.

    The distance is -1 for a point that repeats an earlier one.
    """
    order = np.lexsort(objectives.T[::-1])
    ranks, distances = np.full(len(order), -1), np.zeros(len(order))
    _peel_fronts(np.ascontiguousarray(objectives, float), order, np.empty_like(order), ranks, distances)
    return order, ranks, distances


@compiled
def _peel_fronts(
    objectives: np.ndarray, order: np.ndarray, front: np.ndarray, ranks: np.ndarray, distances: np.ndarray
) -> None:
    """Fill ``ranks``, which start as -1, and ``distances``, which start as 0. ``front`` is room to work."""
    for rank in range(len(order)):
        size = 0
        for point in order:
            if ranks[point] >= 0:
                continue
            # In this order only earlier points can dominate, and the latest is the likeliest to.
            member, is_covered, is_repeat = size, False, False
            while member and not is_covered:
                member, is_covered, is_repeat = member - 1, True, True
                for axis in range(objectives.shape[1]):
                    is_covered &= objectives[front[member], axis] <= objectives[point, axis]
                    is_repeat &= objectives[front[member], axis] == objectives[point, axis]
            if is_repeat:
                ranks[point], distances[point] = rank, -1.0
            elif not is_covered:
                ranks[point], front[size] = rank, point
                size += 1
        if not size:
            return
        for axis in range(objectives.shape[1]):
            values = objectives[:, axis]
            # An insertion sort, which compiles far faster than argsort.
            for end in range(1, size):
                at = end
                while at and values[front[at - 1]] > values[front[at]]:
                    front[at - 1], front[at] = front[at], front[at - 1]
                    at -= 1
            span = values[front[size - 1]] - values[front[0]]
            distances[front[0]] = distances[front[size - 1]] = np.inf
            for at in range(1, size - 1 if span else 0):
                distances[front[at]] += (values[front[at + 1]] - values[front[at - 1]]) / span
