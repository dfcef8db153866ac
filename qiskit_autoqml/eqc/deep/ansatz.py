"""What the deep family evolves: rotations whose angles are linear in the features, and a readout."""

from typing import NamedTuple

import numpy as np

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.circuits.gates import NONE
from qiskit_autoqml.eqc.rotations import linear_circuit


class Ansatz(NamedTuple):
    """Rotation ``r`` has ``wiring[r]`` (kind, qubit, partner) and the angle ``weights[r] @ [1, *x]``.

    ``precision[r]`` is the precision of the normal prior on the features' weights, and ``readout[outcome]``
    shares an outcome out among the classes.
    """

    wiring: np.ndarray
    weights: np.ndarray
    precision: np.ndarray
    readout: np.ndarray

    @property
    def num_qubits(self) -> int:
        return len(self.readout).bit_length() - 1

    @property
    def size(self) -> int:
        return len(self.wiring)

    @property
    def num_weights(self) -> int:
        return int(np.count_nonzero(self.weights[:, 1:]))

    def low_qubits_first(self) -> np.ndarray:
        """An order of the rotations that gives the same state, and touches each qubit as late as it can."""
        needs, ranks = list(range(self.num_qubits)), []
        for _, qubit, partner in self.wiring.tolist():
            other = qubit if partner == NONE else partner
            needs[qubit] = needs[other] = max(needs[qubit], needs[other])
            ranks.append(needs[qubit])
        return np.argsort(ranks, kind="stable")

    def keep(self, which: np.ndarray) -> "Ansatz":
        """The rotations that a mask or an index array picks."""
        return Ansatz(self.wiring[which], self.weights[which], self.precision[which], self.readout)

    def merged(self) -> "Ansatz":
        """Merge consecutive rotations about the same axis on the same qubits."""
        wiring, weights, kept = self.wiring.tolist(), self.weights.copy(), []
        latest = [NONE] * self.num_qubits
        for index, (_, qubit, partner) in enumerate(wiring):
            other = qubit if partner == NONE else partner
            previous = latest[qubit]
            if previous == latest[other] != NONE and wiring[previous] == wiring[index]:
                weights[previous] += weights[index]
            else:
                latest[qubit] = latest[other] = index
                kept.append(index)
        return self._replace(weights=weights).keep(np.array(kept))

    def with_rotations(self, places: np.ndarray, wiring: np.ndarray, precision: float) -> "Ansatz":
        """Insert zero-angle rotations before the given positions."""
        order = np.argsort(np.concatenate([places, np.arange(len(self.wiring))]), kind="stable")
        return Ansatz(
            np.concatenate([wiring, self.wiring]),
            np.concatenate([np.zeros((len(wiring), self.weights.shape[1])), self.weights]),
            np.concatenate([np.full(len(wiring), precision), self.precision]),
            self.readout,
        ).keep(order)

    def without_qubit(self, qubit: int, one: float = 0.5) -> "Ansatz":
        """Remove a qubit, averaging the readout over its outcomes; ``one`` is the probability of 1."""
        kept = self.keep((self.wiring[:, 1:] != qubit).all(axis=1))
        kept.wiring[:, 1:] -= kept.wiring[:, 1:] > qubit
        halves = self.readout.reshape(-1, 2, 1 << qubit, self.readout.shape[1])
        readout = (1 - one) * halves[:, 0] + one * halves[:, 1]
        return kept._replace(readout=readout.reshape(-1, self.readout.shape[1]))

    def to_circuit(self, scales: np.ndarray) -> Circuit:
        """The gates, over features that the search saw multiplied by ``scales``."""
        return linear_circuit(self.num_qubits, self.wiring, self.weights, scales)
