"""Feature maps that start with ``raw_feature_vector``, which sets amplitudes and is not made of gates."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from qiskit.circuit import Instruction, QuantumCircuit

from qiskit_autoqml.circuits.circuit import FEATURE, OFFSET, SCALE
from qiskit_autoqml.circuits.formulas import evaluate, formula_of
from qiskit_autoqml.circuits.gates import NONE
from qiskit_autoqml.circuits.lowering import AMPLITUDES, is_symbolic, lower
from qiskit_autoqml.engine.dense_states import evolved_states
from qiskit_autoqml.support.memory import require_memory


def loads_amplitudes(feature_map: Any) -> bool:
    if not isinstance(feature_map, QuantumCircuit):
        return False
    return any(
        step.name == AMPLITUDES or (not step.is_standard_gate() and _holds_placeholder(step.operation))
        for step in feature_map.data
    )


def _holds_placeholder(operation: Any) -> bool:
    """``append`` and ``to_instruction`` wrap a circuit in a plain ``Instruction``."""
    return type(operation) is Instruction and loads_amplitudes(operation.definition)


def _unwrapped(circuit: QuantumCircuit, qubits: Sequence[int]) -> Iterator[tuple[Any, list[int], Any]]:
    place = dict(zip(circuit.qubits, qubits, strict=True))
    for step in circuit.data:
        targets = [place[qubit] for qubit in step.qubits]
        if _holds_placeholder(step.operation):
            yield from _unwrapped(step.operation.definition, targets)
        elif step.name != "barrier":
            yield step.operation, targets, step.clbits


class AmplitudeMap:
    """Blocks of qubits that are given their amplitudes, and the gates that follow."""

    def __init__(self, feature_map: QuantumCircuit, keep_phase: bool) -> None:
        column_of = {parameter: column for column, parameter in enumerate(feature_map.parameters)}
        gates, used = feature_map.copy_empty_like(), set[int]()
        # Each block's qubits, and the formula of each of its amplitudes.
        self.blocks: list[tuple[list[int], list[Any]]] = []
        for operation, qubits, clbits in _unwrapped(feature_map, range(feature_map.num_qubits)):
            if operation.name != AMPLITUDES:
                gates.append(operation, qubits, clbits)
            elif used.isdisjoint(qubits):
                formulas = [
                    formula_of(value, column_of) if is_symbolic(value) else complex(value)
                    for value in operation.params
                ]
                self.blocks.append((qubits, formulas))
            else:
                raise ValueError(
                    "raw_feature_vector resets its qubits, so it must come before every other gate on them."
                )
            used.update(qubits)
        self.gates = lower(gates, keep_phase)
        self.angle_columns = [column_of[parameter] for parameter in gates.parameters]

    def states(self, X: np.ndarray) -> np.ndarray:
        """The state of each row, (rows, 2**qubits). Only what becomes an amplitude may be complex."""
        width = self.gates.num_qubits
        require_memory(
            64.0 * len(X) * 2.0**width, f"Holding {len(X):,} states of {width} qubits", "Pass fewer rows."
        )
        states, indices = np.zeros((len(X), 2**width), complex), np.zeros(1, np.int64)
        product = np.ones((len(X), 1))
        for qubits, formulas in self.blocks:
            product = (_amplitudes(formulas, X)[:, :, None] * product[:, None]).reshape(
                len(X), len(formulas) * len(indices)
            )
            for qubit in qubits:
                indices = np.concatenate([indices, indices | 1 << qubit])
        states[:, indices] = product
        if X[:, self.angle_columns].imag.any():
            raise ValueError("A column that sets a gate's angle is complex. Only amplitudes can be.")
        # Where the gates read only trained weights, all rows go through one circuit together.
        distinct, which = np.unique(X[:, self.angle_columns].real, axis=0, return_inverse=True)
        wiring, angles = self.gates.gates.copy(), self.gates.angles
        reads, wiring[:, FEATURE] = wiring[:, FEATURE].copy(), NONE
        for index, values in enumerate(self.gates.columns(distinct)):
            bound = np.zeros_like(angles)
            bound[:, OFFSET] = angles[:, OFFSET] + angles[:, SCALE] * np.append(values, 0.0)[reads]
            circuit = replace(self.gates, gates=wiring, angles=bound, formulas=())
            states[which == index] = evolved_states(states[which == index], circuit)
        return states


def _amplitudes(formulas: list[Any], X: np.ndarray) -> np.ndarray:
    values = np.empty((len(formulas), len(X)), complex)
    with np.errstate(all="ignore"):
        for row, formula in zip(values, formulas, strict=True):
            row[:] = evaluate(formula, X.T) if isinstance(formula, str) else formula
        # Squares of very large or small amplitudes would leave the range of a float.
        values /= np.abs(values).max(axis=0)
        values = values.T / np.linalg.norm(values, axis=0)[:, None]
    if not (is_state := np.isfinite(values).all(axis=1)).all():
        raise ValueError(
            f"The amplitudes of row {is_state.argmin()} are all zero or not finite, so they make no state. "
            "Drop the row, or add a constant column."
        )
    return values
