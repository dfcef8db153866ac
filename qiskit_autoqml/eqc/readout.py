"""From measurement outcomes to classes: outcome groups, and readouts as Pauli observables."""

import numpy as np
from qiskit.quantum_info import PauliList, SparsePauliOp


def outcome_groups(num_qubits: int, classes: int) -> np.ndarray:
    """A 0/1 readout (outcomes, classes): by parity for two classes, otherwise in equal consecutive runs."""
    outcomes = np.arange(1 << num_qubits)
    return np.eye(classes)[
        np.bitwise_count(outcomes) & 1 if classes == 2 else outcomes * classes >> num_qubits
    ]


def rounded(readout: np.ndarray) -> np.ndarray:
    """The readout on a grid so coarse that no observable has a term below 1e-8, which Qiskit would drop."""
    steps = 2**26 / len(readout)
    return np.diff(np.rint(readout.cumsum(axis=1) * steps), axis=1, prepend=0) / steps


def observables(readout: np.ndarray, num_qubits: int) -> list[SparsePauliOp]:
    """For each class, the sum of Z/I strings whose diagonal, over the lowest qubits, is its column."""
    weights = readout.T
    for qubit in range(len(readout).bit_length() - 1):
        low, high = weights.reshape(len(weights), -1, 2, 1 << qubit).transpose(2, 0, 1, 3)
        weights = (np.stack([low + high, low - high], axis=2) / 2).reshape(len(weights), -1)
    operators = []
    for row in weights:
        # The identity stays, since an operator needs a term.
        strings = np.union1d(0, np.flatnonzero(row))
        z = (strings[:, None] >> np.arange(num_qubits) & 1).astype(bool)
        operators.append(SparsePauliOp(PauliList.from_symplectic(z, np.zeros_like(z)), row[strings]))
    return operators
