import pickle

import numpy as np
import pytest
from qiskit.circuit import Gate, Parameter, ParameterVector, QuantumCircuit, library
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import SparsePauliOp, Statevector, random_clifford, random_unitary
from qiskit_machine_learning.algorithms import QSVC
from qiskit_machine_learning.kernels import FidelityStatevectorKernel

from qiskit_autoqml import ExactKernel, decode_genome
from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.circuits.circuit import Gate as ArrayGate
from qiskit_autoqml.engine import gram, torch_gram
from qiskit_autoqml.engine.states import statevectors

KINDS = ["fidelity", "overlap", "projected"]


def sandwich(operation, qubits, width=3):
    """The operation between two data layers, where it cannot cancel."""
    x = ParameterVector("x", width)
    circuit = QuantumCircuit(width)
    for q in range(width):
        circuit.ry(x[q], q)
        circuit.rz(0.3 + q, q)
    circuit.append(operation, qubits)
    for q in range(width):
        circuit.rx(x[q - 1], q)
    return circuit


class MatrixOnly(Gate):
    def __init__(self):
        super().__init__("rx", 2, [])

    def __array__(self, dtype=None, copy=None):
        return random_unitary(4, seed=5).data


def expression_circuit():
    a, b, c = Parameter("a b"), Parameter("c0"), Parameter("x[10]")
    circuit = QuantumCircuit(2, global_phase=a * b)
    angles = [(np.pi - a) * (np.pi - b), (a / 9).arcsin() - (b / 9).arccos() + c.arctan(), a**2 / 3, -(b**2)]
    angles += [abs(a).log(), 2**c, a - (b - c), a.sign(), 1 / (a * b), (-a).exp() * b.tan() / 50, 3 * a + 1]
    angles += [
        a / (b / c),
        (a - b) ** 3 / 7,
        a.conjugate(),
        0 * a,
        (a * 1e-7) * (b * 1e6),
        a * (-2) - (-b),
        c.cos(),
    ]
    for index, angle in enumerate(angles):
        [circuit.rx, circuit.p, circuit.ry][index % 3](angle, index % 2)
        circuit.cx(index % 2, 1 - index % 2)
    return circuit


def with_symbolic_angles(seed):
    source, x = random_circuit(4, 4, max_operands=4, seed=seed), ParameterVector("x", 3)
    circuit = library.z_feature_map(4, reps=1).assign_parameters([x[0], x[1], x[2], x[0] * x[1]])
    for index, gate in enumerate(source.data):
        operation = gate.operation
        if operation.params:
            operation = type(operation)(*(p * x[(index + i) % 3] for i, p in enumerate(operation.params)))
        circuit.append(operation, [source.find_bit(q).index for q in gate.qubits])
    return circuit


t = Parameter("t")
CIRCUITS = {
    "zz": library.zz_feature_map(4),
    "pauli": library.pauli_feature_map(3, paulis=["Y", "XZ", "ZYX"]),
    "su2": library.efficient_su2(3, reps=2),
    "excitation": library.excitation_preserving(3, reps=1),
    "nested": sandwich(library.real_amplitudes(2, reps=1).to_gate().control(1, annotated=False), [2, 0, 1]),
    "annotated": sandwich(library.RYGate(t).control(2, ctrl_state=1, annotated=True), [2, 0, 1]),
    "unitary": sandwich(library.UnitaryGate(random_unitary(8, seed=1)), [1, 2, 0]),
    "almost identity": sandwich(library.UnitaryGate(library.RXXGate(2e-5).to_matrix()), [0, 2]),
    "matrix only": sandwich(MatrixOnly(), [2, 0]),
    "clifford": sandwich(random_clifford(2, seed=2), [0, 1]),
    "fourier": sandwich(library.QFTGate(3), [0, 1, 2]),
    "commuting": sandwich(
        library.PauliEvolutionGate(SparsePauliOp(["XY", "YX", "II"], [1, 0.4, 2]), t), [2, 0]
    ),
    "evolution": sandwich(library.PauliEvolutionGate(SparsePauliOp(["XY", "ZI"], [1, 0.4]), t), [0, 1]),
    "expressions": expression_circuit(),
    "no parameters": QuantumCircuit(2),
    **{f"random {seed}": with_symbolic_angles(seed) for seed in range(6)},
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", CIRCUITS)
def test_library_circuits_match_statevector(name, kind, qiskit_kernel):
    circuit = CIRCUITS[name]
    X, Y = np.split(np.random.default_rng(0).uniform(-3, 3, (8, circuit.num_parameters)), [5])
    actual = ExactKernel(feature_map=circuit, kind=kind, gamma=0.7).evaluate(X, Y)
    np.testing.assert_allclose(actual, qiskit_kernel(circuit, X, Y, kind, 0.7), atol=1e-10, rtol=0)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(25))
