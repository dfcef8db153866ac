"""From measurement outcomes to classes: readouts, and the Pauli observables that equal them.

A readout has the shape (registers, outcomes, classes), and ``measured`` (registers, width) lists each
register's qubits, least significant first. Each register adds ``readout[register, outcome]`` to the classes'
values. There is one register, or else a layer of RY gates whose every qubit is a register.
"""

from functools import lru_cache

import numpy as np
from qiskit.quantum_info import PauliList, SparsePauliOp

from qiskit_autoqml.eqc.calibration import Calibration


def outcome_groups(num_qubits: int, classes: int) -> np.ndarray:
    """A 0/1 readout (outcomes, classes): by parity for two classes, otherwise in equal consecutive runs."""
    outcomes = np.arange(1 << num_qubits)
    return np.eye(classes)[
        np.bitwise_count(outcomes) & 1 if classes == 2 else outcomes * classes >> num_qubits
    ]


def rounded(shares: np.ndarray) -> np.ndarray:
    """The readout that averages the registers' ``shares``, each of which sums to 1 over the classes.

    It lies on a grid that leaves no Pauli term below 1e-8, which Qiskit would drop.
    """
    registers, outcomes, _ = shares.shape
    steps = 2**26 // (registers * outcomes)
    return np.diff(np.rint(shares.cumsum(axis=2) * steps), axis=2, prepend=0) / (steps * registers)


def logit_readout(logits: np.ndarray) -> tuple[np.ndarray, Calibration]:
    """A readout, and the calibration from its values back to the sum of the registers' ``logits``.

    The values are the logits, shifted and scaled so that they are never negative and sum to 1.
    """
    registers, _, classes = logits.shape
    centred = logits - logits.mean(axis=2, keepdims=True)
    scale = max(1.0, -classes * float(centred.min()))
    return rounded(1 / classes + centred / scale), Calibration(scale * registers)


def marginal(probabilities: np.ndarray, qubits: np.ndarray) -> np.ndarray:
    """From the outcomes of all qubits along the last axis, those of ``qubits``, which ascend."""
    for qubit in reversed(range(probabilities.shape[1].bit_length() - 1)):
        if qubit not in qubits:
            halves = probabilities.reshape(len(probabilities), -1, 2, 1 << qubit)
            probabilities = (halves[:, :, 0] + halves[:, :, 1]).reshape(len(probabilities), -1)
    return probabilities


@lru_cache(maxsize=32)
def register_outcomes(num_qubits: int, *qubits: int) -> np.ndarray:
    """For each outcome of all qubits, the outcome of the register of ``qubits``."""
    return (np.arange(1 << num_qubits)[:, None] >> np.array(qubits) & 1) @ (1 << np.arange(len(qubits)))


def z_transform(values: np.ndarray) -> np.ndarray:
    """The Walsh-Hadamard transform of the last axis. Of probabilities, it is each Z string's expectation."""
    shape = values.shape
    for bit in range(shape[-1].bit_length() - 1):
        low, high = values.reshape(-1, 2, 1 << bit).transpose(1, 0, 2)
        values = np.stack([low + high, low - high], axis=1)
    return values.reshape(shape)


def observables(readout: np.ndarray, measured: np.ndarray, num_qubits: int) -> list[SparsePauliOp]:
    """For each class, the sum of Z/I strings whose expectation value is the class's value."""
    registers, outcomes, classes = readout.shape
    z = np.zeros((registers, outcomes, num_qubits), bool)
    for bit in range(measured.shape[1]):
        z[np.arange(registers), :, measured[:, bit]] = np.arange(outcomes) >> bit & 1
    masks, operators = z.reshape(-1, num_qubits), []
    for row in z_transform(readout.transpose(2, 0, 1)).reshape(classes, -1) / outcomes:
        # All registers share one identity term. It always stays, since an operator needs a term.
        row[0], row[outcomes::outcomes] = row[::outcomes].sum(), 0
        strings = np.union1d(0, np.flatnonzero(row))
        paulis = PauliList.from_symplectic(masks[strings], np.zeros_like(masks[strings]))
        operators.append(SparsePauliOp(paulis, row[strings]))
    return operators
