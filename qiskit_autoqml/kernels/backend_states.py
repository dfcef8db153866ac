"""The kernel between rows that are circuits, measured on a backend."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.features.quantum_rows import QuantumRows
from qiskit_autoqml.hardware import tomography
from qiskit_autoqml.hardware.budget import Estimate
from qiskit_autoqml.hardware.plan import Experiment
from qiskit_autoqml.hardware.program import towards_zero
from qiskit_autoqml.hardware.row_circuits import CircuitBatch, distinct_circuits, joined
from qiskit_autoqml.hardware.runner import Pending, Runner, mitigates, shots_for
from qiskit_autoqml.hardware.tariff import with_time_limits
from qiskit_autoqml.kernels.backend_base import MeasuredKernel
from qiskit_autoqml.kernels.backend_matrix import Cluster, distinct_pairs
from qiskit_autoqml.kernels.states import StateKernel
from qiskit_autoqml.support.memory import require_memory
from qiskit_autoqml.support.messages import counted


class BackendStateKernel(MeasuredKernel, StateKernel):
    """A :class:`StateKernel` on a backend. The further arguments are :class:`BackendKernel`'s.

    A fidelity takes one circuit for each pair of rows, and the projected kernel six for each row.
    """

    def __init__(
        self,
        basis: QuantumCircuit,
        kind: str,
        qubits: list[int],
        gamma: float,
        backend: Any = None,
        *,
        shots: int = 1024,
        precision: float | None = None,
        known_rows: QuantumRows | None = None,
        method: str = "auto",
        mitigation: bool | None = None,
        enforce_psd: bool | None = None,
        **options: Any,
    ) -> None:
        super().__init__(basis, kind, qubits, gamma)
        mitigation = mitigates(
            mitigation, method, ("auto", "pairs" if kind == "fidelity" else "rows", "textbook")
        )
        if kind == "fidelity" and known_rows is not None and known_rows.circuits is None:
            raise ValueError(
                "This model was fitted on amplitudes, so it cannot run on a backend: measuring a fidelity "
                "takes the circuits of both rows. Fit it on QuantumCircuits, or with kernel='projected', "
                "which needs circuits only for the rows that it predicts."
            )
        self.runner = Runner(backend, shots=shots_for(precision, shots), mitigation=mitigation, **options)
        self._enforce_psd = self.runner.mitigation if enforce_psd is None else enforce_psd
        self._known_rows = known_rows if kind == "projected" else None
        is_wide = gamma * len(self.qubits) > math.sqrt(self.runner.shots)
        self._corrects_bias = kind == "projected" and mitigation and is_wide

    def evaluate(self, x_vec: Any, y_vec: Any = None) -> np.ndarray:
        """The kernel between each row of ``x_vec`` and each row of ``y_vec`` (default: ``x_vec``)."""
        X, Y = self._sides(x_vec, y_vec)
        batch, cluster = self._planned(X, Y)
        y = None if Y is X and cluster["simulated"] is None else Y.states
        recipe = self._recipe(X.states, y, [cluster] if batch.experiments else [])
        readings, usage = batch.measure(self.runner, recipe)
        if self.kind == "projected":
            what = f"the Bloch vectors of {counted(len(batch.order), 'circuit')}"
        else:
            what = f"{counted(len(batch.order), 'pair')} of circuits, by compute-uncompute"
        return self._matrix(recipe, readings, usage, what)

    def most_to_predict(self, training: QuantumRows) -> Estimate:
        """A bound for as many new rows of this kind against ``training``, whatever is measured already."""
        planner, experiments = self.runner.planner, self._experiments(training, None, {})
        jobs = planner.jobs([(one, np.arange(len(one.keys))) for one in experiments])
        cost, count = with_time_limits([*map(planner.cost, jobs)]), len(distinct_circuits(training)[0])
        # A fidelity measures each pair of training rows once, but new rows against every one of them.
        times = 2 * count / max(1, count - 1) if self.kind == "fidelity" else 1
        return Estimate(
            math.ceil(times * cost.executions), math.ceil(times * cost.jobs), times * cost.qpu_seconds
        )

    def _experiments(self, x_vec: Any, y_vec: Any, pending: Pending) -> list[Experiment]:
        return self._planned(*self._sides(x_vec, y_vec))[0].experiments

    def _planned(self, X: QuantumRows, Y: QuantumRows) -> tuple[CircuitBatch, Cluster]:
        """The circuits to run, and how ``kernel_matrix`` reads them."""
        is_known = Y is self._known_rows
        circuits, index = distinct_circuits(*([X] if is_known or Y is X else [X, Y]))
        cluster: Cluster = {"width": X.num_qubits, "left": index[: len(X)], "right": index[-len(Y) :]}
        if self.kind == "projected":
            known = self.bloch_vectors(Y).reshape(len(Y), -1) if is_known else None
            whole, turns = [joined(row, self.lowered) for row in circuits], towards_zero(tomography.AXES)
            batch = CircuitBatch.of(self.runner, whole, self.qubits, "marginals", turns)
            return batch, cluster | {"method": "bloch", "simulated": known}
        require_memory(
            len(X) * len(Y) * 250.0 * max(map(len, circuits)),
            f"Planning {len(X):,} by {len(Y):,} pairs of circuits",
            "Use fewer rows, or kernel='projected'.",
        )
        pairs = zip(*distinct_pairs(cluster["left"], cluster["right"]), strict=True)
        whole = [joined(circuits[second], _inverse(circuits[first])) for first, second in pairs]
        batch = CircuitBatch.of(self.runner, whole, range(X.num_qubits), "zeros")
        return batch, cluster | {"method": "pairs", "simulated": None}


def _inverse(elementary: Circuit) -> Circuit:
    return replace(elementary, gates=elementary.gates[::-1], angles=-elementary.angles[::-1])
