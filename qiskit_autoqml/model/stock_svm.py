"""A user's own fitted ``QSVC`` or ``QSVR``, made to look like an evolved estimator with one circuit."""

import copy
from functools import partial
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from qiskit.circuit import Gate, Instruction, QuantumCircuit
from qiskit_machine_learning.kernels import FidelityQuantumKernel, FidelityStatevectorKernel
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.circuits.lowering import lower
from qiskit_autoqml.features.extractor import FeatureExtractor
from qiskit_autoqml.features.quantum_rows import QuantumRows, StateFeatures
from qiskit_autoqml.kernels.amplitudes import AmplitudeMap, loads_amplitudes
from qiskit_autoqml.kernels.base import checked_rows
from qiskit_autoqml.kernels.exact import ExactKernel
from qiskit_autoqml.model.encoding import Encoding
from qiskit_autoqml.model.kernel_model import KernelModel
from qiskit_autoqml.model.state_kernel_model import StateKernelModel
from qiskit_autoqml.model.svm import SVM


class StockSVM(BaseEstimator):
    """``estimator`` may be a pipeline that ends in the SVM. Its own kernel, which may bill, never runs."""

    chosen_ = 0

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator
        self._svm = svm = estimator[-1] if isinstance(estimator, Pipeline) else estimator
        check_is_fitted(svm)
        kernel = svm.quantum_kernel
        feature_map, kernel_kind, gamma = _kernel_settings(kernel)
        self.backend_kernel = kernel if hasattr(kernel, "runner") else None
        self.n_features_in_ = width = feature_map.num_parameters
        self._amplitudes = None
        build: Any = KernelModel
        if loads_amplitudes(feature_map):
            # The rows are states, and the gates that follow their amplitudes are the model's circuit.
            self._amplitudes, circuit = _split_amplitudes(feature_map, kernel_kind)
            features: Any = StateFeatures(circuit.num_qubits)
            feature_map = circuit.to_qiskit()
            build = partial(StateKernelModel, qubits=list(range(circuit.num_qubits)))
        else:
            ones, circuit = np.ones(width), lower(feature_map, keep_phase=kernel_kind == "overlap")
            features = FeatureExtractor(
                True, None, None, None, 0 * ones, ones, width, np.empty((0, width)), ones
            )
        self.model_ = build(
            encoding=Encoding(features, np.arange(features.size)),
            circuit=circuit,
            quantum_circuit=feature_map,
            classes=getattr(svm, "classes_", None),
            svm=SVM.from_stock_model(svm, self._values),
            kernel_kind=kernel_kind,
            gamma=gamma,
            training_provenance=f"It came from the model's own {type(kernel).__name__}.",
        )
        if self.model_.classes is not None:
            self.classes_ = self.model_.classes

    @property
    def pareto_front_(self) -> pd.DataFrame:
        circuit = self.model_.quantum_circuit
        sizes = {"qubits": circuit.num_qubits, "gates": circuit.size(), "cx": circuit.num_nonlocal_gates()}
        return pd.DataFrame([sizes | {"chosen": True}])

    def select(self, index: int) -> Self:
        return self

    def on_backend(
        self, backend: Any = None, shots: int = 1024, *, refit: bool = False, **options: Any
    ) -> Self:
        if refit:
            raise ValueError(
                "A QSVC does not keep its labels, so it cannot refit. Fit it with a BackendKernel."
            )
        other = copy.copy(self)
        other.model_ = self.model_.on_backend(backend, shots, **options)
        return other

    def estimate(self, X: Any) -> Any:
        return self.model_.estimate(self._checked(X))

    def fit(self, X: Any, y: Any) -> Self:
        # Scorers accept only what has this method.
        raise TypeError("Fit the QSVC itself.")

    def predict(self, X: Any) -> np.ndarray:
        return self._on_our_kernel().predict(self._checked(X))

    def decision_function(self, X: Any) -> np.ndarray:
        return self._on_our_kernel().decision_function(self._checked(X))

    def score(self, X: Any, y: Any) -> float:
        return self._on_our_kernel().score(self._checked(X), y)

    def __sklearn_tags__(self) -> Any:
        return self._svm.__sklearn_tags__()

    def _on_our_kernel(self) -> Any:
        return self.model_.as_stock_model("ovr")

    def _checked(self, X: Any) -> Any:
        if isinstance(X, QuantumRows):
            return X
        if self.estimator is not self._svm:
            # Step by step, since a pipeline that ends in a stateless step does not count as fitted.
            for _, step in self.estimator.steps[:-1]:
                X = X if step in (None, "passthrough") else step.transform(X)
        return self._values(X)

    def _values(self, X: Any) -> Any:
        """Rows of the SVM's own input as the model takes them."""
        X = checked_rows(X, self.n_features_in_, "X", allow_complex=self._amplitudes is not None)
        return X if self._amplitudes is None else QuantumRows(self._amplitudes.states(X))


def _split_amplitudes(feature_map: QuantumCircuit, kernel_kind: str) -> tuple[AmplitudeMap, Circuit]:
    """The map's ``raw_feature_vector`` alone, and the gates after it."""
    amplitudes = AmplitudeMap(feature_map, keep_phase=False)
    if amplitudes.angle_columns or kernel_kind == "overlap":
        raise TypeError(
            "A QSVC with raw_feature_vector is taken here if its kernel ignores global phases, and its "
            "other gates read no data."
        )
    gates, amplitudes.gates = amplitudes.gates, Circuit.from_gates(feature_map.num_qubits, [])
    return amplitudes, gates


def _kernel_settings(kernel: Any) -> tuple[QuantumCircuit, str, float]:
    """The feature map, with any trained parameters bound, the kernel's kind and its gamma."""
    from qiskit_autoqml.kernels.backend import BackendKernel

    if not isinstance(
        kernel, FidelityQuantumKernel | FidelityStatevectorKernel | ExactKernel | BackendKernel
    ):
        given = repr(kernel) if isinstance(kernel, str) else f"a {type(kernel).__name__}"
        raise TypeError(
            f"The SVM's quantum_kernel is {given}, which does not say how a circuit gives its values. "
            "Use one of Qiskit's fidelity kernels, ExactKernel or BackendKernel."
        )
    feature_map = kernel.feature_map
    if len(trained := getattr(kernel, "training_parameters", ())):
        values = cast(Any, kernel).parameter_values
        feature_map = feature_map.assign_parameters(dict(zip(trained, values, strict=True)))
    # A block, such as a whole library circuit, would be drawn and counted as one gate.
    while blocks := [
        step.name
        for step in feature_map.data
        if type(step.operation) in (Gate, Instruction) and step.operation.definition is not None
    ]:
        feature_map = feature_map.decompose(blocks)
    return feature_map, getattr(kernel, "kind", "fidelity"), getattr(kernel, "gamma", 1.0)
