import numpy as np
import pytest
from qiskit.circuit.library import z_feature_map
from sklearn.linear_model import LogisticRegression, Ridge

from qiskit_autoqml import ExactKernel
from qiskit_autoqml.kernel_search import low_rank


@pytest.mark.parametrize("C", [0.1, 300.0])
@pytest.mark.parametrize("task", ["even classes", "a rare class", "regression"])
def test_the_solution_is_scikit_learns_on_the_same_landmarks(task, C, monkeypatch):
    monkeypatch.setattr(low_rank, "_LANDMARKS_PER_SOLVE", 40)
    rng, kernel = np.random.default_rng(0), ExactKernel(feature_map=z_feature_map(5, reps=1))
    X, weights = rng.random((2000, 5)), rng.uniform(0.2, 3, 2000)
    y = 1e3 * (np.sin(4 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.3, 2000)) + 1e6
    if task == "regression":
        stock = Ridge(alpha=2 / C)
        svm = low_rank.solve_low_rank(
            kernel, X, y, weights, C * np.sqrt(np.cov(y, aweights=weights, ddof=0)), 0.1, 2.0
        )
    else:
        y = (y > np.quantile(y, 0.5 if task == "even classes" else 0.985)).astype(int)
        stock = LogisticRegression(C=2 * C, solver="newton-cholesky", tol=1e-9)
        svm = low_rank.solve_low_rank(kernel, X, y, weights, C, None, 2.0)
    K = kernel.evaluate(X, svm.rows)
    features = K @ np.linalg.inv(np.linalg.cholesky(kernel.evaluate(svm.rows))).T
    stock.fit(features, y, sample_weight=weights)
    expected = features @ stock.coef_.ravel() + stock.intercept_
    np.testing.assert_allclose(K @ svm.dual_coef[0] + svm.intercept, expected, atol=0.02 * expected.std())
