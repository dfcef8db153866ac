import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.datasets import load_diabetes, load_iris, make_circles
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    PredefinedSplit,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from qiskit_autoqml import EQC, AutoQSVC, AutoQSVR, evaluate, kernel_diagnostics
from qiskit_autoqml.evaluation import uncertainty
from qiskit_autoqml.evaluation.baselines import C_VALUES, WIDTHS, tuned_svm
from qiskit_autoqml.features.splits import assign_folds

X, y = load_iris(return_X_y=True)
# For tests that need only some fitted model: library maps take a tenth of the default search's time.
SMALL = AutoQSVC(generations=1, families=["library"])


def test_scores_are_those_of_the_split_models_on_their_unseen_rows():
    model = AutoQSVC(generations=1)
    result = evaluate(model, X, y, splits=3)
    assert not hasattr(model, "feature_map_")
    held = [result.predictions.split.to_numpy() == k for k in range(3)]
    assert result.score == pytest.approx(
        np.mean([m.score(X[h], y[h]) for m, h in zip(result.models, held, strict=True)])
    )
    assert [len(m.front_.y) for m in result.models] == [150 - h.sum() for h in held]
    assert list(result.table.index) == ["AutoQSVC", "tuned RBF SVC", "paper's MLP", "majority class"]
    assert result.interval[0] < result.score < result.interval[1] <= 1
    assert result.table.p_value["majority class"] < 1e-6
    assert "not significantly different" in str(result)
    assert {"search_score", "alignment", "geometric_difference", "entanglers_used"} < set(result.diagnostics)


@pytest.mark.parametrize(
    "model", [AutoQSVC(generations=3), AutoQSVC.paper(generations=50), KNeighborsClassifier(1)]
)
def test_random_labels_on_doubled_images_are_chance(model):
    rng = np.random.default_rng(0)
    images, labels = rng.random((90, 6, 6)), rng.permutation(90) % 2
    images = images.reshape(90, -1) if isinstance(model, KNeighborsClassifier) else images
    result = evaluate(model, np.concatenate([images, images]), np.tile(labels, 2), splits=3)
    assert result.interval[0] < 0.5 < result.interval[1]
    assert "180 rows count as 90" in result.notes[0]


def test_a_real_gap_is_called_significant():
    result = evaluate(LogisticRegression(), *make_circles(120, noise=0.03, random_state=0), test=0.4)
    assert "significantly worse" in result.verdict


def test_a_given_split_is_honoured_without_its_leaks():
    data, labels = np.r_[X[:100], X[:5]], np.r_[y[:100], y[:5]]
    test = np.r_[np.arange(100) % 10 > 6, [True] * 5]
    result = evaluate(SMALL, data, labels, test=test, scoring="roc_auc")
    rows = result.predictions.index
    assert rows.tolist() == np.flatnonzero(test[:100]).tolist()
    assert result.score == roc_auc_score(labels[rows], result.models[0].decision_function(data[rows]))
    assert "5 test rows were not scored" in result.notes[1]


def test_pipelines_with_gaps_and_groups():
    gappy, patients = np.where(np.arange(600).reshape(150, 4) % 37, X, np.nan), np.arange(150) // 5
    result = evaluate(make_pipeline(SimpleImputer(), SMALL), gappy, y, patients, splits=2)
    assert (result.predictions.split.groupby(patients).nunique() == 1).all()
    assert result.score > 0.85


def test_regression():
    data, target = load_diabetes(return_X_y=True)
    result = evaluate(AutoQSVR(generations=1), data[:200], target[:200], splits=2)
    assert result.metric == "r2"
    assert result.table.score["mean"] <= 0 < 0.25 < result.score


def test_intervals_match_textbook_ones():
    expected = stats.binomtest(45, 50).proportion_ci(method="wilson")
    np.testing.assert_allclose(uncertainty.accuracy_interval(0.9, 0.01, 50), expected)
    values = np.random.default_rng(0).normal(size=30)
    error = uncertainty.jackknife_error((values.sum() - values) / 29)
    assert uncertainty.p_value(values.mean(), error, 30) == pytest.approx(stats.ttest_1samp(values, 0).pvalue)


def test_diagnostics_tell_a_smooth_kernel_from_a_scrambled_one():
    smooth = kernel_diagnostics(AutoQSVC(generations=1, random_state=0).fit(X, y), X, y)
    model = AutoQSVC.paper(generations=1, kernel="fidelity", random_state=0).fit(X, y)
    scrambled = kernel_diagnostics(model, X, y)
    assert 0.99 < smooth["geometric_difference"] < scrambled["geometric_difference"]
    K = model.kernel_.evaluate(model.encode(X))
    H, ideal = np.eye(150) - 1 / 150, (y[:, None] == y) * 1.0
    expected = np.corrcoef((H @ K @ H).ravel(), (H @ ideal @ H).ravel())[0, 1]
    assert scrambled["alignment"] == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(2))
def test_the_baseline_is_what_grid_search_finds(seed):
    data, labels = make_circles(80, noise=0.15, random_state=seed)
    rows = np.arange(80)
    ours = tuned_svm(data, labels, labels, rows, np.random.default_rng(seed), threads=2)
    folds = PredefinedSplit(assign_folds(labels, rows, np.random.default_rng(seed))[0])
    grid = {"C": C_VALUES, "gamma": np.array(WIDTHS) / data.var(axis=0).sum()}
    assert GridSearchCV(SVC(), grid, cv=folds).fit(data, labels).best_params_ == {
        "C": ours.C,
        "gamma": ours.gamma,
    }


