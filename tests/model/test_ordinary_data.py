"""The right answer on the untidy data that people have."""

import runpy

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.datasets import load_digits, load_iris
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from qiskit_autoqml import (
    EQC,
    AutoQSVC,
    AutoQSVR,
    ConvAutoencoder,
    evaluate,
    export_numpy,
    kernel_diagnostics,
    load_model,
    save_model,
)

QUICK = {"random_state": 0, "n_jobs": 1}
QSVC, QSVR, VARIATIONAL = (
    AutoQSVC(generations=1, **QUICK),
    AutoQSVR(generations=1, **QUICK),
    EQC(generations=5, **QUICK),
)
# For tests that need only some fitted model: library maps take a tenth of the default search's time.
SMALL = AutoQSVC(generations=1, families=["library"], max_cluster=1, **QUICK)
PAPERS = [AutoQSVC.paper(generations=10, **QUICK), EQC.paper(generations=30, **QUICK)]
IRIS, SPECIES = load_iris(return_X_y=True)


def each(*models):
    return pytest.mark.parametrize(
        "model", models, ids=lambda model: f"{type(model).__name__}-{model.protocol}"
    )


def fitted(model, X, y, rows=None, **settings):
    return clone(model).set_params(**settings).fit(X[:rows], y[:rows])


def held_out_score(model, X, y, rows, **settings):
    return fitted(model, X, y, rows, **settings).score(X[rows:], y[rows:])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("one_hot", [False, True])
def test_equal_rows_of_a_survey_are_observations(one_hot, rng):
    codes = rng.integers(0, [5, 6], (300, 2))
    y = rng.integers(0, 2, (5, 6))[tuple(codes.T)] ^ (rng.random(300) < 0.07)
    X = "v" + pd.DataFrame(codes, columns=["a", "b"]).astype(str)
    result = evaluate(QSVC, pd.get_dummies(X).to_numpy(float) if one_hot else X, y, splits=2)
    assert result.score > 0.85
    assert "copies" not in str(result)


@pytest.mark.parametrize("library", ["pandas", "pyarrow"])
def test_a_column_of_patients_groups_the_rows(library, rng):
    people = np.arange(200) // 5
    X = pd.DataFrame({"patient_id": [f"P{n}" for n in people], "x": rng.normal(size=200)})
    X, y = X if library == "pandas" else pa.Table.from_pandas(X), rng.integers(0, 2, 40)[people]
    result, model = evaluate(QSVC, X, y, splits=2), clone(QSVC).fit(X, y)
    assert max(result.score, model.pareto_front_.search_score.max()) < 0.7
    assert "share a value of 'patient_id'" in result.notes[0] == model.notes_[0]
    assert clone(QSVC).fit(X, y, groups=range(200)).score(X, y) > 0.9


@each(QSVC, VARIATIONAL)
def test_wild_cells_cost_nothing(model, rng):
    X = rng.normal(size=(600, 4))
    y = X[:, 0] + X[:, 1] ** 2 > 1
    X[3, 0], X[5] = 99999, -9999
    forest = RandomForestClassifier(30, random_state=0).fit(X[:200], y[:200])
    assert held_out_score(model, X, y, 200) > forest.score(X[200:], y[200:])


@pytest.mark.parametrize("value", [9999, -99])
def test_a_wild_target_is_tamed_and_noted(value, rng):
    X = rng.normal(size=(400, 2))
    y = X[:, 0] + np.sin(X[:, 1]) + 0.2 * rng.normal(size=400)
    y[4] = value
    model = fitted(QSVR, X, y, 120)
    assert model.score(X[120:], y[120:]) > 0.9
    assert f"1 row (as far as {value})" in model.notes_[0]


def test_a_frequent_code_for_a_missing_target_is_tamed(rng):
    X = rng.normal(size=(300, 2))
    y = np.where(np.arange(300) < 20, -999, X[:, 0])
    model = fitted(QSVR, X, y, 120)
    assert model.score(X[120:], y[120:]) > 0.5
    assert "20 rows (as far as -999)" in model.notes_[0]


