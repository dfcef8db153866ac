import numpy as np
import pytest
from scipy import stats
from sklearn.datasets import load_diabetes, load_iris, make_circles
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from qiskit_autoqml import AutoQSVC, AutoQSVR, evaluate, kernel_diagnostics
from qiskit_autoqml.evaluation import uncertainty
from qiskit_autoqml.evaluation.baselines import PENALTIES, WIDTHS, tuned_svm
from qiskit_autoqml.features.splits import assign_folds

X, y = load_iris(return_X_y=True)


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
    result = evaluate(AutoQSVC(generations=1), data, labels, test=test, scoring="roc_auc")
    rows = result.predictions.index
    assert rows.tolist() == np.flatnonzero(test[:100]).tolist()
    assert result.score == roc_auc_score(labels[rows], result.models[0].decision_function(data[rows]))
    assert "5 test rows were not scored" in result.notes[1]


def test_pipelines_with_gaps_and_groups():
    gappy, patients = np.where(np.arange(600).reshape(150, 4) % 37, X, np.nan), np.arange(150) // 5
    result = evaluate(make_pipeline(SimpleImputer(), AutoQSVC(generations=1)), gappy, y, patients, splits=2)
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
    error = uncertainty.jackknife_error((values.sum() - values) / 29, folds=1)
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
    grid = {"C": PENALTIES, "gamma": np.array(WIDTHS) / data.var(axis=0).sum()}
    assert GridSearchCV(SVC(), grid, cv=folds).fit(data, labels).best_params_ == {
        "C": ours.C,
        "gamma": ours.gamma,
    }