def test_random_genomes_match_statevector(seed, kind, qiskit_kernel):
    rng = np.random.default_rng(seed)
    qubits = int(rng.integers(1, 7))
    circuit = decode_genome(rng.integers(0, 2, 7 * qubits * rng.integers(1, 12)), qubits, 9)
    X = rng.normal(size=(rng.integers(1, 10), circuit.num_parameters))
    actual = ExactKernel(feature_map=circuit, kind=kind).evaluate(X)
    np.testing.assert_allclose(actual, qiskit_kernel(circuit, X, X, kind), atol=1e-10, rtol=0)


def test_statevectors_match_qiskit_with_two_qubit_rotations():
    rng = np.random.default_rng(0)
    gates = []
    for kind in rng.integers(0, 7, 40):
        a, b = rng.permutation(4)[:2]
        angle = (-1, 0, 0) if kind == 3 else (rng.integers(3), *rng.normal(size=2))
        gates.append(ArrayGate(kind, a, b if kind >= 3 else -1, *angle))
    circuit, X = Circuit.from_gates(5, gates), rng.normal(size=(6, 3))
    expected = [Statevector(circuit.to_qiskit().assign_parameters(row)).data for row in X]
    np.testing.assert_allclose(statevectors(circuit, X), expected, atol=1e-12)


@pytest.mark.filterwarnings("ignore:.*(identity|flat)")
@pytest.mark.parametrize("scale", [1e8, 1e9, 1e100])
def test_angles_beyond_precision_still_give_a_kernel(scale):
    X = scale * np.random.default_rng(0).uniform(1, 8, (20, 3))
    K = ExactKernel(feature_map=library.zz_feature_map(3)).evaluate(X)
    np.testing.assert_allclose(K.diagonal(), 1)
    assert np.linalg.eigvalsh(K).min() > -1e-8


def test_huge_angles_stay_exact(qiskit_kernel):
    circuit, X = library.z_feature_map(2), np.random.default_rng(0).normal(size=(5, 2)) * 1e8
    np.testing.assert_allclose(
        ExactKernel(feature_map=circuit).evaluate(X), qiskit_kernel(circuit, X, X), atol=1e-10
    )


@pytest.mark.parametrize("qubits", [3, 10])
@pytest.mark.parametrize("kind", KINDS)
def test_threads_blocks_and_torch_change_nothing(kind, qubits, monkeypatch):
    import torch

    circuit = library.zz_feature_map(qubits, entanglement="linear").tensor(
        library.z_feature_map(1, parameter_prefix="y")
    )
    X = np.random.default_rng(1).normal(size=(301, qubits + 1)) / qubits
    whole = ExactKernel(feature_map=circuit, kind=kind, n_jobs=1).evaluate(X)
    assert np.array_equal(whole, whole.T)
    assert np.array_equal(whole, ExactKernel(feature_map=circuit, kind=kind, n_jobs=3).evaluate(X))
    monkeypatch.setattr(gram, "STATE_BYTES", 2000 << qubits)
    monkeypatch.setattr(torch_gram, "STATE_BYTES", 20000 << qubits)
    for device in ("cpu", torch.device("cpu")):
        kernel = ExactKernel(feature_map=circuit, kind=kind, device=device)
        np.testing.assert_allclose(kernel.evaluate(X), whole, atol=1e-12)
        np.testing.assert_allclose(kernel.evaluate(X[:7], X), whole[:7], atol=1e-12)


