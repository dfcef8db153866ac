import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from qiskit_autoqml.features import pca
from qiskit_autoqml.features.extractor import FeatureExtractor
from qiskit_autoqml.features.resize import resize_images
from qiskit_autoqml.features.tables import TableEncoder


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
    extractor, pool = FeatureExtractor.fit(images[:30], None, paper=True)
    assert pool.shape == (30, 29)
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
