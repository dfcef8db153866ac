"""Searches with maps that entangle too many qubits for a state vector."""

import runpy

import numpy as np
import pytest
from qiskit.circuit.library import z_feature_map, zz_feature_map
from qiskit_ibm_runtime.fake_provider import FakeFez, FakeGuadalupeV2
from qiskit_machine_learning.algorithms import QSVC
from rustworkx import PyGraph, is_subgraph_isomorphic

import qiskit_autoqml as aq
from qiskit_autoqml.circuits.lowering import lower
from qiskit_autoqml.circuits.simplify import FIDELITY, PROJECTED, with_pair_rotations
from qiskit_autoqml.engine.paths import gram_seconds
from qiskit_autoqml.hardware.target import usable_graphs
from qiskit_autoqml.kernel_search.maps.couplers import coupler_maps
from qiskit_autoqml.kernel_search.maps.edits import mutate
from qiskit_autoqml.kernel_search.maps.genome import TURN, Base, MapGenome
from qiskit_autoqml.kernel_search.sources import ShotNoiseSource

QUICK = {"generations": 2, "population": 8, "children": 8, "random_state": 0}


def signals(rows, length, seed=0, correlation=0.5):
    """Neighbouring columns are correlated in one class and anticorrelated in the other."""
    X, y = np.random.default_rng(seed).normal(size=(rows, length)), np.arange(rows) % 2
    for at in range(1, length):
        X[:, at] = correlation * (2 * y - 1) * X[:, at - 1] + np.sqrt(1 - correlation**2) * X[:, at]
    return X, y


def graph_of(pairs):
    graph = PyGraph(multigraph=False)
    graph.extend_from_edge_list(list(pairs))
    return graph


def fits(circuit, backend):
    pairs = [tuple(circuit.find_bit(q).index for q in step.qubits) for step in circuit if step.qubits[1:]]
    return is_subgraph_isomorphic(
        graph_of(sorted(usable_graphs(backend.target)[-1].pairs)), graph_of(pairs), induced=False
    )


@pytest.mark.parametrize("kernel", ["fidelity", "projected"])
def test_a_wide_map_is_given_tuned_pruned_and_saved(kernel, tmp_path):
    X = np.random.default_rng(0).uniform(0, 2, (200, 50))
    y, own = X[:, 10] + X[:, 11] > 2, zz_feature_map(50, entanglement="linear")
    settings = {"initial_circuits": [own], "families": [], "kernel": kernel, "max_cluster": 50, **QUICK}
    model = aq.AutoQSVC(**settings).fit(X[:100], y[:100])
    assert model.score(X[100:], y[100:]) > 0.85
    assert model.feature_map_.num_qubits < 20

    aq.save_model(model, tmp_path / "model.aqml")
    (row,) = model.pareto_front_.query("origin == 'given'").itertuples()
    given = aq.load_model(tmp_path / "model.aqml").select(row.Index)
    exact = aq.ExactKernel(feature_map=own, kind=kernel, gamma=getattr(row, "gamma", 1.0))
    stock = QSVC(quantum_kernel=exact, C=row.C).fit(X[:100], y[:100])
    np.testing.assert_allclose(given.decision_function(X[100:]), stock.decision_function(X[100:]), atol=1e-3)
    assert ("warning" in aq.kernel_diagnostics(given, X, y)) == (kernel == "fidelity")


def test_a_map_that_cannot_be_simulated_is_refused_before_the_search():
    with pytest.raises(MemoryError, match="entangles 40 qubits, with a bond dimension"):
        aq.AutoQSVC(initial_circuits=[zz_feature_map(40)]).fit(*signals(30, 40))


def test_edits_never_make_a_wide_map_much_slower():
    pairs = [(a, b) for a in range(20) for b in range(a + 1, min(20, a + 4))]
    strip = zz_feature_map(20, entanglement={1: [(qubit,) for qubit in range(20)], 2: pairs})
    base = Base(with_pair_rotations(lower(strip, keep_gates=True)))
    genome = MapGenome([base], frozenset(range(10)), FIDELITY)
    headers, genes = genome.unedited(np.zeros(3, int))
    genes[..., TURN] = np.random.default_rng(0).integers(3, size=genes.shape[:2])
    designs = genome.decode(genome.pack(headers, genes))
    assert gram_seconds(genome._edited(headers[0], genes[0]), FIDELITY, 500) > 10 * genome.seconds(500)
    assert max(gram_seconds(designs.circuit(i), FIDELITY, 500) for i in range(3)) <= 4 * genome.seconds(500)


