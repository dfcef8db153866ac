import numpy as np
from qiskit.quantum_info import Operator

from qiskit_autoqml.circuits.circuit import Circuit, Gate
from qiskit_autoqml.circuits.gates import GATES, NONE, RZ, RZZ
from qiskit_autoqml.circuits.simplify import merged_rotations


def test_merging_keeps_the_unitary():
    rng, saved = np.random.default_rng(0), 0
    for _ in range(60):
        gates = []
        for kind in rng.choice(rng.choice(len(GATES), 4), 12):
            qubit, partner = rng.permutation(3)[:2]
            gates.append(
                Gate(kind, qubit, partner if GATES[kind].num_qubits == 2 else NONE, offset=rng.normal())
            )
        circuit = Circuit.from_gates(3, gates)
        merged = merged_rotations(circuit)
        assert Operator(merged.to_qiskit()) == Operator(circuit.to_qiskit())
        saved += len(circuit) - len(merged)
    assert saved, "no circuit had gates to merge"


def test_a_rotation_moves_ahead_of_a_pair_that_it_commutes_with():
    circuit = Circuit.from_gates(2, [Gate(RZ, 0, offset=1), Gate(RZZ, 0, 1, offset=1), Gate(RZ, 1, offset=1)])
    assert (circuit.depth, merged_rotations(circuit).depth) == (3, 2)
