"""The default search's founders and mutations."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qiskit_autoqml.circuits.gates import NONE, RX, RXX, RY, RYY, RZ, RZZ
from qiskit_autoqml.eqc.genome import Genome
from qiskit_autoqml.eqc.tuning import Rows

_NEW_STIFFNESS = 10.0
# Marks a weight as present, and leaves its value to the tuning.
_UNTUNED = 1e-6
# How many places a guided insertion compares.
_PROBES = 8
_TWO_QUBIT_SHARE = 0.3
# The largest spread, in radians, of a random rotation's angle over the rows.
_WIDEST_SPREAD = 1.5


def founder(rows: Rows, basis: np.ndarray, num_qubits: int) -> Genome:
    """One RY on each qubit, along the directions in the ``basis`` columns that best separate the classes."""
    X = rows.columns[:, basis]
    means = rows.targets.T @ X / (rows.targets.sum(axis=0)[:, None] + 1e-12)
    directions = np.linalg.svd(means - means.mean(axis=0), full_matrices=False)[2]
    directions = directions[np.arange(num_qubits) % len(directions)]
    weights = np.zeros((num_qubits, rows.columns.shape[1]))
    weights[:, 0] = np.pi / 2
    weights[:, basis] = 0.5 * directions / ((X @ directions.T).std(axis=0)[:, None] + 0.1) + _UNTUNED
    chances = np.ones((len(X), 1))
    for one in np.square(np.sin(weights @ rows.columns.T / 2))[:, :, None]:
        chances = np.hstack([chances * (1 - one), chances * one])
    shares = np.square(chances.T @ rows.targets + 1e-3)
    wiring = np.array([[RY, qubit, NONE] for qubit in range(num_qubits)])
    return Genome(wiring, weights, np.full(num_qubits, _NEW_STIFFNESS), shares / shares.sum(axis=1)[:, None])


@dataclass
class Mutator:
    """One random change to ``genome``. A change that is not possible becomes a random insertion.

    ``basis`` lists the columns that a dense rotation reads.
    """

    genome: Genome
    rows: Rows
    basis: np.ndarray
    edges: Sequence[tuple[int, int]]
    most_qubits: int
    rng: np.random.Generator

    def mutant(self) -> Genome:
        odds = {
            self._read_more: 2,
            self._insert_sparse: 3,
            self._insert_dense: 3,
            self._insert_random: 2,
            self._add_qubit: 1.5,
            self._drop_qubit: 0.5,
            self._delete: 1.5,
            self._shake: 1,
        }
        totals = np.cumsum(list(odds.values()))
        return list(odds)[np.searchsorted(totals, self.rng.random() * totals[-1])]().merged()

    def _read_more(self) -> Genome:
        weights = self.genome.weights.copy()
        gains = self._gains(self.genome) * (weights == 0) * self.rng.random(weights.shape)
        weights.flat[np.argsort(-gains.ravel())[: self.rng.integers(1, 6)]] += _UNTUNED
        return self.genome._replace(weights=weights)

    def _insert_sparse(self) -> Genome:
        probed, new = self._probed(_PROBES)
        gains = self._gains(probed)[new]
        best = gains.max(axis=1).argmax()
        probed.weights[new[best], np.argsort(-gains[best])[: self.rng.integers(1, 4)]] = _UNTUNED
        return probed.keep(np.flatnonzero(probed.weights.any(axis=1)))

    def _insert_dense(self) -> Genome:
        probed, new = self._probed(_PROBES)
        probed.weights[new[self._gains(probed)[new][:, self.basis].sum(axis=1).argmax()], self.basis] = (
            _UNTUNED
        )
        return probed.keep(np.flatnonzero(probed.weights.any(axis=1)))

    def _insert_random(self) -> Genome:
        probed, (new,) = self._probed(1)
        probed.weights[new] = self._random_weights(self.rng.normal(0, 0.5))
        return probed

    def _add_qubit(self) -> Genome:
        qubit, end = self.genome.num_qubits, len(self.genome.wiring)
        if qubit == self.most_qubits:
            return self._insert_random()
        grown = self.genome.with_rotations(np.array([end]), np.array([[RY, qubit, NONE]]), _NEW_STIFFNESS)
        grown.weights[end] = self._random_weights(np.pi / 2)
        readout = np.vstack([grown.readout] * 2)
        return grown._replace(readout=readout + 0.2 / readout.shape[1] * self.rng.random(readout.shape))

    def _drop_qubit(self) -> Genome:
        if self.genome.num_qubits > 1:
            smaller = self.genome.without_qubit(int(self.rng.integers(self.genome.num_qubits)))
            pairs = {(qubit, partner) for _, qubit, partner in smaller.wiring.tolist() if partner != NONE}
            if smaller.weights[:, 1:].any() and pairs.issubset(self.edges):
                return smaller
        return self._insert_random()

    def _delete(self) -> Genome:
        count = len(self.genome.wiring)
        smaller = self.genome.keep(np.arange(count) != self.rng.integers(count))
        return smaller if smaller.weights[:, 1:].any() else self._insert_random()

    def _shake(self) -> Genome:
        weights = self.genome.weights
        noise = self.rng.normal(0, 0.5, weights.shape) / np.sqrt(self.genome.stiffness)[:, None]
        return self.genome._replace(weights=weights + noise * (weights != 0))

    def _random_weights(self, offset: float) -> np.ndarray:
        weights = np.zeros(self.rows.columns.shape[1])
        weights[0] = offset
        weights[self.basis] = self.rng.normal(
            0, _WIDEST_SPREAD * self.rng.random() / np.sqrt(len(self.basis)), len(self.basis)
        )
        return weights

    def _probed(self, count: int) -> tuple[Genome, np.ndarray]:
        """The genome with ``count`` random rotations by zero, and their positions."""
        width = self.genome.num_qubits
        options = [(kind, qubit, NONE) for kind in (RX, RY, RZ) for qubit in range(width)]
        if self.rng.random() < _TWO_QUBIT_SHARE:
            options += [(kind, *edge) for kind in (RXX, RYY, RZZ) for edge in self.edges if max(edge) < width]
        places = np.sort(self.rng.integers(len(self.genome.wiring) + 1, size=count))
        wiring = np.array(options)[self.rng.integers(len(options), size=count)]
        return self.genome.with_rotations(places, wiring, _NEW_STIFFNESS), places + np.arange(count)

    def _gains(self, genome: Genome) -> np.ndarray:
        """Twice the loss that a Newton step in each weight alone would save, from one backward pass."""
        near, columns = self.rows.curvature(genome), self.rows.columns
        stiffness = np.square(near.roots).T @ np.square(columns) + genome.stiffness[:, None]
        return np.square(near.slopes.T @ columns) / stiffness