@pytest.mark.parametrize(("folds", "rows"), [(2, 40), (5, 40)])
def test_the_paired_test_is_nadeau_and_bengios(folds, rows):
    """With one row in each block and the folds' variance at its expectation, the two errors are equal."""
    data, target = (part[:rows] for part in load_diabetes(return_X_y=True))
    data = data[:, 2:4]
    result = evaluate(LinearRegression(), data, target, splits=folds, scoring="neg_mean_absolute_error")
    split = result.predictions.split.to_numpy()
    constant = np.array([target[split != k].mean() for k in split])
    gains = np.abs(constant - target) - np.abs(result.predictions.predicted - target)
    tested, trained = rows / folds, rows - rows / folds
    # Their corrected resampled t-test, from "Inference for the generalization error" (2003).
    error = np.sqrt((1 / folds + tested / trained) * gains.var(ddof=1) / tested)
    expected = 2 * stats.t.sf(abs(gains.mean()) / error, rows - 1)
    assert result.table.p_value["mean"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("model", "scoring", "rows"),
    [
        (SMALL, "neg_log_loss", slice(None)),
        (SMALL, "neg_brier_score", slice(50, None)),
        (EQC(generations=1), "roc_auc_ovr", slice(None)),
    ],
)
def test_scorers_that_need_probabilities(model, scoring, rows):
    data, labels = X[rows], y[rows]
    result = evaluate(model, data, labels, splits=2, scoring=scoring)
    held = [result.predictions.split.to_numpy() == k for k in range(2)]
    scores = [get_scorer(scoring)(m, data[h], labels[h]) for m, h in zip(result.models, held, strict=True)]
    assert result.score == pytest.approx(np.mean(scores))
    assert "tuned RBF SVC" in result.verdict
    assert result.table.score["tuned RBF SVC"] > result.table.score["majority class"] + 0.15


@pytest.mark.parametrize(
    ("model", "scoring", "message"),
    [
        (AutoQSVC, "f1", "multiclass"),
        (AutoQSVC, "roc_auc", "multi_class"),
        (AutoQSVR, "neg_log_loss", "needs more than AutoQSVR's predict"),
    ],
)
def test_an_unsuitable_scorer_is_refused_before_the_search(model, scoring, message):
    with pytest.raises(ValueError, match=message):
        evaluate(model(callback=pytest.fail), X, y, scoring=scoring)


@pytest.mark.parametrize("scoring", ["neg_log_loss", "roc_auc_ovr"])
def test_splits_that_lack_a_class_are_scored_together(scoring):
    data, labels = X[:103, :3] + np.arange(103)[:, None] / 1e3, y[:103]
    result = evaluate(LogisticRegression(), data, labels, splits=4, scoring=scoring)
    assert result.split_scores.iloc[:, 0].isna().sum() == 1
    assert np.isfinite(result.table.iloc[:, :3]).all(axis=None)
    assert "all splits' test rows together" in result.notes[-1]


@pytest.mark.parametrize("cv", [TimeSeriesSplit(3, gap=2), ShuffleSplit(3, random_state=0), GroupKFold(2)])
def test_cv_gives_cross_val_scores(cv):
    data, target = (part[:90] for part in load_diabetes(return_X_y=True))
    groups = np.arange(90) // 45 if isinstance(cv, GroupKFold) else None
    result = evaluate(LinearRegression(), data, target, groups, cv=cv)
    expected = cross_val_score(LinearRegression(), data, target, groups=groups, cv=cv)
    np.testing.assert_allclose(np.sort(result.split_scores.iloc[:, 0]), np.sort(expected))


def test_time_order_shows_that_a_drifting_rule_does_not_last():
    time = np.linspace(0, 1, 160)
    data, labels = np.c_[time, np.random.default_rng(0).normal(size=160)], (time * 16).astype(int) % 2
    result = evaluate(SMALL, data, labels, cv=TimeSeriesSplit(3))
    assert result.predictions.index.tolist() == list(range(40, 160))
    assert [len(model.front_.y) for model in result.models] == [40, 80, 120]
    assert result.interval[0] < 0.5 < result.interval[1]


def test_a_class_that_a_split_has_not_met_gets_no_probability():
    rows = np.r_[np.arange(100).reshape(2, 50).T.ravel()[:60], np.arange(150).reshape(3, 50).T.ravel()[90:]]
    pairs = [(np.arange(60), np.arange(60, 120))]
    result = evaluate(LogisticRegression(), X[rows], y[rows], cv=pairs, scoring="roc_auc_ovr")
    chances = result.models[0].predict_proba(X[rows[60:]])
    expected = roc_auc_score(y[rows[60:]], np.c_[chances, np.zeros(60)], multi_class="ovr")
    assert result.score == pytest.approx(expected)


def test_cv_does_not_score_leaked_rows():
    with pytest.raises(ValueError, match="group mate is in the training rows"):
        evaluate(LinearRegression(), X, y, np.arange(150) % 10, cv=TimeSeriesSplit(2))


def test_baselines_do_not_train_on_features_that_saw_their_labels():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=300), "code": rng.integers(0, 120, 300).astype(str)})
    labels = frame.x + 0.5 * rng.normal(size=300) > 0
    result = evaluate(AutoQSVC(generations=1), frame.assign(code="c" + frame.code), labels, splits=2)
    assert result.table.score.iloc[:2].min() > 0.8
