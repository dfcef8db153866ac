"""The user's ``initial_circuits``, checked and written over the pool's features."""

from dataclasses import replace
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit

from qiskit_autoqml.circuits.circuit import FEATURE, Circuit
from qiskit_autoqml.circuits.formulas import renumbered
from qiskit_autoqml.circuits.gates import NONE
from qiskit_autoqml.circuits.lowering import lower
from qiskit_autoqml.circuits.simplify import OVERLAP, with_pair_rotations
from qiskit_autoqml.support.messages import Message, Setting

MAX_CIRCUITS = 256


def listed(initial_circuits: Any) -> list[QuantumCircuit]:
    """The setting as a list. It may also be ``None`` or one circuit."""
    if initial_circuits is None:
        return []
    circuits = list(initial_circuits) if isinstance(initial_circuits, list | tuple) else [initial_circuits]
    if wrong := [type(circuit).__name__ for circuit in circuits if not isinstance(circuit, QuantumCircuit)]:
        raise TypeError(Message(Setting("initial_circuits"), f" must hold QuantumCircuits, got {wrong[0]}."))
    if len(circuits) > MAX_CIRCUITS:
        limit = f" may hold at most {MAX_CIRCUITS} circuits, got {len(circuits)}."
        raise ValueError(Message(Setting("initial_circuits"), limit))
    return circuits


def over_features(feature_map: QuantumCircuit, features: np.ndarray, kernel_kind: int) -> Circuit:
    """``feature_map`` with one gate for each term, and its parameters bound in order to ``features``."""
    if feature_map.num_parameters != len(features):
        raise ValueError(
            Message(
                "A circuit in ",
                Setting("initial_circuits"),
                f" has {feature_map.num_parameters} parameters, and the rows give {len(features)} numbers. "
                "Parameters bind in order to the columns (one for each category of a text column), "
                "or to the outputs of ",
                Setting("reducer"),
                " if that is a transformer, such as PCA(4). Assign any trainable weights first.",
            )
        )
    circuit = with_pair_rotations(lower(feature_map, keep_phase=kernel_kind == OVERLAP, keep_gates=True))
    if not 0 < len(circuit.features) == len(features):
        unread = " has a parameter that only sets a global phase, or none at all."
        raise ValueError(Message("A circuit in ", Setting("initial_circuits"), unread))
    if circuit.formulas:
        formulas = [renumbered(formula, features.tolist().__getitem__) for formula in circuit.formulas]
        return replace(circuit, formulas=tuple(formulas))
    gates = circuit.gates.copy()
    gates[:, FEATURE] = np.r_[features, NONE][gates[:, FEATURE]]
    return replace(circuit, gates=gates)
