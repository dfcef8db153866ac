"""A Qiskit Machine Learning kernel that is measured on a simulator or a device."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection
from itertools import count
from typing import Any, Literal

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit_machine_learning.kernels import FidelityQuantumKernel

from qiskit_autoqml.circuits.lowering import lower
from qiskit_autoqml.circuits.simplify import OVERLAP, PROJECTED, clusters, kernel_code, without_dead_gates
from qiskit_autoqml.hardware.budget import Budget, Estimate
from qiskit_autoqml.hardware.mitigation import nearest_kernel_matrix
from qiskit_autoqml.hardware.plan import MAX_EXECUTIONS
from qiskit_autoqml.hardware.program import digest
from qiskit_autoqml.hardware.runner import Runner
from qiskit_autoqml.kernels.backend_methods import (
    MAX_ROW_QUBITS,
    ClusterRows,
    Method,
    Pairs,
    choose_method,
    fits_rows,
    widen_rows,
)
from qiskit_autoqml.kernels.base import check_gamma, checked_pair, checked_rows
from qiskit_autoqml.support.files import PathLike
from qiskit_autoqml.support.memory import require_memory

_METHODS = ("auto", "rows", "pairs")


class BackendKernel(FidelityQuantumKernel):
    """A ``FidelityQuantumKernel`` for any backend, which uses little device time and stays within a budget.

    Nothing is measured twice. Clones share the measurements and the budget.

    Parameters
    ----------
    feature_map : QuantumCircuit
        Any unitary circuit, not transpiled. Column ``i`` of the data binds to ``feature_map.parameters[i]``.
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
        120 anywhere else. A call that would exceed it raises ``BudgetError`` before its first job.
    precision : float, optional
        The shot noise to aim for in a fidelity, in place of ``shots``, at the least cost.
    method : {"auto", "rows", "pairs"}
        Measure each row's state, or each pair by compute-uncompute. "auto" picks for each cluster.
    known_rows : array, optional
        The support vectors of a model that was trained on exact states. When they are ``y_vec``, their
        states on clusters of up to six qubits are simulated as in training, and only ``x_vec`` is measured.
    mitigation : bool
        Correct readout error and depolarising noise, with a few calibration circuits in each job.
    enforce_psd : bool
        Project a training matrix onto the positive semidefinite ones.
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
        mitigation: bool = True,
        enforce_psd: bool = True,
        tiles: int | None = None,
        journal: PathLike | Literal[False] | None = None,
        max_executions_per_job: int = MAX_EXECUTIONS,
        sampler_options: dict | None = None,
        retrieve: Callable[[str], Any] | None = None,
        abandon_jobs: Collection[str] = (),
    ) -> None:
        self._kernel_kind = kernel_kind = kernel_code(kind)
        check_gamma(gamma)
        if method not in _METHODS:
            raise ValueError(f"method must be one of {', '.join(map(repr, _METHODS))}; got {method!r}.")
        if method == "pairs" and kernel_kind == PROJECTED:
            raise ValueError("The projected kernel is defined row by row. Use method='auto' or 'rows'.")
        if precision is not None:
            if not 0 < precision < 1:
                raise ValueError(f"precision must lie between 0 and 1, got {precision!r}.")
            shots = math.ceil((0.5 / precision) ** 2)
        self._lowered = lower(feature_map, keep_phase=kernel_kind == OVERLAP)
        live = without_dead_gates(self._lowered.over_columns(), kernel_kind)
        self._clusters = [live.on_qubits(qubits) for qubits in clusters(live)]
        if (
            method == "rows"
            and kernel_kind != PROJECTED
            and not all(fits_rows(cluster, kernel_kind) for cluster in self._clusters)
        ):
            most = MAX_ROW_QUBITS - (kernel_kind == OVERLAP)
            raise ValueError(
                f"method='rows' takes clusters of up to {most} qubits; this "
                f"map entangles {max(cluster.num_qubits for cluster in self._clusters)}. Use method='auto'."
            )
        self._runner = Runner(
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
        super().__init__(feature_map=feature_map.copy(), enforce_psd=enforce_psd)
        self._kind, self._method, self._precision, self.gamma = kind, method, precision, gamma
        # Each qubit's noise lowers an entry by about 0.5 / shots, which on a wide map outgrows the scatter.
        width = sum(cluster.num_qubits for cluster in self._clusters)
        self._corrects_bias = mitigation and width > math.sqrt(self.shots)
        self._known_rows = None
        if known_rows is not None:
            self._known_rows = checked_rows(known_rows, self.num_features, "known_rows").copy()

    @property
    def feature_map(self) -> QuantumCircuit:
        """A copy of the circuit, so that it cannot drift from what is measured."""
        return self._feature_map.copy()

    @property
    def kind(self) -> str:
        return self._kind

    @property
    def shots(self) -> int:
        return self._runner.shots

    @property
    def backend(self) -> Any:
        return getattr(self._runner.service, "backend", None)

    @property
    def budget(self) -> Budget:
        """The limit; ``budget.spent`` is what has been submitted under it."""
        return self._runner.budget

    @property
    def job_ids(self) -> list[str]:
        """The id of every job in the journal, oldest first."""
        return self._runner.journal.job_ids()

    def estimate(self, x_vec: Any, y_vec: Any = None) -> Estimate:
        """What :meth:`evaluate` would cost now, less what is measured already. Nothing is submitted."""
        methods = self._methods(*self._sides(x_vec, y_vec))
        return self._runner.estimate([method.experiment() for method in methods])

    def evaluate(self, x_vec: Any, y_vec: Any = None) -> np.ndarray:
        """The kernel between each row of ``x_vec`` and each row of ``y_vec`` (default: ``x_vec``)."""
        X, Y = self._sides(x_vec, y_vec)
        shape = len(X), len(X if Y is None else Y)
        require_memory(48.0 * math.prod(shape), f"A {shape[0]:,} x {shape[1]:,} kernel", "Use fewer rows.")
        methods = self._methods(X, Y)
        readings = self._runner.measure([method.experiment() for method in methods])
        matrix = np.ones(shape)
        for method, values in zip(methods, readings, strict=True):
            factor = method.factor(values)
            if self._corrects_bias and (excess := method.excess_distance(values)) is not None:
                # A qubit's fidelity is 1 less a quarter of the squared distance.
                factor = (
                    factor - excess
                    if self._kernel_kind == PROJECTED
                    else factor + excess * (factor - 0.5) / 2
                )
            matrix = matrix * (np.exp(-self.gamma / 2 * factor) if self._kernel_kind == PROJECTED else factor)
        matrix = np.clip(matrix.real, -1 if self._kernel_kind == OVERLAP else 0, 1)
        if Y is None:
            # Plain products of measured states are positive semidefinite already.
            if self.enforce_psd and (self._corrects_bias or any(isinstance(m, Pairs) for m in methods)):
                matrix = nearest_kernel_matrix(matrix)
            matrix = (matrix + matrix.T) / 2
            np.fill_diagonal(matrix, 1)
        return matrix

    def _sides(self, x_vec: Any, y_vec: Any) -> tuple[np.ndarray, np.ndarray | None]:
        X, Y = checked_pair(x_vec, y_vec, self.num_features)
        if y_vec is not None and self._known_rows is not None:
            return X, self._known_rows if np.array_equal(X if Y is None else Y, self._known_rows) else Y
        return X, Y

    def _methods(self, X: np.ndarray, Y: np.ndarray | None) -> list[Method]:
        if not len(X) or (Y is not None and not len(Y)):
            return []
        is_known = Y is not None and Y is self._known_rows and self._method != "pairs"
        X, Y = self._lowered.columns(X), None if Y is None else self._lowered.columns(Y)
        methods, copies = [], defaultdict[bytes, count](count)
        for cluster in self._clusters:
            copy = next(copies[digest(cluster.with_dense_features())])
            rows = ClusterRows(cluster, copy, X, Y, is_known and fits_rows(cluster, self._kernel_kind))
            if not rows.is_constant:
                methods.append(choose_method(rows, self._kernel_kind, self._runner, self._method))
        if self._precision is None:
            widen_rows(methods, self._runner)
        return methods

    def __repr__(self) -> str:
        where = getattr(self.backend, "name", "no backend")
        return f"BackendKernel({self._kind}, {self.num_features} features, {where}, {self.shots} shots)"
