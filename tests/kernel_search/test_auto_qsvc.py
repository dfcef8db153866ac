import pickle
import time

import numpy as np
import pandas as pd
import pytest
from qiskit.circuit.library import z_feature_map
from sklearn.compose import make_column_transformer
from sklearn.datasets import (
    load_digits,
    load_iris,
    make_blobs,
    make_classification,
    make_friedman1,
    make_moons,
)
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, make_scorer, recall_score, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.estimator_checks import parametrize_with_checks

from qiskit_autoqml import AutoQSVC, AutoQSVR, ExactKernel
from qiskit_autoqml.circuits.simplify import FIDELITY, clusters, without_dead_gates
from qiskit_autoqml.features.learned import RECIPES, View
from qiskit_autoqml.kernel_search import default, final_choice, front, solvers
from qiskit_autoqml.kernel_search.validation import Validator
from qiskit_autoqml.model import kernel_model

X, y = load_iris(return_X_y=True)
QUICK = {"generations": 2, "random_state": 0}


def exemptions(estimator):
    return {
        "check_sample_weight_equivalence_on_dense_data": "Repeating a row changes the folds and the scaler; "
        "weighting it does not. SVC is exempt too."
    }


@parametrize_with_checks(
    [AutoQSVC(**QUICK), AutoQSVR(**QUICK), AutoQSVC.paper(generations=40, num_layers=2, random_state=0)],
    expected_failed_checks=exemptions,
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_finds_the_useful_columns():
    data, labels = make_classification(
        1250, 20, n_informative=3, n_redundant=0, shuffle=False, random_state=2
    )
    order = np.random.default_rng(0).permutation(1250)
    data, labels = data[order], labels[order]
    model = AutoQSVC(random_state=0).fit(data[:250], labels[:250])
    classical = SVC().fit(data[:250], labels[:250]).score(data[250:], labels[250:])
    assert model.score(data[250:], labels[250:]) > classical + 0.03
    assert model.stop_reason_ == "stagnation"
    circuit = model.model_.circuit
    assert len(without_dead_gates(circuit, FIDELITY)) == len(circuit)
    assert sum(map(len, clusters(circuit))) == model.feature_map_.num_qubits <= 20


@pytest.mark.parametrize(
    ("kernel", "loss"), [("fidelity", None), ("overlap", None), ("projected", None), ("fidelity", "hinge")]
)
def test_predictions_are_libsvms_on_the_exported_circuit(kernel, loss):
    model = AutoQSVC(kernel=kernel, loss=loss, **QUICK).fit(X, y)
    K, C = ExactKernel(feature_map=model.feature_map_, kind=kernel).evaluate(model.encode(X)), model.qsvc_.C
    stock = SVC(kernel="precomputed", C=C).fit(K if loss else K + 2 / C * np.eye(len(K)), y)
    np.testing.assert_allclose(
        model.to_qsvc().decision_function(X), stock.decision_function(K), atol=1e-9 if loss else 2e-3
    )
    assert model.score(X, y) > 0.93


def test_probabilities_are_calibrated():
    data, labels = make_blobs(4400, centers=[[0, 0], [1.5, 0], [0, 2]], random_state=0)
    model = AutoQSVC(**QUICK).fit(data[:400], labels[:400])
    chances, right = model.predict_proba(data[400:]), model.predict(data[400:]) == labels[400:]
    truth = np.exp(-((data[400:, None] - [[0, 0], [1.5, 0], [0, 2]]) ** 2).sum(axis=2) / 2)
    assert log_loss(labels[400:], chances) < log_loss(labels[400:], truth / truth.sum(axis=1)[:, None]) + 0.04
    assert abs(chances.max(axis=1).mean() - right.mean()) < 0.05


def test_frames_with_text_gaps_and_string_labels():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"dose": rng.normal(size=150), "ward": rng.choice(["a", "b", None], 150)})
    labels = pd.Series(np.where((frame.ward == "a") ^ (frame.dose > 0), "ill", "well"), dtype="category")
    frame.loc[::20, "dose"] = np.nan
    model = pickle.loads(pickle.dumps(AutoQSVC(**QUICK).fit(frame[:100], labels[:100])))
    assert model.score(frame[100:], labels[100:]) > 0.85
    with pytest.raises(ValueError, match="dose"):
        model.predict(frame.rename(columns={"dose": "mass"}))


