"""What ``AutoQSVC`` and ``AutoQSVR`` share: their settings, and access to the kernel."""

import copy
from numbers import Integral, Real
from typing import Any, Self

from qiskit.circuit import QuantumCircuit
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import check_scalar

from qiskit_autoqml.circuits.simplify import kernel_code
from qiskit_autoqml.hardware.budget import is_local
from qiskit_autoqml.kernel_search.front import KernelFront
from qiskit_autoqml.kernel_search.search import search_front
from qiskit_autoqml.model.estimator import EvolvedEstimator
from qiskit_autoqml.model.kernel_model import KernelModel
from qiskit_autoqml.support.devices import uses_torch

MAX_QUBITS = 156
_BACKENDS = ("backend", "design_for")


def _is_billed(backend: Any) -> bool:
    return not isinstance(backend, str) and not is_local(backend)


class KernelEstimator(EvolvedEstimator):
    _CONNECTIONS = (*EvolvedEstimator._CONNECTIONS, *_BACKENDS)
    _search = search_front

    kernel: str
    reducer: Any
    num_qubits: int | None
    num_layers: int | None
    max_cluster: int
    scoring: Any
    backend: Any
    design_for: Any
    shots: int
    budget: Any

    front_: KernelFront
    model_: KernelModel

    def on_backend(
        self, backend: Any = None, shots: int = 1024, *, refit: bool = False, **options: Any
    ) -> Self:
        """A fitted copy that measures its kernel on ``backend``.

        Parameters
        ----------
        backend : BackendV2
        shots : int
        refit : bool
            Measure the training kernel now and solve the SVM on it. By default the trained weights are
            kept, and nothing runs until the copy predicts.
        **options
            Passed to :class:`BackendKernel`, for example ``budget`` or ``seed``.
        """
        if not refit:
            return super().on_backend(backend, shots, **options)
        kernel = self.model_.on_backend(backend, shots, **{"known_rows": None, **options}).on_device
        return copy.copy(self)._use(self.front_.trained(self.chosen_, kernel), kernel)

    @property
    def feature_map_(self) -> QuantumCircuit:
        """The chosen circuit. :meth:`encode` gives its parameter values."""
        return self.model_.quantum_circuit

    @property
    def kernel_(self) -> Any:
        """The ``ExactKernel`` or ``BackendKernel`` that predictions use."""
        return self.model_.stock_model.quantum_kernel

    def __getstate__(self) -> dict[str, Any]:
        # A real backend holds the account's token. Its name stays, so that a refit fails instead of
        # quietly running on the engine.
        state = super().__getstate__()
        return state | {name: str(state[name].name) for name in _BACKENDS if _is_billed(state[name])}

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
        for name in _BACKENDS:
            if isinstance(getattr(self, name), str):
                raise ValueError(
                    f"{name} is the name {getattr(self, name)!r}; pass the backend itself. "
                    "Pickling keeps only the name of a real backend, so that no credential is stored."
                )
        if sum([self.backend is not None, self.design_for is not None, uses_torch(self.device)]) > 1:
            raise ValueError(
                "backend, design_for and device each say where the search runs. Set one of them."
            )

    def _pipeline(self, name: str) -> Pipeline:
        stock = self.model_.svm.as_stock_model(self.kernel_, self.model_.classes, "ovr")
        # Without the front, a pickled pipeline holds no training rows but the support vectors.
        encoder = copy.copy(self)
        vars(encoder)["front_"] = None
        return Pipeline([("encode", FunctionTransformer(encoder.encode)), (name, stock)])
