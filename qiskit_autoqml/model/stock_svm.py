"""A user's own fitted ``QSVC`` or ``QSVR``, made to look like an evolved estimator with one circuit."""

import copy
from contextlib import suppress
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from qiskit.circuit import Gate, Instruction, QuantumCircuit
from qiskit_machine_learning import kernels
from qiskit_machine_learning.state_fidelities import ComputeUncompute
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
from qiskit_autoqml.model.own_kernel import OwnKernelModel, Precomputed, RowsAsGiven
from qiskit_autoqml.model.state_kernel_model import StateKernelModel
from qiskit_autoqml.model.svm import SVM


class StockSVM(BaseEstimator):
    """``estimator`` may be a pipeline that ends in the SVM.

    Qiskit's kernels and ours, which may bill, never run: the engine gives their values.
    """

    chosen_ = 0

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator
        self._svm = svm = estimator[-1] if isinstance(estimator, Pipeline) else estimator
        check_is_fitted(svm)
        kernel = svm.quantum_kernel
        self.n_features_in_ = svm.shape_fit_[1]
        self._amplitudes: AmplitudeMap | None = None
        self._is_simulated = _is_simulated(kernel)
        self.backend_kernel = kernel if self._is_simulated and hasattr(kernel, "runner") else None
        build, parts = self._simulated(kernel) if self._is_simulated else self._own(kernel)
        self.model_ = build(
            classes=getattr(svm, "classes_", None),
            svm=SVM.from_stock_model(svm, self._values),
            training_provenance=f"It came from the model's own {type(kernel).__name__}.",
            **parts,
        )
        if self.model_.classes is not None:
            self.classes_ = self.model_.classes

    def _simulated(self, kernel: Any) -> tuple[Any, dict[str, Any]]:
        feature_map, kind = _bound_map(kernel), getattr(kernel, "kind", "fidelity")
        parts = {"kernel_kind": kind, "gamma": getattr(kernel, "gamma", 1.0)}
        if not loads_amplitudes(feature_map):
            parts |= {"circuit": lower(feature_map, keep_phase=kind == "overlap")}
            return KernelModel, parts | {"encoding": self._columns(Encoding), "quantum_circuit": feature_map}
        # The rows are states, and the gates that follow their amplitudes are the model's circuit.
        self._amplitudes = AmplitudeMap(feature_map, keep_phase=False)
        circuit, width = self._amplitudes.gates, feature_map.num_qubits
        self._amplitudes.gates = Circuit.from_gates(width, [])
        features: Any = StateFeatures(width)
        parts |= {"encoding": Encoding(features, np.arange(0)), "qubits": list(range(width))}
        return StateKernelModel, parts | {"circuit": circuit, "quantum_circuit": circuit.to_qiskit()}

    def _own(self, kernel: Any) -> tuple[Any, dict[str, Any]]:
        is_matrix = isinstance(kernel, str)
        parts = {
            "own_kernel": Precomputed() if is_matrix else kernel,
            "kernel_kind": "precomputed" if is_matrix else "custom",
            "encoding": self._columns(RowsAsGiven),
            "circuit": Circuit.from_gates(1, []),
            "quantum_circuit": QuantumCircuit(),
        }
        if isinstance(getattr(kernel, "feature_map", None), QuantumCircuit):
            # A map that is not unitary, or does not read the columns, does not describe the model.
            with suppress(ValueError):
                if (feature_map := _bound_map(kernel)).num_parameters == self.n_features_in_:
                    parts |= {"circuit": lower(feature_map), "quantum_circuit": feature_map}
        return OwnKernelModel, parts

    def _columns(self, encoding: type[Encoding]) -> Encoding:
        ones = np.ones(width := self.n_features_in_)
        features = FeatureExtractor(True, None, None, None, 0 * ones, ones, width, np.empty((0, width)), ones)
        return encoding(features, np.arange(width))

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
        if isinstance(self._svm.quantum_kernel, str):
            return Precomputed.rows(X, self.n_features_in_)
        if not self._is_simulated:
            if isinstance(X, QuantumRows):
                return X
            return checked_rows(X, self.n_features_in_, "X", allow_complex=np.iscomplexobj(X))
        X = checked_rows(X, self.n_features_in_, "X", allow_complex=self._amplitudes is not None)
        return X if self._amplitudes is None else QuantumRows(self._amplitudes.states(X))


def _is_simulated(kernel: Any) -> bool:
    """Whether the engine is sure to give the kernel's values. A subclass may have changed them."""
    from qiskit_autoqml.kernels.backend import BackendKernel

    if type(kernel) in (kernels.FidelityQuantumKernel, kernels.TrainableFidelityQuantumKernel):
        return type(kernel.fidelity) is ComputeUncompute and not kernel.fidelity._local
    stock = kernels.FidelityStatevectorKernel, kernels.TrainableFidelityStatevectorKernel
    if type(kernel) not in (*stock, ExactKernel, BackendKernel):
        return False
    if not loads_amplitudes(feature_map := _bound_map(kernel)):
        return True
    # A model of states has no global phases, and no gates that read data.
    reads_data = AmplitudeMap(feature_map, keep_phase=False).angle_columns
    return not reads_data and getattr(kernel, "kind", None) != "overlap"


def _bound_map(kernel: Any) -> QuantumCircuit:
    """The feature map, with any trained parameters bound."""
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
    return feature_map