def test_pipelines_grid_search_and_reducers():
    pipeline = make_pipeline(StandardScaler(), AutoQSVC(**QUICK))
    assert (
        GridSearchCV(pipeline, {"autoqsvc__reducer": [None, "pca", PCA(3)]}, cv=2).fit(X, y).best_score_ > 0.9
    )
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = AutoQSVC(reducer=make_column_transformer(("passthrough", ["c", "d"])), **QUICK).fit(frame, y)
    assert np.array_equal(model.predict(frame), model.predict(frame.assign(a=0.0)))


def test_weights_and_scoring_steer_the_model():
    data, labels = make_classification(900, 4, weights=[0.9], class_sep=0.4, random_state=1)

    def fitted(sample_weight=None, **settings):
        return AutoQSVC(**QUICK, **settings).fit(data[:300], labels[:300], sample_weight)

    balanced = fitted(class_weight="balanced")
    K = balanced.kernel_.evaluate(balanced.encode(data), balanced.encode(data[:300]))
    stock = SVC(kernel="precomputed", C=balanced.qsvc_.C, class_weight="balanced")
    stock.fit(
        K[:300] + np.diag(2 / (stock.C * compute_sample_weight("balanced", labels[:300]))), labels[:300]
    )
    np.testing.assert_allclose(balanced.decision_function(data), stock.decision_function(K), atol=1e-2)
    assert recall_score(labels[300:], balanced.predict(data[300:])) > recall_score(
        labels[300:], fitted().predict(data[300:])
    )
    by_row, by_class = fitted(1 + 8 * labels[:300]), fitted(class_weight={0: 1, 1: 9})
    assert np.array_equal(by_row.decision_function(data), by_class.decision_function(data))
    for scoring in ("roc_auc", "neg_log_loss", make_scorer(recall_score)):
        front = AutoQSVC(scoring=scoring, **QUICK).fit(data[:100], labels[:100]).pareto_front_
        np.testing.assert_allclose(
            front.search_loss + front.search_score, scoring != "neg_log_loss", atol=1e-3
        )


def test_callback_and_max_time_stop_the_search():
    model = AutoQSVC(callback=lambda row: row["generation"] == 3).fit(X, y)
    assert (len(model.history_), model.stop_reason_) == (3, "callback")
    assert AutoQSVC(generations=10**6, max_time=0.1).fit(X, y).stop_reason_ == "max_time"


def test_max_time_covers_seeding_and_the_final_choice(monkeypatch):
    """On a clock that only scoring advances, by 10 ms a circuit on 500 rows."""
    clock, outcomes = [time.monotonic()], Validator._outcomes

    def slow(self, designs, *arguments):
        clock[0] += 0.01 * len(designs) * len(self.splits.folds) * (len(self.pool) / 500) ** 2
        return outcomes(self, designs, *arguments)

    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(Validator, "_outcomes", slow)
    (data, labels), started = make_blobs(2200, 6, centers=20, random_state=0), clock[0]
    model = AutoQSVC(max_time=1, n_jobs=1, random_state=0).fit(data[:2000], labels[:2000])
    assert clock[0] - started < 2
    assert model.stop_reason_ == "max_time"
    assert model.score(data[2000:], labels[2000:]) > 0.95


def test_a_short_max_time_learns_the_same_views_from_fewer_rows(monkeypatch):
    sizes, fit = [], View.fit
    monkeypatch.setattr(
        View, "fit", lambda name, rows, *rest: sizes.append(len(rows)) or fit(name, rows, *rest)
    )
    data, labels = make_blobs(1200, 4, centers=3, random_state=0)
    model = AutoQSVC(max_time=0.01, families=["layouts"], random_state=0).fit(data, labels)
    assert [view.recipe for view in model.features_.learned.views] == list(RECIPES)
    assert max(sizes) < 410


