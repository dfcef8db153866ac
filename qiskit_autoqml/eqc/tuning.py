"""Fitting a genome's angles and readout to rows, and measuring the loss around the result."""

from typing import Any, NamedTuple

import numpy as np

from qiskit_autoqml.engine.simd import lanes_of
from qiskit_autoqml.engine.states import from_panels
from qiskit_autoqml.engine.variational.rotations import Objective
from qiskit_autoqml.engine.variational.simulators import simulator_for
from qiskit_autoqml.eqc.genome import Genome

# Bounds what one mislabelled row can cost, and keeps rows far from the boundary in the fit.
_FLOOR = 0.2
_OFFSET_STIFFNESS = 1.0
# A step that gains less than this for each row counts as idle.
_TOLERANCE = 1e-4
# A share of exactly zero has no gradient, and could never come back.
_LEAST_SHARE = 1e-3


class Curvature(NamedTuple):
    """The loss near a genome, to second order in its terms (its non-zero weights).

    ``slopes`` (rows, rotations) are the derivatives of each row's loss by each angle, and the squares of
    ``roots`` its Gauss-Newton second derivatives. ``loss`` and ``hessian`` include the prior.
    """

    turns: np.ndarray
    reads: np.ndarray
    stiffness: np.ndarray
    slopes: np.ndarray
    roots: np.ndarray
    hessian: np.ndarray
    loss: float


class Rows:
    """Rows that genomes are tuned on or judged by.

    ``columns`` is a column of ones, the pool's ``num_columns`` columns, and then its components.
    """

    def __init__(
        self,
        columns: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray,
        classes: int,
        num_columns: int,
        sharpness: int,
        device: Any,
    ) -> None:
        self.columns, self.y, self.weights, self.sharpness = columns, y, weights, sharpness
        self.num_columns = num_columns
        self.targets = np.eye(classes)[y] * weights[:, None]
        self.simulator = simulator_for(device)
        self.tables = self.simulator.table(columns), self.simulator.table(self.targets)

    def tuned(self, genome: Genome, evaluations: int) -> Genome:
        """The genome after at most so many steps of descent."""
        order = genome.low_qubits_first()
        start = genome.keep(order)._replace(readout=np.maximum(genome.readout, _LEAST_SHARE))
        objective, point = self._objective(start)
        self.simulator.descend(objective, point, evaluations, _TOLERANCE * len(self.y))
        weights = np.zeros(genome.weights.shape)
        weights[order[objective.turns], objective.reads] = point[: len(objective.turns)]
        shares = np.square(point[len(objective.turns) :]).reshape(genome.readout.shape)
        return genome._replace(weights=weights, readout=shares / shares.sum(axis=1, keepdims=True))

    def probabilities(self, genome: Genome) -> np.ndarray:
        return self._evaluated(genome)[1]

    def judge(self, genome: Genome) -> tuple[float, float]:
        """The mean loss and the accuracy."""
        probabilities, total = self.probabilities(genome), self.weights.sum()
        right = probabilities.argmax(axis=1) == self.y
        return float(-self.weights @ np.log(self._belief(probabilities)) / total), float(
            self.weights @ right / total
        )

    def curvature(self, genome: Genome) -> Curvature:
        objective, probabilities, loss = self._evaluated(genome)
        slopes, belief = from_panels(objective.slopes)[: len(self.y)], self._belief(probabilities)
        # Exact for two classes. For more, it treats all the wrong classes as one.
        roots = slopes * np.sqrt(belief / (self.weights * (1 + 1e-12 - belief)))[:, None]
        jacobian = roots[:, objective.turns] * self.columns[:, objective.reads]
        hessian = jacobian.T @ jacobian
        hessian.flat[:: len(hessian) + 1] += objective.stiffness
        return Curvature(objective.turns, objective.reads, objective.stiffness, slopes, roots, hessian, loss)

    def _belief(self, probabilities: np.ndarray) -> np.ndarray:
        raised = np.exp(self.sharpness * np.log(probabilities + _FLOOR))
        return raised[np.arange(len(self.y)), self.y] / (raised @ np.ones(raised.shape[1]))

    def _evaluated(self, genome: Genome) -> tuple[Objective, np.ndarray, float]:
        objective, point = self._objective(genome)
        loss = self.simulator.loss_and_gradient(objective, point, np.empty(len(point)))
        return objective, from_panels(objective.probabilities)[: len(self.y)], loss

    def _objective(self, genome: Genome) -> tuple[Objective, np.ndarray]:
        present = genome.weights != 0
        present[:, 0] = True
        turns, reads = np.divmod(np.flatnonzero(present), present.shape[1])
        lanes = lanes_of(np.float64)
        blocks = -(-len(self.y) // lanes)
        objective = Objective(
            genome.num_qubits,
            genome.wiring,
            turns,
            reads,
            np.where(reads, genome.stiffness[turns], _OFFSET_STIFFNESS),
            *self.tables,
            self.sharpness,
            _FLOOR,
            np.empty((blocks, self.targets.shape[1], lanes)),
            np.empty((blocks, len(genome.wiring), lanes)),
        )
        return objective, np.concatenate([genome.weights[turns, reads], np.sqrt(genome.readout.ravel())])
