import numpy as np

from qiskit_autoqml.support.lapack import factorise, invert_factorised


def test_the_factor_and_the_inverse_are_numpys():
    rows = np.random.default_rng(0).normal(size=(30, 9))
    matrix = rows.T @ rows
    work = matrix.astype(np.float32)
    assert factorise(work)
    np.testing.assert_allclose(np.triu(work), np.linalg.cholesky(matrix).T, atol=1e-5)
    invert_factorised(work)
    np.testing.assert_allclose(np.triu(work), np.triu(np.linalg.inv(matrix)), atol=1e-6)
    assert not factorise(-np.eye(3, dtype=np.float32))
