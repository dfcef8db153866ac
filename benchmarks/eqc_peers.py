"""What EQC is compared with: VQC, an exact batched twin of it, and the paper's search in dense NumPy."""

import math
from functools import reduce
from itertools import combinations
from statistics import NormalDist

import numpy as np
from qiskit.circuit import ParameterVector, QuantumCircuit
from qiskit.circuit.library import real_amplitudes, zz_feature_map
from qiskit.quantum_info import Pauli
from qiskit_machine_learning.algorithms import VQC
from qiskit_machine_learning.optimizers import COBYLA, SLSQP

from qiskit_autoqml.circuits.gates import NONE, RX, RXX, RY, RYY, RZ, RZZ
from qiskit_autoqml.circuits.lowering import lower
from qiskit_autoqml.engine.states import from_panels, statevectors, to_panels
from qiskit_autoqml.engine.variational.rotations import evolved
from qiskit_autoqml.eqc.readout import outcome_groups


class BatchedVQC:
    """VQC's default ansatz, loss, starting point and optimiser, with all rows simulated at once.

    Stock VQC would take hours over these experiments. Outcomes map to classes as EQC's do.
    """

    def __init__(self, feature_map, width, seed):
        self.feature_map, self.ansatz = QuantumCircuit(width), real_amplitudes(width, reps=3)
        if feature_map == "zz":
            self.feature_map = zz_feature_map(width)
        else:
            for qubit, angle in enumerate(ParameterVector("x", width)):
                self.feature_map.rx(angle, qubit)
        self.start = np.random.default_rng(seed).random(self.ansatz.num_parameters)
        self.layer = np.array([[RY, qubit, NONE] for qubit in range(width)])
        # The ansatz's chain of CX gates, as the amplitude that each one takes.
        source = np.arange(2**width)
        for control in range(width - 1):
            source ^= (source >> control & 1) << control + 1
        self.chain = np.column_stack([2 * source, 2 * source + 1]).ravel()

    def fit(self, X, y, optimiser="SLSQP", evaluations=None):
        """SLSQP runs to convergence or 100 steps, as in VQC. ``curve`` is the least loss so far."""
        self.readout, self.states, self.y = outcome_groups(len(self.layer), max(y) + 1), self._mapped(X), y
        losses = []

        def loss(weights):
            losses.append(self._loss(self._after(self.states, weights)))
            return losses[-1]

        method = SLSQP() if optimiser == "SLSQP" else COBYLA(maxiter=evaluations)
        self.weights = method.minimize(loss, self.start).x
        self.curve = np.minimum.accumulate(losses)
        return self

    def predict_proba(self, X):
        return self._measured(self._after(self._mapped(X), self.weights))[: len(X)]

    def score(self, X, y):
        return np.mean(self.predict_proba(X).argmax(axis=1) == y)

    def error_against_stock(self, X, y):
        """How far stock VQC's probabilities and loss are from these, at the trained weights."""
        vqc, ours = stock_vqc(self, self.readout.shape[1]), self.predict_proba(X)
        theirs = vqc.neural_network.forward(X, self.weights)
        # VQC's cross entropy is in bits.
        their_loss = np.log(2) * vqc.loss(theirs, np.eye(ours.shape[1])[y]).mean()
        return max(np.abs(ours - theirs).max(), abs(their_loss + np.log(ours[np.arange(len(y)), y]).mean()))

    def angle_change(self, rng, trials=30):
        """The mean change of the loss when one angle of a random ansatz is drawn again."""
        changes = []
        for weights in rng.uniform(0, 2 * np.pi, (trials, len(self.start))):
            before = self._loss(self._after(self.states, weights))
            weights[rng.integers(len(weights))] = rng.uniform(0, 2 * np.pi)
            changes.append(self._loss(self._after(self.states, weights)) - before)
        return np.abs(changes).mean()

    def insertion_change(self, rng, trials=30):
        """The same when one of EQC's gates follows the single gate that its search starts with."""
        changes = []
        for kinds in rng.choice([RX, RY, RZ, RXX, RYY, RZZ], (trials, 2)):
            wiring = np.array([[kind, *rng.choice(len(self.layer), 2, replace=False)] for kind in kinds])
            wiring[kinds < RXX, 2] = NONE
            gates = np.column_stack([wiring, rng.uniform(0, 2 * np.pi, 2)])
            changes.append(np.diff([self._loss(evolved(self.states, gates[:n])) for n in (1, 2)]))
        return np.abs(changes).mean()

    def _mapped(self, X):
        lowered = lower(self.feature_map)
        return to_panels(statevectors(lowered, X).view(float))

    def _after(self, states, weights):
        for repeat, angles in enumerate(np.array(weights).reshape(-1, len(self.layer))):
            gates = np.column_stack([self.layer, angles])
            states = evolved(states.take(self.chain, axis=1) if repeat else states, gates)
        return states

    def _measured(self, states):
        return from_panels(np.square(states[:, ::2]) + np.square(states[:, 1::2])) @ self.readout

    def _loss(self, states):
        return -np.log(self._measured(states)[np.arange(len(self.y)), self.y].clip(1e-10)).mean()


