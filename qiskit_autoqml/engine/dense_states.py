"""Whole state vectors: those that Qiskit circuits prepare, and what a fixed circuit makes of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from qiskit.circuit import CircuitInstruction, Gate, Instruction, QuantumCircuit
from qiskit.quantum_info import Statevector

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.circuits.gates import NONE
from qiskit_autoqml.engine.dense_gates import LEAST_QUBITS, apply_blocks, fill_bloch_vectors, fused


def prepared_state(circuit: QuantumCircuit) -> np.ndarray:
    """``Statevector(circuit).data`` up to a global phase. A circuit with no one state is refused."""
    if circuit.num_parameters:
        raise ValueError(
            f"it has parameters without values, such as {circuit.parameters[0]}. "
            "Bind them with assign_parameters"
        )
    start = np.zeros((1, 2**circuit.num_qubits), complex)
    start[0, 0] = 1
    return _Simulation(start).run(circuit)[0]


def evolved_states(states: np.ndarray, circuit: Circuit) -> np.ndarray:
    """Each of ``states`` (rows, 2**qubits) after a ``circuit`` that reads no features."""
    return _Simulation(states).run(circuit.to_qiskit())


def bloch_vectors_of(states: np.ndarray, qubits: Sequence[int]) -> np.ndarray:
    """The expectations of X, Y and Z on ``qubits`` in each state, (rows, qubits, 3)."""
    out = np.empty((len(states), len(qubits), 3))
    fill_bloch_vectors(np.require(states, complex, ["C", "W"]), np.array(qubits, np.int64), out)
    return out


class _Simulation:
    """Collects gates of one or two qubits for the compiled loop, and leaves wider ones to Qiskit."""

    def __init__(self, states: np.ndarray) -> None:
        self.states, self.num_qubits = states, states.shape[1].bit_length() - 1
        self.wires: list[int] = []
        self.matrices: list[np.ndarray] = []

    def run(self, circuit: QuantumCircuit) -> np.ndarray:
        self._add(circuit, range(circuit.num_qubits))
        self._flush()
        return self.states

    def _add(self, circuit: QuantumCircuit, qubits: Sequence[int]) -> None:
        place, wires, matrices = dict(zip(circuit.qubits, qubits, strict=True)), self.wires, self.matrices
        for step in circuit.data[:]:
            own = step.qubits
            if 0 < len(own) <= 2 and (matrix := step.matrix) is not None:
                wires += place[own[0]], place[own[1]] if len(own) == 2 else NONE
                matrices.append(matrix)
            elif own:
                self._add_other(step, [place[qubit] for qubit in own])

    def _add_other(self, step: CircuitInstruction, qubits: list[int]) -> None:
        operation: Any = step.operation
        is_block = step.is_standard_gate() or type(operation) in (Gate, Instruction)
        if step.name in ("barrier", "delay"):
            return
        if step.clbits or step.is_control_flow():
            raise ValueError(
                f"it contains '{step.name}', so it prepares no single state. "
                "remove_final_measurements() drops the measurements at the end"
            )
        if is_block and operation.definition is None:
            raise ValueError(f"its gate '{step.name}' has no definition to simulate")
        if is_block:
            return self._add(operation.definition, qubits)
        self._flush()
        state = Statevector(self.states[0])
        if step.name in ("reset", "initialize") and state.probabilities(qubits)[0] < 1 - 1e-12:
            raise ValueError(f"it applies '{step.name}' to qubits in use, so it prepares no single state")
        self.states = state.evolve(operation, qubits).data[None]

    def _flush(self) -> None:
        if not self.wires:
            return
        rows, size = self.states.shape
        # Neighbouring rows act as further qubits, which no gate touches and so can fill the lanes.
        width = max(LEAST_QUBITS, self.num_qubits + 2 * (rows > 1))
        joined = np.zeros((-(-rows * size >> width), 1 << width), complex)
        joined.reshape(-1, size)[:rows] = self.states
        wires, entries = np.array(self.wires).reshape(-1, 2), np.concatenate(self.matrices, axis=None)
        apply_blocks(joined.view(float), width, *fused(wires, entries, max(2, self.num_qubits)))
        self.states = joined.reshape(-1, size)[:rows]
        self.wires.clear()
        self.matrices.clear()
