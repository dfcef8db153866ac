"""A circuit's outcome probabilities for each row of data, measured on a backend."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.circuits.gates import NONE
from qiskit_autoqml.circuits.simplify import clusters
from qiskit_autoqml.hardware.budget import Estimate
from qiskit_autoqml.hardware.journal import row_keys
from qiskit_autoqml.hardware.mitigation import nearest_distribution
from qiskit_autoqml.hardware.plan import Experiment, Procedure
from qiskit_autoqml.hardware.program import Template, bind
from qiskit_autoqml.hardware.provenance import Provenance, Usage, on_clusters
from qiskit_autoqml.hardware.runner import Measurer, Runner, mitigates
from qiskit_autoqml.support.memory import require_memory
from qiskit_autoqml.support.messages import counted


def distinct_rows(X: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct rows of ``X``, their keys, and the index among them of each row of ``X``."""
    keys, first, index = np.unique(row_keys(X), return_index=True, return_inverse=True)
    return X[first], keys, index


def light_cone(circuit: Circuit, qubits: Sequence[int]) -> Circuit:
    """The gates that can affect a measurement of ``qubits``."""
    reached, kept = set(qubits), np.zeros(len(circuit), bool)
    for index, gate in reversed(list(enumerate(circuit))):
        wires = {gate.qubit, gate.partner} - {NONE}
        if wires & reached:
            reached |= wires
            kept[index] = True
    return circuit.keep(kept)


def joint_distribution(recipe: dict[str, Any], readings: list[np.ndarray]) -> np.ndarray:
    """The distribution of all measured qubits for each row, from those of its clusters.

    If the recipe asks for ``marginals``, it is each qubit's own instead: (rows, qubits, 2).
    """
    if recipe.get("marginals"):
        ones = np.zeros((len(recipe["x"]), recipe["bits"]))
        for cluster, values in zip(recipe["clusters"], readings, strict=True):
            is_one = np.arange(values.shape[2])[:, None] >> np.arange(len(cluster["bits"])) & 1
            ones[:, cluster["bits"]] = (nearest_distribution(values[:, 0]) @ is_one)[cluster["rows"]]
        return np.stack([1 - ones, ones], axis=2)
    outcomes = np.arange(2 ** recipe["bits"])
    # A qubit that no gate touches reads 0.
    touched = sum(1 << bit for cluster in recipe["clusters"] for bit in cluster["bits"])
    joint = np.tile((outcomes & ~touched == 0).astype(float), (len(recipe["x"]), 1))
    for cluster, values in zip(recipe["clusters"], readings, strict=True):
        own = sum((outcomes >> bit & 1) << place for place, bit in enumerate(cluster["bits"]))
        joint *= nearest_distribution(values[:, 0])[cluster["rows"]][:, own]
    return joint


class DistributionSampler(Measurer):
    """What turns readings into outcome probabilities, whether the rows are numbers or circuits."""

    def _distributions(
        self, recipe: dict[str, Any], readings: list[np.ndarray], usage: Usage, rows: str
    ) -> np.ndarray:
        corrected = ("negative probabilities",) if self.runner.planner.mitigation else ()
        self.last_run = Provenance(usage, recipe, f"the outcomes of {rows}", corrected=corrected)
        return joint_distribution(recipe, readings)


