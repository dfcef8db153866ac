"""The fixed feature maps of the paper's protocol, and the inputs that they read."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from qiskit.circuit import ParameterVector, QuantumCircuit
from qiskit.circuit.library import pauli_feature_map

from qiskit_autoqml.features.extractor import FeatureExtractor

# The components that a built-in map reads of images, unless num_qubits says otherwise.
_IMAGE_INPUTS = 6
_LARGEST_ANGLE = np.nextafter(2 * np.pi, 0)


@dataclass(frozen=True, eq=False)
class FixedEncoding:
    """The map ``name`` ("rx", "zz" or "custom") reads the first ``inputs`` features of the pool.

    ``bounds`` (2, inputs) are their training extremes, which become 0 and 2 pi; ``None`` leaves them
    unscaled. Model files store these fields, so they never change.
    """

    name: str
    inputs: int
    bounds: np.ndarray | None

    @classmethod
    def fit(
        cls, X: Any, y: np.ndarray, feature_map: Any, num_qubits: int | None, reducer: Any, **options: Any
    ) -> tuple["FixedEncoding", FeatureExtractor, np.ndarray]:
        """The encoding, the extractor in front of it, and the map's parameter values for these rows."""
        is_custom = isinstance(feature_map, QuantumCircuit)
        features, pool = FeatureExtractor.fit(X, y, reducer=reducer, paper=True, **options)
        most = feature_map.num_parameters if is_custom else num_qubits
        if most is not None and most < features.num_columns and reducer == "auto" and not is_custom:
            features, pool = FeatureExtractor.fit(X, y, reducer="pca", paper=True, **options)
        if most is None and not features.num_columns and X.ndim == 3:
            most = _IMAGE_INPUTS
        inputs = features.num_columns or min(pool.shape[1], most or pool.shape[1])
        if most is not None and (inputs != most if is_custom else inputs > most):
            limit = f"The feature map has {most} parameters" if is_custom else f"num_qubits is {most}"
            raise ValueError(
                f"{limit}, but there are {inputs} features to encode. Make the two agree, or "
                "pass reducer='pca' to encode the leading principal components."
            )

        name, bounds = "custom" if is_custom else feature_map, None
        if name == "rx" or not features.num_columns:
            bounds = np.array([pool[:, :inputs].min(axis=0), pool[:, :inputs].max(axis=0)])
        else:
            features = replace(features, centre=np.zeros(inputs), scale=np.ones(inputs))
            pool = features.transform(X)
        encoding = cls(name, inputs, bounds)
        return encoding, features, encoding.values(pool[:, :inputs])

    def values(self, features: np.ndarray) -> np.ndarray:
        """The map's parameter values for the pool's first features."""
        if self.bounds is None:
            return features
        low, high = self.bounds
        return ((features - low) * (2 * np.pi / np.where(high > low, high - low, np.inf))).clip(
            0, _LARGEST_ANGLE
        )

    def feature_map(self, custom: Any, num_qubits: int) -> QuantumCircuit:
        """The map on ``num_qubits`` qubits, of which those that it does not need stay in 0."""
        circuit = QuantumCircuit(num_qubits)
        if self.name == "rx":
            for qubit, angle in enumerate(ParameterVector("x", self.inputs)):
                circuit.rx(angle, qubit)
            return circuit
        if self.name == "zz":
            custom = pauli_feature_map(self.inputs, reps=2, paulis=["Z", "ZZ"][: self.inputs])
        circuit.global_phase = custom.global_phase
        # Instruction by instruction, which leaves out classical bits that the map never uses.
        for step in custom.data:
            circuit.append(step.operation, [custom.find_bit(qubit).index for qubit in step.qubits])
        return circuit
