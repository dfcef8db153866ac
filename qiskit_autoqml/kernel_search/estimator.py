"""From a kernel estimator's settings to the search that they ask for."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.utils import check_scalar

from qiskit_autoqml.circuits.simplify import kernel_code
from qiskit_autoqml.features.extractor import FeatureExtractor
from qiskit_autoqml.features.splits import hold_out
from qiskit_autoqml.hardware.budget import Budget, is_local
from qiskit_autoqml.kernel_search.default import DefaultSearch
from qiskit_autoqml.kernel_search.genome import Genome
from qiskit_autoqml.kernel_search.paper import PaperSearch
from qiskit_autoqml.kernel_search.paper_genome import PaperGenome
from qiskit_autoqml.kernel_search.problem import Finalist, Problem
from qiskit_autoqml.kernel_search.sources import BackendSource, ShotNoiseSource, TorchSource
from qiskit_autoqml.model.estimator import EvolvedEstimator
from qiskit_autoqml.model.inputs import TrainingData
from qiskit_autoqml.support.devices import uses_torch
from qiskit_autoqml.support.threads import thread_count

MAX_QUBITS = 156
# Aer's statevector method runs this width comfortably.
_DEFAULT_MAX_QUBITS = 20
# What a setting left at None means, by default and in the paper.
_DEFAULTS = {
    "num_layers": (6, 11),
    "population": (40, 50),
    "children": (32, 20),
    "crossover": (0.15, 0.7),
    "generations": (100, 2000),
    "patience": (12, None),
}
_BACKENDS = ("backend", "design_for")


def _is_billed(backend: Any) -> bool:
    return not isinstance(backend, str) and not is_local(backend)


class KernelSearchEstimator(EvolvedEstimator):
    """The searching half of ``AutoQSVC`` and ``AutoQSVR``."""

    _SAVED = (*EvolvedEstimator._SAVED, "validation_rows_", "_finalists", "_training", "_kind")
    _CONNECTIONS = (*EvolvedEstimator._CONNECTIONS, *_BACKENDS)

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

    _finalists: list[Finalist]
    # The pool's "features" that any finalist reads, and their "values" with "y" and "weights" by row.
    _training: dict[str, np.ndarray]

    def __getstate__(self) -> dict[str, Any]:
        # A real backend holds the account's token. Its name stays, so that a refit fails instead of
        # quietly running on the engine.
        state = super().__getstate__()
        return state | {name: str(state[name].name) for name in _BACKENDS if _is_billed(state[name])}

    def _setting(self, name: str) -> Any:
        value = getattr(self, name)
        return _DEFAULTS[name][self.protocol == "paper"] if value is None else value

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

    def _search(self, data: TrainingData, seeds: np.random.SeedSequence) -> None:
        split_seed, search_seed = seeds.spawn(2)
        seed, paper = int(seeds.generate_state(1)[0]), self.protocol == "paper"
        options = {"reducer": self.reducer, "paper": paper, "seed": seed, "device": self.device}
        trains = np.ones(len(data.y), bool)
        if paper:
            trains = ~hold_out(data.strata, data.links, np.random.default_rng(split_seed))
            if trains.all() or len(np.unique(data.y[trains])) < len(np.unique(data.y)):
                raise ValueError(
                    "These groups leave no split with every class in training. Use finer groups."
                )
            self.validation_rows_ = np.flatnonzero(~trains)
            self.features_, known = FeatureExtractor.fit(data.rows(trains), data.y[trains], **options)
            pool = np.empty((len(trains), known.shape[1]))
            pool[trains], pool[~trains] = known, self.features_.transform(data.rows(~trains))
        else:
            self.features_, pool = FeatureExtractor.fit(data.X, data.y, **options)

        self._kind, code = self.kernel, kernel_code(self.kernel)
        source, entangler_weight = self._gram_source(code, seed)
        rows = (pool, data.y, data.classes, data.weights, data.links, data.strata)
        epsilon = float(getattr(self, "epsilon", 0.0))
        problem = Problem(
            *rows, code, epsilon, self.scoring, source, thread_count(self.n_jobs), self.executor
        )
        common = {name: self._setting(name) for name in ("population", "children", "crossover")}
        common["entangler_weight"] = entangler_weight
        search: PaperSearch | DefaultSearch
        if paper:
            flip = getattr(self, "flip", 0.4)
            search = PaperSearch(problem, self._paper_genome(), ~trains, search_seed, flip=flip, **common)
        else:
            search = DefaultSearch(problem, self._default_genome(code), search_seed, **common)

        if isinstance(source, BackendSource):
            remaining = max(0, self._setting("generations") - max(1, self._progress.generations))
            circuits = 2 * common["population"] + remaining * common["children"]
            source.check_affordable(search.typical_designs(), search.validator.pool, circuits)
        self._evolve(search.strategy, self._setting("generations"), self._setting("patience"))
        self._finalists, self.chosen_ = search.finalists()
        read = np.unique(np.concatenate([finalist.circuit.features for finalist in self._finalists]))
        self._training = {"features": read, "values": pool[np.ix_(trains, read)]}
        self._training |= {"y": data.y[trains], "weights": data.weights[trains]}
        self._train(source.kernel(self._circuit) if isinstance(source, BackendSource) else None)

    @property
    def _circuit(self) -> Any:
        return self._finalists[self.chosen_].circuit

    def _read_features(self) -> np.ndarray:
        return self._circuit.features

    def _train(self, measured_kernel: Any) -> None:
        raise NotImplementedError

    def _paper_genome(self) -> PaperGenome:
        qubits, features = self.num_qubits or 6, self.features_
        return PaperGenome(
            qubits, qubits * self._setting("num_layers"), len(features.spreads), not features.num_columns
        )

    def _default_genome(self, code: int) -> Genome:
        features = self.features_
        dimensions = features.num_columns or len(features.spreads)
        qubits = self.num_qubits or min(_DEFAULT_MAX_QUBITS, 6 * dimensions)
        return Genome(
            qubits,
            self._setting("num_layers"),
            self.max_cluster,
            features.num_columns,
            features.spreads,
            code,
        )

    def _gram_source(self, code: int, seed: int) -> tuple[Any, float]:
        """What replaces the compiled engine, if anything, and how many local gates a CX counts as."""
        if self.backend is not None:
            return BackendSource(
                code, self.backend, self.shots, Budget.for_backend(self.backend, self.budget), seed
            ), 2.0
        if self.design_for is not None:
            from qiskit_autoqml.hardware.target import two_qubit_error

            error = two_qubit_error(self.design_for)
            # One-qubit gates on today's devices err about once in 3,000.
            return ShotNoiseSource(code, self.shots, error, seed), float(np.clip(3000 * error, 2, 30))
        return TorchSource(code, self.device) if uses_torch(self.device) else None, 2.0
