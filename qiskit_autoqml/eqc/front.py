"""The circuits that an EQC search leaves to choose from."""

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
