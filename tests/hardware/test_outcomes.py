import numpy as np
import pytest
from qiskit.quantum_info import Statevector
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime.fake_provider import FakeGuadalupeV2

from qiskit_autoqml.circuits.circuit import Circuit, Gate
from qiskit_autoqml.circuits.gates import CX, NONE, RX, RY, RZZ
from qiskit_autoqml.hardware.budget import BudgetError
from qiskit_autoqml.hardware.outcomes import OutcomeSampler


def random_circuit(seed, width, length):
    random, gates = np.random.default_rng(seed), []
    for kind in random.integers(7, size=length).tolist():
        qubit, partner = random.choice(width, 2, replace=False).tolist()
        feature = NONE if kind == CX else int(random.integers(-1, 3))
        gates.append(Gate(kind, qubit, partner if kind >= CX else NONE, feature, *random.normal(size=2)))
    return Circuit.from_gates(width + 1, gates)


def exact(circuit, X, measured):
    bound = [circuit.to_qiskit().assign_parameters(row[circuit.features]) for row in X]
    return np.array([Statevector(one).probabilities(measured) for one in bound])


@pytest.mark.parametrize("seed", range(6))
def test_probabilities_match_qiskit_on_tiles_without_noise(seed):
    backend = AerSimulator.from_backend(FakeGuadalupeV2(), noise_model=None) if seed % 2 else None
    circuit, random = random_circuit(seed, 5, 4 + 3 * seed), np.random.default_rng(seed)
    X, measured = random.normal(size=(7, 3)), random.permutation(6)[: 2 + seed % 4].tolist()
    sampler = OutcomeSampler(circuit, measured, backend, shots=20_000, seed=seed)
    cost = sampler.estimate(X)
    np.testing.assert_allclose(sampler.probabilities(X), exact(circuit, X, measured), atol=0.015)
    assert sampler.budget.spent == cost
    assert sampler.estimate(X[::2]).executions == 0


@pytest.mark.parametrize("options", [{}, {"runtime_parameter_bind_enable": True}])
def test_a_clifford_row_does_not_make_aer_round_the_others(options):
    circuit = Circuit.from_gates(2, [Gate(RX, 0, feature=0, scale=1), Gate(RX, 1, feature=1, scale=1)])
    for X in ([[0, 1.0]], [[np.pi, 1.0]], [[1.0, 0]]):
        found = OutcomeSampler(circuit, [0, 1], AerSimulator(**options), 20_000, 0).probabilities(X)
        np.testing.assert_allclose(found, exact(circuit, np.array(X), [0, 1]), atol=0.015)


def test_more_bits_than_a_byte():
    gates = [Gate(RY, 0, feature=0, scale=1), *(Gate(CX, q, q + 1) for q in range(13)), Gate(RX, 9, offset=1)]
    circuit, X = Circuit.from_gates(14, gates), np.array([[1.0]])
    for measured in (range(10), range(14)):
        found = OutcomeSampler(circuit, measured, AerSimulator(), seed=0).probabilities(X)
        np.testing.assert_allclose(found, exact(circuit, X, list(measured)), atol=0.05)


def test_constant_and_empty_circuits():
    constant = Circuit.from_gates(2, [Gate(RY, 1, offset=np.pi)])
    sampler = OutcomeSampler(constant, [1, 0], AerSimulator(), shots=100)
    assert sampler.estimate(np.zeros((5, 0))).executions == 100
    np.testing.assert_allclose(sampler.probabilities(np.zeros((5, 0))), [[0, 1, 0, 0]] * 5)
    assert sampler.probabilities(np.zeros((0, 0))).shape == (0, 4)
    empty = OutcomeSampler(Circuit.from_gates(1, []), [0], AerSimulator(), budget=0)
    np.testing.assert_array_equal(empty.probabilities(np.zeros((2, 1))), [[1, 0]] * 2)


def test_mitigation_halves_the_error_and_leaves_distributions():
    gates = [Gate(RX, q, feature=q, scale=1) for q in range(3)]
    gates += [Gate(RZZ, q % 2, q % 2 + 1, offset=0.3) for q in range(4)] + [Gate(RY, 1, offset=0.4)]
    circuit, X = Circuit.from_gates(3, gates), np.random.default_rng(0).uniform(0, 1, (20, 3))
    errors = []
    for mitigation in (False, True):
        sampler = OutcomeSampler(circuit, [0, 1, 2], FakeGuadalupeV2(), 8192, 0, mitigation=mitigation)
        found = sampler.probabilities(X)
        assert found.min() >= 0
        np.testing.assert_allclose(found.sum(axis=1), 1)
        errors.append(np.linalg.norm(found - exact(circuit, X, [0, 1, 2])))
    assert errors[1] < errors[0] / 2


def test_bad_input_and_the_budget():
    circuit = Circuit.from_gates(2, [Gate(RY, 0, feature=1, scale=1)])
    for measured in ([], [0, 0], [2]):
        with pytest.raises(ValueError, match="measured_qubits"):
            OutcomeSampler(circuit, measured)
    for X in ([[0.0]], [[0, np.nan]]):
        with pytest.raises(ValueError, match="finite, with 2 columns"):
            OutcomeSampler(circuit, [0]).probabilities(X)
    with pytest.raises(BudgetError):
        OutcomeSampler(circuit, [0], budget=1).probabilities([[0, 1]])
