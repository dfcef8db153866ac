"""The fixed feature maps of the paper's protocol, and the inputs that they read."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from qiskit.circuit import ParameterVector, QuantumCircuit
from qiskit.circuit.library import pauli_feature_map

from qiskit_autoqml.features.extractor import FeatureExtractor
from qiskit_autoqml.features.pca import principal_components
from qiskit_autoqml.model.encoding import Encoding
from qiskit_autoqml.support.messages import Message, Setting

# The components that a built-in map reads of images, unless num_qubits says otherwise.
_IMAGE_INPUTS = 6


@dataclass(frozen=True, eq=False)
class FixedEncoding:
    """The map ``name`` ("rx", "zz" or "custom") reads the first ``inputs`` features of the pool.

    ``scaling`` (3, inputs) has each one's least and greatest training value and its angle per unit;
    ``None`` leaves them unscaled. Model files store these fields, so they never change.
    """

    name: str
    inputs: int
    scaling: np.ndarray | None

    @classmethod
    def fit(
        cls, X: Any, y: np.ndarray, feature_map: Any, num_qubits: int | None, reducer: Any, **options: Any
    ) -> tuple["FixedEncoding", FeatureExtractor, np.ndarray]:
        """The encoding, the extractor in front of it, and the map's parameter values for these rows."""
        is_custom = isinstance(feature_map, QuantumCircuit)
        features, pool = FeatureExtractor.fit(X, y, reducer=reducer, paper=True, **options)
        most = feature_map.num_parameters if is_custom else num_qubits
        if most is None and X.ndim > 2 and reducer is not None:
            most = _IMAGE_INPUTS
        if most is not None and most < features.num_columns and reducer is not None and not is_custom:
            features = _with_components(features, pool, most)
            pool = features.transform(X)
        inputs = features.num_columns or min(pool.shape[1], most or pool.shape[1])
        if most is not None and (inputs != most if is_custom else inputs > most):
            limit = (
                f"The feature map has {most} parameters"
                if is_custom
                else Message(Setting("num_qubits"), f" is {most}")
            )
            problem = f", but there are {inputs} features to encode. Make the two agree, or pass "
            remedy = Setting("reducer", "pca"), " to encode the leading principal components."
            raise ValueError(Message(limit, problem, *remedy))

        name, scaling = "custom" if is_custom else feature_map, None
        if name == "rx" or not features.num_columns:
            scaling = _full_turn(pool[:, :inputs])
        else:
            features = replace(features, centre=np.zeros(inputs), scale=np.ones(inputs))
            pool = features.transform(X)
        values = Encoding(features, np.arange(inputs), scaling).scaled(pool[:, :inputs])
        return cls(name, inputs, scaling), features, values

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


def _full_turn(columns: np.ndarray) -> np.ndarray:
    """Min-max scaling into [0, 2 pi). Since 2 pi is 0 again, each column stops one mean gap short of it."""
    ordered = np.sort(columns, axis=0)
    gaps, spans = np.count_nonzero(np.diff(ordered, axis=0), axis=0), ordered[-1] - ordered[0]
    return np.array([ordered[0], ordered[-1], 2 * np.pi * gaps / (gaps + 1) / np.where(gaps, spans, 1)])


def _with_components(features: FeatureExtractor, columns: np.ndarray, count: int) -> FeatureExtractor:
    """The extractor whose pool is the leading principal components of this one's ``columns``."""
    axes, spreads = principal_components(columns, columns.mean(axis=0), np.ones(columns.shape[1]), count)
    if not len(axes):
        axes, spreads = np.zeros((1, columns.shape[1])), np.ones(1)
    return replace(features, num_columns=0, axes=axes * features.scale / spreads[:, None], spreads=spreads)
