"""An SVM's decision values from its kernel matrix. libsvm's own take longer to call than a row to score."""

import numpy as np

from qiskit_autoqml.support.compiling import compiled


@compiled
def fill_decisions(
    K: np.ndarray, starts: np.ndarray, coefficients: np.ndarray, biases: np.ndarray, out: np.ndarray
) -> None:
    """Fill ``out`` (pairs, rows) from ``K`` (rows, support vectors), adding the terms in libsvm's order.

    Each class's support vectors begin at ``starts``. The coefficients and biases are laid out as in ``SVC``.
    """
    classes = len(starts) - 1
    for row in range(len(K)):
        pair = 0
        for first in range(classes):
            for second in range(first + 1, classes):
                total = 0.0
                for k in range(starts[first], starts[first + 1]):
                    total += coefficients[second - 1, k] * K[row, k]
                for k in range(starts[second], starts[second + 1]):
                    total += coefficients[first, k] * K[row, k]
                out[pair, row] = total + biases[pair]
                pair += 1
