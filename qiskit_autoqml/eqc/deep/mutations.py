"""The deep family's founders and mutations."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qiskit_autoqml.circuits.gates import NONE, RY
from qiskit_autoqml.eqc.deep.ansatz import Ansatz
from qiskit_autoqml.eqc.deep.tuning import AnsatzTuner
from qiskit_autoqml.eqc.rotations import possible_rotations

_NEW_PRECISION = 10.0
# Marks a weight as present, and leaves its value to the tuning.
_UNTUNED = 1e-6
# How many places a guided insertion compares.
_TRIALS = 8
_TWO_QUBIT_SHARE = 0.3
# The largest spread, in radians, of a random rotation's angle over the rows.
_WIDEST_SPREAD = 1.5


def founder(tuner: AnsatzTuner, dense_columns: np.ndarray, num_qubits: int) -> Ansatz:
    """One RY on each qubit, along the directions in ``dense_columns`` that best separate the classes."""
    X = tuner.columns[:, dense_columns]
    means = tuner.targets.T @ X / (tuner.targets.sum(axis=0)[:, None] + 1e-12)
    directions = np.linalg.svd(means - means.mean(axis=0), full_matrices=False)[2]
    directions = directions[np.arange(num_qubits) % len(directions)]
    weights = np.zeros((num_qubits, tuner.columns.shape[1]))
    weights[:, 0] = np.pi / 2
    weights[:, dense_columns] = 0.5 * directions / ((X @ directions.T).std(axis=0)[:, None] + 0.1) + _UNTUNED
    probabilities = np.ones((len(X), 1))
    for one in np.square(np.sin(weights @ tuner.columns.T / 2))[:, :, None]:
        probabilities = np.hstack([probabilities * (1 - one), probabilities * one])
    shares = np.square(probabilities.T @ tuner.targets + 1e-3)
    wiring = np.array([[RY, qubit, NONE] for qubit in range(num_qubits)])
    return Ansatz(wiring, weights, np.full(num_qubits, _NEW_PRECISION), shares / shares.sum(axis=1)[:, None])


@dataclass
class Mutator:
    """One random change to ``ansatz``. A change that is not possible becomes a random insertion.

    ``dense_columns`` lists the columns that a dense rotation reads.
    """

    ansatz: Ansatz
    tuner: AnsatzTuner
    dense_columns: np.ndarray
    edges: Sequence[tuple[int, int]]
    most_qubits: int
    rng: np.random.Generator

    def mutant(self) -> Ansatz:
        odds = {
            self._add_features: 2,
            self._insert_sparse: 3,
            self._insert_dense: 3,
            self._insert_random: 2,
            self._add_qubit: 1.5,
            self._drop_qubit: 0.5,
            self._delete: 1.5,
            self._perturb: 1,
        }
        totals = np.cumsum(list(odds.values()))
        return list(odds)[np.searchsorted(totals, self.rng.random() * totals[-1])]().merged()

    def _add_features(self) -> Ansatz:
        weights = self.ansatz.weights.copy()
        gains = self._gains(self.ansatz) * (weights == 0) * self.rng.random(weights.shape)
        weights.flat[np.argsort(-gains.ravel())[: self.rng.integers(1, 6)]] += _UNTUNED
        return self.ansatz._replace(weights=weights)

    def _insert_sparse(self) -> Ansatz:
        trial, new = self._with_trial_rotations(_TRIALS)
        gains = self._gains(trial)[new]
        best = gains.max(axis=1).argmax()
        trial.weights[new[best], np.argsort(-gains[best])[: self.rng.integers(1, 4)]] = _UNTUNED
        return trial.keep(np.flatnonzero(trial.weights.any(axis=1)))

    def _insert_dense(self) -> Ansatz:
        trial, new = self._with_trial_rotations(_TRIALS)
        best = self._gains(trial)[new][:, self.dense_columns].sum(axis=1).argmax()
        trial.weights[new[best], self.dense_columns] = _UNTUNED
        return trial.keep(np.flatnonzero(trial.weights.any(axis=1)))

    def _insert_random(self) -> Ansatz:
        trial, (new,) = self._with_trial_rotations(1)
        trial.weights[new] = self._random_weights(self.rng.normal(0, 0.5))
        return trial

    def _add_qubit(self) -> Ansatz:
        qubit, end = self.ansatz.num_qubits, len(self.ansatz.wiring)
        if qubit >= self.most_qubits:
            return self._insert_random()
        grown = self.ansatz.with_rotations(np.array([end]), np.array([[RY, qubit, NONE]]), _NEW_PRECISION)
        grown.weights[end] = self._random_weights(np.pi / 2)
        readout = np.vstack([grown.readout] * 2)
        return grown._replace(readout=readout + 0.2 / readout.shape[1] * self.rng.random(readout.shape))

    def _drop_qubit(self) -> Ansatz:
        if self.ansatz.num_qubits > 1:
            smaller = self.ansatz.without_qubit(int(self.rng.integers(self.ansatz.num_qubits)))
            pairs = {(qubit, partner) for _, qubit, partner in smaller.wiring.tolist() if partner != NONE}
            if smaller.weights[:, 1:].any() and pairs.issubset(self.edges):
                return smaller
        return self._insert_random()

    def _delete(self) -> Ansatz:
        count = len(self.ansatz.wiring)
        smaller = self.ansatz.keep(np.arange(count) != self.rng.integers(count))
        return smaller if smaller.weights[:, 1:].any() else self._insert_random()

    def _perturb(self) -> Ansatz:
        weights = self.ansatz.weights
        noise = self.rng.normal(0, 0.5, weights.shape) / np.sqrt(self.ansatz.precision)[:, None]
        return self.ansatz._replace(weights=weights + noise * (weights != 0))

    def _random_weights(self, offset: float) -> np.ndarray:
        weights = np.zeros(self.tuner.columns.shape[1])
        weights[0] = offset
        weights[self.dense_columns] = self.rng.normal(
            0, _WIDEST_SPREAD * self.rng.random() / np.sqrt(len(self.dense_columns)), len(self.dense_columns)
        )
        return weights

    def _with_trial_rotations(self, count: int) -> tuple[Ansatz, np.ndarray]:
        """The ansatz with ``count`` random rotations by zero, and their positions."""
        edges = self.edges if self.rng.random() < _TWO_QUBIT_SHARE else []
        options = possible_rotations(self.ansatz.num_qubits, edges)
        places = np.sort(self.rng.integers(len(self.ansatz.wiring) + 1, size=count))
        wiring = np.array(options)[self.rng.integers(len(options), size=count)]
        return self.ansatz.with_rotations(places, wiring, _NEW_PRECISION), places + np.arange(count)

    def _gains(self, ansatz: Ansatz) -> np.ndarray:
        """Twice the loss that a Newton step in each weight alone would save, from one backward pass."""
        curvature, columns = self.tuner.curvature(ansatz), self.tuner.columns
        precision = np.square(curvature.sensitivities).T @ np.square(columns) + ansatz.precision[:, None]
        # In single precision equal gains tie, so that no device's rounding errors choose among them.
        return (np.square(curvature.angle_gradients.T @ columns) / precision).astype(np.float32)
