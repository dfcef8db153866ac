"""Which rows ``ablate`` gives. What they show is tested with each search."""

import numpy as np
import pytest
from qiskit.circuit.library import zz_feature_map
from sklearn.datasets import load_iris

from qiskit_autoqml import AutoQSVC, ablate

X, Y = (part[50::3] for part in load_iris(return_X_y=True))
ALWAYS = {"full search", "no evolution", "random search", "tuned RBF SVC"}


def rows_of(rows, **settings):
    model = AutoQSVC(generations=1, population=4, **settings)
    return set(ablate(model, rows, Y, test=0.3, seeds=1).table.index) - ALWAYS


@pytest.mark.parametrize(
    ("settings", "rows"),
    [
        ({"families": ["terms"], "num_qubits": 2, "reducer": None}, {"no entanglers"}),
        ({"families": ["terms"], "num_layers": 2}, {"no entanglers", "no linear map"}),
        ({"families": ["library"], "num_qubits": 2}, {"no entanglers", "best library map"}),
        (
            {"families": ["library"], "gates": ["rz", "sx"], "reducer": None},
            {"no entanglers", "best library map"},
        ),
        (
            {"families": [], "initial_circuits": zz_feature_map(4), "reducer": None},
            {"best library map", "your map as given"},
        ),
    ],
)
def test_rows_follow_from_the_limits(settings, rows):
    assert rows_of(X, **settings) == rows


def test_quantum_rows_have_no_library_map():
    assert rows_of((X / np.linalg.norm(X, axis=1, keepdims=True)).astype(complex)) == {"no entanglers"}
