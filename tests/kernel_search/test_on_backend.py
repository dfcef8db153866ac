import copy
import pickle
import re

import numpy as np
import pytest
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime.fake_provider import FakeFez
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC

from qiskit_autoqml import (
    EQC,
    AutoQSVC,
    AutoQSVR,
    DeviceRecord,
    kernel_diagnostics,
    load_model,
    save_model,
    write_report,
)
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


@pytest.fixture(scope="module")
def small(iris):
    X, X_test, y, y_test = iris
    return AutoQSVC(num_qubits=2, **QUICK).fit(X[:24], y[:24]), X_test[:6], y_test[:6]


@pytest.mark.parametrize("options", [{"refit": True}, {"method": "textbook"}])
def test_a_refit_waits_for_the_first_prediction_and_is_in_its_quote(ibm, small, options, tmp_path):
    model, X, y = small
    measured = model.on_backend(ibm.backend(), budget=(budget := Budget()), **options)
    quote, training = (
        measured.estimate(X),
        measured.kernel_.estimate(model.front_.training_rows(model.chosen_)),
    )
    assert "AutoQSVC" in measured._repr_html_()
    write_report(measured, tmp_path / "report.html", X, y)
    budget.seconds = training.qpu_seconds
    with pytest.raises(BudgetError):
        measured.predict(X)
    assert not ibm.jobs
    budget.seconds = quote.qpu_seconds
    decisions = measured.decision_function(X)
    assert ibm.bill <= budget.spent.qpu_seconds <= quote.qpu_seconds
    assert measured.provenance.count("simulated exactly: nothing") == 2
    gram, front = measured.record(training=True).corrected, model.front_
    expected = SVC(kernel="precomputed", C=model.qsvc_.C, tol=1e-9)
    expected.fit(gram + np.diag(2 / (expected.C * front.weights)), front.y, front.weights)
    # The solver stops at 1e-3 in the margins, which a large C magnifies in the weights.
    np.testing.assert_allclose(measured.qsvc_.dual_coef_, expected.dual_coef_, rtol=0.005, atol=0.02)
    np.testing.assert_array_equal(measured.decision_function(X), decisions)
    assert measured.record().corrected.shape == (len(X), len(expected.support_))
    assert "by exact simulation" in measured.select(measured.chosen_).provenance


def test_eqc_has_nothing_to_refit(iris):
    with pytest.raises(ValueError, match="EQC has none"):
        EQC(generations=1, n_jobs=1).fit(iris[0][:20], iris[2][:20]).on_backend(None, refit=True)


def test_saving_a_refit_trains_it_and_the_file_says_where(small, tmp_path):
    measured = small[0].on_backend(None, 64, refit=True, seed=0)
    save_model(measured, tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    np.testing.assert_array_equal(loaded.qsvc_.dual_coef_, measured.qsvc_.dual_coef_)
    assert loaded.provenance.startswith("Predicted by exact simulation. The training kernel: Measured on")


def test_a_model_says_what_was_simulated_also_in_its_diagnostics_and_report(small, fez, tmp_path):
    model, X, y = small
    measured = model.on_backend(fez, seed=0)
    exact = kernel_diagnostics(measured, X, y)
    assert "without the noise of fake_fez" in exact.pop("provenance")
    assert (exact, measured.kernel_.budget.spent.jobs) == (kernel_diagnostics(model, X, y), 0)
    noisy = kernel_diagnostics(measured, X, y, measured=True)
    assert noisy["provenance"].startswith("Measured on fake_fez")
    assert 0 < abs(noisy["kernel_mean"] - exact["kernel_mean"]) < 0.05
    measured.predict(X)
    assert re.search("simulated exactly: the states of .* trained by exact simulation", measured.provenance)
    write_report(measured, tmp_path / "report.html")
    assert measured.provenance in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("method", ["auto", "textbook"])
def test_eqc_on_a_device_has_a_quote_a_sentence_and_a_record(ibm, iris, method, tmp_path):
    X, X_test, y, _ = iris
    model = EQC(**QUICK).fit(X, y)
    measured = model.on_backend(ibm.backend("sherbrooke"), 4000, method=method)
    quote = measured.estimate(X_test)
    np.testing.assert_allclose(measured.predict_proba(X_test), model.predict_proba(X_test), atol=0.1)
    assert ibm.bill <= quote.qpu_seconds < 1.2 * ibm.bill
    assert "the outcomes of 45 rows" in measured.provenance
    assert ("corrected: nothing" in measured.provenance) == (method == "textbook")
    measured.record().save(tmp_path / "record")
    record = DeviceRecord.load(tmp_path / "record")
    assert record.job_ids == ["job1"]
    np.testing.assert_array_equal(record.recompute(), measured.record().corrected)
