import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from qiskit_autoqml.features import pca
from qiskit_autoqml.features.extractor import FeatureExtractor
from qiskit_autoqml.features.resize import resize_images
from qiskit_autoqml.features.tables import TableEncoder
from qiskit_autoqml.storage.export import runtime
from qiskit_autoqml.storage.export.linear_form import linear_form


@pytest.mark.parametrize("shape", [(90, 20), (20, 90), (70, 80)])
def test_components_match_scikit_learn_on_every_path(shape, monkeypatch):
    monkeypatch.setattr(pca, "_EXACT_SIDE", 50)
    monkeypatch.setattr(pca, "_BLOCK_VALUES", 100)
    X = np.random.default_rng(0).normal(size=shape) * 0.7 ** np.arange(shape[1]) + 5
    axes, deviations = pca.principal_components(X, X.mean(axis=0), np.ones(shape[1]), 5)
    expected = PCA(5, svd_solver="full").fit(X)
    np.testing.assert_allclose(np.abs(axes @ expected.components_.T), np.eye(5), atol=1e-6)
    np.testing.assert_allclose(deviations**2, expected.explained_variance_)


def test_paper_features_are_whitened_components_of_scaled_pixels():
    images = np.random.default_rng(0).random((40, 9, 7))
    extractor, pool = FeatureExtractor.fit(images, np.zeros(40), paper=True, train=np.arange(40) < 30)
    assert pool.shape == (40, 29)
    stock = make_pipeline(MinMaxScaler((-1, 1)), PCA(29, whiten=True)).fit(images[:30].reshape(30, -1))
    expected = stock.transform(images[30:].reshape(10, -1))
    np.testing.assert_allclose(np.abs(extractor.transform(images[30:])), np.abs(expected), atol=2e-3)


def test_resizing_matches_pillow():
    images = np.random.default_rng(0).random((2, 31, 50), np.float32)
    expected = [Image.fromarray(image).resize((12, 40), Image.Resampling.BILINEAR) for image in images]
    np.testing.assert_allclose(resize_images(images, (40, 12)), np.array(expected), atol=1e-6)


def test_tables_with_text_dates_and_gaps():
    frame = pd.DataFrame(
        {
            "age": [1.0, np.nan, 3, 10],
            "port": ["S", "S", None, None],
            "name": ["a", "b", "c", "d"],
            "deck": pd.Categorical([3, 3, 4, 4]),
            "day": pd.to_datetime(["1970-01-02", None, "1970-01-04", "1970-01-06"]),
        }
    )
    encoder = TableEncoder.fit(frame)
    assert encoder.names == ["age", "day", "port=(missing)", "port=S", "deck=3", "deck=4"]
    assert encoder.transform(frame)[1].tolist() == [3, 3, 0, 1, 1, 0]
    new = pd.DataFrame({"age": [None], "port": ["Q"], "name": ["a"], "deck": [4.0], "day": ["1970-01-11"]})
    assert encoder.transform(new).tolist() == [[3, 10, 0, 0, 0, 1]]
    with pytest.raises(ValueError, match="'age' held numbers"):
        encoder.transform(new.assign(age="old"))
    with pytest.raises(ValueError, match="'age' contains infinity"):
        encoder.transform(new.assign(age=np.inf))


TABLE = np.random.default_rng(0).normal(size=(200, 3)) @ [[1, 1, 0], [0, 0.2, 0], [0, 0, 30]] + 5


def test_clean_columns_are_standardised_and_raw_features_are_as_given():
    X = np.c_[TABLE, np.arange(200) == 7, np.arange(200) % 5, np.maximum(TABLE[:, 0] - 6, 0)]
    extractor, pool = FeatureExtractor.fit(X, None, raw=True)
    np.testing.assert_allclose(pool[:, :6], StandardScaler().fit_transform(X).clip(-6, 6), atol=1e-12)
    assert np.array_equal(pool[:, extractor.raw_features], X)
    assert np.array_equal(extractor.transform(X), pool)
    np.testing.assert_allclose(extractor.transform(X, np.array([1, 7, 13])), pool[:, [1, 7, 13]])
    assert extractor.names()[5::7] == ["column 5", "column 0 (unscaled)"]
    assert extractor.classical(pool).shape == X.shape


