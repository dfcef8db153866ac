"""The search's second objective: what a circuit costs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit

from qiskit_autoqml.circuits.circuit import KIND, Circuit
from qiskit_autoqml.circuits.gate_sets import GateSet, flattened
from qiskit_autoqml.circuits.simplify import merged_rotations, without_dead_gates
from qiskit_autoqml.kernel_search.designs import Designs
from qiskit_autoqml.support.messages import Message, Setting

_MEASURES: dict[str, Callable[[QuantumCircuit], float]] = {
    "depth": QuantumCircuit.depth,
    "two_qubit_gates": QuantumCircuit.num_nonlocal_gates,
}
# Preparing and reading a qubit counts as this many one-qubit gates.
_QUBIT_COST = 1.0


def check_cost(cost: Any) -> None:
    if not callable(cost) and cost not in ("gates", *_MEASURES):
        choices = " must be 'gates', 'depth', 'two_qubit_gates' or a function of a QuantumCircuit"
        raise ValueError(Message(Setting("cost"), f"{choices}; got {cost!r}."))


@dataclass(frozen=True)
class Cost:
    """``measure`` is the setting ``cost``. Under "gates", a CX counts as ``entangler_weight`` gates.

    ``kernel_kind`` decides which gates are dead. It is ``None`` for circuits that do not start from |0>.
    """

    measure: Any
    gate_set: GateSet
    entangler_weight: float
    kernel_kind: int | None = None
    known: dict[int, float] = field(default_factory=dict)

    def __call__(self, designs: Designs) -> np.ndarray:
        if self.measure == "gates":
            by_kind = self.gate_set.counts @ (1, self.entangler_weight)
            return by_kind[designs.gates[..., KIND]].sum(axis=1) + _QUBIT_COST * designs.qubits_in_use
        keys = designs.keys(with_C=False)
        for index, key in enumerate(keys):
            if key not in self.known:
                self.known[key] = self.of(self.tidied(designs.circuit(index)))
        return np.array([self.known[key] for key in keys])

    def tidied(self, circuit: Circuit) -> Circuit:
        """A design's circuit as the user gets it."""
        circuit = merged_rotations(circuit)
        if self.kernel_kind is not None:
            circuit = without_dead_gates(circuit, self.kernel_kind)
        return circuit.without_idle_qubits()

    def of(self, circuit: Circuit, written: QuantumCircuit | None = None) -> float:
        """The cost of one circuit. ``written`` is the form that the user gets, if not the usual one."""
        if self.measure == "gates":
            return float(self(Designs.from_circuits([circuit], np.ones(1)))[0])
        written = self.gate_set.written(circuit.to_qiskit()) if written is None else flattened(written)
        value = (self.measure if callable(self.measure) else _MEASURES[self.measure])(written.copy())
        if not isinstance(value, Real) or not np.isfinite(float(value)):
            raise ValueError(
                Message(Setting("cost"), f" must return a finite number, and returned {value!r}.")
            )
        return float(value)
