"""Wide circuits: every path against Statevector on few qubits, and against Aer's MPS method on many."""

import numpy as np
import pytest
from qiskit.circuit import ParameterVector, QuantumCircuit, library
from qiskit.quantum_info import Pauli, Statevector
from qiskit.transpiler import CouplingMap
from qiskit_aer import AerSimulator

from qiskit_autoqml import ExactKernel
from qiskit_autoqml.circuits.lowering import lower
from qiskit_autoqml.circuits.simplify import FIDELITY, PROJECTED
from qiskit_autoqml.engine import paths
from qiskit_autoqml.engine.wide import choice, mps

KINDS = ["fidelity", "overlap", "projected"]
ONE_QUBIT = ["rx", "ry", "rz", "p", "h", "s", "sx", "t"]
TWO_QUBITS = ["cx", "cz", "rxx", "ryy", "rzz", "rzx", "cp", "cry", "swap", "ecr"]


def random_map(seed, qubits, gates, reach, coupled=0.4):
    """Random gates on a line of qubits in random order."""
    rng, x = np.random.default_rng(seed), ParameterVector("x", 4)
    circuit, line = QuantumCircuit(qubits), rng.permutation(qubits).tolist()
    for index in range(4):
        circuit.ry(x[index], line[index])
    for _ in range(gates):
        is_pair = rng.random() < coupled
        name, at = rng.choice(TWO_QUBITS if is_pair else ONE_QUBIT), rng.integers(qubits - is_pair)
        ends = rng.permutation([at, min(qubits - 1, at + rng.integers(1, reach + 1))]) if is_pair else [at]
        a, b = x[int(rng.integers(4))], x[int(rng.integers(4))]
        angle = [rng.normal() * a + rng.normal(), a * b, rng.normal()][rng.integers(3)]
        has_angle = name[0] == "r" or name in ("p", "cp", "cry")
        getattr(circuit, name)(*[angle] * has_angle, *(line[end] for end in ends))
    return circuit


def ising_map(edges, scale=0.1, layers=2):
    """Metcalf et al.'s map, on any couplings."""
    qubits = np.max(edges) + 1
    x, circuit = ParameterVector("x", qubits), QuantumCircuit(qubits)
    circuit.h(range(qubits))
    for _ in range(layers):
        for i in range(qubits):
            circuit.rz(2 * scale * x[i], i)
        for i, j in edges:
            circuit.rxx(np.pi * scale**2 * (1 - x[i]) * (1 - x[j]), i, j)
    return circuit


def line(qubits, reach=1, seed=None):
    order = list(range(qubits)) if seed is None else np.random.default_rng(seed).permutation(qubits).tolist()
    return [(order[i], order[j]) for i in range(qubits) for j in range(i + 1, min(qubits, i + reach + 1))]


HEAVY_HEX = list(CouplingMap.from_heavy_hex(7, bidirectional=False).get_edges())


def rows_for(circuit, count, seed=0):
    return np.random.default_rng(seed).uniform(0, 2, (count, circuit.num_parameters))


@pytest.fixture
def force(monkeypatch):
    """Send clusters of three or more qubits down one path."""

    def send(path):
        monkeypatch.setattr(paths, "NARROW", 0)
        monkeypatch.setattr(
            choice.Part, "cheapest_path", lambda part, *_: path if part.cluster.qubits[2:] else "state vector"
        )

    return send


@pytest.mark.parametrize("seed", range(12))
def test_each_path_matches_statevector(seed, force, qiskit_kernel):
    circuit = random_map(seed, 5 + seed % 4, 15 + 6 * seed, reach=1 + seed % 3)
    X, Y = np.split(rows_for(circuit, 5, seed), [2 + seed % 2])
    expected = {kind: qiskit_kernel(circuit, X, Y, kind, 0.7) for kind in KINDS}
    for path, kind in [*(("MPS", kind) for kind in KINDS), ("light cones", "projected")]:
        force(path)
        kernel = ExactKernel(feature_map=circuit, kind=kind, gamma=0.7)
        np.testing.assert_allclose(kernel.evaluate(X, Y), expected[kind], atol=1e-8, rtol=0)


@pytest.mark.parametrize("path", ["MPS", "light cones", "state vector"])
@pytest.mark.parametrize("seed", range(3))
def test_bloch_vectors_match_statevector(seed, path, force):
    force(path)
    circuit = random_map(seed, 7, 12 + 20 * seed, reach=2)
    X = rows_for(circuit, 2)
    states = [Statevector(circuit.assign_parameters(row)) for row in X]
    expected = [[[s.expectation_value(Pauli(p), [q]) for p in "XYZ"] for q in range(7)] for s in states]
    np.testing.assert_allclose(paths.bloch_vectors(lower(circuit), X), np.real(expected), atol=1e-10, rtol=0)


