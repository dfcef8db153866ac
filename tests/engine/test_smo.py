import numpy as np
import pytest
from numba import njit
from scipy.special import softmax
from sklearn.datasets import make_blobs
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC, SVR

from qiskit_autoqml.engine.losses import LOSS, SCORE, UNOPPOSED, class_scores, judge
from qiskit_autoqml.engine.simd import load
from qiskit_autoqml.engine.smo import LANES, Splits, _argmax, solve_folds


def solved(K, y, weights, starts, folds, C, epsilon=0.0, every_pair=True):
    size = -(-len(K) // LANES) * LANES
    padded = np.zeros((size, size), np.float32)
    padded[: len(K), : len(K)] = K
    classes = len(starts) - 1
    margins = np.full((1, len(K), classes), UNOPPOSED, np.float32)
    decisions = np.empty((int(every_pair), max(1, classes * (classes - 1) // 2), len(K)))
    splits = Splits(y.astype(float), weights, starts, folds[None], epsilon, 0.0, 1e-4)
    solve_folds(padded, C, splits, margins, decisions)
    return margins[0], decisions


def ours(K, y, weights, starts, *settings):
    """The decision values, once the margins are seen to repeat them."""
    margins, (decisions,) = solved(K, y, weights, starts, *settings)
    if len(starts) == 2:
        np.testing.assert_allclose(margins[:, 0], decisions[0], atol=1e-3)
    for values, a, b in zip(decisions, *np.triu_indices(len(starts) - 1, 1), strict=False):
        np.testing.assert_allclose(margins[y == a, b], values[y == a], atol=1e-3)
        np.testing.assert_allclose(margins[y == b, a], -values[y == b], atol=1e-3)
    return decisions


def judged(margins, y):
    count, verdict = len(y), np.empty(3)
    margins = np.where(np.arange(margins.shape[1]) == y[:, None], UNOPPOSED, margins).astype(np.float32)
    starts, folds = np.searchsorted(y, range(y.max() + 2)), np.zeros((1, count), np.int32)
    judge(
        margins[None], Splits(y * 1.0, np.ones(count), starts, folds, 0.0, 0.0, 0.0), np.empty(count), verdict
    )
    return verdict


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
    if name == "ridge":
        return rbf_kernel(X) + np.diag(np.linspace(0.1, 2, len(X)))
    return {"rbf": rbf_kernel(X), "constant": np.ones((len(X),) * 2), "identity": np.eye(len(X))}[name]


NAMES = ["rbf", "ridge", "singular", "repeated rows", "constant", "identity"]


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
    assert judged(np.full((16, 2), size), np.repeat([0, 1], 8))[LOSS] == pytest.approx(0.25, abs=1e-6)


@pytest.mark.parametrize("signal", [0.3, 1.0, 2.0])
def test_the_loss_is_briers_even_when_most_rows_are_misclassified(signal):
    y = np.repeat(range(13), 200)
    truth = np.eye(13)[y]
    logits = signal * (np.random.default_rng(0).normal(size=truth.shape) + signal * truth)
    verdict = judged((logits[truth == 1][:, None] - logits) / 3, y)
    assert verdict[LOSS] == pytest.approx(
        np.square(softmax(logits, axis=1) - truth).sum(1).mean() / 2, abs=5e-4
    )
    assert verdict[SCORE] == pytest.approx(np.mean(logits.argmax(axis=1) == y))


def test_many_classes_meet_only_their_rivals_and_lose_little_by_it():
    X, y = make_blobs(400, 3, centers=40, shuffle=False, random_state=0)
    problem = (
        rbf_kernel(X, gamma=0.05),
        y,
        np.ones(400),
        np.arange(0, 401, 10),
        np.arange(400, dtype=np.int32) % 5,
        4.0,
    )
    few, every = (solved(*problem, every_pair=every_pair)[0] for every_pair in (False, True))
    assert 7 <= np.isfinite(few).sum(axis=1).min() <= np.isfinite(few).sum(axis=1).mean() < 10
    assert np.array_equal(few[np.isfinite(few)], every[np.isfinite(few)])
    assert judged(few, y)[LOSS] == pytest.approx(judged(every, y)[LOSS], rel=0.05)


def test_ties_break_as_in_a_register_of_eight_lanes_on_any_processor():
    @njit
    def pick(values, indices):
        return _argmax(load(values, 0), load(indices, 0))[1]

    rng = np.random.default_rng(0)
    for _ in range(50):
        values, indices = rng.integers(2, size=LANES), np.arange(LANES) + LANES * rng.integers(4, size=LANES)
        tied = indices[values == values.max()]
        # Each lane keeps the first index that it meets, and the last of those wins.
        expected = max(tied[tied % 8 == lane].min() for lane in set(tied % 8))
        assert pick(values.astype(np.float32), indices.astype(np.float32)) == expected
