"""How a fitted model's output responds to its inputs and qubits, always on the exact engine."""

import copy
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from qiskit.quantum_info import Pauli

from qiskit_autoqml.circuits.circuit import FEATURE, PARTNER, QUBIT, Circuit
from qiskit_autoqml.circuits.gates import NONE
from qiskit_autoqml.features.quantum_rows import QuantumRows
from qiskit_autoqml.model.adapters import fitted_model
from qiskit_autoqml.model.kernel_model import KernelModel


class Probe:
    """Changes the ``values`` of a model's parameters, and measures how far its outputs move."""

    def __init__(self, estimator: Any) -> None:
        model = fitted_model(estimator)
        # A refit that is still to come would be paid for as soon as the copy predicts.
        pending: dict[str, Any] = {"refit": None} if isinstance(model, KernelModel) else {}
        self.model = replace(model, on_device=None, **pending)
        self.encoding = self.model.encoding

    def outputs(self, values: np.ndarray) -> np.ndarray:
        return self.model.in_blocks(self.model.outputs, values, encode=lambda rows: rows)

    def input_effects(self, values: np.ndarray) -> np.ndarray:
        """How far the outputs move when each parameter takes another row's value."""
        other, columns = _shuffled(values), np.arange(values.shape[1])
        return self.effects_of(values, (np.where(columns == k, other, values) for k in columns))

    def effects_of(self, values: np.ndarray, variants: Iterable[np.ndarray]) -> np.ndarray:
        """How far each variant of ``values`` moves the outputs."""
        usual = self.outputs(values)
        return np.array([np.abs(self.outputs(variant) - usual).max(axis=1).mean() for variant in variants])

    def qubit_effects(self, values: np.ndarray) -> np.ndarray:
        """How far the outputs move when each qubit's gates read another row, or its state is scrambled."""
        if self.model.takes_states:
            qubits = range(self.model.quantum_circuit.num_qubits)
            return self.effects_of(values, (_scrambled(values, qubit) for qubit in qubits))
        circuit = self.model.circuit
        gates = circuit.gates.copy()
        reads = gates[:, FEATURE] != NONE
        sources, wires = gates[reads, FEATURE], gates[reads, QUBIT : PARTNER + 1]

        def by_gate(rows: np.ndarray) -> np.ndarray:
            return np.ascontiguousarray(circuit.columns(rows)[:, sources])

        # Each data gate gets an input of its own, so that one can change without the others.
        gates[reads, FEATURE] = np.arange(reads.sum())
        twin = copy.copy(self)
        twin.model = self.model.rewired(Circuit(circuit.num_qubits, gates, circuit.angles), by_gate)
        own, other = by_gate(values), by_gate(_shuffled(values))
        qubits = range(self.model.quantum_circuit.num_qubits)
        return twin.effects_of(own, (np.where((wires == qubit).any(axis=1), other, own) for qubit in qubits))

    @property
    def effect_label(self) -> str:
        return f"Mean change in {'prediction' if self.model.classes is None else 'probability'}"


def _shuffled(values: np.ndarray) -> np.ndarray:
    return np.random.default_rng(0).permutation(values)


def _scrambled(rows: Any, qubit: int) -> Any:
    """The rows with X, Y or Z in turn applied to one qubit."""
    paulis = np.array([Pauli(label).to_matrix() for label in "XYZ"])[np.arange(len(rows)) % 3]
    split = rows.states.reshape(len(rows), -1, 2, 2**qubit)
    return QuantumRows((paulis[:, None] @ split).reshape(rows.shape))