@pytest.mark.parametrize("scale", [0.03, 0.1, 0.3])
def test_compressed_states_keep_the_promised_error(scale, force, monkeypatch):
    circuit = ising_map(line(12, reach=3), scale, layers=3)
    X = rows_for(circuit, 20)
    expected = ExactKernel(feature_map=circuit).evaluate(X)
    force("MPS")
    np.testing.assert_allclose(ExactKernel(feature_map=circuit).evaluate(X), expected, atol=1e-8, rtol=0)
    # The bound holds at an error that is large enough to see, too.
    monkeypatch.setattr(paths, "STATE_ERROR", 1e-3)
    assert 1e-9 < np.abs(ExactKernel(feature_map=circuit).evaluate(X) - expected).max() < 4e-3


def between_neighbours(circuit):
    """The same circuit on a line. Aer would not swap qubits back, and its bonds would grow with each gate."""
    routed, swap = circuit.copy_empty_like(), library.UnitaryGate(library.SwapGate())
    for step in circuit.data:
        places = [circuit.find_bit(qubit).index for qubit in step.qubits]
        moves = range(places[0], places[-1] - 1)
        for place in moves:
            routed.append(swap, [place, place + 1])
        routed.append(step.operation, [places[-1] - 1, places[-1]][-len(places) :])
        for place in reversed(moves):
            routed.append(swap, [place, place + 1])
    return routed


def aer_state(circuit):
    """Aer's site tensors, each of shape (2, left, right), and its one-qubit density matrices."""
    qubits, circuit = range(circuit.num_qubits), between_neighbours(circuit)
    circuit.save_matrix_product_state(label="state")
    for qubit in qubits:
        circuit.save_density_matrix([qubit], label=str(qubit))
    simulator = AerSimulator(method="matrix_product_state", matrix_product_state_truncation_threshold=1e-22)
    # Aer's estimate counts every gate of a commuting layer, and would refuse.
    simulator.set_options(max_memory_mb=-1)
    values = simulator.run(circuit, shots=1).result().data()
    gammas, lambdas = values["state"]
    tensors = [np.array(gamma) * weights for gamma, weights in zip(gammas, [*lambdas, 1], strict=True)]
    return tensors, [values[str(qubit)].data for qubit in qubits]


@pytest.mark.parametrize(("qubits", "reach", "seed"), [(156, 1, 0), (60, 1, 1), (40, 2, 2)])
def test_wide_maps_match_aer(qubits, reach, seed):
    circuit = ising_map(line(qubits, reach), scale=0.5)
    X = rows_for(circuit, 1, seed) + np.random.default_rng(seed).normal(size=(2, qubits)) / 20
    states, vectors = zip(*(aer_state(circuit.assign_parameters(row)) for row in X), strict=True)
    environment = np.ones((1, 1))
    for left, right in zip(*states, strict=True):
        environment = (left.conj().mT @ environment @ right).sum(axis=0)
    overlap = environment[0, 0]
    expected = abs(overlap) ** 2, overlap.real, np.exp(-np.sum(np.abs(np.subtract(*vectors)) ** 2))
    assert 0.1 < expected[0] < 0.99
    shuffled = QuantumCircuit(qubits).compose(
        circuit, np.random.default_rng(seed).permutation(qubits).tolist()
    )
    for kind, value in zip(KINDS, expected, strict=True):
        assert ExactKernel(feature_map=shuffled, kind=kind).evaluate(X)[0, 1] == pytest.approx(
            value, abs=1e-8
        )


@pytest.mark.parametrize(
    ("circuit", "bond"),
    [
        (ising_map(line(40)), 4),
        (ising_map(line(40, seed=1)), 4),
        (ising_map(line(40, reach=2, seed=2)), 16),
        (ising_map(line(40, reach=4, seed=3)), 256),
        (ising_map(line(40, reach=3) * 3, layers=1), 8),
        (ising_map([*line(40), (39, 0)]), 16),
        (ising_map([(20, other) for other in range(40) if other != 20]), 4),
        (library.zz_feature_map(40, entanglement="linear"), 4),
        (library.efficient_su2(40, reps=3), 8),
    ],
)
def test_the_bond_bound_is_no_larger_than_it_must_be(circuit, bond):
    (part,) = paths.choose_paths(lower(circuit), PROJECTED, 10)
    assert part.chain.bonds.max() == bond


@pytest.mark.parametrize(
    ("circuit", "kernel_kind", "path"),
    [
        (library.zz_feature_map(14), FIDELITY, "state vector"),
        (ising_map(line(16)), FIDELITY, "MPS"),
        (library.efficient_su2(30, "ry", "linear", reps=2), PROJECTED, "MPS"),
        (ising_map(HEAVY_HEX), PROJECTED, "light cones"),
        (ising_map(HEAVY_HEX, layers=1), FIDELITY, "MPS"),
    ],
)
def test_the_cheapest_path_is_chosen(circuit, kernel_kind, path):
    assert list(paths.choose_paths(lower(circuit), kernel_kind, 200).values()) == [path]


