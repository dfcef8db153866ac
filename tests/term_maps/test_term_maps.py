import numpy as np
import pytest
from qiskit.circuit.library import zz_feature_map
from qiskit.quantum_info import Statevector, random_hermitian

from qiskit_autoqml.circuits.gates import CZ, RY
from qiskit_autoqml.features.extractor import FeatureExtractor
from qiskit_autoqml.term_maps.crossover import gene_pool, inherit
from qiskit_autoqml.term_maps.genes import (
    COLUMN,
    COUNT,
    FIRST_PAIR,
    FORM,
    KIND,
    LOG_C,
    RAW,
    WEIGHT,
    WIDTH,
    blank,
)
from qiskit_autoqml.term_maps.islands import Islands, screening_targets
from qiskit_autoqml.term_maps.moves import draw_map, new_dice
from qiskit_autoqml.term_maps.screening import evidence, fitted_target, padded, simulate, workspace
from qiskit_autoqml.term_maps.space import BOUNDARIES, TermSpace


def space_and_pool(rows, columns=5, **limits):
    X = np.random.default_rng(0).uniform(0, 2 * np.pi, (rows, columns))
    extractor, pool = FeatureExtractor.fit(X, np.arange(rows) % 2, raw=True)
    return TermSpace.over(extractor, pool, **limits), pool, X


def qiskit_states(circuit, values):
    return np.array([Statevector(circuit.assign_parameters(row)).data for row in values])


def random_maps(space, count):
    maps = space.unpack(np.random.default_rng(1).random((count, BOUNDARIES[-1])) < 0.5)
    # Smaller weights keep the angles within single precision.
    maps[:, 1:, -5:] //= 32
    return maps


def test_screening_simulates_the_circuit_that_qiskit_gets():
    space, pool, _ = space_and_pool(6)
    work, columns = workspace(6), padded(pool.T[space.features])
    for genes in random_maps(space, 40):
        circuit = space.circuit(genes)
        expected = qiskit_states(circuit.to_qiskit(), pool[:, circuit.features])
        simulate(genes, columns, work)
        parts = work.state[: 2 << genes[0, WIDTH], :6]
        overlaps = np.einsum("ar,ra->r", parts[::2] - 1j * parts[1::2], expected)
        np.testing.assert_allclose(np.abs(overlaps), 1, atol=1e-4)


def test_evidence_is_a_gaussian_processes_marginal_likelihood():
    space, pool, X = space_and_pool(45)
    targets = screening_targets((X[:, 0] // 2.1).astype(int), is_classes=True)
    work, columns = workspace(45), padded(pool.T[space.features])
    for genes in random_maps(space, 8):
        genes[0, LOG_C] = 10
        simulate(genes, columns, work)
        parts = work.state[: 2 << genes[0, WIDTH], :45].astype(float)
        states = parts[::2] + 1j * parts[1::2]
        covariance = np.abs(states.conj().T @ states) ** 2 / 0.5 + np.eye(45)
        scale = np.mean(targets.T * np.linalg.solve(covariance, targets.T))
        expected = -0.5 * len(targets) * (45 * np.log(scale) + np.linalg.slogdet(covariance)[1])
        assert evidence(genes, padded(targets), work) == pytest.approx(expected, abs=0.01)
        fitted = fitted_target(genes, padded(targets[1]), columns, work)[:45]
        np.testing.assert_allclose(fitted, targets[1] - np.linalg.solve(covariance, targets[1]), atol=1e-3)


def test_any_bits_decode_within_the_limits_and_pack_again():
    space, _, _ = space_and_pool(20, kinds={RY, CZ}, max_width=3, max_layers=4)
    maps = random_maps(space, 50)
    for genes, again in zip(maps, space.unpack(space.pack(maps)), strict=True):
        circuit = space.circuit(genes)
        assert set(circuit.to_qiskit().count_ops()) <= {"ry", "cz"}
        assert circuit.num_qubits <= 3
        assert np.bincount([q for gate in circuit for q in gate.qubits], minlength=1).max() <= 4
        assert list(circuit) == list(space.circuit(again))


def test_children_join_the_angles_of_two_parents_on_fresh_axes():
    space, _, _ = space_and_pool(20, columns=30)
    parents = np.array([blank(), blank()])
    for genes, columns, weight in zip(parents, [(7, 12), (21, 12)], [301, 302], strict=True):
        genes[0, [WIDTH, COUNT, RAW]] = 2, 1, 1
        genes[1, [KIND, FORM, COLUMN, COLUMN + 1, WEIGHT]] = FIRST_PAIR, 1, *columns, weight
    dice, kinds = new_dice(np.random.default_rng(0)), []
    for _ in range(200):
        draw_map(child := blank(), 3, space.vocabulary, dice)
        inherit(child, gene_pool(parents), dice)
        assert len(set(child[0, COLUMN : COLUMN + 3])) == 3
        pairs = {term[WEIGHT]: term for term in child[1 : child[0, COUNT] + 1] if term[KIND] >= FIRST_PAIR}
        if {301, 302} <= set(pairs):
            assert [set(pairs[weight][COLUMN : COLUMN + 2]) for weight in (301, 302)] == [{7, 12}, {12, 21}]
            kinds.append(pairs[301][KIND])
    assert len(kinds) > 30
    assert len(set(kinds)) > 6


def test_islands_find_a_hidden_map_on_any_number_of_threads():
    space, pool, X = space_and_pool(200)
    states = qiskit_states(zz_feature_map(2), X[:, [1, 3]])
    values = np.einsum("ri,ij,rj->r", states.conj(), random_hermitian(4, seed=0).data, states).real
    targets = screening_targets((values > np.median(values)).astype(int), is_classes=True)
    alone, together = (Islands(space, pool, targets, threads) for threads in (1, 2))
    for islands in (alone, together):
        rng = np.random.default_rng(0)
        islands.advance(rng)
        islands.advance(rng)
    np.testing.assert_array_equal(alone.maps, together.maps)
    assert space.circuit(alone.maps[0]).features.tolist() == space.features[1, [1, 3]].tolist()
    assert alone.fitness[0] > 40


def test_noise_has_no_evidence():
    space, pool, _ = space_and_pool(200)
    islands = Islands(space, pool, screening_targets(np.random.default_rng(2).integers(2, size=200), True))
    islands.advance(np.random.default_rng(0))
    assert islands.fitness[0] < 5
