import numpy as np
import pytest
from qiskit.quantum_info import Statevector, random_hermitian


def _labelled_by(feature_map, reads, columns, rows, seed=0):
    """Rows labelled by a random observable on the map's state, with a gap. Other columns are noise."""
    X = np.random.default_rng(seed).uniform(0, 2 * np.pi, (rows * 3 // 2, columns))
    observable = random_hermitian(2**feature_map.num_qubits, seed=seed)
    states = (Statevector(feature_map.assign_parameters(row)) for row in X[:, reads])
    values = np.array([state.expectation_value(observable).real for state in states])
    values -= np.median(values)
    kept = np.sort(np.argsort(-np.abs(values))[:rows])
    return X[kept], (values[kept] > 0).astype(int)


@pytest.fixture(scope="session")
def labelled_by():
    return _labelled_by
