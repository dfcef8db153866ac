"""One RY on each qubit, read out by a weighted sum of the qubits' Z, and its tuning.

The qubits are never entangled and the observables are local, so the cost is linear in the qubits and in the
classes. Everything is a matrix product, in single precision.
"""

from typing import NamedTuple

import numpy as np

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.circuits.gates import NONE, RY
from qiskit_autoqml.engine.variational.descent import descend
from qiskit_autoqml.eqc.calibration import cross_entropy
from qiskit_autoqml.eqc.folds import Dataset
from qiskit_autoqml.eqc.rotations import linear_circuit
from qiskit_autoqml.support.deadline import Deadline

_OFFSET_PRECISION, _BIAS_PRECISION = 0.2, 0.01
# A step that gains less than this for each row counts as no progress.
_TOLERANCE = 2e-5
# A feature's precision is at most this many times that of the most useful feature.
_MOST_SHRINKAGE = 100.0


class Prior(NamedTuple):
    """The precisions of the normal priors on the angles' weights and on the readout.

    A feature whose weights are ``r`` times as large as the average has ``r ** -selectivity`` times the
    precision. 0 is ridge regression, and 1 the group lasso.
    """

    angles: float
    readout: float
    selectivity: float


class Layer(NamedTuple):
    """Qubit ``q`` has ``<Z> = sin(weights[q] @ [1, *x])``, and the logits are ``readout @ [1, *<Z>]``."""

    weights: np.ndarray
    readout: np.ndarray

    @property
    def num_qubits(self) -> int:
        return len(self.weights)

    def logits(self, columns: np.ndarray) -> np.ndarray:
        return self.readout[:, 0] + np.sin(columns @ self.weights.T) @ self.readout[:, 1:].T

    def resized(self, num_qubits: int, columns: np.ndarray) -> "Layer":
        """Remove the qubits that move the logits least, or add ones that the readout ignores."""
        if (added := num_qubits - self.num_qubits) >= 0:
            return Layer(
                np.pad(self.weights, ((0, added), (0, 0))), np.pad(self.readout, ((0, 0), (0, added)))
            )
        z = np.sin(columns @ self.weights.T)
        order = np.argsort(-z.std(axis=0) * self.readout[:, 1:].std(axis=0), kind="stable")
        kept, dropped = np.split(order, [num_qubits])
        # Least squares moves what the removed qubits contributed onto the others.
        remaining = np.column_stack([np.ones(len(z)), z[:, kept]])
        stand_ins = np.linalg.solve(
            remaining.T @ remaining + np.eye(num_qubits + 1), remaining.T @ z[:, dropped]
        )
        readout = self.readout[:, np.r_[0, kept + 1]] + self.readout[:, dropped + 1] @ stand_ins.T
        return Layer(self.weights[kept], readout)

    def register_logits(self) -> np.ndarray:
        """What each qubit's two outcomes add to the logits, (qubits, 2, classes)."""
        return self.readout[:, 0] / self.num_qubits + self.readout.T[1:, None] * [[1], [-1]]

    def to_circuit(self, features: np.ndarray, scales: np.ndarray) -> Circuit:
        """The gates, where the layer read the pool's ``features`` multiplied by their ``scales``."""
        weights = np.zeros((self.num_qubits, len(scales) + 1))
        # RY(t) gives <Z> = cos(t).
        weights[:, 0], weights[:, features + 1] = self.weights[:, 0] - np.pi / 2, self.weights[:, 1:]
        wiring = np.array([[RY, qubit, NONE] for qubit in range(self.num_qubits)])
        return linear_circuit(self.num_qubits, wiring, weights, scales)


class LayerTuner:
    """Tunes layers on the pool's ``features`` of some rows."""

    def __init__(self, rows: Dataset, features: np.ndarray) -> None:
        self.features, self.columns = features, rows.columns[:, np.r_[0, features + 1]].astype(np.float32)
        self._targets = np.ascontiguousarray(rows.targets.T, np.float32)
        self._moments = self.columns.T.astype(float) @ self.columns / len(rows.y)

    def tuned(self, layer: Layer, prior: Prior, evaluations: int, deadline: Deadline) -> Layer:
        """The layer after at most ``evaluations`` steps of L-BFGS on the cross entropy plus the prior."""
        precision = np.r_[_OFFSET_PRECISION, prior.angles * _shrinkage(layer, prior.selectivity)]
        readout_precision = np.r_[_BIAS_PRECISION, np.full(layer.num_qubits, prior.readout)]
        # L-BFGS moves whitened weights, since correlated columns would otherwise need many more steps.
        factor = np.linalg.cholesky(self._moments + 0.5 * np.diag(precision / prior.angles).clip(1e-3)) / 0.3
        whitening = np.linalg.inv(factor)
        z, count = np.ones((layer.num_qubits + 1, len(self.columns)), np.float32), layer.weights.size

        def unpacked(point: np.ndarray) -> Layer:
            return Layer(
                point[:count].reshape(layer.weights.shape) @ whitening,
                point[count:].reshape(layer.readout.shape),
            )

        def loss_and_gradient(point: np.ndarray, gradient: np.ndarray) -> float:
            weights, readout = unpacked(point)
            angles, single = weights.astype(np.float32) @ self.columns.T, readout.astype(np.float32)
            np.sin(angles, out=z[1:])
            loss, errors = cross_entropy(single @ z, self._targets)
            by_weight, by_readout = precision * weights, readout_precision * readout
            loss += 0.5 * float(np.vdot(by_weight, weights) + np.vdot(by_readout, readout))
            by_weight += (single[:, 1:].T @ errors * np.cos(angles)) @ self.columns
            gradient[:count] = (by_weight @ whitening.T).ravel()
            gradient[count:] = (by_readout + errors @ z.T).ravel()
            return loss

        point = np.concatenate([(layer.weights @ factor).ravel(), layer.readout.ravel()])
        evaluations = deadline.affordable(evaluations, lambda: loss_and_gradient(point, np.empty(len(point))))
        descend.py_func(loss_and_gradient, point, evaluations, _TOLERANCE * len(self.columns))
        return unpacked(point)


def _shrinkage(layer: Layer, selectivity: float) -> np.ndarray:
    """Each feature's precision relative to the average, from how much the logits depend on it."""
    usage = np.sqrt(layer.readout[:, 1:].var(axis=0) @ np.square(layer.weights[:, 1:]) + 1e-12)
    relative = (usage / np.sqrt(np.square(usage).mean())) ** -selectivity
    return np.minimum(relative, _MOST_SHRINKAGE * relative.min())
