"""The rotations that EQC's circuits consist of. A rotation's wiring is its kind, qubit and partner."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qiskit_autoqml.circuits.circuit import Circuit, Gate
from qiskit_autoqml.circuits.gates import NONE, RX, RXX, RY, RYY, RZ, RZZ


def possible_rotations(width: int, edges: Sequence[tuple[int, int]]) -> list[tuple[int, int, int]]:
    """The kind, qubit and partner of every rotation within the first ``width`` qubits."""
    singles = [(kind, qubit, NONE) for kind in (RX, RY, RZ) for qubit in range(width)]
    return singles + [(kind, *edge) for kind in (RXX, RYY, RZZ) for edge in edges if max(edge) < width]


def linear_circuit(num_qubits: int, wiring: np.ndarray, weights: np.ndarray, scales: np.ndarray) -> Circuit:
    """One gate for each row of ``wiring``, by the angle ``weights[r] @ [1, *(scales * x)]``."""
    gates, formulas = [], list[str]()
    for (kind, qubit, partner), row in zip(wiring.tolist(), weights, strict=True):
        gate = Gate(kind, qubit, partner, offset=row[0])
        if terms := [f"{row[k + 1] * scales[k]:.12g}*x{k}" for k in np.flatnonzero(row[1:])]:
            gate = gate._replace(feature=len(formulas), scale=1.0)
            formulas.append(" + ".join(terms))
        gates.append(gate)
    return Circuit.from_gates(num_qubits, gates, formulas)


def fixed_circuit(num_qubits: int, rotations: list[list[Any]]) -> Circuit:
    """From each rotation's kind, qubit, partner and angle."""
    return Circuit.from_gates(num_qubits, (Gate(*row[:3])._replace(offset=row[3]) for row in rotations))