class OutcomeSampler(DistributionSampler):
    """Measures ``measured_qubits`` after ``circuit``; the first of them is the least significant bit.

    Gates that cannot affect those qubits are dropped, and clusters that no gate joins are measured
    separately, unless ``method`` is "textbook". ``backend``, ``shots``, ``seed`` and the options are
    :class:`~qiskit_autoqml.BackendKernel`'s.

    Examples
    --------
    >>> from qiskit_autoqml.circuits.circuit import Gate
    >>> from qiskit_autoqml.circuits.gates import RY
    >>> flip = Circuit.from_gates(2, [Gate(RY, 1, feature=0, scale=np.pi)])
    >>> OutcomeSampler(flip, [0, 1], None).probabilities([[0], [1]]).argmax(axis=1)
    array([0, 2])
    """

    def __init__(
        self,
        circuit: Circuit,
        measured_qubits: Sequence[int],
        backend: Any = None,
        shots: int = 1024,
        seed: int | None = None,
        *,
        method: str = "auto",
        mitigation: bool | None = None,
        marginals: bool = False,
        **options: Any,
    ) -> None:
        self.measured_qubits = measured = [int(qubit) for qubit in measured_qubits]
        if not measured or len(set(measured).intersection(range(circuit.num_qubits))) != len(measured):
            raise ValueError(
                f"measured_qubits must be distinct qubits below {circuit.num_qubits}, got {measured}."
            )
        is_whole, mitigation = method == "textbook", mitigates(mitigation, method)
        self.runner = Runner(backend, shots=shots, seed=seed, mitigation=mitigation, **options)
        self.marginals = marginals
        self._num_columns = int(circuit.features.max(initial=NONE)) + 1
        live = circuit if is_whole else light_cone(circuit, measured)
        # Each cluster, and for each of its qubits that is measured, the bit of the outcome that it gives.
        self._clusters = [
            (
                live.on_qubits(qubits),
                {i: measured.index(int(q)) for i, q in enumerate(qubits) if q in measured},
            )
            for qubits in ([np.arange(live.num_qubits)] if is_whole else clusters(live))
        ]

    def estimate(self, X: Any) -> Estimate:
        """What :meth:`probabilities` would cost now. Nothing is submitted."""
        return self.runner.estimate([experiment for experiment, _ in self._experiments(self._checked(X))])

    def probabilities(self, X: Any) -> np.ndarray:
        """A distribution over the ``2 ** len(measured_qubits)`` outcomes for each row of ``X``.

        With ``marginals``, it is each qubit's own distribution: (rows, qubits, 2).
        """
        X, size = self._checked(X), 2 ** (1 if self.marginals else len(self.measured_qubits))
        require_memory(
            32.0 * len(X) * size, f"{size:,} outcomes for {len(X):,} rows", "Measure fewer qubits."
        )
        planned = self._experiments(X)
        readings, usage = self.runner.measure([experiment for experiment, _ in planned])
        parts = [
            {"bits": list(bits.values()), "rows": index, "settings": 1}
            for (_, bits), (_, index) in zip(self._clusters, planned, strict=False)
        ]
        recipe = {"kind": "outcomes", "bits": len(self.measured_qubits), "x": X.copy(), "clusters": parts}
        recipe["marginals"] = self.marginals
        return self._distributions(recipe, readings, usage, counted(len(X), "row") + on_clusters(len(parts)))

    def _checked(self, X: Any) -> np.ndarray:
        X = np.asarray(X, dtype=np.float64)
        if X.ndim != 2 or X.shape[1] < self._num_columns or not np.isfinite(X).all():
            raise ValueError(
                f"X must be finite, with {self._num_columns} columns or more; its shape is {X.shape}."
            )
        return X

    def _experiments(self, X: np.ndarray) -> list[tuple[Experiment, np.ndarray]]:
        self.runner.refresh()
        planned = []
        for cluster, bits in self._clusters if len(X) else ():
            rows, keys, index = distinct_rows(X[:, cluster.features])
            circuit = cluster.with_dense_features()
            template = Template.of(bind(circuit, rows[:0]), circuit.num_qubits, list(bits))
            name = self.runner.name("outcomes", circuit, list(bits.items()))
            procedure = Procedure(template, 1, "distribution", corrects_depolarising=True)
            planned.append((Experiment(name, keys, procedure, _angles(template, circuit, rows)), index))
        return planned


def _angles(template: Template, circuit: Circuit, rows: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    return lambda items: template.angles(bind(circuit, rows[items, None]), (len(items), 1))
