import copy
import pickle

import numpy as np
import pytest
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime.fake_provider import FakeFez
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.model_selection import train_test_split

from qiskit_autoqml import EQC, AutoQSVC, AutoQSVR
from qiskit_autoqml.hardware.budget import Budget, BudgetError

QUICK = {"random_state": 0, "generations": 5, "n_jobs": 1}


@pytest.fixture(scope="module")
def fez():
    return FakeFez()


def split(load):
    X, y = load(return_X_y=True)
    return train_test_split(X, y, test_size=0.3, stratify=y, random_state=0)


@pytest.fixture(scope="module")
def iris():
    return split(load_iris)


@pytest.mark.parametrize("load", [load_iris, load_breast_cancer])
@pytest.mark.parametrize("estimator", [AutoQSVC, EQC])
def test_device_noise_costs_under_three_points(fez, estimator, load):
    X, X_test, y, y_test = split(load)
    model = estimator(**QUICK).fit(X, y)
    ways = [{}] if estimator is EQC else [{}, {"refit": True}]
    for options in ways:
        scores = [model.on_backend(fez, seed=seed, **options).score(X_test, y_test) for seed in range(4)]
        assert np.mean(scores) > model.score(X_test, y_test) - 0.03


def test_eqc_probabilities_match_the_engine(iris):
    X, X_test, y, _ = iris
    for model in (EQC(**QUICK).fit(X, y), EQC.paper(**{**QUICK, "generations": 50}).fit(X, y)):
        measured = model.on_backend(AerSimulator(), shots=100_000).predict_proba(X_test)
        np.testing.assert_allclose(measured, model.predict_proba(X_test), atol=0.03)


@pytest.mark.parametrize("kernel", ["fidelity", "overlap", "projected"])
def test_every_kernel_predicts_as_on_the_engine(iris, kernel):
    X, X_test, y, _ = iris
    model = AutoQSVC(kernel=kernel, num_qubits=4, **QUICK).fit(X, y)
    measured = model.on_backend(AerSimulator(), shots=20_000, seed=0, refit=True)
    assert np.mean(measured.predict(X_test) == model.predict(X_test)) > 0.95


def test_regression(fez, iris):
    X, X_test, _, _ = iris
    model = AutoQSVR(**QUICK).fit(X[:, :3], X[:, 3])
    measured = model.on_backend(fez, shots=4096, seed=0, refit=True)
    assert measured.score(X_test[:, :3], X_test[:, 3]) > model.score(X_test[:, :3], X_test[:, 3]) - 0.03


@pytest.mark.parametrize("estimator", [AutoQSVC, EQC])
def test_the_estimate_is_what_is_spent_and_copies_pay_nothing(fez, iris, estimator):
    X, X_test, y, _ = iris
    budget = Budget(0)
    measured = estimator(**QUICK).fit(X, y).on_backend(fez, budget=budget)
    cost = measured.estimate(X_test)
    with pytest.raises(BudgetError):
        measured.predict(X_test)
    budget.seconds = cost.qpu_seconds
    probabilities = measured.predict_proba(X_test)
    assert budget.spent == cost
    for same in (measured, copy.deepcopy(measured), pickle.loads(pickle.dumps(measured))):
        np.testing.assert_array_equal(same.predict_proba(X_test), probabilities)


def test_a_search_on_a_backend_is_refused_up_front_or_runs_under_one_budget(iris):
    X, X_test, y, y_test = iris
    budget = Budget(30)
    model = AutoQSVC(backend=AerSimulator(), budget=budget, num_qubits=4, **{**QUICK, "generations": 1})
    with pytest.raises(BudgetError):
        model.fit(X, y)
    assert budget.spent.jobs == 0
    budget.seconds = 1e9
    assert model.fit(X, y).score(X_test, y_test) > 0.85
    assert budget.spent.jobs > 10
