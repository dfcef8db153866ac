"""What ``AutoQSVC`` and ``AutoQSVR`` share: their settings, and access to the kernel."""

import copy
from numbers import Real
from typing import Any

from joblib import wrap_non_picklable_objects
from qiskit.circuit import QuantumCircuit
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import check_scalar

from qiskit_autoqml.circuits.gate_sets import GateSet
from qiskit_autoqml.circuits.simplify import kernel_index
from qiskit_autoqml.evolution.multi_objective import brood_size, check_algorithm
from qiskit_autoqml.features.quantum_rows import QuantumRows
from qiskit_autoqml.kernel_search.costs import check_cost
from qiskit_autoqml.kernel_search.family_settings import check_families
from qiskit_autoqml.kernel_search.front import KernelFront
from qiskit_autoqml.kernel_search.maps import given
from qiskit_autoqml.kernel_search.on_device import OnDeviceEstimator
from qiskit_autoqml.kernel_search.random_search import RandomSearch
from qiskit_autoqml.kernel_search.search import search_front
from qiskit_autoqml.kernel_search.states.search import search_states
from qiskit_autoqml.model.inputs import TrainingData
from qiskit_autoqml.model.search_run import SearchRun
from qiskit_autoqml.support.messages import Message, Setting

MAX_QUBITS = 156


class KernelEstimator(OnDeviceEstimator):
    kernel: str
    reducer: Any
    num_qubits: int | None
    num_layers: int | None
    max_cluster: int | None
    initial_circuits: Any
    gates: Any
    cost: Any
    families: Any
    algorithm: Any
    loss: str | None
    scoring: Any

    def ablations(self) -> dict[str, dict[str, Any]]:
        """For :func:`ablate`, the settings that take each part of this fit's search away, by name."""
        as_long = {"generations": len(self.history_), "patience": None}
        parts: dict[str, dict[str, Any]] = {"no evolution": {"generations": 1}}
        if self.protocol == "paper":
            # Flipping each bit with probability one half forgets the parent.
            return parts | {"random search": {"crossover": 0.0, "flip": 0.5, **as_long}}
        if not isinstance(self.algorithm, str | RandomSearch | None):
            as_long["children"] = brood_size(self.algorithm)
        parts["random search"] = {"algorithm": RandomSearch.matching(self.progress_.state), **as_long}
        # No limit applies to the user's own maps, so they have to go.
        if self.families is None or len(self.families):
            parts["no entanglers"] = {"initial_circuits": None, "max_cluster": 1}
        if not self.model_.takes_states:
            if self.reducer == "auto" and self.features_.num_columns and self.features_.image_shape is None:
                parts["no linear map"] = {"reducer": None}
            parts["best library map"] = {"initial_circuits": None, "families": ["library"], "generations": 1}
        return parts

    @property
    def feature_map_(self) -> QuantumCircuit:
        """The chosen circuit. :meth:`encode` gives its parameter values."""
        return self.model_.quantum_circuit

    @property
    def kernel_(self) -> Any:
        """The ``ExactKernel`` or ``BackendKernel`` that predictions use."""
        return self.model_.kernel

    def portable_state(self) -> tuple[dict[str, Any], dict[str, Any]]:
        settings, state = super().portable_state()
        # A pymoo algorithm is code, as a scoring function is.
        return settings | {"algorithm": self.algorithm if isinstance(self.algorithm, str) else None}, state

    def __getstate__(self) -> dict[str, Any]:
        # Several of pymoo's algorithms hold local functions, and a cost is often a lambda.
        state = super().__getstate__()
        return state | {
            name: wrap_non_picklable_objects(state[name], keep_wrapper=False)
            for name in ("algorithm", "cost")
            if not isinstance(state[name], str | None)
        }

    def _search(self, data: TrainingData, run: SearchRun) -> tuple[Any, KernelFront, Any]:
        if isinstance(data.X, QuantumRows):
            return search_states(self, data, run)
        settings = copy.copy(self)
        settings.kernel = "fidelity" if self.kernel == "auto" else self.kernel
        return search_front(settings, data, run)

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.kernel != "auto":
            kernel_index(self.kernel)
        self._check_counts("num_qubits", "num_layers", "max_cluster", "children", "shots")
        self._check_counts("population", least=2)
        if (self.num_qubits or 0) > MAX_QUBITS:
            limit = f" must be at most {MAX_QUBITS}, got {self.num_qubits}."
            raise ValueError(Message(Setting("num_qubits"), limit))
        for name in ("crossover", "flip"):
            if getattr(self, name, None) is not None:
                check_scalar(getattr(self, name), name, Real, min_val=0, max_val=1)
        if self.loss not in (None, "huber", "hinge"):
            raise ValueError(Message(Setting("loss"), f" must be 'huber' or 'hinge', got {self.loss!r}."))
        get_scorer(self.scoring)
        self._check_search_space()

    def _check_search_space(self) -> None:
        GateSet.of(self.gates)
        check_cost(self.cost)
        check_families(self.families, bool(given.listed(self.initial_circuits)))
        is_random = self.algorithm == "random" or isinstance(self.algorithm, RandomSearch)
        if self.algorithm is not None and not is_random:
            check_algorithm(self.algorithm)
        is_set = {name: getattr(self, name) is not None for name in ("initial_circuits", "gates", "families")}
        for name, is_unusual in (is_set | {"cost": self.cost != "gates", "algorithm": is_random}).items():
            if is_unusual and self.protocol == "paper":
                raise ValueError(Message("The paper's protocol has no place for this ", Setting(name), "."))

    def _pipeline(self, name: str) -> Pipeline:
        stock = self.model_.as_stock_model("ovr")
        # Without the front, a pickled pipeline holds no training rows but the support vectors.
        encoder = copy.copy(self)
        encoder.__dict__["front_"] = None
        return Pipeline([("encode", FunctionTransformer(encoder.encode)), (name, stock)])