@pytest.mark.parametrize(("width", "most_entangled", "shapes"), [(12, 12, 2), (16, 16, 1), (10, 4, 1)])
def test_coupler_maps_need_no_swap(width, most_entangled, shapes):
    backend = FakeGuadalupeV2()
    maps = coupler_maps(backend, range(width), most_entangled)
    # No chain passes through all 16 qubits, and a patch cannot be cut into small clusters.
    assert len(maps) == 3 * shapes
    assert all(circuit.num_qubits == width and fits(circuit.to_qiskit(), backend) for circuit in maps)


def test_a_map_designed_along_the_couplers_keeps_its_accuracy_under_noise():
    backend, (X, y) = FakeFez(), signals(130, 24)
    settings = {"design_for": backend, "num_qubits": 24, "kernel": "projected", "families": ["couplers"]}
    model = aq.AutoQSVC(**settings, **QUICK).fit(X[:100], y[:100])
    assert model.feature_map_.num_connected_components() == 1
    assert model.feature_map_.num_qubits > 20
    assert fits(model.feature_map_, backend)
    assert model.kernel_.gamma == model.pareto_front_["gamma"][model.chosen_] != 1
    assert model.score(X[100:], y[100:]) > 0.9
    assert model.on_backend(backend, seed=0).score(X[100:], y[100:]) > 0.9


def test_a_hidden_map_of_two_layers_is_found_along_the_couplers():
    backend, rng = FakeGuadalupeV2(), np.random.default_rng(0)
    layer, X = coupler_maps(backend, range(6), 6)[1].to_qiskit(), rng.normal(size=(500, 6))
    scores = aq.ProjectedFeatures(layer.compose(layer)).fit_transform(X) @ rng.normal(size=18)
    y = scores > np.median(scores)
    settings = {"design_for": backend, "kernel": "projected", "families": ["couplers"], **QUICK}
    deep, shallow = (aq.AutoQSVC(**settings, num_layers=most).fit(X[:200], y[:200]) for most in (None, 4))
    assert deep.score(X[200:], y[200:]) > max(0.8, shallow.score(X[200:], y[200:]) + 0.05)
    assert fits(deep.feature_map_, backend)
    assert shallow.feature_map_.size() <= layer.size() < deep.feature_map_.size()


def test_evolution_adds_a_spare_layer_whole_or_in_part_unless_it_is_slow():
    maps = coupler_maps(FakeFez(), range(100), 100)
    for circuit, kernel_kind, may_grow in ((maps[1], PROJECTED, True), (maps[4], FIDELITY, False)):
        genome = MapGenome([Base.with_spare_layer(circuit)], frozenset(), kernel_kind)
        headers, genes = genome.unedited(np.zeros(40, int))
        children = genome.decode(mutate(genome, genome.pack(headers, genes), np.random.default_rng(0)))
        sizes = [len(children.circuit(index)) / len(circuit) for index in range(len(children))]
        assert (max(sizes) == 2) == may_grow
        assert any(1 < size < 2 for size in sizes) or not may_grow


def test_couplers_need_a_device():
    with pytest.raises(ValueError, match="design_for"):
        aq.AutoQSVC(families=["couplers"]).fit(*signals(30, 4))


def test_the_modelled_noise_of_the_projected_kernel_is_that_of_its_shots():
    circuit, X = zz_feature_map(3), signals(60, 3)[0]
    settings = {"feature_map": circuit, "kind": "projected", "gamma": 0.5}
    exact = aq.ExactKernel(**settings).evaluate(X)
    measured = aq.BackendKernel(**settings, shots=200, mitigation=False, seed=0).evaluate(X)
    modelled = ShotNoiseSource(PROJECTED, 200, 0.0, 0)(lower(circuit), X, 0.5)
    assert (modelled - exact).std() == pytest.approx((measured - exact).std(), rel=0.2)


def test_a_fit_notes_a_kernel_that_tuning_could_not_mend():
    X = np.random.default_rng(0).uniform(0, 2, (60, 2))
    model = aq.AutoQSVC(initial_circuits=[z_feature_map(2)], families=[], **QUICK)
    assert "kernel is" not in str(model.fit(X, X[:, 0] > 1).notes_)
    assert "kernel is nearly flat" in str(model.fit(X / 1e4, X[:, 0] > 1).notes_)


def test_exports_keep_a_tuned_gamma(tmp_path):
    X = np.random.default_rng(0).uniform(0, 2, (60, 8))
    settings = {"initial_circuits": [z_feature_map(8)], "families": [], "kernel": "projected", **QUICK}
    model = aq.AutoQSVC(**settings).fit(X, X.sum(axis=1) > 8)
    assert model.kernel_.gamma != 1
    with pytest.warns(UserWarning, match="training rows"):
        aq.export_numpy(model, tmp_path / "model.py")
    exported = runpy.run_path(tmp_path / "model.py")["predict_proba"](X)
    np.testing.assert_allclose(exported, model.predict_proba(X), atol=1e-8)
    assert model.model_.metadata()["gamma"] == model.kernel_.gamma
