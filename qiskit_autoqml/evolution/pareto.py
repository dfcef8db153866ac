"""The trade-off between size and loss."""

from collections.abc import Sequence

import numpy as np


def non_dominated(sizes: Sequence[float] | np.ndarray, losses: Sequence[float] | np.ndarray) -> list[int]:
    """The Pareto front: from small to large, the indices with a lower loss than all smaller ones."""
    kept: list[int] = []
    for index in np.lexsort(np.array([losses, sizes])).tolist():
        if not kept or losses[index] < losses[kept[-1]]:
            kept.append(index)
    return kept