def test_the_baselines_get_the_tamed_target_too(rng):
    X = rng.normal(size=(160, 2))
    y = np.r_[9999, X[1:, 0] + 0.1 * rng.normal(size=159)]
    result = evaluate(QSVR, X, y, test=np.arange(160) >= 100)
    assert result.table.score.iloc[:3].min() > 0.85
    assert "far out" in result.notes[0]


def test_a_heavy_tail_that_the_columns_explain_is_kept(rng):
    X = rng.normal(size=(150, 2))
    assert "far out" not in str(fitted(QSVR, X, np.exp(2 * X[:, 0])).notes_)


@each(QSVC, QSVR, VARIATIONAL)
def test_three_useful_columns_among_many(model, rng):
    X = rng.normal(size=(600, 257))
    total = X[:, [3, 100, 256]].sum(axis=1)
    assert held_out_score(model, X, total if model is QSVR else total > 0, 250) > 0.94


def test_screened_columns_keep_their_names_and_export(rng, tmp_path):
    frame = pd.DataFrame(rng.normal(size=(400, 300))).add_prefix("gene")
    y = frame.gene7 + frame.gene70 + frame.gene170 > 0
    model = fitted(QSVC, frame, y, 300, max_cluster=1)
    assert all(name in str(model.features_.pool_names()) for name in ("gene7", "gene70", "gene170"))
    with pytest.warns(UserWarning, match="training rows"):
        export_numpy(model, tmp_path / "model.py")
    exported = runpy.run_path(tmp_path / "model.py")["predict_proba"]
    np.testing.assert_allclose(exported(frame[300:]), model.predict_proba(frame[300:]), atol=1e-6)


def test_screening_finds_columns_that_no_line_does(rng):
    X = rng.normal(size=(700, 300))
    assert held_out_score(QSVC, X, X[:, 7] * X[:, 70] > 0, 400) > 0.9
    assert held_out_score(QSVC, X, np.abs(X[:, 7]) > 0.7, 400) > 0.95


@each(QSVC, VARIATIONAL)
@pytest.mark.parametrize(
    ("columns", "useful", "shift"), [(10_000, 3, 1.5), (10_000, 300, 0.4), (250, 5, 1.2)]
)
def test_more_columns_than_rows_match_a_sparse_linear_model(model, columns, useful, shift, rng):
    X, y = rng.standard_normal((380, columns), np.float32), np.arange(380) % 2
    X[:, :useful] += shift * (y[:, None] - 0.5)
    sparse = LinearSVC(penalty="l1", C=0.05, random_state=0).fit(X[:80], y[:80])
    assert held_out_score(model, X, y, 80) > sparse.score(X[80:], y[80:]) - 0.03


def test_a_column_that_narrowly_passed_does_not_displace_the_sum():
    gaps = []
    for seed in range(5):
        X = np.random.default_rng(seed).standard_normal((380, 5000), np.float32)
        y = X[:, :3].sum(axis=1) > 0
        sparse = LinearSVC(penalty="l1", C=0.03, random_state=0).fit(X[:80], y[:80])
        gaps.append(sparse.score(X[80:], y[80:]) - held_out_score(QSVC, X, y, 80))
    assert np.mean(gaps) < 0.02


@pytest.mark.parametrize(("shares", "most"), [([0.5, 0.5], 0.58), ([0.9, 0.1], 0.92), ([1 / 3] * 3, 0.39)])
def test_plain_noise_gives_the_base_rates(shares, most):
    confidences = []
    for rng in map(np.random.default_rng, range(4)):
        X, y = (
            rng.normal(size=(300, 10)),
            np.arange(len(shares)).repeat(np.multiply(shares, 90).round().astype(int)),
        )
        confidences.append(fitted(QSVC, X, y, 90).predict_proba(X[90:]).max(axis=1).mean())
    assert max(shares) - 0.03 < np.mean(confidences) < most


@pytest.mark.parametrize(
    "reducer", ["auto", "pca", SelectKBest(), LinearDiscriminantAnalysis(), PLSRegression(2)]
)
def test_wide_noise_gives_no_confidence(reducer):
    confidences = []
    for seed in range(3):
        X, y = np.random.default_rng(seed).normal(size=(200, 1000)), np.arange(200) % 2
        confidences.append(fitted(QSVC, X, y, 100, reducer=reducer).predict_proba(X[100:]).max(axis=1).mean())
    assert np.mean(confidences) < 0.6


