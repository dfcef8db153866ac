import numpy as np
import pytest
from qiskit.quantum_info import SparsePauliOp

from qiskit_autoqml.eqc.readout import observables, outcome_groups


def test_two_classes_are_the_sign_of_z_on_every_qubit():
    even, odd = observables(outcome_groups(3, 2), 3)
    assert even == SparsePauliOp(["III", "ZZZ"], [0.5, 0.5])
    assert odd == SparsePauliOp(["III", "ZZZ"], [0.5, -0.5])


@pytest.mark.parametrize(("width", "classes"), [(2, 3), (2, 4), (4, 3), (4, 10), (6, 40)])
def test_groups_share_out_the_outcomes_evenly(width, classes):
    groups = outcome_groups(width, classes)
    assert (np.sort(groups, axis=1) == np.eye(classes)[-1]).all()
    assert np.ptp(groups.sum(axis=0)) <= 1


def test_observables_have_the_readout_on_their_diagonal_and_ignore_spare_qubits():
    readout = np.random.default_rng(0).dirichlet([1, 1, 1], 8)
    for observable, column in zip(observables(readout, 4), readout.T, strict=True):
        np.testing.assert_allclose(observable.to_matrix(), np.diag(np.tile(column, 2)), atol=1e-15)
