"""What a kernel search leaves: its circuits, the rows to train an SVM on, and the chosen circuit's SVM."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from qiskit.circuit import QuantumCircuit

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.circuits.gate_sets import flattened
from qiskit_autoqml.features.extractor import FeatureExtractor
from qiskit_autoqml.kernel_search.data import target_units
from qiskit_autoqml.kernel_search.low_rank import solve_low_rank
from qiskit_autoqml.kernel_search.solvers import MAX_EXACT_ROWS, solve_exactly
from qiskit_autoqml.kernels.concentration import concentration_warning
from qiskit_autoqml.kernels.exact import ExactKernel
from qiskit_autoqml.model.encoding import Encoding
from qiskit_autoqml.model.kernel_model import KernelModel
from qiskit_autoqml.model.svm import SVM
from qiskit_autoqml.support.threads import single_threaded_blas

_LOW_RANK_NOTE = (
    f"With more than {MAX_EXACT_ROWS:,} rows, the final model is a low-rank (Nyström) one: landmark rows "
    "stand in for support vectors, and logistic or ridge regression for the SVM's loss."
)
_DIAGNOSED_ROWS = 300


@dataclass(frozen=True)
class Finalist:
    """A row of the Pareto front. ``calibration_slope`` turns the SVM's margins into log odds.

    ``written`` is the circuit as the user gets it, if that is their own or is rewritten in their gates.
    """

    circuit: Circuit
    C: float
    calibration_slope: float
    figures: dict[str, float]
    origin: str
    written: QuantumCircuit | None = None
    gamma: float = 1.0

    @property
    def feature_map(self) -> QuantumCircuit:
        return self.circuit.to_qiskit() if self.written is None else self.written.copy()

    def row(self) -> dict[str, Any]:
        circuit = self.circuit
        size = {"qubits": circuit.num_qubits, "gates": len(circuit), "depth": circuit.depth}
        if self.written is not None:
            flat = flattened(self.written)
            size = {"qubits": flat.num_qubits, "gates": flat.size(), "depth": flat.depth()}
        reads = {"cx": circuit.two_qubit_cost, "features": len(circuit.features)}
        return {**self.figures, **size, **reads, "C": self.C, "origin": self.origin}


@dataclass(frozen=True, eq=False)
class KernelFront:
    """``values`` holds the training rows' ``features``: those of the pool that any finalist reads.

    ``epsilon`` is a regressor's tube in standard deviations of ``y``, and ``None`` for a classifier.
    ``huber`` sets the SVM's loss, as in ``Splits``.
    """

    finalists: list[Finalist]
    kernel_kind: str
    features: np.ndarray
    values: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    epsilon: float | None
    huber: float = 0.0
    chosen: int = 0
    svm: SVM | None = None
    # What a backend said of the kernel that the SVM was solved on.
    training_provenance: str | None = None

    @property
    def is_low_rank(self) -> bool:
        return len(self.y) > MAX_EXACT_ROWS

    @property
    def notes(self) -> list[str]:
        return [_LOW_RANK_NOTE] * self.is_low_rank

    def table(self) -> list[dict[str, Any]]:
        has_gamma = self.kernel_kind == "projected"
        return [one.row() | ({"gamma": one.gamma} if has_gamma else {}) for one in self.finalists]

    def choose(self, index: int, n_jobs: int | None, device: Any) -> Self:
        return self.trained(index, self._exact_kernel(index, n_jobs, device))

    def warning(self, index: int, shots: int | None, n_jobs: int | None) -> str | None:
        """What to say if circuit ``index`` has a kernel that is near the identity, or too flat."""
        kernel, X = self._exact_kernel(index, n_jobs, "cpu"), self.training_rows(index)
        X = X[np.random.default_rng(0).permutation(len(X))[:_DIAGNOSED_ROWS]]
        reach = self.finalists[index].C * self.weights.sum()
        return concentration_warning(kernel, X, kernel.evaluate(X), reach, shots)

    def _exact_kernel(self, index: int, n_jobs: int | None, device: Any) -> ExactKernel:
        finalist, options = self.finalists[index], {"n_jobs": n_jobs, "device": device}
        return ExactKernel(
            feature_map=finalist.feature_map, kind=self.kernel_kind, gamma=finalist.gamma, **options
        )

    def training_rows(self, index: int) -> np.ndarray:
        """The parameter values of circuit ``index`` for each training row."""
        return self.values[:, np.searchsorted(self.features, self.finalists[index].circuit.features)]

    def trained(self, index: int, kernel: Any) -> Self:
        """A copy in which circuit ``index`` is chosen, with its SVM solved on ``kernel``."""
        finalist = self.finalists[index]
        X = self.training_rows(index)
        C, epsilon = finalist.C, self.epsilon
        if epsilon is not None:
            # The search worked with standardised targets.
            spread = target_units(self.y, self.weights)[1]
            C, epsilon = C * spread, epsilon * spread
        with single_threaded_blas():
            if self.is_low_rank:
                # Its logistic regressions give log odds already, and need no calibration.
                svm = solve_low_rank(kernel, X, self.y, self.weights, C, epsilon, self.huber)
            else:
                svm = solve_exactly(kernel, X, self.y, self.weights, C, epsilon, self.huber)
                svm = replace(svm, calibration_slope=finalist.calibration_slope)
        return replace(self, chosen=index, svm=svm, training_provenance=getattr(kernel, "provenance", None))

    def model(self, features: FeatureExtractor, classes: np.ndarray | None) -> KernelModel:
        assert self.svm is not None
        circuit = self.finalists[self.chosen].circuit
        return KernelModel(
            encoding=Encoding(features, circuit.features),
            circuit=circuit.with_dense_features(),
            quantum_circuit=self.finalists[self.chosen].feature_map,
            classes=classes,
            svm=self.svm,
            training_provenance=self.training_provenance,
            kernel_kind=self.kernel_kind,
            gamma=self.finalists[self.chosen].gamma,
        )
