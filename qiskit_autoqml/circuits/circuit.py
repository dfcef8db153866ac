"""The one circuit form that genomes, the engine, devices and model files share."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from qiskit.circuit import ParameterVector, QuantumCircuit

from qiskit_autoqml.circuits.formulas import evaluate, features_of, renumbered
from qiskit_autoqml.circuits.gates import CX, NONE, gate_type, two_qubit_costs

# Columns of Circuit.gates and Circuit.angles.
KIND, QUBIT, PARTNER, FEATURE = range(4)
SCALE, OFFSET = range(2)


class Gate(NamedTuple):
    """A gate of the table. A rotation is ``exp(-i t P / 2)`` with ``t = scale * x[feature] + offset``."""

    kind: int
    qubit: int
    partner: int = NONE
    feature: int = NONE
    scale: float = 0.0
    offset: float = 0.0

    @property
    def qubits(self) -> tuple[int, ...]:
        return (self.qubit,) if self.partner == NONE else (self.qubit, self.partner)


@dataclass(frozen=True, eq=False)
class Circuit:
    """A circuit as arrays, so that compiled code takes any circuit without recompiling.

    ``gates`` is int32 of shape (gates, 4) and ``angles`` float64 of shape (gates, 2); together a row
    holds the fields of a :class:`Gate`. Qubit 0 is the least significant bit, as in Qiskit.

    A gate's ``feature`` is a column of :meth:`columns`. Those are the features themselves or, if the
    circuit has ``formulas``, their values: products, weighted sums or other expressions of features.
    """

    num_qubits: int
    gates: np.ndarray
    angles: np.ndarray
    formulas: tuple[str, ...] = ()

    @classmethod
    def from_gates(cls, num_qubits: int, gates: Iterable[Gate], formulas: Iterable[str] = ()) -> "Circuit":
        table = np.array(list(gates), dtype=np.float64).reshape(-1, 6)
        return cls(num_qubits, table[:, :4].astype(np.int32), table[:, 4:].copy(), tuple(formulas))

    def __len__(self) -> int:
        return len(self.gates)

    def __iter__(self) -> Iterator[Gate]:
        for wiring, angle in zip(self.gates.tolist(), self.angles.tolist(), strict=True):
            yield Gate(*wiring, *angle)

    @cached_property
    def read_columns(self) -> np.ndarray:
        """The columns of :meth:`columns` that some gate reads, ascending."""
        read = self.gates[:, FEATURE]
        return np.unique(read[read != NONE])

    @cached_property
    def features(self) -> np.ndarray:
        """The features that are read, ascending: the order of ``to_qiskit().parameters``."""
        if not self.formulas:
            return self.read_columns
        read = [feature for column in self.read_columns for feature in features_of(self.formulas[column])]
        return np.unique(np.array(read, np.int32))

    @property
    def num_entanglers(self) -> int:
        return int(np.count_nonzero(self.gates[:, PARTNER] != NONE))

    @property
    def two_qubit_cost(self) -> int:
        """The CX or CZ gates that a device needs, before any routing."""
        return int(two_qubit_costs(self.gates[:, KIND]).sum())

    @property
    def depth(self) -> int:
        levels = [0] * self.num_qubits
        for gate in self:
            levels[gate.qubit] = levels[gate.qubits[-1]] = 1 + max(levels[qubit] for qubit in gate.qubits)
        return max(levels)

    def columns(self, X: np.ndarray) -> np.ndarray:
        """What the gates read, from features that lie along the last axis of ``X``."""
        if not self.formulas:
            return X
        features, columns = np.moveaxis(X, -1, 0), np.zeros((*X.shape[:-1], len(self.formulas)))
        with np.errstate(all="ignore"):
            for column in self.read_columns:
                columns[..., column] = evaluate(self.formulas[column], features)
        if not np.isfinite(columns).all():
            raise ValueError(
                "A gate angle of the feature map is not a finite real number for row "
                f"{np.argwhere(~np.isfinite(columns))[0][0]}. "
                "Scale the data into the domain of the map's expressions."
            )
        return columns

    def over_columns(self) -> "Circuit":
        """The circuit without formulas whose features are this one's :meth:`columns`."""
        return replace(self, formulas=())

    def keep(self, which: np.ndarray) -> "Circuit":
        """The gates that a mask or an index array picks, on the same qubits."""
        return replace(self, gates=self.gates[which], angles=self.angles[which])

    def on_qubits(self, qubits: np.ndarray) -> "Circuit":
        """The gates that lie within ``qubits`` (ascending), renumbered from 0."""
        part = self.keep(np.isin(self.gates[:, QUBIT], qubits))
        wires = part.gates[:, QUBIT : PARTNER + 1]
        wires[...] = np.where(wires == NONE, NONE, np.searchsorted(qubits, wires))
        return replace(part, num_qubits=len(qubits))

    def without_idle_qubits(self) -> "Circuit":
        """The same gates on the qubits that they touch. An empty circuit keeps one qubit."""
        wires = self.gates[:, QUBIT : PARTNER + 1]
        return self.on_qubits(np.unique(wires[wires != NONE]) if len(self) else np.zeros(1, int))

    def with_dense_features(self) -> "Circuit":
        """The circuit that reads feature ``i`` where this one reads ``features[i]``."""
        gates = self.gates.copy()
        reads = gates[:, FEATURE] != NONE
        gates[reads, FEATURE] = np.searchsorted(self.read_columns, gates[reads, FEATURE])
        place = self.features.tolist().index
        formulas = [renumbered(self.formulas[k], place) for k in self.read_columns] if self.formulas else []
        return Circuit(self.num_qubits, gates, self.angles, tuple(formulas))

    def elementary(self) -> "Circuit":
        """The same circuit in RX, RY, RZ and CX, up to a fixed global phase."""
        if ((self.gates[:, KIND] >= 0) & (self.gates[:, KIND] <= CX)).all():
            return self
        gates = []
        for gate in self:
            for kind, wires, angle in gate_type(gate.kind).expansion:
                step = gate if angle is None else Gate(kind, NONE, offset=angle)
                qubit, partner = (*(gate.qubits[wire] for wire in wires), NONE)[:2]
                gates.append(step._replace(kind=kind, qubit=qubit, partner=partner))
        return Circuit.from_gates(self.num_qubits, gates, self.formulas)

    def to_qiskit(self, x: ParameterVector | None = None) -> QuantumCircuit:
        """A ``QuantumCircuit`` in which feature ``k`` is the parameter ``x[k]``."""
        if x is None:
            x = ParameterVector("x", int(self.features.max(initial=NONE)) + 1)
        values = {k: evaluate(self.formulas[k], x) if self.formulas else x[k] for k in self.read_columns}
        circuit = QuantumCircuit(self.num_qubits)
        for gate in self:
            angle = gate.offset
            if gate.feature != NONE:
                angle = values[gate.feature] if gate.scale == 1 else gate.scale * values[gate.feature]
                angle = angle + gate.offset if gate.offset else angle
            kind = gate_type(gate.kind)
            getattr(circuit, kind.name)(*([angle] if kind.axes else []), *gate.qubits)
        return circuit