@pytest.mark.parametrize(("value", "rows"), [(99999, 1), (-9999, 1), (999, 10), (-9999, 60), (1e30, 2)])
def test_far_outliers_do_not_flatten_the_other_rows(value, rows):
    X = TABLE.copy()
    X[:rows, 0] = value
    extractor, pool = FeatureExtractor.fit(X, None, raw=True)
    assert pool[rows:, 0].std() > 1 / 3
    assert np.corrcoef(pool[rows:, 0], X[rows:, 0])[0, 1] == pytest.approx(1)
    assert np.sign(value) * pool[0, 0] > (np.sign(value) * pool[rows:, 0]).max()
    assert np.array_equal(pool[rows:, extractor.raw_features], X[rows:])
    assert np.abs(pool[:, extractor.raw_features[0]]).max() < 12


@pytest.mark.parametrize("reducer", ["auto", "pca"])
def test_a_row_outside_the_training_range_gets_the_features_of_the_edge(reducer):
    extractor, pool = FeatureExtractor.fit(TABLE, None, reducer=reducer, raw=True)
    far, scaled = 100 * (TABLE - 5), len(extractor.spreads)
    features, edge = extractor.transform(far), extractor.transform(far.clip(TABLE.min(0), TABLE.max(0)))
    assert np.array_equal(features[:, :scaled], edge[:, :scaled])
    is_far = (np.abs(far - far.clip(TABLE.min(0), TABLE.max(0))) > 0.041 * np.ptp(TABLE, axis=0)).all(axis=1)
    assert is_far.any()
    assert np.array_equal(features[is_far], edge[is_far])
    assert (np.ptp(features[:, :scaled], axis=0) <= np.ptp(pool[:, :scaled], axis=0)).all()


def test_the_exported_predictor_moves_raw_features_to_the_edge_too(monkeypatch):
    extractor, _ = FeatureExtractor.fit(TABLE, None, raw=True)
    raw, rows = extractor.raw_features, np.array([TABLE.min(0) - 50, TABLE.max(0) + 1e-3])
    monkeypatch.setattr(runtime, "MODEL", linear_form(extractor, raw) | {"image_shape": None})
    for features in (runtime._features(rows), extractor.transform(rows, raw)):
        assert np.array_equal(features, [TABLE.min(0), rows[1]])


def test_few_training_rows_leave_new_rows_their_own_values():
    X = np.random.default_rng(0).uniform(0, 2 * np.pi, (1040, 200))
    extractor, _ = FeatureExtractor.fit(X[:40], None, reducer=None, raw=True)
    assert (extractor.transform(X[40:], extractor.raw_features) != X[40:]).mean() < 0.0002


def test_a_hole_at_the_edge_of_the_training_rows_leaves_new_rows_their_own_values():
    X, new = np.linspace(0.7, 2 * np.pi, 50)[:, None], np.linspace(0, 2 * np.pi, 20)[:, None]
    extractor, _ = FeatureExtractor.fit(X, None, reducer=None, raw=True)
    assert np.array_equal(extractor.transform(new, extractor.raw_features), new)


def test_features_for_a_users_own_map_are_never_clipped():
    X = np.random.default_rng(0).normal(size=(30, 300))
    extractor, _ = FeatureExtractor.fit(X, np.arange(30) % 2, as_given=True)
    assert np.array_equal(extractor.transform(100 * X, extractor.raw_features), 100 * X)


@pytest.mark.parametrize("reducer", ["auto", "pca"])
def test_validation_rows_widen_the_range_but_teach_nothing(reducer):
    train = np.abs(TABLE[:, 0] - 5) < 1
    extractor, pool = FeatureExtractor.fit(TABLE, np.zeros(200), reducer=reducer, paper=True, train=train)
    stock = make_pipeline(MinMaxScaler((-1, 1)), PCA(whiten=True) if reducer == "pca" else "passthrough")
    np.testing.assert_allclose(np.abs(pool), np.abs(stock.fit(TABLE[train]).transform(TABLE)), atol=1e-9)
    np.testing.assert_allclose(extractor.transform(TABLE), pool, atol=1e-12)
