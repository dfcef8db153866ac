import runpy

import numpy as np
import pytest
from matplotlib.figure import Figure

from qiskit_autoqml import (
    EQC,
    AutoQSVC,
    AutoQSVR,
    ConvAutoencoder,
    evaluate,
    export_numpy,
    load_model,
    plot_feature_use,
    save_model,
    write_report,
)
from qiskit_autoqml.features.colour import LUMA, luminance
from qiskit_autoqml.features.duplicates import duplicate_groups
from qiskit_autoqml.features.extractor import FeatureExtractor

# Two hues of the same grey level, under noise.
y = np.arange(90) % 2
HUES = np.array([[0.2, -0.2 * LUMA[0] / LUMA[1], 0], [0, 0, 0]])
X = (0.5 + HUES[y][:, None, None] + np.random.default_rng(0).uniform(-0.2, 0.2, (90, 7, 6, 3))).astype("f4")


@pytest.mark.parametrize(
    "model",
    [
        AutoQSVC(generations=1, max_cluster=1),
        AutoQSVC(generations=1, max_cluster=1, reducer=None),
        AutoQSVR(generations=1, max_cluster=1),
        EQC(generations=2, num_qubits=1),
    ],
)
def test_classes_that_differ_only_in_colour(model, tmp_path):
    model.set_params(random_state=0).fit(X[:60], y[:60])
    assert model.score(X[60:], y[60:]) > 0.9
    assert model.image_size_ == (7, 6, 3)
    larger = X[60:].repeat(2, axis=1).repeat(2, axis=2)
    save_model(model, tmp_path / "model.aqml")
    np.testing.assert_array_equal(load_model(tmp_path / "model.aqml").predict(larger), model.predict(larger))
    export_numpy(model, tmp_path / "model.py")
    exported = runpy.run_path(tmp_path / "model.py")["predict"]
    np.testing.assert_allclose(exported(larger), model.predict(larger), atol=1e-4)
    mean, use = plot_feature_use(model, X, ax=Figure().add_subplot()).images
    assert (mean.get_array().shape, use.get_array().shape) == ((7, 6, 3), (7, 6))
    with pytest.raises(ValueError, match="fitted on colour images"):
        model.predict(luminance(X))
    with pytest.raises(ValueError, match=r"X\[None\]"):
        model.predict(X[0])


def test_an_encoder_evaluation_and_report_see_colour(tmp_path):
    pytest.importorskip("torch")
    result = evaluate(AutoQSVC(generations=1, reducer=ConvAutoencoder(epochs=2)), X, y, test=0.3)
    assert result.table.score.iloc[:2].min() > 0.9
    assert "copies" not in str(result)
    write_report(result, tmp_path / "report.html", X, y)
    assert (tmp_path / "report.html").read_text().count("data:image/svg") >= 8


@pytest.mark.parametrize("kind", [AutoQSVC, EQC])
def test_the_papers_stay_grey(kind):
    colour, grey = (kind.paper(generations=3, random_state=0).fit(rows, y) for rows in (X, luminance(X)))
    for rows in (X, luminance(X)):
        np.testing.assert_allclose(colour.predict_proba(rows), grey.predict_proba(luminance(X)))
    assert colour.image_size_ == (7, 6)
    assert "turned grey" in colour.notes_[0]


def test_colour_components_are_uncorrelated_with_unit_variance():
    extractor, pool = FeatureExtractor.fit(X, y)
    np.testing.assert_allclose(np.cov(pool.T), np.eye(64), atol=1e-3)
    assert FeatureExtractor.fit(X, y, reducer=None)[0].names()[22] == "pixel (1, 1) green"
    np.testing.assert_allclose(extractor.transform(X), pool, atol=1e-5)


def test_a_hue_makes_no_copies_and_hides_none():
    plain = np.eye(3)[y][:, None, None] + 0.01 * X
    assert len(set(duplicate_groups(plain))) == 90
    pattern = X[:1, ..., :1]
    tinted = np.concatenate([X, 0.5 * X[:1] + 0.1, pattern + HUES[0], pattern + HUES[1]])
    groups = duplicate_groups(tinted)
    assert groups[90] == groups[0]
    assert len(set(groups)) == 92


@pytest.mark.parametrize("shape", [(90, 3, 7, 6), (90, 7, 6, 4)])
def test_other_channel_layouts_are_refused(shape):
    with pytest.raises(ValueError, match="channels last and no alpha"):
        AutoQSVC().fit(np.ones(shape), y)