def test_entangled_ten_qubits_match_statevector(qiskit_kernel):
    circuit, X = library.zz_feature_map(10), np.random.default_rng(0).normal(size=(300, 10)) / 100
    kernel = ExactKernel(feature_map=circuit)
    expected = qiskit_kernel(circuit, X[:5], X[:5])
    np.testing.assert_allclose(kernel.evaluate(X)[:5, :5], expected, atol=1e-10)
    np.testing.assert_allclose(kernel.evaluate(X[:140], X)[:5, :5], expected, atol=1e-10)


def test_width_is_free_when_clusters_are_small():
    x = ParameterVector("x", 156)
    circuit = QuantumCircuit(156)
    for q in range(156):
        circuit.ry(x[q], q)
    X = np.random.default_rng(0).normal(size=(9, 156)) / 10
    expected = np.prod(np.cos((X[:, None] - X[None]) / 2) ** 2, axis=2)
    np.testing.assert_allclose(ExactKernel(feature_map=circuit).evaluate(X), expected, atol=1e-12)


def test_repeated_eigenvalues_are_not_distorted():
    """Qiskit's own projection is wrong by 0.2 on this grid."""
    x = ParameterVector("x", 2)
    circuit = QuantumCircuit(2)
    for q in range(2):
        circuit.rx(np.pi * x[q], q)
    X = np.array([[a, b] for a in (0, 0.5, 1, 1.5) for b in (0, 0.5, 1, 1.5)])
    expected = np.prod(np.cos(np.pi * (X[:, None] - X[None]) / 2) ** 2, axis=2)
    np.testing.assert_allclose(ExactKernel(feature_map=circuit).evaluate(X), expected, atol=1e-12)


def test_is_a_drop_in_for_the_stock_kernel():
    circuit, X = library.zz_feature_map(2), np.random.default_rng(0).normal(size=(30, 2))
    y = X[:, 0] > 0
    ours = pickle.loads(pickle.dumps(QSVC(quantum_kernel=ExactKernel(feature_map=circuit)).fit(X, y)))
    stock = QSVC(quantum_kernel=FidelityStatevectorKernel(feature_map=circuit, enforce_psd=False)).fit(X, y)
    np.testing.assert_allclose(ours.decision_function(X + 0.1), stock.decision_function(X + 0.1), atol=5e-3)
    assert ours.quantum_kernel.evaluate(X[0], X).shape == (1, 30)


def test_bad_input_is_named():
    kernel = ExactKernel(feature_map=library.zz_feature_map(2))
    with pytest.raises(ValueError, match="2 parameters"):
        kernel.evaluate(np.zeros((3, 5)))
    with pytest.raises(ValueError, match=r"NaN.*row 1"):
        kernel.evaluate([[0, 0], [np.nan, 0]])
    with pytest.raises(ValueError, match="not a finite real number"):
        ExactKernel(feature_map=expression_circuit()).evaluate([[20, 1, 1]])
    with pytest.raises(ValueError, match="'fidelity', 'overlap', 'projected'"):
        ExactKernel(feature_map=library.zz_feature_map(2), kind="rbf")
    with pytest.raises(ValueError, match="CUDA GPUs"):
        ExactKernel(feature_map=library.zz_feature_map(2), device="cuda:99")
    measured = library.zz_feature_map(2)
    measured.measure_all()
    with pytest.raises(ValueError, match=r"'measure'.*remove_final_measurements"):
        ExactKernel(feature_map=measured)
