"""The moves of both EQC searches."""

from collections import Counter

import numpy as np
import pytest
from qiskit.quantum_info import random_statevector

from qiskit_autoqml.circuits.circuit import Circuit, Gate
from qiskit_autoqml.circuits.gates import NONE, RX, RY, RZZ
from qiskit_autoqml.engine.states import statevectors
from qiskit_autoqml.eqc.basis.tuning import BasisTuner, ReadoutBasis
from qiskit_autoqml.eqc.deep import pruning
from qiskit_autoqml.eqc.deep.ansatz import Ansatz
from qiskit_autoqml.eqc.deep.mutations import Mutator, founder
from qiskit_autoqml.eqc.deep.tuning import AnsatzTuner
from qiskit_autoqml.eqc.folds import Dataset
from qiskit_autoqml.eqc.paper import breeder as eqc_paper
from qiskit_autoqml.eqc.readout import outcome_groups
from qiskit_autoqml.eqc.rotations import fixed_circuit, possible_rotations
from qiskit_autoqml.evolution.elitist import DICE, Birth
from qiskit_autoqml.support.deadline import Deadline


def linear_rows(count=300):
    X = np.random.default_rng(0).normal(size=(count, 6))
    rows = Dataset(np.c_[np.ones(count), X], (X[:, 1] > X[:, 4]) * 1, np.ones(count), 2)
    return AnsatzTuner(rows, 6, 4, "cpu", Deadline())


@pytest.mark.parametrize("cache_bytes", [0, 2**28])
def test_paper_children_have_their_own_loss_whatever_was_cached(monkeypatch, cache_bytes):
    monkeypatch.setattr(eqc_paper, "_CACHE_BYTES", cache_bytes)
    rng, encoding = np.random.default_rng(0), [Gate(RX, q, feature=q, scale=1.0) for q in range(3)]
    X, y, readout = rng.normal(size=(10, 3)), rng.integers(3, size=10), outcome_groups(3, 3)
    breeder = eqc_paper.PaperBreeder(
        Circuit.from_gates(3, encoding), X, np.eye(3)[y], readout, [(0, 2)], [2, 1, 1, 1], 3, "cpu"
    )
    parent, growth = None, Counter()
    for count in range(800):
        child = breeder.child(Birth(0, parent, rng.random(DICE).tolist()))
        circuit = Circuit.from_gates(3, encoding + [Gate(*gene[:3], offset=gene[3]) for gene in child.genes])
        probabilities = np.abs(statevectors(circuit, X)) ** 2 @ readout
        assert child.loss == pytest.approx(-np.log(probabilities[range(10), y] + 1e-12).mean(), abs=1e-9)
        assert child.size == len(circuit)
        growth[child.size - (parent.size if parent else 3)] += 1
        parent = child if count % 5 == 0 else parent
    assert len(parent.genes) > 16
    assert [growth[change] / 800 for change in (1, -1, 0)] == pytest.approx([0.4, 0.2, 0.4], abs=0.06)


def test_mutants_keep_to_the_limits_and_their_circuits_compute_what_was_scored():
    rng, rows, dense_columns, edges = (
        np.random.default_rng(0),
        linear_rows(40),
        np.arange(1, 7),
        [(0, 2), (1, 2)],
    )
    ansatz, pairs, widths = founder(rows, dense_columns, 1), set(), set()
    for _ in range(250):
        ansatz = rows.tuned(Mutator(ansatz, rows, dense_columns, edges, 4, rng).mutant(), 2)
        circuit = ansatz.to_circuit(np.full(6, 2.0))
        outcomes = np.abs(statevectors(circuit, rows.columns[:, 1:] / 2)) ** 2
        np.testing.assert_allclose(outcomes @ ansatz.readout, rows.probabilities(ansatz), atol=1e-10)
        pairs |= {(gate.qubit, gate.partner) for gate in circuit if gate.partner != NONE}
        widths.add(ansatz.num_qubits)
    assert pairs == set(edges)
    assert widths == {1, 2, 3, 4}
    assert ansatz.size == circuit.to_qiskit().size()


def test_pruning_keeps_the_features_that_matter():
    rows = linear_rows()
    dense = rows.tuned(founder(rows, np.arange(1, 7), 1), 100)
    assert pruning.tuned_and_pruned(dense, rows, price_factor=30).to_circuit(
        np.ones(6)
    ).features.tolist() == [1, 4]
    assert pruning.tuned_and_pruned(dense, rows, price_factor=30, protected=True).num_weights == 6


def test_a_constant_qubit_is_folded_into_the_readout():
    rng, rows = np.random.default_rng(0), linear_rows(20)
    weights = rng.normal(size=(4, 7))
    weights[1:3, 1:] = 0
    wiring = np.array([[RY, 0, NONE], [RX, 1, NONE], [RY, 1, NONE], [RY, 2, NONE]])
    ansatz = Ansatz(wiring, weights, np.ones(4), rng.dirichlet([1, 1], 8))
    folded = pruning._without_constant_qubits(ansatz)
    assert folded.num_qubits == 2
    np.testing.assert_allclose(rows.probabilities(folded), rows.probabilities(ansatz), atol=1e-12)


def test_merging_joins_only_rotations_that_follow_each_other():
    rng, rows = np.random.default_rng(0), linear_rows(20)
    y0, y1, zz = [RY, 0, NONE], [RY, 1, NONE], [RZZ, 0, 1]
    wiring = np.array([y0, y1, y0, zz, zz, y0, zz, y1])
    ansatz = Ansatz(wiring, rng.normal(size=(8, 7)), np.ones(8), rng.dirichlet([1, 1], 4))
    assert ansatz.merged().wiring.tolist() == [y0, y1, zz, y0, zz, y1]
    np.testing.assert_allclose(rows.probabilities(ansatz.merged()), rows.probabilities(ansatz), atol=1e-12)


@pytest.mark.parametrize("count", [5, 21])
def test_a_basis_has_qiskits_logits_and_exact_gradients(count):
    rng, states = np.random.default_rng(0), [random_statevector(8, seed=seed) for seed in range(count)]
    tuner = BasisTuner(Dataset(np.array(states), np.arange(count) % 3, rng.uniform(1, 2, count), 3))
    wiring = rng.permutation(possible_rotations(3, [(0, 1), (1, 2), (0, 2)]))
    basis = ReadoutBasis(
        np.c_[wiring, rng.normal(size=len(wiring))], np.array([0, 2]), rng.normal(size=(4, 3))
    )
    circuit = fixed_circuit(3, basis.gates.tolist()).to_qiskit()
    expected = [state.evolve(circuit).probabilities([0, 2]) @ basis.logits for state in states]
    np.testing.assert_allclose(tuner.logits(basis), expected, atol=1e-12)

    _, by_angle, by_logit = tuner.gradients(basis)
    turn, shift = np.c_[0 * wiring, rng.normal(0, 1e-6, len(wiring))], rng.normal(0, 1e-6, (4, 3))
    ahead, behind = (
        ReadoutBasis(basis.gates + s * turn, basis.measured, basis.logits + s * shift) for s in (1, -1)
    )
    change = (tuner.loss(ahead) - tuner.loss(behind)) / 2
    assert change == pytest.approx(by_angle @ turn[:, -1] + np.vdot(by_logit, shift), rel=1e-6)
