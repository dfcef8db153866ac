"""EQC on rows that are quantum states."""

import numpy as np
import pytest
from qiskit.circuit import ParameterVector, QuantumCircuit
from qiskit.quantum_info import Pauli, Statevector
from qiskit_aer import AerSimulator
from qiskit_machine_learning.datasets import phase_of_matter_data
from sklearn.base import clone

from qiskit_autoqml import EQC, load_model, save_model

FEATURE_MAP = QuantumCircuit(3)
for qubit, angle in enumerate(ParameterVector("w", 3)):
    FEATURE_MAP.ry(angle, qubit)
FEATURE_MAP.cx(0, 1)
FEATURE_MAP.sx(2)
ANGLES = np.random.default_rng(0).uniform(-np.pi, np.pi, (220, 3))
VALUES = np.array(
    [Statevector(FEATURE_MAP.assign_parameters(row)).expectation_value(Pauli("YXX")) for row in ANGLES]
)
# Rows near the boundary are left out.
ANGLES, y = ANGLES[np.abs(VALUES) > 0.1], VALUES[np.abs(VALUES) > 0.1].real > 0
CIRCUITS = [FEATURE_MAP.assign_parameters(row) for row in ANGLES]
STATES = np.array([Statevector(circuit) for circuit in CIRCUITS])


@pytest.fixture(scope="module")
def model():
    return EQC(generations=3, random_state=0).fit(CIRCUITS[:100], y[:100])


def test_the_circuit_after_the_state_learns_a_hidden_observable(model):
    assert model.score(STATES[100:], y[100:]) > 0.95
    for row in range(len(model.pareto_front_)):
        other = model.select(row)
        ends = [Statevector(state).evolve(other.circuit_) for state in STATES[:3]]
        expected = [[end.expectation_value(one).real for one in other.observables_] for end in ends]
        np.testing.assert_allclose(other.expectation_values(STATES[:3]), expected, atol=1e-10)


def test_phases_of_matter_are_told_apart_whatever_the_global_phase():
    X, labels, X_test, truth = phase_of_matter_data(40, 30, 6, model="annni", one_hot=False, seed=0)
    phases = np.exp(2j * np.pi * np.random.default_rng(0).random((40, 1)))
    model = EQC(generations=4, random_state=0).fit(X * phases, labels)
    assert model.score(X_test, truth) > 0.9
    np.testing.assert_allclose(model.predict_proba(X * phases), model.predict_proba(X), atol=1e-9)


def test_a_saved_model_predicts_the_same_and_its_search_goes_on(model, tmp_path):
    part = clone(model).set_params(generations=2).fit(CIRCUITS[:100], y[:100])
    save_model(part, tmp_path / "part.aqml")
    loaded = load_model(tmp_path / "part.aqml")
    np.testing.assert_array_equal(loaded.predict_proba(STATES), part.predict_proba(STATES))
    loaded.set_params(generations=3, warm_start=True).fit(CIRCUITS[:100], y[:100])
    np.testing.assert_array_equal(loaded.predict_proba(STATES), model.predict_proba(STATES))


def test_only_circuits_run_on_a_backend(model):
    there = model.on_backend(AerSimulator(), shots=4096, seed=0)
    assert (
        0 < np.abs(there.expectation_values(CIRCUITS[:4]) - model.expectation_values(STATES[:4])).max() < 0.03
    )
    with pytest.raises(ValueError, match="ircuit"):
        there.predict(STATES[:4])


def test_the_network_follows_a_given_state_preparation(model):
    network, weights = model.to_qnn(FEATURE_MAP)
    np.testing.assert_allclose(
        network.forward(ANGLES[:3], weights), model.expectation_values(STATES[:3]), atol=1e-9
    )
    with pytest.raises(ValueError, match="circuit of 3 qubits"):
        model.to_qnn()


@pytest.mark.parametrize(
    ("unfitted", "message"), [(EQC.paper(), "encodes numbers"), (EQC(num_qubits=4), "rows have 3 qubits")]
)
def test_settings_that_cannot_apply_to_states_are_refused(unfitted, message):
    with pytest.raises(ValueError, match=message):
        unfitted.fit(STATES, y)
