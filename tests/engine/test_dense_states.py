import numpy as np
import pytest
from qiskit.circuit import Gate, Parameter, QuantumCircuit
from qiskit.circuit.library import PauliEvolutionGate, QFTGate
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import (
    Pauli,
    SparsePauliOp,
    Statevector,
    random_clifford,
    random_statevector,
    random_unitary,
)

from qiskit_autoqml.circuits.lowering import lower
from qiskit_autoqml.engine.dense_states import bloch_vectors_of, evolved_states, prepared_state


def assert_same_state(ours, expected):
    np.testing.assert_allclose(ours * np.vdot(ours, expected.data), expected.data, atol=1e-10)


@pytest.mark.parametrize("qubits", range(1, 9))
@pytest.mark.parametrize("depth", [0, 1, 3, 30])
def test_random_circuits_prepare_qiskits_states(qubits, depth):
    for seed in range(3):
        circuit = random_circuit(qubits, depth, max_operands=min(qubits, 2 + seed), seed=seed)
        assert_same_state(prepared_state(circuit), Statevector(circuit))


def test_every_kind_of_operation():
    circuit = QuantumCircuit(5, 1, global_phase=0.3)
    circuit.reset(0)
    circuit.initialize(random_statevector(4, seed=0), [3, 1])
    circuit.prepare_state(random_statevector(4, seed=1), [4, 0])
    circuit.append(random_circuit(3, 4, seed=0).to_gate(), [4, 2, 1])
    circuit.barrier()
    circuit.delay(10, 2)
    for qubits in ([2], [3, 0], [1, 4, 2]):
        circuit.unitary(np.asfortranarray(random_unitary(2 ** len(qubits), seed=0).data), qubits)
    circuit.append(PauliEvolutionGate(SparsePauliOp(["XZY", "ZZI"]), 0.4), [0, 2, 3])
    circuit.append(PauliEvolutionGate(SparsePauliOp(["XZ", "ZZ"]), 0.4), [4, 3])
    circuit.append(random_clifford(2, seed=0), [1, 0])
    circuit.append(QFTGate(3), [0, 1, 4])
    circuit.mcx([0, 1, 2], 3, ctrl_state="010")
    circuit.cx(0, 1, ctrl_state=0)
    circuit.ry(Parameter("a"), 2)
    circuit = circuit.assign_parameters([0.7])
    assert_same_state(prepared_state(circuit), Statevector(circuit))


@pytest.mark.parametrize(
    ("add", "words"),
    [
        (lambda circuit: circuit.measure_all(), "'measure'.*remove_final_measurements"),
        (lambda circuit: circuit.reset(0), "'reset' to qubits in use"),
        (lambda circuit: circuit.initialize([0, 1], 0), "'initialize' to qubits in use"),
        (lambda circuit: circuit.rx(Parameter("a"), 0), "without values, such as a"),
        (lambda circuit: circuit.append(Gate("box", 1, []), [0]), "'box' has no definition"),
    ],
)
def test_a_circuit_without_one_state_is_refused(add, words):
    circuit = QuantumCircuit(2)
    circuit.h(0)
    add(circuit)
    with pytest.raises(ValueError, match=words):
        prepared_state(circuit)


@pytest.mark.parametrize(("qubits", "rows"), [(1, 1), (1, 11), (2, 5), (3, 2), (6, 7)])
def test_a_batch_of_states_and_their_bloch_vectors(qubits, rows):
    states = [random_statevector(2**qubits, seed=seed) for seed in range(rows)]
    circuit = random_circuit(qubits, 4, max_operands=min(qubits, 2), seed=1)
    ours = evolved_states(np.array([state.data for state in states]), lower(circuit))
    for row, vectors, state in zip(ours, bloch_vectors_of(ours, range(qubits)), states, strict=True):
        assert_same_state(row, after := state.evolve(circuit))
        expected = [[after.expectation_value(Pauli(axis), [q]) for axis in "XYZ"] for q in range(qubits)]
        np.testing.assert_allclose(vectors, expected, atol=1e-10)
