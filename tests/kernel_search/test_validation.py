import numpy as np
from qiskit.quantum_info import Statevector

from qiskit_autoqml.circuits.circuit import Circuit, Gate
from qiskit_autoqml.circuits.gates import CX, RY
from qiskit_autoqml.circuits.simplify import FIDELITY
from qiskit_autoqml.engine.losses import LOSS
from qiskit_autoqml.kernel_search.data import SearchData
from qiskit_autoqml.kernel_search.designs import Designs
from qiskit_autoqml.kernel_search.validation import Validator


def test_any_function_of_the_gram_matrix_can_be_the_fitness():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(21, 2)), rng.permutation(21) % 2
    turns = [Gate(RY, qubit, feature=qubit, scale=1.0) for qubit in (0, 1)]
    circuits = [Circuit.from_gates(2, gates) for gates in (turns, [*turns, Gate(CX, 0, 1), *turns])]

    def misalignment(K, C, splits, outcomes, index, part, parts):
        signs = 2 * splits.targets - 1
        outcomes.verdicts[index] = -signs @ K[:21, :21] @ signs

    data = SearchData(X, y, np.arange(2), np.ones(21), np.arange(21), y, FIDELITY)
    validator = Validator(data, np.arange(21)[None] % 3, tolerance=0.01, fitness=misalignment)
    losses = validator.verdicts(Designs.from_circuits(circuits, np.ones(2)))[:, LOSS]
    for circuit, loss in zip(circuits, losses, strict=True):
        states = np.array([Statevector(circuit.to_qiskit().assign_parameters(row)).data for row in X])
        assert np.isclose(loss, -(2 * y - 1) @ np.abs(states.conj() @ states.T) ** 2 @ (2 * y - 1), rtol=1e-4)
