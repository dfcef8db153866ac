import numpy as np
import pytest
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.quantum_info import Operator, Pauli, Statevector
from scipy.linalg import expm

from qiskit_autoqml.circuits.circuit import Circuit, Gate
from qiskit_autoqml.circuits.gates import CX, GATES, NONE, RY, RZZ, H
from qiskit_autoqml.engine.plan import plan_circuit, plan_gates
from qiskit_autoqml.engine.states import statevectors


@pytest.mark.parametrize("kind", range(len(GATES)), ids=[gate.name for gate in GATES])
def test_each_gate_of_the_table_expands_to_qiskits_gate(kind):
    entry = GATES[kind]
    assert entry.num_qubits == get_standard_gate_name_mapping()[entry.name].num_qubits
    circuit = Circuit.from_gates(2, [Gate(kind, 1, 0 if entry.num_qubits == 2 else NONE, offset=0.7)])
    expanded = circuit.elementary()
    assert Operator(expanded.to_qiskit()).equiv(circuit.to_qiskit())
    assert (expanded.gates[:, 0] <= CX).all()
    assert expanded.num_entanglers == entry.cost == circuit.two_qubit_cost
    if entry.axes:
        assert Operator(circuit.to_qiskit()).equiv(expm(-0.35j * Pauli(entry.axes.ljust(2, "I")).to_matrix()))


def test_an_unknown_kind_raises():
    circuit = Circuit.from_gates(2, [Gate(len(GATES), 0, feature=0, scale=1.0)])
    with pytest.raises(ValueError, match="no gate of kind"):
        plan_circuit(circuit, 0)
    unexpanded = Circuit.from_gates(2, [Gate(RZZ, 0, 1, 0, 1.0)])
    with pytest.raises(ValueError, match="The engine runs"):
        plan_gates(unexpanded.gates, unexpanded.angles, 2, 0)


def test_angles_hold_products_and_weighted_sums():
    gates = [Gate(H, 0), Gate(RY, 1, NONE, 2, 1.0, 0.3), Gate(RZZ, 0, 1, 0, 2.0), Gate(RY, 0, NONE, 3, 1.0)]
    circuit = Circuit.from_gates(2, gates, ["(3 - x1) * (3 - x4)", "x0", "0.5 * x2 - 2 * x4", "asin(x2)"])
    assert circuit.features.tolist() == [1, 2, 4]
    X = np.random.default_rng(0).random((5, 5))
    assert circuit.columns(X)[:, 2] == pytest.approx(0.5 * X[:, 2] - 2 * X[:, 4])
    for row, state in zip(X, statevectors(circuit, X), strict=True):
        assert Statevector(circuit.to_qiskit().assign_parameters(row[[1, 2, 4]])).equiv(state)
    assert np.allclose(statevectors(circuit.with_dense_features(), X[:, [1, 2, 4]]), statevectors(circuit, X))


@pytest.mark.parametrize("formula", ["__import__('os')", "x0.real", "x0 +", "'a' * 9", "y1", "x0 % 2"])
def test_a_formula_is_only_arithmetic(formula):
    with pytest.raises(ValueError, match="Cannot evaluate"):
        Circuit.from_gates(1, [Gate(RY, 0, NONE, 0, 1.0)], [formula]).columns(np.ones((1, 2)))
