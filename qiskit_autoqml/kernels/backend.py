"""A Qiskit Machine Learning kernel that is measured on a simulator or a device."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, Literal

import numpy as np
from qiskit.circuit import Parameter, QuantumCircuit
from qiskit_machine_learning.kernels import FidelityQuantumKernel

from qiskit_autoqml.circuits.circuit import QUBIT, Circuit
from qiskit_autoqml.circuits.lowering import lower
from qiskit_autoqml.circuits.simplify import OVERLAP, PROJECTED, clusters, kernel_index, without_dead_gates
from qiskit_autoqml.engine.paths import bloch_vectors
from qiskit_autoqml.engine.states import statevectors
from qiskit_autoqml.hardware.budget import Budget, Estimate
from qiskit_autoqml.hardware.plan import MAX_EXECUTIONS, Experiment
from qiskit_autoqml.hardware.program import digest
from qiskit_autoqml.hardware.provenance import Provenance, on_clusters
from qiskit_autoqml.hardware.runner import Pending, Runner, mitigates, shots_for
from qiskit_autoqml.kernels.backend_base import MeasuredKernel
from qiskit_autoqml.kernels.backend_matrix import corrections, measured_bloch_vectors
from qiskit_autoqml.kernels.backend_methods import (
    BlochVectors,
    ClusterRows,
    Method,
    choose_method,
    most_row_qubits,
    widen_rows,
)
from qiskit_autoqml.kernels.base import CircuitKernel, check_gamma, checked_pair, checked_rows
from qiskit_autoqml.support.files import PathLike
from qiskit_autoqml.support.memory import require_memory
from qiskit_autoqml.support.messages import counted

_METHODS = ("auto", "rows", "pairs", "textbook")
_WAYS = {
    "states": "the state of each of {rows}, fitted to a few bases",
    "densities": "the density matrix of each of {rows}",
    "bloch": "the Bloch vectors of each of {rows}",
    "pairs": "each pair of different rows among {shape}, by {test}",
}


class BackendKernel(MeasuredKernel, CircuitKernel, FidelityQuantumKernel):
    """A ``FidelityQuantumKernel`` for any backend, which uses little device time and stays within a budget.

    Nothing is measured twice. Clones share the measurements and the budget.

    Parameters
    ----------
    feature_map : QuantumCircuit
        Any unitary circuit, not transpiled. Column ``i`` of the data binds to ``feature_map.parameters[i]``.
    training_parameters : sequence of Parameter, optional
        As in :class:`ExactKernel`. Each new set of values is measured anew, within the one budget.
    backend : BackendV2, optional
        A device, a fake backend or an ``AerSimulator``. The default is a simulator with shot noise only.
    sampler : SamplerV2, optional
        Your own sampler. Circuits are transpiled for ``backend``, or else for the sampler's backend.
    shots : int
        Shots for each circuit. An entry's shot noise is about ``sqrt(k * (1 - k) / shots)`` or less.
    kind : {"fidelity", "overlap", "projected"}
        As in :class:`ExactKernel`. The overlap kernel takes one more qubit a cluster, and deeper circuits.
    gamma : float
        The projected kernel's rate.
    seed : int, optional
        Makes a local simulation repeatable. Your own sampler keeps its own seed.
    budget : float or Budget, optional
        Seconds of device time for all calls together. The default is no limit on a local simulator, and
        120 anywhere else. A call that would exceed it raises ``BudgetError`` before its first job. A billed
        backend that is not IBM's needs ``Budget(executions=...)``.
    precision : float, optional
        The shot noise to aim for in a fidelity, in place of ``shots``, at the least cost.
    method : {"auto", "rows", "pairs", "textbook"}
        Measure each row's state, or each pair by compute-uncompute. "auto" picks for each cluster.
        "textbook" runs the whole circuit for every pair, simulates nothing and by default corrects nothing.
    known_rows : array, optional
        The support vectors of a model that was trained on exact states. When they are ``y_vec``, their
        states are simulated as in training, and only ``x_vec`` is measured. For a fidelity or an overlap,
        that holds on clusters of up to six qubits.
    mitigation : bool, optional
        Correct readout error and depolarising noise, with a few calibration circuits in each job. It is on
        by default. Without it nothing is fitted away, so "auto" measures pairs, which costs more.
    enforce_psd : bool, optional
        Project a training matrix onto the positive semidefinite ones. The default follows ``mitigation``.
    tiles : int, optional
        The most copies to run side by side. The default is as many as fit on a device's good qubits.
    journal : path or False, optional
        The folder that keeps job ids and results for later runs, or ``False`` for memory only. The default
        is the user's cache folder for a real device, and memory otherwise.
    max_executions_per_job : int
        Circuits times shots in one job.
    sampler_options : dict, optional
        Options, such as twirling, for the sampler that is made for a real ``backend``.
    retrieve : callable, optional
        Maps a job id to its job, so that a rerun can fetch the jobs of your own ``sampler``.
    abandon_jobs : list of str
        Ids of earlier jobs whose results cannot be fetched, so that their circuits are submitted again.

    Examples
    --------
    >>> from qiskit.circuit.library import zz_feature_map
    >>> from qiskit_aer import AerSimulator
    >>> kernel = BackendKernel(feature_map=zz_feature_map(2), backend=AerSimulator(), shots=1000)
    >>> X = np.random.default_rng(0).random((50, 2))
    >>> kernel.estimate(X)
    500,000 executions in 1 job, about 177 s of device time
    >>> kernel.evaluate(X).shape
    (50, 50)
    >>> kernel.estimate(X[:10], X).executions
    0
    """

    def __init__(
        self,
        *,
        feature_map: QuantumCircuit,
        training_parameters: Sequence[Parameter] | None = None,
        backend: Any = None,
        sampler: Any = None,
        shots: int = 1024,
        kind: str = "fidelity",
        gamma: float = 1.0,
        seed: int | None = None,
        budget: Budget | float | None = None,
        precision: float | None = None,
        method: str = "auto",
        known_rows: Any = None,
        mitigation: bool | None = None,
        enforce_psd: bool | None = None,
        tiles: int | None = None,
        journal: PathLike | Literal[False] | None = None,
        max_executions_per_job: int = MAX_EXECUTIONS,
        sampler_options: dict | None = None,
        retrieve: Callable[[str], Any] | None = None,
        abandon_jobs: Collection[str] | None = (),
    ) -> None:
        self._kernel_kind = kernel_kind = kernel_index(kind)
        check_gamma(gamma)
        mitigation = mitigates(mitigation, method, _METHODS)
        if method in ("pairs", "textbook") and kernel_kind == PROJECTED:
            raise ValueError("The projected kernel is defined row by row. Use method='auto' or 'rows'.")
        shots = shots_for(precision, shots)
        self._lowered = lower(feature_map, keep_phase=kernel_kind == OVERLAP)
        enforce_psd = mitigation if enforce_psd is None else bool(enforce_psd)
        if method == "textbook":
            self._clusters = [self._lowered.over_columns().without_idle_qubits()]
        else:
            live = without_dead_gates(self._lowered.over_columns(), kernel_kind)
            self._clusters = [live.on_qubits(qubits) for qubits in clusters(live)]
        self._most_row_qubits = most = most_row_qubits(kernel_kind, mitigation)
        widest = max((cluster.num_qubits for cluster in self._clusters), default=0)
        if method == "rows" and kernel_kind != PROJECTED and widest > most:
            raise ValueError(
                f"method='rows' takes clusters of up to {most} qubits"
                f"{' without mitigation' * (not mitigation)}; this map entangles {widest}. Use method='auto'."
            )
        self.runner = Runner(
            backend,
            sampler,
            shots=shots,
            seed=seed,
            budget=budget,
            mitigation=mitigation,
            tiles=tiles,
            journal=journal,
            max_executions_per_job=max_executions_per_job,
            sampler_options=sampler_options,
            retrieve=retrieve,
            abandon_jobs=abandon_jobs,
        )
        super().__init__(feature_map, training_parameters, enforce_psd)
        self.kind, self._method, self._precision, self.gamma = kind, method, precision, gamma
        self._copies = _copy_numbers(self._clusters)
        # Each qubit's noise lowers an entry by about 0.5 / shots, which on a wide map outgrows the scatter.
        width = sum(cluster.num_qubits for cluster in self._clusters)
        self._corrects_bias = mitigation and width > math.sqrt(self.shots)
        self._training_rows: np.ndarray | None = None
        self._known_rows = None
        if known_rows is not None and method not in ("pairs", "textbook"):
            self._known_rows = checked_rows(known_rows, self.num_features, "known_rows").copy()

    @property
    def shots(self) -> int:
        return self.runner.shots

    @property
    def backend(self) -> Any:
        return getattr(self.runner.connection, "backend", None)

    def estimate_training(self, training: Any, x_vec: Any) -> Estimate:
        """The most that it costs to evaluate ``training``, and then ``x_vec`` against any of its rows."""
        self._training_rows = checked_rows(training, self.num_features)
        return super().estimate_training(training, x_vec)

    def evaluate(self, x_vec: Any, y_vec: Any = None) -> np.ndarray:
        """The kernel between each row of ``x_vec`` and each row of ``y_vec`` (default: ``x_vec``)."""
        X, Y = self._sides(x_vec, y_vec)
        shape = len(X), len(X if Y is None else Y)
        require_memory(48.0 * math.prod(shape), f"A {shape[0]:,} x {shape[1]:,} kernel", "Use fewer rows.")
        methods = self._methods(X, Y, {})
        readings, usage = self.runner.measure([method.experiment() for method in methods])
        recipe = self._recipe_for(X, Y, methods)
        return self._matrix(recipe, readings, usage, _what_was_measured(recipe))

    def bloch_vectors(self, x_vec: Any) -> np.ndarray:
        """The measured expectations of X, Y and Z on each qubit for each row: shape (rows, qubits, 3).

        Qubits that no feature reaches are the same for every row, and are computed instead.
        """
        X = checked_rows(x_vec, self.num_features)
        unmeasured, methods = self._bloch_methods(X)
        vectors = bloch_vectors(unmeasured, self._columns(X))
        readings, usage = self.runner.measure([method.experiment() for method in methods.values()])
        for (qubits, method), values in zip(methods.items(), readings, strict=True):
            measured = measured_bloch_vectors(values, len(qubits), self.runner.mitigation)
            vectors[:, qubits] = measured[method.cluster.left]
        recipe = self._recipe_for(X, None, methods.values()) | {"kind": "projected", "corrects_bias": False}
        self.last_run = Provenance(usage, recipe, _what_was_measured(recipe), (), corrections(recipe, 0.0))
        return vectors

    def estimate_bloch_vectors(self, x_vec: Any) -> Estimate:
        """What :meth:`bloch_vectors` would cost now. Nothing is submitted."""
        methods = self._bloch_methods(checked_rows(x_vec, self.num_features))[1]
        return self.runner.estimate([method.experiment() for method in methods.values()])

    def _bloch_methods(self, X: np.ndarray) -> tuple[Circuit, dict[tuple[int, ...], Method]]:
        """The gates that no feature reaches, and the measurement of each other cluster, by its qubits."""
        self.runner.refresh()
        # The gates that cannot change a kernel do change these values, so all of them run.
        whole = self._lowered.over_columns().on_qubits(np.arange(self._feature_map.num_qubits))
        parts = {tuple(qubits): whole.on_qubits(qubits) for qubits in clusters(whole)}
        parts = {qubits: part for qubits, part in parts.items() if len(part.features) and len(X)}
        columns = self._columns(X)
        methods: dict[tuple[int, ...], Method] = {
            qubits: BlochVectors(ClusterRows(part, copy, columns, None), PROJECTED, self.runner)
            for (qubits, part), copy in zip(parts.items(), _copy_numbers(parts.values()), strict=True)
        }
        if self._precision is None:
            widen_rows(list(methods.values()), self.runner)
        return whole.keep(~np.isin(whole.gates[:, QUBIT], [q for qubits in methods for q in qubits])), methods

    def _recipe_for(self, X: np.ndarray, Y: np.ndarray | None, methods: Iterable[Method]) -> dict[str, Any]:
        x, y = self._all_parameters(X).copy(), None if Y is None else self._all_parameters(Y).copy()
        return self._recipe(x, y, [method.recipe() for method in methods])

    def _columns(self, X: np.ndarray) -> np.ndarray:
        return self._lowered.columns(self._all_parameters(X))

    def _sides(self, x_vec: Any, y_vec: Any) -> tuple[np.ndarray, np.ndarray | None]:
        X, Y = checked_pair(x_vec, y_vec, self.num_features)
        if y_vec is not None and self._known_rows is not None:
            return X, self._known_rows if np.array_equal(X if Y is None else Y, self._known_rows) else Y
        return X, Y

    def _experiments(self, x_vec: Any, y_vec: Any, pending: Pending) -> list[Experiment]:
        return [method.experiment() for method in self._methods(*self._sides(x_vec, y_vec), pending)]

    def _methods(self, X: np.ndarray, Y: np.ndarray | None, pending: Pending) -> list[Method]:
        if not len(X) or (Y is not None and not len(Y)):
            return []
        self.runner.refresh()
        is_known, columns = Y is not None and Y is self._known_rows, self._columns
        X, Y = columns(X), None if Y is None else columns(Y)
        # Support vectors are measured in the way that was quoted for all training rows, so the quote holds.
        quoted = (
            None if Y is None or is_known or self._training_rows is None else columns(self._training_rows)
        )
        is_projected = self._kernel_kind == PROJECTED
        simulate = bloch_vectors if is_projected else statevectors
        methods = []
        for cluster, copy in zip(self._clusters, self._copies, strict=True):
            by_rows = is_projected or cluster.num_qubits <= self._most_row_qubits
            rows = ClusterRows(cluster, copy, X, Y, simulate if is_known and by_rows else None)
            if not rows.is_constant:
                deciding = rows if quoted is None else ClusterRows(cluster, copy, X, quoted)
                method = choose_method(deciding, self._kernel_kind, self.runner, self._method, pending)
                methods.append(
                    method if quoted is None else type(method)(rows, self._kernel_kind, self.runner)
                )
        if self._precision is None:
            widen_rows(methods, self.runner)
        return methods

    def __repr__(self) -> str:
        where = getattr(self.backend, "name", "no backend")
        return f"BackendKernel({self.kind}, {self.num_features} features, {where}, {self.shots} shots)"


def _copy_numbers(parts: Iterable[Circuit]) -> list[int]:
    """For each cluster, how many before it have the same gates."""
    seen, numbers = Counter[bytes](), []
    for part in parts:
        numbers.append(seen[name := digest(part.with_dense_features())])
        seen[name] += 1
    return numbers


def _what_was_measured(recipe: dict[str, Any]) -> str:
    parts, (height, width) = recipe["clusters"], recipe["shape"]
    ways = {cluster["method"] for cluster in parts}
    simulated = any(cluster["simulated"] is not None for cluster in parts)
    rows = height if recipe["symmetric"] or simulated else height + width
    words = {
        "rows": counted(rows, "row"),
        "shape": f"{height:,}" if recipe["symmetric"] else f"{height:,} by {width:,}",
        "test": "a Hadamard test" if recipe["kind"] == "overlap" else "compute-uncompute",
    }
    measured = ", or ".join(text.format(**words) for way, text in _WAYS.items() if way in ways)
    return measured + on_clusters(len(parts))
