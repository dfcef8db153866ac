"""A fitted model taken apart for plots. It always runs on the exact engine."""

import copy
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from qiskit_autoqml.circuits.circuit import FEATURE, PARTNER, QUBIT, Circuit
from qiskit_autoqml.circuits.gates import NONE
from qiskit_autoqml.engine.variational.simulators import simulator_for
from qiskit_autoqml.kernel_search.kernel_model import KernelEstimator
from qiskit_autoqml.model.scoring import probabilities
from qiskit_autoqml.reporting.circuit_text import check_model
from qiskit_autoqml.support.threads import row_blocks

_MOST_ROWS = 400
_BLOCK_VALUES = 2**21


def sampled_rows(model: Any, X: Any, y: Any = None) -> tuple[Any, Any]:
    """Up to 400 checked rows of ``X``, and their ``y``."""
    check_model(model)
    X = model._checked(X)
    if y is not None and len(y) != len(X):
        raise ValueError(f"X has {len(X)} rows and y has {len(y)}. Give one label for each row.")
    rows = np.sort(np.random.default_rng(0).permutation(len(X))[:_MOST_ROWS])
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows], None if y is None else np.ravel(y)[rows]


class Probe:
    """The model with an input of its own for each data gate, so that one can change without the others."""

    def __init__(self, model: Any) -> None:
        self.model, self.read = model, model._read_features()
        self.is_kernel = isinstance(model, KernelEstimator)
        circuit = model._circuit.with_dense_features() if self.is_kernel else model._runnable
        self.num_qubits = (model.feature_map_ if self.is_kernel else model.circuit_).num_qubits
        gates = circuit.gates.copy()
        reads = gates[:, FEATURE] != NONE
        self._sources, self._wires = gates[reads, FEATURE], gates[reads, QUBIT : PARTNER + 1]
        gates[reads, FEATURE] = np.arange(reads.sum())
        circuit = Circuit(circuit.num_qubits, gates, circuit.angles)
        if self.is_kernel:
            self._twin = twin = copy.copy(model)
            twin._support = replace(model._support, rows=model._support.rows[:, self._sources])
            twin._svm = twin._stock_model(twin._exact_kernel(circuit.to_qiskit()), "ovo")
            self._row_cost = len(twin._support.rows)
        else:
            self._circuit, self._readout = circuit.elementary(), model._candidates[model.chosen_]["readout"]
            self._row_cost = len(self._readout)

    def outputs(self, features: np.ndarray) -> np.ndarray:
        """Class probabilities, or one column of predictions, from the pool's features that are read."""
        return self._answer(self._gate_inputs(features))

    def feature_effects(self, features: np.ndarray) -> np.ndarray:
        """How far the outputs move when each feature takes another row's value."""
        other, columns = self._other_rows(features), np.arange(len(self.read))
        return self.effects_of(features, (np.where(columns == k, other, features) for k in columns))

    def effects_of(self, features: np.ndarray, variants: Iterable[np.ndarray]) -> np.ndarray:
        """How far each variant of ``features`` moves the outputs."""
        return self._effects(features, map(self._gate_inputs, variants))

    def qubit_effects(self, features: np.ndarray) -> np.ndarray:
        """How far the outputs move when each qubit's gates read another row."""
        own, other = self._gate_inputs(features), self._gate_inputs(self._other_rows(features))
        changed = (
            np.where((self._wires == qubit).any(axis=1), other, own) for qubit in range(self.num_qubits)
        )
        return self._effects(features, changed)

    @property
    def effect_label(self) -> str:
        return f"Mean change in {'probability' if hasattr(self.model, 'classes_') else 'prediction'}"

    def _effects(self, features: np.ndarray, changed: Iterable[np.ndarray]) -> np.ndarray:
        usual = self.outputs(features)
        return np.array([np.abs(self._answer(inputs) - usual).max(axis=1).mean() for inputs in changed])

    @staticmethod
    def _other_rows(features: np.ndarray) -> np.ndarray:
        return np.random.default_rng(0).permutation(features)

    def _gate_inputs(self, features: np.ndarray) -> np.ndarray:
        if not self.is_kernel:
            encoding = self.model._fixed
            features = self.model._lowered.columns(
                features if encoding is None else encoding.values(features)
            )
        return np.ascontiguousarray(features[:, self._sources])

    def _answer(self, inputs: np.ndarray) -> np.ndarray:
        blocks = row_blocks(len(inputs), max(4, _BLOCK_VALUES // self._row_cost))
        return np.concatenate([self._answer_block(inputs[block]) for block in blocks])

    def _answer_block(self, inputs: np.ndarray) -> np.ndarray:
        if not self.is_kernel:
            return simulator_for(self.model.device).outcomes(self._circuit, inputs) @ self._readout
        if hasattr(self.model, "classes_"):
            return probabilities(self._twin._class_scores(inputs), self._twin._sharpness)
        return self._twin._svm.predict(inputs)[:, None]
