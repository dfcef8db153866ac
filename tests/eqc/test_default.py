"""What the default EQC achieves: calibration, many classes, hidden maps, deadlines and networks."""

import runpy

import numpy as np
import pytest
from qiskit.circuit.library import zz_feature_map
from qiskit.primitives import StatevectorEstimator
from qiskit.quantum_info import Statevector, random_hermitian
from qiskit_aer import AerSimulator
from qiskit_aer.primitives import EstimatorV2
from scipy.special import expit
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris, make_blobs, make_classification

from qiskit_autoqml import EQC, ablate, circuit_text, export_numpy, load_model, save_model
from qiskit_autoqml.eqc.wide import layer
from qiskit_autoqml.support import deadline

IRIS = load_iris(return_X_y=True)


@pytest.fixture(scope="module")
def digits():
    X, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    X, y = X[order], y[order]
    return EQC(generations=2, random_state=0).fit(X[:1000], y[:1000]), X[1000:], y[1000:]


@pytest.fixture(scope="module")
def hidden():
    """The sign of an observable after a ZZ map of columns 1 and 3."""
    X, observable = np.random.default_rng(0).uniform(0, 2 * np.pi, (600, 4)), random_hermitian(4, seed=1)
    states = [Statevector(zz_feature_map(2).assign_parameters(row)) for row in X[:, [1, 3]]]
    values = np.array([state.expectation_value(observable).real for state in states])
    values -= np.median(values)
    is_clear = np.abs(values) > 0.3 * values.std()
    return X[is_clear], values[is_clear] > 0


@pytest.mark.parametrize("intercept", [-4.0, 0.0])
def test_probabilities_are_calibrated(intercept):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 5))
    truth = expit(intercept + X[:, 0] - 0.5 * X[:, 1])
    model = EQC(generations=3, random_state=0).fit(X[:1000], rng.random(1000) < truth[:1000])
    for row in range(len(model.pareto_front_)):
        assert model.select(row).predict_proba(X)[:, 1].mean() == pytest.approx(truth.mean(), abs=0.025)
    assert np.abs(model.predict_proba(X)[:, 1] - truth).mean() < 0.05


def test_the_papers_probabilities_stay_raw():
    model = EQC.paper(generations=20, random_state=0).fit(*IRIS)
    np.testing.assert_array_equal(model.predict_proba(IRIS[0]), model.expectation_values(IRIS[0]))
    assert model.calibration_ is None


def test_ten_classes_are_learned_with_the_right_confidence(digits):
    model, X, y = digits
    assert model.score(X, y) > 0.95
    assert model.predict_proba(X).max(axis=1).mean() == pytest.approx(model.score(X, y), abs=0.02)
    assert "classical linear map" in model.notes_[-1]
    assert "angle[0] to angle[" in circuit_text(model)


def test_a_wide_layer_is_the_same_in_qiskit_on_a_backend_and_exported(digits, tmp_path):
    model, X, _ = digits
    assert model.circuit_.num_qubits > 6
    pub = (model.circuit_, [[observable] for observable in model.observables_], model.encode(X[:1]))
    exact = model.expectation_values(X[:4])
    np.testing.assert_allclose(
        StatevectorEstimator().run([pub]).result()[0].data.evs.T, exact[:1], atol=1e-10
    )
    there = model.on_backend(AerSimulator(), shots=4096, seed=0)
    assert 0 < np.abs(there.expectation_values(X[:4]) - exact).max() < 0.1 * exact.std()
    export_numpy(model, tmp_path / "digits.py")
    exported = runpy.run_path(tmp_path / "digits.py")["predict_proba"]
    np.testing.assert_allclose(exported(X), model.predict_proba(X), atol=1e-6)


def test_evolution_finds_a_hidden_entangled_map_and_resumes_exactly(hidden, tmp_path):
    X, y = hidden
    model = EQC(random_state=0).fit(X[:200], y[:200])
    assert model.score(X[200:], y[200:]) > 0.95
    assert model.pareto_front_.family[model.chosen_] == "mapped"
    assert any(note.startswith("Evolution improved") for note in model.notes_)
    save_model(clone(model).set_params(generations=3).fit(X[:200], y[:200]), tmp_path / "part.aqml")
    resumed = load_model(tmp_path / "part.aqml").set_params(generations=None, warm_start=True, n_jobs=1)
    np.testing.assert_array_equal(resumed.fit(X[:200], y[:200]).predict_proba(X), model.predict_proba(X))


