"""Quantum rows: loading circuits against `Statevector`, phases of matter, and what an evolved basis adds."""

from functools import partial

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.circuit.library import efficient_su2
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import Statevector, random_unitary
from qiskit_machine_learning.datasets import phase_of_matter_data
from timing import arguments, duration, header, ratio, row, timed

from qiskit_autoqml import AutoQSVC
from qiskit_autoqml.kernels.quantum_input import quantum_rows

ROWS, QUBITS, GATES = 300, 12, 2000
SEEDS = range(3)


def rotations_and_cx(rng):
    circuit = QuantumCircuit(QUBITS)
    for kind in rng.integers(4, size=GATES):
        first, second = rng.permutation(QUBITS)[:2].tolist()
        if kind == 3:
            circuit.cx(first, second)
        else:
            (circuit.rx, circuit.ry, circuit.rz)[kind](rng.uniform(0, 2 * np.pi), first)
    return circuit


def ansatz(rng, circuit=efficient_su2(QUBITS, reps=57)):  # noqa: B008
    return circuit.assign_parameters(rng.uniform(0, 2 * np.pi, circuit.num_parameters))


def standard_gates(rng):
    return random_circuit(QUBITS, 272, max_operands=2, seed=int(rng.integers(2**31)))


def loading():
    header(
        f"{ROWS} circuits of {QUBITS} qubits", "Gates", "`Statevector`", "As rows", "Faster by", "Infidelity"
    )
    kinds = {
        "Random rotations and CX": rotations_and_cx,
        "`efficient_su2`": ansatz,
        "`random_circuit`": standard_gates,
    }
    for name, make in kinds.items():
        rng = np.random.default_rng(0)
        circuits = [make(rng) for _ in range(ROWS)]
        quantum_rows(circuits[:1])
        ours, rows = timed(partial(quantum_rows, circuits))
        theirs, states = timed(partial(list, map(Statevector, circuits)))
        error = max(abs(1 - abs(np.vdot(a, b.data)) ** 2) for a, b in zip(rows.states, states, strict=True))
        gates = f"{np.mean([circuit.size() for circuit in circuits]):,.0f}"
        row(name, gates, duration(theirs), duration(ours), ratio(theirs, ours), f"{error:.0e}")


def with_random_phases(states, rng):
    return states * np.exp(2j * np.pi * rng.random((len(states), 1)))


def phases():
    header("Model, 8 qubits", "AutoQSVC", "Worst seed", "Kernels chosen", "Fit")
    for name in ("heisenberg", "haldane", "annni", "cluster"):
        scores, kernels, times = [], [], []
        for seed in SEEDS:
            X, y, X_test, y_test = phase_of_matter_data(80, 120, 8, model=name, seed=seed)
            X, X_test = (with_random_phases(rows, np.random.default_rng(seed)) for rows in (X, X_test))
            seconds, model = timed(partial(AutoQSVC(random_state=seed).fit, X, y))
            (
                scores.append(model.score(X_test, y_test)),
                kernels.append(model.kernel_.kind),
                times.append(seconds),
            )
        row(name, np.mean(scores), float(min(scores)), ", ".join(kernels), duration(np.median(times)))


def ladder(qubits, rng):
    circuit = QuantumCircuit(qubits)
    circuit.cx(range(qubits - 1), range(1, qubits))
    return circuit


def clifford(qubits, rng):
    circuit = QuantumCircuit(qubits)
    for layer in range(4):
        for qubit in range(qubits):
            (circuit.h, circuit.s, circuit.sx)[rng.integers(3)](qubit)
        circuit.cz(range(layer % 2, qubits - 1, 2), range(layer % 2 + 1, qubits, 2))
    return circuit


def turned_clifford(qubits, rng):
    circuit = clifford(qubits, rng)
    for qubit in range(qubits):
        circuit.unitary(random_unitary(2, rng), qubit)
    return circuit


def brickwork(qubits, rng):
    circuit = QuantumCircuit(qubits)
    for first in [*range(0, qubits - 1, 2), *range(1, qubits - 1, 2)]:
        circuit.unitary(random_unitary(4, rng), [first, first + 1])
    return circuit


def hidden_task(scrambler, seed, qubits=8, rows=500):
    """Random product states, labelled by the sign of Z on the middle qubit, and then scrambled."""
    rng = np.random.default_rng(seed)
    after, heights = scrambler(qubits, rng), rng.uniform(-1, 1, (rows, qubits))
    circuits = []
    for angles in np.arccos(heights):
        circuit = QuantumCircuit(qubits)
        for qubit, angle in enumerate(angles):
            circuit.u(angle, rng.uniform(0, 2 * np.pi), 0, qubit)
        circuits.append(circuit.compose(after))
    return quantum_rows(circuits).states, heights[:, qubits // 2] > 0


def bases():
    header("Scrambled by", "Fidelity", "Projected, no gates", "First generation", "Default", "CX", "Fit")
    scramblers = {
        "A CX ladder": ladder,
        "Four Clifford layers": clifford,
        "The same, then random rotations": turned_clifford,
        "Two layers of random two-qubit gates": brickwork,
    }
    settings = [{"kernel": "fidelity"}, {"kernel": "projected", "max_cluster": 1}, {"generations": 1}, {}]
    for name, scrambler in scramblers.items():
        results = []
        for seed in SEEDS:
            X, y = hidden_task(scrambler, seed)
            fits = [
                timed(partial(AutoQSVC(random_state=seed, **one).fit, X[:200], y[:200])) for one in settings
            ]
            seconds, default = fits[-1]
            scores = [model.score(X[200:], y[200:]) for _, model in fits]
            results.append([*scores, default.feature_map_.num_nonlocal_gates(), seconds])
        *scores, cx, seconds = np.mean(results, axis=0).tolist()
        row(name, *scores, f"{cx:.1f}", duration(seconds))


PARTS = {"loading": loading, "phases": phases, "bases": bases}

if __name__ == "__main__":
    for part in arguments(__doc__, PARTS).only:
        PARTS[part]()
