"""Fitting an ansatz's angles and readout to rows, and measuring the loss around the result."""

from typing import Any, NamedTuple

import numpy as np

from qiskit_autoqml.engine.simd import lanes_of
from qiskit_autoqml.engine.states import from_panels
from qiskit_autoqml.engine.variational.rotations import Objective
from qiskit_autoqml.engine.variational.simulators import simulator_for
from qiskit_autoqml.eqc.calibration import Calibration
from qiskit_autoqml.eqc.deep.ansatz import Ansatz
from qiskit_autoqml.eqc.folds import Dataset
from qiskit_autoqml.support.deadline import Deadline

# Bounds what one mislabelled row can cost, and keeps rows far from the boundary in the fit.
_SMOOTHING = 0.2
_OFFSET_PRECISION = 1.0
# A step that gains less than this for each row counts as no progress.
_TOLERANCE = 1e-4
# A share of exactly zero has no gradient, and could never come back.
_LEAST_SHARE = 1e-3


class Curvature(NamedTuple):
    """The loss near an ansatz, to second order in its terms (its non-zero weights).

    ``angle_gradients`` (rows, rotations) are the derivatives of each row's loss by each angle, and the
    squares of ``sensitivities`` its Gauss-Newton second derivatives. ``loss`` and ``hessian`` include
    the prior.
    """

    term_rotations: np.ndarray
    term_columns: np.ndarray
    precision: np.ndarray
    angle_gradients: np.ndarray
    sensitivities: np.ndarray
    hessian: np.ndarray
    loss: float


class AnsatzTuner:
    """Tunes and scores ansatzes on some rows, whose first ``num_columns`` features are a table's columns."""

    def __init__(
        self, rows: Dataset, num_columns: int, sharpness: int, device: Any, deadline: Deadline
    ) -> None:
        self.columns, self.y, self.weights, self.targets = rows.columns, rows.y, rows.weights, rows.targets
        self.num_columns, self.sharpness, self.deadline = num_columns, sharpness, deadline
        self.calibration = Calibration(sharpness, _SMOOTHING)
        self.simulator = simulator_for(device)
        self.tables = self.simulator.table(self.columns), self.simulator.table(self.targets)

    def tuned(self, ansatz: Ansatz, evaluations: int) -> Ansatz:
        """The ansatz after at most ``evaluations`` steps of descent."""
        order = ansatz.low_qubits_first()
        start = ansatz.keep(order)._replace(readout=np.maximum(ansatz.readout, _LEAST_SHARE))
        objective, point = self._objective(start)
        evaluations = self.deadline.affordable(
            evaluations, lambda: self.simulator.loss_and_gradient(objective, point, np.empty(len(point)))
        )
        self.simulator.descend(objective, point, evaluations, _TOLERANCE * len(self.y))
        weights = np.zeros(ansatz.weights.shape)
        terms, roots = np.split(point, [len(objective.term_rotations)])
        weights[order[objective.term_rotations], objective.term_columns] = terms
        shares = np.square(roots).reshape(ansatz.readout.shape)
        return ansatz._replace(weights=weights, readout=shares / shares.sum(axis=1, keepdims=True))

    def probabilities(self, ansatz: Ansatz) -> np.ndarray:
        return self._evaluated(ansatz)[1]

    def logits(self, ansatz: Ansatz) -> np.ndarray:
        return self.calibration.logits(self.probabilities(ansatz))

    def curvature(self, ansatz: Ansatz) -> Curvature:
        objective, probabilities, loss = self._evaluated(ansatz)
        angle_gradients = from_panels(objective.angle_gradients)[: len(self.y)]
        raised = np.exp(self.calibration.logits(probabilities))
        likelihoods = raised[np.arange(len(self.y)), self.y] / (raised @ np.ones(raised.shape[1]))
        # Exact for two classes. For more, it treats all the wrong classes as one.
        sensitivities = (
            angle_gradients * np.sqrt(likelihoods / (self.weights * (1 + 1e-12 - likelihoods)))[:, None]
        )
        rotations, columns = objective.term_rotations, objective.term_columns
        jacobian = sensitivities[:, rotations] * self.columns[:, columns]
        hessian = jacobian.T @ jacobian
        hessian.flat[:: len(hessian) + 1] += objective.precision
        terms = rotations, columns, objective.precision
        return Curvature(*terms, angle_gradients, sensitivities, hessian, loss)

    def _evaluated(self, ansatz: Ansatz) -> tuple[Objective, np.ndarray, float]:
        objective, point = self._objective(ansatz)
        loss = self.simulator.loss_and_gradient(objective, point, np.empty(len(point)))
        return objective, from_panels(objective.probabilities)[: len(self.y)], loss

    def _objective(self, ansatz: Ansatz) -> tuple[Objective, np.ndarray]:
        present = ansatz.weights != 0
        present[:, 0] = True
        term_rotations, term_columns = np.divmod(np.flatnonzero(present), present.shape[1])
        lanes = lanes_of(np.float64)
        blocks = -(-len(self.y) // lanes)
        objective = Objective(
            ansatz.num_qubits,
            ansatz.wiring,
            term_rotations,
            term_columns,
            np.where(term_columns, ansatz.precision[term_rotations], _OFFSET_PRECISION),
            *self.tables,
            self.sharpness,
            _SMOOTHING,
            np.empty((blocks, self.targets.shape[1], lanes)),
            np.empty((blocks, len(ansatz.wiring), lanes)),
        )
        return objective, np.concatenate(
            [ansatz.weights[term_rotations, term_columns], np.sqrt(ansatz.readout.ravel())]
        )