def test_a_hidden_map_keeps_to_the_coupling_map(hidden):
    model = EQC(generations=3, coupling_map=[(0, 2)], random_state=0).fit(*hidden)
    for row in range(len(model.pareto_front_)):
        assert {gate.qubits for gate in model.select(row).model_.circuit if len(gate.qubits) > 1} <= {
            (0, 2),
            (2, 0),
        }


def test_random_labels_get_no_map_and_no_confidence():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 6, (400, 4))
    model = EQC(generations=4, random_state=0).fit(X[:150], rng.integers(2, size=150))
    assert "mapped" not in set(model.pareto_front_.family)
    assert model.predict_proba(X[150:]).max(axis=1).mean() < 0.62


def test_tuning_keeps_to_max_time(monkeypatch):
    """On a clock that only the loss's evaluations advance."""
    now, loss = [0.0], layer.cross_entropy
    monkeypatch.setattr(deadline.time, "monotonic", lambda: now[0])
    monkeypatch.setattr(layer, "cross_entropy", lambda *a: now.__setitem__(0, now[0] + 0.02) or loss(*a))
    X, y = make_blobs(600, 8, centers=30, random_state=0)
    model = EQC(max_time=4, n_jobs=1, random_state=0).fit(X, y)
    assert 3.5 < now[0] < 4.5
    assert model.stop_reason_ == "max_time"
    assert model.score(X, y) > 0.9


@pytest.mark.parametrize("model", [EQC(generations=2, num_qubits=3), EQC.paper("zz", generations=10)])
def test_the_network_equals_the_model_and_torch_trains_it(model):
    torch = pytest.importorskip("torch")
    from qiskit_machine_learning.connectors import TorchConnector

    X, y = IRIS[0][::5, 2:], IRIS[1][::5]
    model = clone(model).set_params(random_state=0).fit(X, y)
    (network, weights), X, y = model.to_qnn(), X[::10], y[::10]
    np.testing.assert_allclose(
        network.forward(model.encode(X), weights), model.expectation_values(X), atol=1e-9
    )

    module = TorchConnector(network, weights + 0.1)

    def loss():
        return torch.nn.functional.nll_loss(module(torch.tensor(model.encode(X))), torch.tensor(y))

    before = loss()
    before.backward()
    torch.optim.SGD(module.parameters(), lr=0.1).step()
    assert loss() < before


def test_many_classes_get_the_qubits_that_they_need():
    X, y = make_blobs(2400, 40, centers=40, cluster_std=9, random_state=0)
    model = EQC(generations=1, children=1, random_state=0).fit(X[:1600], y[:1600])
    narrow = clone(model).set_params(num_qubits=16).fit(X[:1600], y[:1600])
    assert model.score(X[1600:], y[1600:]) > narrow.score(X[1600:], y[1600:]) + 0.1
    estimator = EstimatorV2(options={"backend_options": {"method": "matrix_product_state"}})
    pub = (model.circuit_, model.observables_[:3], model.encode(X[:1])[0])
    np.testing.assert_allclose(
        estimator.run([pub]).result()[0].data.evs, model.expectation_values(X[:1])[0, :3]
    )


def test_an_ordinary_table_is_not_searched_for_maps_for_long():
    model = EQC(random_state=0).fit(*make_classification(300, 6, flip_y=0.2, random_state=0))
    assert model.progress_.state["families"]["mapped"]["explored"] <= 4


def test_ablation_takes_away_evolution_and_entanglers(hidden):
    result = ablate(EQC(generations=2, children=1), *hidden, test=0.6, seeds=1).table
    assert result.index[:4].tolist() == ["full search", "no evolution", "random search", "no entanglers"]
    assert result.cx["no entanglers"] == 0 < result.cx["full search"]
    assert result.score["full search"] > result.score["no entanglers"] + 0.1
    random = EQC(algorithm="random", generations=2, random_state=0).fit(*IRIS)
    assert "evolved" not in set(random.pareto_front_.origin)
    assert random.notes_[0].startswith("Random search")
