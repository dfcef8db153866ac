import pickle

import numpy as np
import pytest
from qiskit.circuit.library import zz_feature_map
from qiskit_machine_learning.algorithms import QSVC, QSVR

from qiskit_autoqml import ExactKernel
from qiskit_autoqml.engine import prepared
from qiskit_autoqml.model.adapters import fitted_model


@pytest.mark.parametrize("classes", [0, 2, 3, 6])
def test_predictions_are_libsvms(classes):
    rng = np.random.default_rng(classes)
    X, new = rng.random((90, 3)), rng.random((300, 3))
    y = np.array(list("fedcba"))[rng.integers(classes, size=90)] if classes else X.sum(axis=1)
    stock = (QSVC if classes else QSVR)(quantum_kernel=ExactKernel(feature_map=zz_feature_map(3))).fit(X, y)
    model = fitted_model(stock)
    if classes:
        assert np.array_equal(model.predict(new), stock.predict(new))
    else:
        np.testing.assert_allclose(model.predict(new), stock.predict(new), atol=1e-12)
    if classes == 2:
        np.testing.assert_allclose(model.class_scores(new)[:, 1], stock.decision_function(new), atol=1e-12)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(new[:1]), model.predict(new)[:1])


def test_a_pickle_leaves_out_the_support_vectors_states():
    X = np.random.default_rng(0).random((60, 8))
    kernel = ExactKernel(feature_map=zz_feature_map(8, reps=1))
    model = fitted_model(QSVC(quantum_kernel=kernel).fit(X, np.arange(60) % 2))
    before = len(pickle.dumps((model.kernel, model)))
    model.predict(X)
    assert len(pickle.dumps(model)) < 1.5 * before


@pytest.mark.parametrize("kind", ["fidelity", "overlap", "projected"])
@pytest.mark.parametrize("most_bytes", [100, 2000, 10**6])
def test_prepared_rows_give_the_same_kernel(kind, most_bytes, monkeypatch):
    monkeypatch.setattr(prepared, "_MOST_BYTES", most_bytes)
    kernel = ExactKernel(feature_map=zz_feature_map(3), kind=kind, gamma=0.3)
    X, Y = np.split(np.random.default_rng(0).random((45, kernel.num_features)), [38])
    np.testing.assert_allclose(kernel.against(Y)(X), kernel.evaluate(X, Y), atol=1e-12)