def test_weights_that_decay_to_almost_nothing_leave_the_model_whole():
    data, labels = make_blobs(200, 4, centers=3, random_state=0)
    weights = np.r_[np.logspace(-300, -1, 40), np.ones(160)]
    model = AutoQSVC(families=["layouts"], generations=1, random_state=0).fit(data, labels, weights)
    assert model.score(data, labels) > 0.95


def test_rare_positives_are_ranked_as_well_as_by_logistic_regression():
    gaps = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        labels = rng.random(3500) < 0.06
        data = rng.normal(size=(3500, 6)) + 0.45 * labels[:, None]
        models = AutoQSVC(families=["layouts"], generations=1, random_state=0), LogisticRegression()
        ours, linear = (m.fit(data[:500], labels[:500]).decision_function(data[500:]) for m in models)
        gaps.append(roc_auc_score(labels[500:], linear) - roc_auc_score(labels[500:], ours))
    assert np.mean(gaps) < 0.03


def test_many_overlapping_classes_are_tuned_though_most_rows_are_missed():
    data, labels = make_blobs(2400, 2, centers=13, cluster_std=4, random_state=0)
    model = AutoQSVC(families=["layouts"], generations=1, random_state=0).fit(data[:400], labels[:400])
    best = LinearDiscriminantAnalysis().fit(data[:400], labels[:400]).score(data[400:], labels[400:])
    assert 0.5 > model.score(data[400:], labels[400:]) > best - 0.03
    assert model.pareto_front_.search_score[model.chosen_] == pytest.approx(best, abs=0.06)


@pytest.mark.parametrize("huber", [0.0, 2.0])
@pytest.mark.parametrize("classes", [0, 2, 4])
def test_the_solver_for_many_rows_is_libsvms(classes, huber, monkeypatch):
    monkeypatch.setattr(solvers, "_FEW_ROWS", 10)
    rng, kernel = np.random.default_rng(0), ExactKernel(feature_map=z_feature_map(2, reps=1))
    data, weights = rng.random((700, 2)), rng.uniform(0.5, 2, 700)
    target = data.sum(axis=1) + rng.normal(0, 0.2, 700)
    target = (target * classes / 2).clip(0, classes - 1).astype(int) if classes else 10 * target + 5
    K, spread = kernel.evaluate(data), 1 if classes else np.sqrt(np.cov(target, aweights=weights, ddof=0))
    stock = (
        SVC(kernel="precomputed", C=3, decision_function_shape="ovo")
        if classes
        else SVR(kernel="precomputed", C=3)
    )
    stock.fit(K + np.diag(huber * spread / (3 * weights)), target, weights)
    svm = solvers.solve_exactly(kernel, data, target, weights, 3.0, None if classes else 0.1, huber)
    ours = svm.as_stock_model(kernel, np.arange(classes) if classes else None, "ovo")
    method = "decision_function" if classes else "predict"
    np.testing.assert_allclose(getattr(ours, method)(data), getattr(stock, method)(K), atol=0.05 * spread)


def test_copies_with_random_labels_do_not_inflate_the_search_score():
    rng = np.random.default_rng(0)
    data, labels = rng.normal(size=(100, 5)), rng.integers(0, 2, 100)
    model = AutoQSVC(**QUICK).fit(np.tile(data, (2, 1)), np.tile(labels, 2))
    assert model.pareto_front_.search_score.max() < 0.72


def test_regression_is_libsvms_in_any_units():
    data, target = make_friedman1(500, 6, noise=0.3, random_state=0)
    model = AutoQSVR(**QUICK).fit(data[:150], target[:150])
    assert model.score(data[150:], target[150:]) > 0.9
    K = model.kernel_.evaluate(model.encode(data), model.encode(data[:150]))
    stock = SVR(kernel="precomputed", C=model.qsvr_.C, epsilon=model.qsvr_.epsilon)
    stock.fit(K[:150] + 2 * target[:150].std() / stock.C * np.eye(150), target[:150])
    np.testing.assert_allclose(model.to_qsvr().predict(data), stock.predict(K), atol=0.1)
    tiny = AutoQSVR(**QUICK).fit(data[:150], target[:150] * 2.0**-20)
    np.testing.assert_allclose(tiny.predict(data) * 2.0**20, model.predict(data), atol=0.1)
    np.testing.assert_allclose(AutoQSVR(**QUICK).fit(X, np.full(150, 7.0)).predict(X), 7.0)