@each(QSVC, VARIATIONAL)
def test_a_reducer_that_learns_from_the_target_keeps_what_is_real(model, rng):
    X, y = rng.normal(size=(500, 300)), np.arange(500) % 2
    noise = fitted(model, X, y, 100, reducer=SelectKBest())
    assert noise.pareto_front_.search_score[noise.chosen_] < 0.6
    assert "only on rows that the reducer has seen" in noise.notes_[0]
    X[:, :4] += 1.5 * y[:, None]
    assert held_out_score(model, X, y, 100, reducer=SelectKBest()) > 0.87


def test_a_reducer_that_ignores_the_target_is_fitted_once():
    model = fitted(SMALL, IRIS, SPECIES, reducer=PCA(2))
    assert not model.features_.is_cross_fitted


@each(QSVC, QSVR, VARIATIONAL, *PAPERS)
def test_rows_past_the_training_range_get_the_answer_at_its_edge(model):
    x = np.linspace(0, 10, 120)[:, None]
    model = fitted(model, x, ((x > 3) & (x < 6)).ravel().astype(int))
    answer = getattr(model, "predict_proba", model.predict)
    beyond = np.geomspace(0.5, 1000, 40)[:, None]
    for edge, outside in ((x[:1], -beyond), (x[-1:], 10 + beyond)):
        np.testing.assert_allclose(answer(outside), answer(edge).repeat(40, axis=0), atol=0.2)
        assert np.ptp(answer(outside), axis=0).max() < 1e-9


@each(SMALL, VARIATIONAL, PAPERS[0])
@pytest.mark.parametrize("flat", [False, True])
def test_pixels_on_another_scale_are_refused(model, flat):
    digits = load_digits(n_class=2)
    as_bytes = (15 * (digits.data if flat else digits.images)[:60]).astype(np.uint8)
    for known, other in ((as_bytes, as_bytes / 255), (as_bytes / 255, as_bytes)):
        trained = fitted(model, known, digits.target, 60)
        assert len(trained.predict(known[:1] * 0)) == len(trained.predict(known[:1])) == 1
        with pytest.raises(ValueError, match="Scale new images as the training images were"):
            trained.predict(other[:1])


def test_standardised_and_twice_divided_pixels_are_refused():
    digits = load_digits(n_class=2)
    images = 15 * digits.images[:40]
    for known, other in ((images, (images - images.mean()) / images.std()), (images / 255, images / 255**2)):
        with pytest.raises(ValueError, match="Scale new images"):
            fitted(SMALL, known, digits.target, 40).predict(other)


@pytest.mark.filterwarnings("ignore:.*training rows")
def test_encoders_and_exports_refuse_another_scale_too(tmp_path):
    pytest.importorskip("torch")
    digits = load_digits(n_class=2)
    images = 15 * digits.images[:40]
    with pytest.raises(ValueError, match="Scale new images"):
        ConvAutoencoder(epochs=1).fit(images).transform(images / 255)
    model = fitted(SMALL, images, digits.target, 40)
    export_numpy(model, tmp_path / "model.py")
    for predict in (model.predict, runpy.run_path(tmp_path / "model.py")["predict"]):
        with pytest.raises(ValueError, match=r"fitted on.* 0 to 240"):
            predict(images / 255)
        with pytest.raises(ValueError, match="one image with"):
            predict(images[0, :, :, None].repeat(3, axis=2))


@pytest.mark.parametrize("library", ["pyarrow", "polars"])
def test_other_libraries_tables_keep_their_names(library):
    frame = pd.DataFrame(IRIS, columns=list("abcd")).assign(kind=np.array(["x", "y", None])[SPECIES])
    table = pa.Table.from_pandas(frame)
    table = table if library == "pyarrow" else pytest.importorskip("polars").from_arrow(table)
    model = clone(SMALL).fit(table, SPECIES)
    np.testing.assert_array_equal(
        model.predict_proba(table), fitted(SMALL, frame, SPECIES).predict_proba(frame)
    )
    with pytest.raises(ValueError, match="same order"):
        model.predict(table.select(["d", "c", "b", "a", "kind"]))


