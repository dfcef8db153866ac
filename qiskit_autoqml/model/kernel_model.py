"""A fitted kernel model: a feature map and the SVM over its kernel."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, Self

import numpy as np

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.engine.decisions import fill_decisions
from qiskit_autoqml.engine.losses import class_scores
from qiskit_autoqml.kernels.exact import ExactKernel
from qiskit_autoqml.model.fitted import FittedModel
from qiskit_autoqml.model.scoring import probabilities
from qiskit_autoqml.model.svm import SVM

# Kernel entries in a block of predictions: few enough to stay in cache.
_BLOCK_ENTRIES = 250_000


@dataclass(frozen=True, eq=False, kw_only=True)
class KernelModel(FittedModel):
    """``on_device`` is a ``BackendKernel``. ``gamma`` is the projected kernel's rate.

    With a ``refit``, the weights that predict are not yet those of ``svm``: they are solved for on the
    backend when they are first needed.
    """

    svm: SVM
    kernel_kind: str
    gamma: float = 1.0
    refit: Any = None

    def __post_init__(self) -> None:
        self.svm.check_shapes(self.classes)

    def __getstate__(self) -> dict[str, Any]:
        # The support vectors' states can be a thousand times their size, and are quick to prepare again.
        return {name: value for name, value in vars(self).items() if name != "_against_support"}

    @cached_property
    def exact_kernel(self) -> ExactKernel:
        return ExactKernel(n_jobs=self.n_jobs, device=self.device, **self._kernel_settings)

    @cached_property
    def stock_model(self) -> Any:
        """The ``QSVC`` or ``QSVR`` that predicts alike. Its decision values have a column for each pair."""
        return self.as_stock_model("ovo")

    @property
    def kernel(self) -> Any:
        return self.on_device or self.exact_kernel

    def as_stock_model(self, decision_shape: str) -> Any:
        return self._trained.as_stock_model(self.kernel, self.classes, decision_shape)

    @property
    def block_rows(self) -> int:
        return max(64, _BLOCK_ENTRIES // len(self.svm.rows))

    def predict(self, values: np.ndarray) -> np.ndarray:
        if self.classes is None:
            return self._decisions(values)[0]
        return self.classes[self.class_scores(values).argmax(axis=1)]

    def class_scores(self, values: np.ndarray) -> np.ndarray:
        """Each class's worst margin against another, (rows, classes)."""
        assert self.classes is not None
        # For two classes, libsvm's signs are the opposite of scikit-learn's.
        sign = -1.0 if len(self.classes) == 2 else 1.0
        return class_scores(sign * self._decisions(values), len(self.classes)).T

    def outputs(self, values: np.ndarray) -> np.ndarray:
        if self.classes is None:
            return self.predict(values)[:, None]
        return probabilities(self.class_scores(values), self.svm.calibration_slope)

    def on_backend(self, backend: Any, shots: int, **options: Any) -> Self:
        from qiskit_autoqml.kernels.backend import BackendKernel

        # The weights belong to the support vectors' exact states, so only new rows need measuring.
        options = {"known_rows": self.svm.rows, **self._kernel_settings, **options}
        return replace(self, on_device=BackendKernel(backend=backend, shots=shots, **options), refit=None)

    def estimate(self, values: np.ndarray) -> Any:
        if self.refit is not None:
            return self.on_device.estimate_training(self.refit.rows, values)
        return self.on_device.estimate(values, self.svm.rows)

    def rewired(self, circuit: Circuit, translate: Callable[[np.ndarray], np.ndarray]) -> Self:
        svm = replace(self.svm, rows=translate(self.svm.rows))
        return replace(
            self, circuit=circuit, quantum_circuit=circuit.to_qiskit(), svm=svm, on_device=None, refit=None
        )

    def metadata(self) -> dict[str, Any]:
        return {"kernel": self.kernel_kind} | (
            {"gamma": self.gamma} if self.kernel_kind == "projected" else {}
        )

    @property
    def _trained(self) -> SVM:
        return self.svm if self.refit is None else self.refit.front.svm

    @cached_property
    def _against_support(self) -> Callable[[np.ndarray], np.ndarray] | None:
        return self.kernel.against(self._trained.rows) if type(self.kernel) is ExactKernel else None

    def _decisions(self, values: np.ndarray) -> np.ndarray:
        """The stock model's decision values or predictions, as (pairs, rows)."""
        svm, prepared = self._trained, self._against_support
        K = np.ascontiguousarray(
            prepared(values) if prepared else self.kernel.evaluate(values, svm.rows), float
        )
        if K.shape != (shape := (len(values), len(svm.rows))):
            raise ValueError(f"The kernel gave a matrix of shape {K.shape}, and not {shape}.")
        # A regressor is like one pair of classes, of which the second has no support vectors.
        starts = np.array([0, *accumulate((shape[1], 0) if self.classes is None else svm.counts.tolist())])
        out = np.empty((len(svm.intercept), len(K)))
        fill_decisions(K, starts, np.ascontiguousarray(svm.dual_coef), svm.intercept, out)
        return out

    @property
    def _kernel_settings(self) -> dict[str, Any]:
        return {"feature_map": self.quantum_circuit, "kind": self.kernel_kind, "gamma": self.gamma}
