import random

import numpy as np
import pandas as pd
import pytest
from qiskit_machine_learning.algorithms import QSVC
from qiskit_machine_learning.kernels import FidelityQuantumKernel
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

from qiskit_autoqml import AutoQSVC, ExactKernel, paper_mlp

digits = load_digits()
IMAGES, LABELS = digits.images[digits.target % 5 == 3][:120], digits.target[digits.target % 5 == 3][:120]
IRIS = load_iris(return_X_y=True)


@pytest.mark.parametrize(("X", "y"), [(IMAGES, LABELS), IRIS])
def test_front_reports_what_libsvm_scores_on_qiskits_states(X, y, qiskit_kernel):
    model = AutoQSVC.paper(generations=30, random_state=0).fit(X, y)
    held = np.isin(np.arange(len(y)), model.validation_rows_)
    assert abs(held.mean() - 0.25) < 0.02
    front = model.pareto_front_
    assert front.search_score.is_monotonic_increasing
    assert front.chosen.tolist() == [False] * (len(front) - 1) + [True]
    np.testing.assert_allclose(front.complexity, (front.gates + front.cx) / 6)
    np.testing.assert_allclose(front.balance, front.complexity * (1 + front.search_score**2))
    for index, score in enumerate(front.search_score):
        assert model.select(index).score(X[held], y[held]) == pytest.approx(score, abs=1.01 / held.sum())
    K = qiskit_kernel(model.feature_map_, model.encode(X), model.encode(X[~held]), "overlap")
    expected = SVC(kernel="precomputed").fit(K[~held], y[~held]).predict(K)
    assert np.array_equal(model.predict(X), expected)
    assert (
        model.score(X[held], y[held]) == front.search_score.iloc[-1] == model.history_.search_score.iloc[-1]
    )


def test_validation_rows_count_among_all_rows_whatever_their_weights():
    rows, labels = np.random.default_rng(0).random((60, 2)), np.arange(60) % 2
    settings, weights = {"generations": 1, "random_state": 0}, (np.arange(60) >= 20).astype(float)
    weighted = AutoQSVC.paper(**settings).fit(rows, labels, weights)
    alone = AutoQSVC.paper(**settings).fit(rows[20:], labels[20:])
    assert np.array_equal(weighted.validation_rows_, alone.validation_rows_ + 20)


def test_scaler_and_pca_never_see_validation_rows():
    model = AutoQSVC.paper(generations=1, random_state=0).fit(IMAGES, LABELS)
    spoiled = IMAGES.copy()
    spoiled[model.validation_rows_] *= 9
    assert np.array_equal(clone(model).fit(spoiled, LABELS).features_.axes, model.features_.axes)


@pytest.mark.parametrize("make", [AutoQSVC.paper, AutoQSVC])
def test_threads_change_nothing_and_global_generators_are_untouched(make):
    before = np.random.get_state()[1].copy(), np.random.get_state()[2], random.getstate()  # noqa: NPY002
    one, three = (make(generations=8, random_state=3, n_jobs=n).fit(IMAGES, LABELS) for n in (1, 3))
    make(generations=1).fit(*IRIS).predict(IRIS[0])
    pd.testing.assert_frame_equal(one.pareto_front_, three.pareto_front_, check_exact=True)
    assert np.array_equal(one.decision_function(IMAGES), three.decision_function(IMAGES))
    assert np.array_equal(np.random.get_state()[1], before[0])  # noqa: NPY002
    assert (np.random.get_state()[2], random.getstate()) == before[1:]  # noqa: NPY002


def test_feature_map_goes_into_stock_qiskit():
    X, y = IRIS
    model = AutoQSVC.paper(generations=5, num_qubits=3, num_layers=3, kernel="fidelity", random_state=0).fit(
        X, y
    )
    rows = model.encode(X[::30])
    stock = FidelityQuantumKernel(feature_map=model.feature_map_, enforce_psd=False).evaluate(rows)
    np.testing.assert_allclose(stock, ExactKernel(feature_map=model.feature_map_).evaluate(rows), atol=1e-9)
    pipeline = model.to_qsvc()
    assert type(pipeline[-1]) is type(model.qsvc_) is QSVC
    assert np.array_equal(pipeline.predict(X), model.predict(X))
    assert clone(pipeline).fit(X, y).score(X, y) >= model.score(X, y) - 0.05


def test_a_circuit_without_parameters_predicts_the_majority():
    X, y = IRIS[0][:130], IRIS[1][:130] == 2
    model = AutoQSVC.paper(generations=40, num_qubits=1, num_layers=2, random_state=0).fit(X, y).select(0)
    assert model.feature_map_.num_parameters == 0
    assert model.encode(X).shape == (130, 0)
    assert not model.predict(X).any()
    assert not model.to_qsvc().predict(X).any()
    assert (
        FidelityQuantumKernel(feature_map=model.feature_map_).evaluate(model.encode(X[:2])).round(6) == 1
    ).all()
    with pytest.raises(IndexError, match="rows 0 to"):
        model.select(99)


def test_autoencoder_in_front():
    model = AutoQSVC.paper(reducer="cae", generations=20, random_state=0).fit(IMAGES[:40], LABELS[:40])
    assert "components" not in model.pareto_front_
    assert len(model.features_.spreads) == 64
    held = np.isin(np.arange(40), model.validation_rows_)
    codes = model.features_.reducer.transform(IMAGES)
    expected = MinMaxScaler((-1, 1)).fit(codes[:40][~held]).transform(codes)
    varies = np.ptp(codes[:40][~held], axis=0) > 0
    np.testing.assert_allclose(
        model.features_.transform(IMAGES[:40])[:, varies], expected[:40, varies], atol=1e-3, rtol=1e-3
    )
    assert model.score(IMAGES[:40][held], LABELS[:40][held]) == model.pareto_front_.search_score.max()


def test_mlp_baseline_has_the_papers_shape_and_learns():
    model = paper_mlp(16, 0.01).fit(IMAGES[::2], LABELS[::2])
    assert [weights.shape for weights in model[-1].coefs_] == [(16, 6), (6, 1)]
    assert model[-1].n_iter_ == 100
    assert model.score(IMAGES[1::2], LABELS[1::2]) > 0.85


def test_progress_bar_labels_the_search_score(capsys):
    AutoQSVC.paper(generations=3, verbose=True).fit(*IRIS)
    shown = capsys.readouterr()
    assert not shown.out
    assert all(part in shown.err for part in ("generation 3/3", "best search score", "left"))


@pytest.mark.parametrize("limit", [{"patience": 2}, {"max_time": 60}])
def test_progress_bar_gives_no_time_left_for_a_search_that_may_end_early(capsys, limit):
    AutoQSVC.paper(generations=3, verbose=True, **limit).fit(*IRIS)
    shown = capsys.readouterr().err
    assert "best search score" in shown
    assert "left" not in shown
