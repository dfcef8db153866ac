"""A user's set of gates: which kinds of the table it can express, and circuits rewritten in it."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from qiskit import transpile
from qiskit.circuit import CircuitInstruction, QuantumCircuit
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.transpiler import TranspilerError

from qiskit_autoqml.circuits.circuit import Circuit, Gate
from qiskit_autoqml.circuits.gates import CX, CZ, GATES, NONE, RX, RY, RZ
from qiskit_autoqml.circuits.lowering import AMPLITUDES
from qiskit_autoqml.support.messages import Message, Setting

_NOT_GATES = {"measure", "reset", "delay", "barrier"}


def flattened(circuit: QuantumCircuit) -> QuantumCircuit:
    """``circuit`` with its composite gates opened, so that its size and depth mean what they say."""
    while names := {gate.name for gate in circuit.data if _is_composite(gate)}:
        circuit = circuit.decompose(list(names))
    return circuit


def _is_composite(gate: CircuitInstruction) -> bool:
    # Asking for the definition of unbound amplitudes raises, and operations such as a Clifford have none.
    is_whole = gate.is_standard_gate() or gate.name == AMPLITUDES
    return not is_whole and bool(getattr(gate.operation, "definition", None))


@dataclass(frozen=True)
class GateSet:
    """``names`` are Qiskit's, and ``None`` allows every gate."""

    names: tuple[str, ...] | None = None

    @classmethod
    def of(cls, gates: Any) -> "GateSet":
        """The checked set for the setting ``gates``."""
        if gates is None:
            return cls()
        if isinstance(gates, str) or not all(isinstance(name, str) for name in gates):
            raise ValueError(
                Message(Setting("gates"), f" must list names, as ['ry', 'cz'] does; got {gates!r}.")
            )
        listed = {name.lower() for name in gates}
        names = (listed & set(get_standard_gate_name_mapping())) - _NOT_GATES
        # A backend lists "measure", with control flow and instructions of its own, such as "measure_2".
        if "measure" not in listed and (unknown := sorted(listed - names - _NOT_GATES)):
            raise ValueError(
                Message(Setting("gates"), f" has {unknown[0]!r}, which is no standard gate of Qiskit.")
            )
        self = cls(tuple(sorted(names)))
        if not self.kinds & {RX, RY}:
            lacking = f" must be able to turn a qubit away from |0> by any angle, and {sorted(names)} cannot."
            raise ValueError(Message(Setting("gates"), lacking, " Add 'ry' or 'rx', or both 'rz' and 'sx'."))
        return self

    @cached_property
    def counts(self) -> np.ndarray:
        """The one-qubit gates and the CX that each kind takes, or -1 if none will do. NONE is last."""
        return np.array([*(_counts(kind, self.names) for kind in range(len(GATES))), (0, 0)])

    @cached_property
    def kinds(self) -> frozenset[int]:
        return frozenset(np.flatnonzero(self.counts[:-1, 0] >= 0).tolist())

    @cached_property
    def substitutes(self) -> np.ndarray:
        """For RX, RY, RZ, CX and then NONE, the nearest kind that can be written."""
        wishes = [(RX, RY), (RY, RX), (RZ, RX, RY), (CX, CZ), ()]
        return np.array([next((kind for kind in kinds if kind in self.kinds), NONE) for kinds in wishes])

    def written(self, circuit: QuantumCircuit) -> QuantumCircuit:
        """``circuit`` itself if it keeps to the set, and otherwise the same unitary in the set's gates."""
        if self.names is None or set(circuit.count_ops()) <= {*self.names, "barrier"}:
            return circuit
        # Level 0, because higher ones may drop a parameter along with a gate that cancels.
        return transpile(circuit, basis_gates=list(self.names), optimization_level=0)


@cache
def _counts(kind: int, names: tuple[str, ...] | None) -> tuple[int, int]:
    gate = GATES[kind]
    if names is None or gate.name in names:
        return int(gate.num_qubits == 1 or bool(gate.axes)), gate.cost
    example = Gate(kind, 0, 1 if gate.num_qubits == 2 else NONE, 0, 1.0)
    try:
        written = GateSet(names).written(Circuit.from_gates(2, [example]).to_qiskit())
    except TranspilerError:
        return -1, -1
    return written.size() - written.num_nonlocal_gates(), written.num_nonlocal_gates()
