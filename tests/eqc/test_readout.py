import numpy as np
import pytest
from qiskit.quantum_info import SparsePauliOp, random_statevector
from scipy.special import softmax

from qiskit_autoqml.eqc.readout import logit_readout, marginal, observables, outcome_groups, register_outcomes


def test_two_classes_are_the_sign_of_z_on_every_qubit():
    even, odd = observables(outcome_groups(3, 2)[None], np.arange(3)[None], 3)
    assert even == SparsePauliOp(["III", "ZZZ"], [0.5, 0.5])
    assert odd == SparsePauliOp(["III", "ZZZ"], [0.5, -0.5])


@pytest.mark.parametrize(("width", "classes"), [(2, 3), (2, 4), (4, 3), (4, 10), (6, 40)])
def test_groups_share_out_the_outcomes_evenly(width, classes):
    groups = outcome_groups(width, classes)
    assert (np.sort(groups, axis=1) == np.eye(classes)[-1]).all()
    assert np.ptp(groups.sum(axis=0)) <= 1


def test_observables_have_the_readout_on_their_diagonal_and_ignore_spare_qubits():
    readout = np.random.default_rng(0).dirichlet([1, 1, 1], 8)
    for observable, column in zip(observables(readout[None], np.arange(3)[None], 4), readout.T, strict=True):
        np.testing.assert_allclose(observable.to_matrix(), np.diag(np.tile(column, 2)), atol=1e-15)


@pytest.mark.parametrize("measured", [[[0], [1], [2], [3]], [[1, 3]]])
def test_a_readout_of_logits_gives_their_softmax(measured):
    rng, measured = np.random.default_rng(0), np.array(measured)
    logits, state = (
        rng.normal(0, 5, (len(measured), 2 ** measured.shape[1], 3)),
        random_statevector(16, seed=0),
    )
    readout, link = logit_readout(logits)
    values = np.array([[state.expectation_value(one).real for one in observables(readout, measured, 4)]])
    expected = sum(state.probabilities(qubits) @ own for qubits, own in zip(measured, logits, strict=True))
    np.testing.assert_allclose(link.probabilities(values)[0], softmax(expected), atol=1e-4)
    assert readout.min() >= 0
    assert values.sum() == pytest.approx(1)


def test_marginals_are_qiskits():
    state, qubits = random_statevector(32, seed=0), [0, 2, 3]
    expected = state.probabilities(qubits)
    np.testing.assert_allclose(marginal(state.probabilities()[None], qubits)[0], expected)
    np.testing.assert_allclose(np.bincount(register_outcomes(5, *qubits), state.probabilities()), expected)
