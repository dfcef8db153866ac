import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC, SVR

from qiskit_autoqml.engine.losses import LOSS, class_scores, judge
from qiskit_autoqml.engine.smo import held_out_decisions


def ours(K, y, weights, starts, folds, C, epsilon=0.0):
    size = -(-len(K) // 8) * 8
    padded = np.zeros((size, size), np.float32)
    padded[: len(K), : len(K)] = K
    classes = len(starts) - 1
    out = np.empty((1, max(1, classes * (classes - 1) // 2), len(K)))
    held_out_decisions(padded, y.astype(float), weights, starts, folds[None], C, epsilon, 1e-4, out)
    return out[0]


def libsvm(model, K, y, weights, folds):
    out = [None] * len(y)
    for fold in np.unique(folds):
        train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        model.fit(K[np.ix_(train, train)], y[train], sample_weight=weights[train])
        answer = getattr(model, "decision_function", model.predict)(K[np.ix_(test, train)])
        for row, value in zip(test, answer, strict=True):
            out[row] = value
    return np.array(out).reshape(len(y), -1).T


def kernel(name, X):
    if name == "singular":
        unit = X[:, :2] / np.linalg.norm(X[:, :2], axis=1, keepdims=True)
        return unit @ unit.T
    if name == "repeated rows":
        return rbf_kernel(X.round(0)[:, :2])
    return {"rbf": rbf_kernel(X), "constant": np.ones((len(X),) * 2), "identity": np.eye(len(X))}[name]


NAMES = ["rbf", "singular", "repeated rows", "constant", "identity"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("seed", range(6))
def test_classification_matches_libsvm(name, seed):
    rng = np.random.default_rng(seed)
    classes, C = 2 + seed % 3, [0.1, 1.0, 20.0][seed // 2]
    y = np.repeat(range(classes), rng.integers(9, 40, classes))
    K = kernel(name, rng.normal(size=(len(y), 4)) + y[:, None] * 0.7)
    weights, folds = rng.uniform(0.5, 2, len(y)), (np.arange(len(y)) % 3).astype(np.int32)
    expected = libsvm(
        SVC(kernel="precomputed", C=C, tol=1e-6, decision_function_shape="ovo"), K, y, weights, folds
    )
    actual = ours(K, y, weights, np.searchsorted(y, range(classes + 1)), folds, C)
    np.testing.assert_allclose(actual, -expected if classes == 2 else expected, atol=5e-3)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("seed", range(3))
def test_regression_matches_libsvm(name, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(45 + seed, 3))
    y, K, C = np.sin(X[:, 0]) + 0.2 * rng.normal(size=len(X)), kernel(name, X), [0.2, 1.0, 10.0][seed]
    weights, folds = rng.uniform(0.5, 2, len(y)), (np.arange(len(y)) % 4).astype(np.int32)
    expected = libsvm(SVR(kernel="precomputed", C=C, epsilon=0.1, tol=1e-6), K, y, weights, folds)
    np.testing.assert_allclose(ours(K, y, weights, np.array([0, len(y)]), folds, C, 0.1), expected, atol=5e-3)


def test_best_class_score_is_libsvms_vote_even_in_cycles():
    rng = np.random.default_rng(0)
    model = SVC(decision_function_shape="ovo").fit(rng.normal(size=(100, 3)), np.arange(100) % 5)
    X = rng.normal(size=(2000, 3))
    scores = class_scores(np.ascontiguousarray(model.decision_function(X).T), 5)
    assert (scores.max(axis=0) < 0).any()
    assert np.array_equal(scores.argmax(axis=0), model.predict(X))


@pytest.mark.parametrize("size", [0.0, 1e-9])
def test_undecided_margins_are_judged_as_guesses(size):
    y, folds, verdict = np.repeat([0.0, 1.0], 8), np.zeros((1, 16), np.int32), np.empty(3)
    judge(size * (1 - 2 * y)[None, None], y, np.ones(16), 2, folds, np.empty(16), verdict)
    assert verdict[LOSS] == pytest.approx(0.25, abs=1e-6)