class VQCAfterStates(BatchedVQC):
    """The same ansatz, after rows that are already states."""

    def __init__(self, width, seed):
        super().__init__("rx", width, seed)

    def _mapped(self, X):
        return to_panels(np.ascontiguousarray(X).view(float))


def stock_vqc(twin, classes):
    groups = outcome_groups(twin.ansatz.num_qubits, classes).argmax(axis=1).tolist()
    return VQC(
        feature_map=twin.feature_map, ansatz=twin.ansatz, interpret=groups.__getitem__, output_shape=classes
    )


def dense_numpy_search(X, y, generations, seed):
    """The final loss of the paper's search after the RX map, making the very moves that EQC makes.

    The rows' states and each gate's matrix are computed once.
    """
    rng, width = np.random.default_rng(np.random.SeedSequence(seed).spawn(2)[1]), X.shape[1]
    states = np.array(
        [reduce(np.kron, [[np.cos(x / 2), -1j * np.sin(x / 2)] for x in row[::-1]]) for row in X]
    ).T
    own_group, identity, nudge = outcome_groups(width, max(y) + 1)[:, y], np.eye(2**width), NormalDist(0, 0.1)
    paulis = [
        [
            Pauli("".join(axis if q in wires else "I" for q in range(width))[::-1]).to_matrix()
            for wires in combinations(range(width), count)
        ]
        for count in (1, 2)
        for axis in "XYZ"
    ]

    def gate(pauli, angle):
        return pauli, angle, math.cos(angle / 2) * identity - 1j * math.sin(angle / 2) * pauli

    def mutant(parent, which, where, kind, wires, amount):
        child, mutation = list(parent), int(4 * which) if parent else 0
        place, places = int(where * (len(child) + (mutation == 0))), paulis[int(6 * kind)]
        if mutation == 1 and len(child) > 1:
            del child[place]
        elif mutation == 3:
            child[place] = gate(child[place][0], child[place][1] + nudge.inv_cdf(amount))
        else:
            child[place : place + (mutation > 0)] = [
                gate(places[int(wires * len(places))], math.tau * amount)
            ]
        final = reduce(np.dot, [matrix for _, _, matrix in reversed(child)]) @ states
        return -np.log(((final.real**2 + final.imag**2) * own_group).sum(axis=0) + 1e-12).mean(), child

    best = mutant([], *rng.random(5))
    for _ in range(generations):
        children = [mutant(best[1], *dice) for dice in rng.random((4, 5)).tolist()]
        best = min([best, *children], key=lambda scored: scored[0] // 1e-9 + len(scored[1]))
    return best[0]
