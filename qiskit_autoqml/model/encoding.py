"""The one path from the user's rows to the values of a circuit's parameters."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from qiskit.circuit import ParameterVector, QuantumCircuit

from qiskit_autoqml.features.extractor import FeatureExtractor


@dataclass(frozen=True, eq=False)
class Encoding:
    """Parameter ``k`` of a circuit takes feature ``inputs[k]`` of the pool; ``inputs`` ascends.

    ``scaling`` (3, inputs) has each one's least and greatest value and its angle per unit. ``None``
    leaves the features as they are. Quantum rows have no ``inputs``, and pass through.
    """

    features: FeatureExtractor
    inputs: np.ndarray
    scaling: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.inputs.max(initial=-1) >= self.features.num_features:
            raise ValueError("the circuit reads a feature that does not exist")

    def __call__(self, X: Any) -> np.ndarray:
        return self.scaled(self.features.transform(X, self.inputs))

    def scaled(self, features: np.ndarray) -> np.ndarray:
        """The parameter values, from the pool's ``inputs``."""
        if self.scaling is None:
            return features
        low, high, per_unit = self.scaling
        return (features.clip(low, high) - low) * per_unit


def numbered_in_order(circuit: QuantumCircuit) -> QuantumCircuit:
    """``circuit`` with ``x[k]`` as its ``k``-th parameter, if it has them under their places in the pool."""
    names = [parameter.name for parameter in circuit.parameters]
    x = ParameterVector("x", len(names))
    if names == [parameter.name for parameter in x] or not all(name.startswith("x[") for name in names):
        return circuit
    # By way of other names, since Qiskit refuses two parameters of one name even for a moment.
    return circuit.assign_parameters(ParameterVector("input", len(names))).assign_parameters(x)
