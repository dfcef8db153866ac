"""What kernels on a backend share, whether their rows are numbers or circuits: estimates and evidence."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any

import numpy as np

from qiskit_autoqml.hardware.budget import Estimate
from qiskit_autoqml.hardware.plan import Experiment
from qiskit_autoqml.hardware.provenance import Provenance, Usage
from qiskit_autoqml.hardware.runner import Measurer, Pending
from qiskit_autoqml.kernels.backend_matrix import corrections, kernel_matrix
from qiskit_autoqml.kernels.backend_record import DeviceRecord
from qiskit_autoqml.support.messages import counted


class MeasuredKernel(Measurer, ABC):
    """A subclass plans its experiments, and writes the recipe that turns their readings into a matrix."""

    kind: str
    gamma: float
    enforce_psd: bool
    _corrects_bias: bool

    def estimate(self, x_vec: Any, y_vec: Any = None) -> Estimate:
        """What :meth:`evaluate` would cost now, less what is measured already. Nothing is submitted."""
        return self.runner.estimate(self._experiments(x_vec, y_vec, {}))

    def estimate_training(self, training: Any, x_vec: Any) -> Estimate:
        """The most that it costs to evaluate ``training``, and then ``x_vec`` against any of its rows."""
        first = self._experiments(training, None, {})
        return self.runner.estimate_in_turn(first, partial(self._experiments, x_vec, training))

    def price(self, pending: Pending, x_vec: Any, y_vec: Any = None) -> tuple[Estimate, Pending]:
        """The unrounded cost of :meth:`evaluate` once ``pending`` is measured, and what is known after."""
        experiments = self._experiments(x_vec, y_vec, pending)
        known = {one.name: np.union1d(one.keys, pending.get(one.name, one.keys)) for one in experiments}
        return sum(self.runner.job_costs(experiments, pending), Estimate()), known

    def measure(self, x_vec: Any) -> None:
        """Run what ``evaluate(x_vec)`` needs, for later calls to use, without forming the matrix."""
        self.runner.measure(self._experiments(x_vec, None, {}))

    def record(self, *, training: bool = False) -> DeviceRecord:
        """The circuits, layouts, job ids, raw counts and matrices behind the latest ``evaluate``.

        With ``training``, it is the latest of some rows against themselves, as in an SVM's ``fit``.
        """
        return DeviceRecord.of(self.training_run if training else self.last_run, self.runner.journal)

    @abstractmethod
    def _experiments(self, x_vec: Any, y_vec: Any, pending: Pending) -> list[Experiment]:
        """What ``evaluate(x_vec, y_vec)`` needs, once ``pending`` is measured."""

    def _recipe(self, x: np.ndarray, y: np.ndarray | None, clusters: list[dict[str, Any]]) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "gamma": self.gamma,
            "shots": self.runner.shots,
            "shape": (len(x), len(x if y is None else y)),
            "symmetric": y is None,
            "mitigation": self.runner.mitigation,
            "corrects_bias": self._corrects_bias,
            "enforce_psd": self.enforce_psd,
            "x": x,
            "y": y,
            "clusters": clusters,
        }

    def _matrix(
        self, recipe: dict[str, Any], readings: list[np.ndarray], usage: Usage, what: str
    ) -> np.ndarray:
        """The kernel matrix, with its provenance noted. ``what`` says in words what was measured."""
        matrix, repair = kernel_matrix(recipe, readings)
        clusters = recipe["clusters"]
        exact = sum(cluster["simulated"] is not None for cluster in clusters)
        share = "" if exact == len(clusters) else f" on {exact} of the clusters"
        simulated = (f"the states of {counted(matrix.shape[1], 'support vector')}{share}",) if exact else ()
        self.last_run = Provenance(usage, recipe, what, simulated, corrections(recipe, repair))
        if recipe["symmetric"]:
            self.training_run = self.last_run
        return matrix
