"""The circuits that an EQC search leaves to choose from."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from qiskit_autoqml.circuits.circuit import Circuit


class Candidate(TypedDict):
    """Evolved gates, and ``readout[outcome, k]``, the share of each outcome that counts for class ``k``.

    Model files store these keys, so they never change.
    """

    circuit: Circuit
    readout: np.ndarray
    search_loss: float
    search_score: float


def non_dominated(sizes: Sequence[int], losses: Sequence[float]) -> list[int]:
    """From small to large, the indices of those that have a lower loss than all smaller ones."""
    kept: list[int] = []
    for index in np.lexsort((losses, sizes)).tolist():
        if not kept or losses[index] < losses[kept[-1]]:
            kept.append(index)
    return kept
