"""The one circuit form that genomes, the engine, devices and model files share."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from qiskit.circuit import ParameterVector, QuantumCircuit

# Gate kinds. Model files store these numbers, so they never change.
RX, RY, RZ, CX, RXX, RYY, RZZ = range(7)
GATE_NAMES = ("rx", "ry", "rz", "cx", "rxx", "ryy", "rzz")
# No gate, no second qubit or no feature.
NONE = -1
# Columns of Circuit.gates and Circuit.angles.
KIND, QUBIT, PARTNER, FEATURE = range(4)
SCALE, OFFSET = range(2)


class Gate(NamedTuple):
    """A CX from ``qubit`` to ``partner``, or ``exp(-i t P / 2)`` with ``t = scale * x[feature] + offset``."""

    kind: int
    qubit: int
    partner: int = NONE
    feature: int = NONE
    scale: float = 0.0
    offset: float = 0.0


@dataclass(frozen=True, eq=False)
class Circuit:
    """A circuit as arrays, so that compiled code takes any circuit without recompiling.

    ``gates`` is int32 of shape (gates, 4) and ``angles`` float64 of shape (gates, 2); together a row
    holds the fields of a :class:`Gate`. Qubit 0 is the least significant bit, as in Qiskit.
    """

    num_qubits: int
    gates: np.ndarray
    angles: np.ndarray

    @classmethod
    def from_gates(cls, num_qubits: int, gates: Iterable[Gate]) -> "Circuit":
        table = np.array(list(gates), dtype=np.float64).reshape(-1, 6)
        return cls(num_qubits, table[:, :4].astype(np.int32), table[:, 4:].copy())

    def __len__(self) -> int:
        return len(self.gates)

    def __iter__(self) -> Iterator[Gate]:
        for wiring, angle in zip(self.gates.tolist(), self.angles.tolist(), strict=True):
            yield Gate(*wiring, *angle)

    @cached_property
    def features(self) -> np.ndarray:
        """The features that are read, ascending: the order of ``to_qiskit().parameters``."""
        read = self.gates[:, FEATURE]
        return np.unique(read[read != NONE])

    @property
    def num_entanglers(self) -> int:
        return int(np.count_nonzero(self.gates[:, PARTNER] != NONE))

    def keep(self, which: np.ndarray) -> "Circuit":
        """The gates that a mask or an index array picks, on the same qubits."""
        return Circuit(self.num_qubits, self.gates[which], self.angles[which])

    def on_qubits(self, qubits: np.ndarray) -> "Circuit":
        """The gates that lie within ``qubits`` (ascending), renumbered from 0."""
        part = self.keep(np.isin(self.gates[:, QUBIT], qubits))
        wires = part.gates[:, QUBIT : PARTNER + 1]
        wires[...] = np.where(wires == NONE, NONE, np.searchsorted(qubits, wires))
        return Circuit(len(qubits), part.gates, part.angles)

    def without_idle_qubits(self) -> "Circuit":
        """The same gates on the qubits that they touch. An empty circuit keeps one qubit."""
        wires = self.gates[:, QUBIT : PARTNER + 1]
        return self.on_qubits(np.unique(wires[wires != NONE]) if len(self) else np.zeros(1, int))

    def with_dense_features(self) -> "Circuit":
        """The circuit that reads column ``i`` where this one reads ``features[i]``."""
        gates = self.gates.copy()
        reads = gates[:, FEATURE] != NONE
        gates[reads, FEATURE] = np.searchsorted(self.features, gates[reads, FEATURE])
        return Circuit(self.num_qubits, gates, self.angles)

    def to_qiskit(self, x: ParameterVector | None = None) -> QuantumCircuit:
        """A ``QuantumCircuit`` in which feature ``k`` is the parameter ``x[k]``."""
        if x is None:
            x = ParameterVector("x", int(self.gates[:, FEATURE].max(initial=NONE)) + 1)
        circuit = QuantumCircuit(self.num_qubits)
        for gate in self:
            qubits = [gate.qubit] if gate.partner == NONE else [gate.qubit, gate.partner]
            if gate.kind == CX:
                circuit.cx(*qubits)
                continue
            angle = gate.offset
            if gate.feature != NONE:
                angle = x[gate.feature] if gate.scale == 1 else gate.scale * x[gate.feature]
                angle = angle + gate.offset if gate.offset else angle
            getattr(circuit, GATE_NAMES[gate.kind])(angle, *qubits)
        return circuit