@pytest.mark.parametrize("task", ["two classes", "three classes", "regression"])
def test_many_rows_are_promoted_and_solved_in_low_rank(task, monkeypatch):
    monkeypatch.setattr(default, "SEARCH_ROWS", 80)
    monkeypatch.setattr(final_choice, "_ROW_LEVELS", (150, 190))
    monkeypatch.setattr(front, "MAX_EXACT_ROWS", 200)
    monkeypatch.setattr(kernel_model, "_BLOCK_ENTRIES", 1)
    data, labels = make_moons(1600, noise=0.1, random_state=0)
    target = {"two classes": labels, "three classes": np.where(data[:, 0] > 1.2, 2, labels)}.get(
        task, data.sum(axis=1)
    )
    model = (AutoQSVR if task == "regression" else AutoQSVC)(**QUICK).fit(data[:400], target[:400])
    assert "low-rank" in str(model.notes_)
    assert model.score(data[400:], target[400:]) > 0.96
    np.testing.assert_allclose(model.predict(data)[-3:], model.predict(data[-3:]))


def test_wide_circuits_many_classes_and_other_image_sizes():
    images, labels = (part[:300] for part in (load_digits().images, load_digits().target))
    model = AutoQSVC(num_qubits=156, generations=1, random_state=0).fit(images[:200], labels[:200])
    assert model.score(images[200:], labels[200:]) > 0.9
    assert model.score(images[200:].repeat(3, axis=1).repeat(3, axis=2), labels[200:]) > 0.85


def test_search_through_torch_agrees():
    import torch

    settings = {"generations": 3, "num_qubits": 3, "num_layers": 3, "random_state": 0}
    on_torch, compiled = (
        AutoQSVC.paper(device=d, **settings).fit(X, y) for d in (torch.device("cpu"), "cpu")
    )
    pd.testing.assert_frame_equal(on_torch.pareto_front_, compiled.pareto_front_)
    assert np.array_equal(on_torch.predict(X), compiled.predict(X))


@pytest.mark.parametrize(
    ("settings", "data", "labels", "error", "message"),
    [
        ({}, np.where(X[7, 1] == X, np.nan, X), y, ValueError, "NaN.*row 6.*DataFrame"),
        ({}, X, np.r_[y[:-1], 9], ValueError, "Class 9 is too small.*Add rows"),
        ({}, np.r_[X, X[:1] + 9, X[:1] + 9], np.r_[y, 9, 9], ValueError, "2 rows, which count as 1"),
        ({}, X, np.r_[y[:-1], np.nan], ValueError, "row 149 has no label"),
        ({}, np.zeros((6, 4, 4, 2)), [0, 1] * 3, ValueError, "colour images"),
        ({"reducer": "cae"}, X, y, ValueError, "needs images"),
        ({"reducer": "umap"}, X, y, ValueError, "reducer must be"),
        ({"num_qubits": 157}, X, y, ValueError, "num_qubits.*156"),
        ({"loss": "log"}, X, y, ValueError, "loss must be"),
        ({"generations": 0}, X, y, ValueError, "generations"),
        ({"device": "cuda:99"}, X, y, ValueError, "CUDA GPUs"),
        ({"protocol": "paper", "num_qubits": 40}, X, y, MemoryError, "entangle 40 qubits.*GiB"),
    ],
)
def test_bad_input_is_named(settings, data, labels, error, message):
    with pytest.raises(error, match=message):
        AutoQSVC(**settings).fit(data, labels)


def test_wrong_width_at_predict_is_named():
    model = AutoQSVC(**QUICK).fit(X, y)
    with pytest.raises(ValueError, match=r"3 features.*expecting 4.*Pass the columns"):
        model.predict(X[:, :3])
    with pytest.raises(ValueError, match="fitted on a table"):
        model.predict(np.zeros((2, 2, 2)))
