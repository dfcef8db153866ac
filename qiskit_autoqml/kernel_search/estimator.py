"""What ``AutoQSVC`` and ``AutoQSVR`` share: their settings, and access to the kernel."""

import copy
from numbers import Integral, Real
from typing import Any

from qiskit.circuit import QuantumCircuit
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import check_scalar

from qiskit_autoqml.circuits.simplify import kernel_code
from qiskit_autoqml.kernel_search.on_device import OnDeviceEstimator
from qiskit_autoqml.kernel_search.search import search_front

MAX_QUBITS = 156


class KernelEstimator(OnDeviceEstimator):
    _search = search_front

    kernel: str
    reducer: Any
    num_qubits: int | None
    num_layers: int | None
    max_cluster: int
    scoring: Any

    @property
    def feature_map_(self) -> QuantumCircuit:
        """The chosen circuit. :meth:`encode` gives its parameter values."""
        return self.model_.quantum_circuit

    @property
    def kernel_(self) -> Any:
        """The ``ExactKernel`` or ``BackendKernel`` that predictions use."""
        return self.model_.kernel

    def _check_settings(self) -> None:
        super()._check_settings()
        kernel_code(self.kernel)
        self._check_counts("num_layers", "max_cluster", "children", "shots")
        self._check_counts("population", least=2)
        if self.num_qubits is not None:
            check_scalar(self.num_qubits, "num_qubits", Integral, min_val=1, max_val=MAX_QUBITS)
        for name in ("crossover", "flip"):
            if getattr(self, name, None) is not None:
                check_scalar(getattr(self, name), name, Real, min_val=0, max_val=1)
        get_scorer(self.scoring)

    def _pipeline(self, name: str) -> Pipeline:
        stock = self.model_.as_stock_model("ovr")
        # Without the front, a pickled pipeline holds no training rows but the support vectors.
        encoder = copy.copy(self)
        vars(encoder)["front_"] = None
        return Pipeline([("encode", FunctionTransformer(encoder.encode)), (name, stock)])
