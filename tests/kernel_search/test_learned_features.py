import runpy
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import rankdata

from qiskit_autoqml import AutoQSVC, AutoQSVR, export_numpy, load_model, save_model
from qiskit_autoqml.circuits.circuit import Circuit, Gate
from qiskit_autoqml.circuits.gates import RY
from qiskit_autoqml.circuits.simplify import FIDELITY
from qiskit_autoqml.engine.losses import SCORE
from qiskit_autoqml.features.extractor import FeatureExtractor
from qiskit_autoqml.features.learned import RECIPES, View
from qiskit_autoqml.kernel_search.data import SearchData
from qiskit_autoqml.kernel_search.designs import Designs
from qiskit_autoqml.kernel_search.validation import cross_validator

LAYOUTS = {"families": ["layouts"], "generations": 1, "random_state": 0}


def learned_from(X, y):
    features, pool = FeatureExtractor.fit(X, y)
    features.learn(pool, y, list(RECIPES))
    return features, pool


def slab(rows=1300):
    """Only one direction matters, and it involves all 12 columns."""
    X = np.random.default_rng(0).normal(size=(rows, 12))
    return X, np.abs(X.sum(axis=1)) > 2.3


def test_ranks_lie_halfway_between_a_standard_score_and_a_rank():
    X = np.random.default_rng(0).gamma(2, size=(600, 2))
    features, pool = learned_from(X, np.arange(600) % 2)
    ranks = np.sqrt(12) * ((rankdata(X, axis=0) - 0.5) / 600 - 0.5)
    ranked = features.transform(X, features.size + np.arange(2))
    np.testing.assert_allclose(ranked, (pool[:, :2] + ranks) / 2, atol=0.04)


@pytest.mark.parametrize("compiled", [True, False])
def test_what_is_learned_from_random_labels_scores_as_chance_in_the_folds(compiled):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(120, 40)), np.arange(120) % 2
    features, pool = learned_from(X, y)
    firsts = features.learned.starts[1:-1]
    circuits = [
        Circuit.from_gates(2, [Gate(RY, q, feature=k + q, scale=1.0) for q in (0, 1)]) for k in firsts
    ]
    designs = Designs.from_circuits(circuits, np.full(len(circuits), 8.0))
    designs = replace(designs, formulas=None) if compiled else designs
    data = SearchData(
        pool, y, np.arange(2), np.ones(120), np.arange(120), y, FIDELITY, learned=features.learned
    )
    assert cross_validator(data, 500, rng).verdicts(designs)[:, SCORE].max() < 0.6
    # Learned once from all rows, the same features would look like a discovery.
    leaky = replace(data, pool=features.transform(X, np.arange(features.num_features)), learned=None)
    assert cross_validator(leaky, 500, rng).verdicts(designs)[:, SCORE].max() > 0.7


def test_directions_fit_many_columns_on_two_qubits_and_are_owned_up_to(tmp_path):
    X, y = slab()
    model = AutoQSVC(num_qubits=2, max_cluster=1, **LAYOUTS).fit(X[:300], y[:300])
    plain = AutoQSVC(num_qubits=2, reducer=None, **LAYOUTS).fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.85 > 0.65 > plain.score(X[300:], y[300:])
    assert model.features_.names()[0] == "direction 1"
    assert "A classical linear map feeds the circuit" in model.notes_[0]
    assert "linear map" not in str(plain.notes_)

    save_model(model, tmp_path / "model.aqml")
    export_numpy(model, tmp_path / "predictor.py")
    np.testing.assert_array_equal(load_model(tmp_path / "model.aqml").encode(3 * X), model.encode(3 * X))
    exported = runpy.run_path(str(tmp_path / "predictor.py"))["predict_proba"]
    np.testing.assert_allclose(exported(3 * X), model.predict_proba(3 * X), atol=1e-8)


def test_a_regressor_finds_skewed_useful_columns_among_noise():
    Z = np.random.default_rng(0).normal(size=(800, 20))
    X, y = np.exp(Z), np.sin(2 * Z[:, 3]) * Z[:, 7]
    model = AutoQSVR(**LAYOUTS).fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.75
    assert set(model.features_.names()[:2]) == {f"column {k} (ranked, weighted)" for k in (3, 7)}


@pytest.mark.parametrize("name", ["gradient weights", "directions"])
def test_a_view_with_a_partner_has_the_mean_of_their_squared_distances(name):
    X = np.random.default_rng(0).normal(size=(150, 5))
    y = (X[:, 0] * X[:, 1] + X[:, 2] > 0).astype(int)
    partner = View.fit(RECIPES[name].partner, X, y)
    alone, other, both = (
        pdist(view.transform(X), "sqeuclidean")
        for view in (View.fit(name, X, y), partner, View.fit(name, X, y, partner))
    )
    np.testing.assert_allclose(both, (alone + other) / 2, rtol=1e-6)
