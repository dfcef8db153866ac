"""Kernels between rows that are quantum states."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit_machine_learning.kernels import BaseKernel

from qiskit_autoqml.circuits.lowering import lower
from qiskit_autoqml.engine.bloch import projected_gram
from qiskit_autoqml.engine.dense_states import bloch_vectors_of, evolved_states
from qiskit_autoqml.features.quantum_rows import QuantumRows
from qiskit_autoqml.kernels.base import check_gamma
from qiskit_autoqml.kernels.quantum_input import quantum_rows


def check_state_kernel(kind: str) -> None:
    if kind not in ("fidelity", "projected"):
        raise ValueError(
            f"The kernel of quantum rows is 'fidelity' or 'projected', got {kind!r}. The overlap kernel "
            "depends on the global phase, which a state does not have."
        )


def fidelities(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    overlaps = left.conj() @ right.T
    # Rounded, so that the last bits, which a global phase can change, do not steer the SVM's solver.
    return (overlaps.real**2 + overlaps.imag**2).round(12)


class StateKernel(BaseKernel):
    """The exact kernel between rows that are complex arrays, ``Statevector``s or ``QuantumCircuit``s.

    Parameters
    ----------
    basis : QuantumCircuit
        A circuit without parameters that follows each state. It is the kernel's ``feature_map``, and
        gives the number of qubits. It cannot change a fidelity.
    kind : {"fidelity", "projected"}
        As in :class:`ExactKernel`.
    qubits : list of int, optional
        The qubits whose reduced states the projected kernel compares; all by default.
    gamma : float
        The projected kernel's rate.

    Examples
    --------
    >>> from qiskit.quantum_info import Statevector
    >>> StateKernel(QuantumCircuit(1)).evaluate([Statevector.from_label(label) for label in "0+"]).round(6)
    array([[1. , 0.5],
           [0.5, 1. ]])
    """

    def __init__(
        self,
        basis: QuantumCircuit,
        kind: str = "fidelity",
        qubits: Sequence[int] | None = None,
        gamma: float = 1.0,
    ) -> None:
        check_state_kernel(kind)
        check_gamma(gamma)
        self.lowered = lower(basis)
        if basis.num_parameters:
            raise ValueError("The basis has parameters without values. Bind them with assign_parameters.")
        self.qubits = list(range(basis.num_qubits) if qubits is None else map(int, qubits))
        if not 0 < len(self.qubits) == len(set(self.qubits).intersection(range(basis.num_qubits))):
            raise ValueError(f"qubits must be distinct qubits below {basis.num_qubits}, got {self.qubits}.")
        super().__init__(feature_map=basis.copy())
        self.kind, self.gamma = kind, gamma

    def evaluate(self, x_vec: Any, y_vec: Any = None) -> np.ndarray:
        """The kernel between each row of ``x_vec`` and each row of ``y_vec`` (default: ``x_vec``)."""
        X, Y = self._sides(x_vec, y_vec)
        if self.kind == "fidelity":
            return fidelities(X.states, Y.states)
        return projected_gram(self.bloch_vectors(X), None if Y is X else self.bloch_vectors(Y), self.gamma, 1)

    def bloch_vectors(self, X: Any) -> np.ndarray:
        """The exact expectations of X, Y and Z on ``qubits`` after the basis, (rows, qubits, 3)."""
        states = quantum_rows(X, self.lowered.num_qubits).states
        return bloch_vectors_of(evolved_states(states, self.lowered), self.qubits)

    def _sides(self, x_vec: Any, y_vec: Any) -> tuple[QuantumRows, QuantumRows]:
        X = quantum_rows(x_vec, self.lowered.num_qubits)
        return X, X if y_vec is None or y_vec is x_vec else quantum_rows(y_vec, X.num_qubits)

    def __repr__(self) -> str:
        compared = f", on qubits {self.qubits}" * (self.kind == "projected")
        return f"{type(self).__name__}({self.kind}, {self.lowered.num_qubits} qubits{compared})"
