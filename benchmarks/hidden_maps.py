"""Tasks labelled by random hidden circuits, among noise columns."""

import numpy as np
from qiskit.circuit import ParameterVector, QuantumCircuit
from qiskit.circuit.library import PauliEvolutionGate
from qiskit.quantum_info import SparsePauliOp
from sklearn.svm import SVC

from qiskit_autoqml import ExactKernel


def pauli_chain(width, rng):
    """Hadamards, then a rotation about a random axis on each qubit and each neighbouring pair."""
    x, circuit = ParameterVector("x", width), QuantumCircuit(width)
    terms = [(rng.choice(list("XYZ")), [q], rng.choice([1, 2]) * x[q]) for q in range(width)]
    for q in range(width - 1):
        angle = x[q] * x[q + 1] if rng.random() < 0.5 else (np.pi - x[q]) * (np.pi - x[q + 1])
        terms.append(("".join(rng.choice(list("XYZ"), 2)), [q, q + 1], rng.choice([0.5, 1, 2]) * angle))
    for _ in range(rng.integers(1, 3)):
        circuit.h(range(width))
        for axes, qubits, angle in terms:
            circuit.append(PauliEvolutionGate(SparsePauliOp(str(axes)), angle / 2), qubits)
    return circuit


def rotation_layers(width, rng):
    """Twice, RX or RY of a multiple of each column and then a chain of CZ."""
    x, circuit = ParameterVector("x", width), QuantumCircuit(width)
    for _ in range(2):
        for q in range(width):
            (circuit.rx, circuit.ry)[rng.integers(2)](rng.choice([1, 2, 3]) * x[q], q)
        for q in range(width - 1):
            circuit.cz(q, q + 1)
    return circuit


def task(family, width, seed, columns=6, train=300, test=1000):
    """Rows labelled by the sign of a random observable, without the third nearest the boundary."""
    rng = np.random.default_rng(seed)
    circuit, reads = family(width, rng), rng.permutation(columns)[:width]
    X = rng.uniform(0, 2 * np.pi, (3 * (train + test) // 2, columns))
    # Any observable's expectation is a weighted sum of fidelities with enough anchor states.
    anchors = rng.uniform(0, 2 * np.pi, (2 * 4**width, width))
    kernel = ExactKernel(feature_map=circuit)
    spread, directions = np.linalg.eigh(kernel.evaluate(anchors))
    kept = spread > 1e-6 * spread[-1]
    weights = directions[:, kept] @ (rng.standard_normal(kept.sum()) / np.sqrt(spread[kept]))
    values = kernel.evaluate(X[:, reads], anchors) @ weights
    values -= np.median(values)
    rows = rng.permutation(np.argsort(-np.abs(values))[: train + test])
    X, y = X[rows], (values[rows] > 0).astype(int)
    teacher = SVC(kernel="precomputed", C=10).fit(kernel.evaluate(X[:train, reads]), y[:train])
    score = teacher.score(kernel.evaluate(X[train:, reads], X[:train, reads]), y[train:])
    return {
        "X_train": X[:train],
        "y_train": y[:train],
        "X_test": X[train:],
        "y_test": y[train:],
        "teacher": score,
    }
