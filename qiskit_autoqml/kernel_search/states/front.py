"""What a search on quantum rows leaves: its kernels, the states to train on, and the chosen one's SVM."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from qiskit_autoqml.kernel_search.front import Finalist, KernelFront
from qiskit_autoqml.kernels.states import StateKernel
from qiskit_autoqml.model.encoding import Encoding
from qiskit_autoqml.model.state_kernel_model import StateKernelModel


@dataclass(frozen=True, kw_only=True)
class StateFinalist(Finalist):
    """``circuit`` follows each state. The projected kernel then compares ``qubits`` at the rate ``gamma``."""

    kernel_kind: str
    qubits: list[int]
    gamma: float

    def row(self) -> dict[str, Any]:
        return super().row() | {"kernel": self.kernel_kind, "measured_qubits": len(self.qubits)}


@dataclass(frozen=True, eq=False)
class StateFront(KernelFront):
    """``values`` is ``QuantumRows``, and each finalist has a kernel of its own kind."""

    finalists: list[Any]

    def kernel_settings(self, index: int) -> tuple[Any, str, list[int], float]:
        finalist = self.finalists[index]
        return finalist.feature_map, finalist.kernel_kind, finalist.qubits, finalist.gamma

    def choose(self, index: int, n_jobs: int | None, device: Any) -> Self:
        return self.trained(index, StateKernel(*self.kernel_settings(index)))

    def training_rows(self, index: int) -> Any:
        return self.values

    def model(self, features: Any, classes: np.ndarray | None) -> StateKernelModel:
        assert self.svm is not None
        feature_map, kernel_kind, qubits, gamma = self.kernel_settings(self.chosen)
        return StateKernelModel(
            encoding=Encoding(features, self.features),
            circuit=self.finalists[self.chosen].circuit,
            quantum_circuit=feature_map,
            classes=classes,
            svm=self.svm,
            kernel_kind=kernel_kind,
            qubits=qubits,
            gamma=gamma,
            training_provenance=self.training_provenance,
        )