@pytest.mark.parametrize("kind", KINDS)
def test_threads_memory_and_other_rows_change_nothing(kind, monkeypatch):
    circuit = ising_map(line(14)).tensor(library.zz_feature_map(2, parameter_prefix="y"))
    X = rows_for(circuit, 150)
    whole = ExactKernel(feature_map=circuit, kind=kind, n_jobs=1).evaluate(X)
    kernel = ExactKernel(feature_map=circuit, kind=kind, n_jobs=3)
    assert np.array_equal(kernel.evaluate(X), whole)
    np.testing.assert_allclose(whole, whole.T, atol=1e-15)
    monkeypatch.setattr(mps, "_MOST_PANELS", 1)
    monkeypatch.setattr(mps, "available_memory", lambda: 400_000)
    np.testing.assert_allclose(kernel.evaluate(X), whole, atol=1e-12)
    np.testing.assert_allclose(kernel.evaluate(X, X[3:80]), whole[:, 3:80], atol=1e-12)
    assert kernel.evaluate(X[:0], X).shape == (0, 150)


@pytest.mark.parametrize("kind", ["fidelity", "projected"])
def test_a_circuit_that_fits_no_path_is_refused(kind):
    kernel = ExactKernel(feature_map=ising_map(line(70, reach=12)), kind=kind)
    with pytest.raises(
        MemoryError, match=r"70 qubits, with a bond dimension of up to 1.67772e\+07, needs .* GiB"
    ):
        kernel.evaluate(np.zeros((2, 70)))


def test_rows_that_outgrow_the_memory_are_refused_and_not_truncated(monkeypatch):
    monkeypatch.setattr(mps, "available_memory", lambda: 15_000_000)
    weak, strong = (ising_map(line(40), scale, layers=5) for scale in (0.01, 1))
    assert ExactKernel(feature_map=weak).evaluate(rows_for(weak, 3)).min() > 0.9
    with pytest.raises(MemoryError, match=r"bond dimension over \d+, and up to 32\..* GiB"):
        ExactKernel(feature_map=strong).evaluate(rows_for(strong, 3))


def test_a_deep_circuit_is_tried_if_its_bound_does_not_fit():
    weak, strong = (ising_map(line(30), scale, layers=16) for scale in (0.004, 1))
    X = rows_for(weak, 2) * (np.arange(30) < 12) + (np.arange(30) >= 12)
    # Where x is 1 a qubit is not coupled, so the first 12 give the whole kernel.
    expected = ExactKernel(feature_map=ising_map(line(12), 0.004, layers=16)).evaluate(X[:, :12])
    np.testing.assert_allclose(ExactKernel(feature_map=weak).evaluate(X), expected, atol=1e-8, rtol=0)
    with pytest.raises(MemoryError, match=r"bond dimension over 64, and up to 32768\..* GiB"):
        ExactKernel(feature_map=strong).evaluate(rows_for(strong, 2))


@pytest.mark.parametrize("seed", range(8))
def test_any_last_layer_of_commuting_couplings_matches_statevector(seed, force, qiskit_kernel):
    rng, circuit = np.random.default_rng(seed), random_map(seed, 8, 4 * seed, reach=1)
    x, turns = circuit.parameters, rng.normal(size=(8, 3))
    for qubit in range(8):
        circuit.u(*turns[qubit], qubit)
    for _ in range(4 + 2 * seed):
        ends = rng.choice(8, 2, replace=False).tolist()
        circuit.rzz(rng.normal() * x[int(rng.integers(4))] + rng.normal(), *ends)
        circuit.p(x[0] * x[1], ends[0])
    force("MPS")
    parts = paths.choose_paths(lower(circuit), FIDELITY, 9)
    assert max(part.chain.last_bonds.max() for part in parts) > 1
    X = rows_for(circuit, 9, seed)
    for kind in KINDS[:2]:
        values = ExactKernel(feature_map=circuit, kind=kind).evaluate(X, X[:2])
        np.testing.assert_allclose(values, qiskit_kernel(circuit, X, X[:2], kind), atol=1e-8, rtol=0)


def test_weak_far_couplings_stay_inside_the_states_when_there_are_many_rows():
    for scale, last_bond in ((0.05, 1), (1, 8)):
        circuit = lower(ising_map(line(20, reach=3), scale))
        (part,) = paths.choose_paths(circuit, FIDELITY, 1000)
        X = circuit.columns(np.random.default_rng(0).uniform(0, 2, (8, 20)))
        assert part.overlap_chain(X, 1000, mps.STATE_ERROR).last_bonds.max() == last_bond