def test_numbered_columns_keep_their_order_too():
    with pytest.raises(ValueError, match="same order"):
        fitted(SMALL, pd.DataFrame(IRIS), SPECIES).predict(pd.DataFrame(IRIS)[[3, 2, 1, 0]])


@pytest.mark.parametrize("word", ["?", " n/a", "unknown"])
@pytest.mark.parametrize("as_text", [False, True])
def test_a_stray_word_among_numbers_is_a_gap(word, as_text, rng):
    values = rng.normal(size=200)
    frame = pd.DataFrame({"x": values.astype(str if as_text else object), "noise": rng.normal(size=200)})
    frame.loc[[3, 150], "x"] = word
    assert held_out_score(QSVC, frame, values > 0, 100) > 0.93


@each(QSVC, QSVR, VARIATIONAL)
@pytest.mark.filterwarnings("ignore:.*training rows")
def test_every_category_counts(model, rng, tmp_path):
    codes = rng.integers(0, 60, 700)
    frame, y = pd.DataFrame({"town": [f"t{code}" for code in codes]}), rng.integers(0, 2, 60)[codes]
    model = fitted(
        model, frame, y, 500, **({"num_qubits": 1} if model is VARIATIONAL else {"max_cluster": 1})
    )
    assert model.score(frame[500:], y[500:]) > 0.97
    new = pd.DataFrame({"town": ["t1", "t59", "elsewhere", None]})
    save_model(model, tmp_path / "model.aqml")
    export_numpy(model, tmp_path / "model.py")
    for predict in (
        load_model(tmp_path / "model.aqml").predict,
        runpy.run_path(tmp_path / "model.py")["predict"],
    ):
        np.testing.assert_allclose(predict(new), model.predict(new), atol=1e-6)


@each(QSVC, QSVR, VARIATIONAL, *PAPERS)
def test_only_the_ratios_of_weights_matter(model):
    X, y, ratios = IRIS[::2], SPECIES[::2], 2.0 ** (np.arange(75) % 3)
    for weights, scaled in ((None, np.full(75, 1e-6)), (ratios, 1e6 * ratios)):
        first, second = (clone(model).fit(X, y, each) for each in (weights, scaled))
        np.testing.assert_array_equal(first.encode(X), second.encode(X))
        np.testing.assert_array_equal(first.predict(X), second.predict(X))


def test_validation_rows_are_positions_among_the_given_rows():
    weights = np.arange(150) % 3 > 0
    model = clone(PAPERS[0]).fit(IRIS, SPECIES, weights * 1.0)
    rows = model.validation_rows_
    assert weights[rows].all()
    assert model.score(IRIS[rows], SPECIES[rows]) == pytest.approx(model.pareto_front_.search_score.max())
    assert not hasattr(
        model.set_params(protocol="default", generations=1).fit(IRIS, SPECIES), "validation_rows_"
    )


@each(SMALL, VARIATIONAL)
def test_one_hot_labels_come_back_one_hot(model, tmp_path):
    flags = np.eye(3)[SPECIES]
    plain, hot = fitted(model, IRIS, SPECIES), fitted(model, IRIS, flags)
    save_model(hot, tmp_path / "model.aqml")
    np.testing.assert_array_equal(
        load_model(tmp_path / "model.aqml").predict(IRIS), np.eye(3)[plain.predict(IRIS)]
    )
    assert hot.score(IRIS, flags) == hot.score(IRIS, SPECIES) == plain.score(IRIS, flags) > 0.9
    with pytest.raises(ValueError, match="row 0 is not one-hot"):
        fitted(model, IRIS, np.r_[[[1, 1, 0]], flags[1:]])


def test_one_hot_labels_in_the_other_tools():
    X, flags = IRIS[50:], pd.get_dummies(np.array(["b", "a"])[SPECIES[50:] - 1])
    model = fitted(SMALL, X, flags)
    assert model.classes_.tolist() == ["a", "b"]
    assert kernel_diagnostics(model, X, flags) == kernel_diagnostics(model, X, flags.idxmax(axis=1))
    assert evaluate(SMALL, X, flags, splits=2).score > 0.85
    mixed = np.arange(100).reshape(2, 50).T.ravel()
    scores = cross_val_score(make_pipeline(SMALL), X[mixed], flags.iloc[mixed], cv=2, scoring="accuracy")
    assert scores.mean() > 0.85
