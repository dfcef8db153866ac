import numpy as np
import pytest

from qiskit_autoqml.features import relevance


def test_finds_features_that_matter_only_together_with_a_true_gradient(monkeypatch):
    rng, minimize = np.random.default_rng(0), relevance.minimize

    def checked(cost, first, **options):
        point = first + rng.normal(size=len(first)) / 3
        slopes = [(cost(point + step)[0] - cost(point - step)[0]) / 0.02 for step in np.eye(len(first)) / 100]
        np.testing.assert_allclose(cost(point)[1], slopes, rtol=0.01, atol=0.02)
        return minimize(cost, first, **options)

    monkeypatch.setattr(relevance, "minimize", checked)
    X = rng.normal(size=(150, 8))
    weights = relevance.likeliest_weights(X, np.sign(X[:, [2]] * X[:, [5]])).diagonal()
    assert set(np.flatnonzero(weights > 0.3 * weights.max())) == {2, 5}


@pytest.mark.parametrize("learn", [relevance.gradient_directions, relevance.whitened_directions])
def test_the_strongest_direction_is_the_one_along_which_the_target_changes(learn):
    rng = np.random.default_rng(0)
    X, direction = rng.normal(size=(400, 6)), np.array([1, -1, 1, -1, 0, 0]) / 2
    targets = np.abs(X @ direction)[:, None]
    vectors, sizes, _ = np.linalg.svd(learn(X, targets - targets.mean()))
    assert abs(vectors[:, 0] @ direction) > 0.98
    assert sizes[0] > 2 * sizes[1]
