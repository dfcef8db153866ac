import numpy as np
from scipy.optimize import check_grad

from qiskit_autoqml.kernel_search.layouts import relevance


def test_finds_features_that_matter_only_together_with_a_true_gradient(monkeypatch):
    rng, minimize, errors = np.random.default_rng(0), relevance.minimize, []

    def checked(cost, first, **options):
        point = first + rng.normal(size=len(first)) / 3
        errors.append(check_grad(lambda p: cost(p)[0], lambda p: cost(p)[1], point))
        return minimize(cost, first, **options)

    monkeypatch.setattr(relevance, "minimize", checked)
    X = rng.normal(size=(150, 8))
    weights = relevance.feature_weights(X, np.eye(2)[(X[:, 2] * X[:, 5] > 0) * 1], np.ones(8))
    assert errors[0] < 1e-3
    assert set(np.flatnonzero(weights > 0.3 * weights.max())) == {2, 5}
