import numpy as np
import pytest
from qiskit.circuit import QuantumCircuit
from qiskit.quantum_info import Operator

from qiskit_autoqml import ExactKernel, decode_genome
from qiskit_autoqml.circuits.simplify import FIDELITY, KERNELS, clusters, merged_rotations, without_dead_gates
from qiskit_autoqml.kernel_search.layouts.edits import capacity, lay_out, mutate, with_headers
from qiskit_autoqml.kernel_search.layouts.genome import DATA_RY, ENTANGLE, READS, SIGN, TYPE, LayoutGenome
from qiskit_autoqml.kernel_search.paper_genome import PaperGenome


def test_each_gate_type_of_the_paper():
    genes = "0000000 0010001 0110010 1011111 1001111 1100011 1110100 0101111 0000111"
    actual = decode_genome(genes, num_qubits=2, num_features=3)
    assert [p.name for p in actual.parameters] == ["x[0]", "x[1]", "x[2]"]
    a, b, c = 0.3, -1.1, 0.7
    expected = QuantumCircuit(2)
    expected.rx(np.pi / 8 * a, 0)
    expected.ry(np.pi / 4 * b, 1)
    expected.rz(3 * np.pi / 8 * c, 0)
    expected.cx(1, 0)
    expected.rx(np.pi / 2, 1)
    expected.ry(5 * np.pi / 8, 0)
    expected.rz(2 * np.pi, 1)
    expected.rx(np.pi * a, 0)
    assert Operator(actual.assign_parameters([a, b, c])) == Operator(expected)


def test_a_cx_on_one_qubit_is_an_identity():
    assert len(decode_genome([1, 0, 1, 0, 0, 0, 0], num_qubits=1)) == 0


@pytest.mark.parametrize(
    ("header", "rank", "count"), [("0000001", 64, 1), ("1011000", 64, 45), ("1111110", 9, 9)]
)
def test_header_gives_the_component_count(header, rank, count):
    bits = np.array([bit == "1" for bit in header + "0000000" * 70])
    designs = PaperGenome(2, 70, rank, has_header=True).decode(bits[None])
    assert designs.components[0] == count
    assert designs.circuit(0).features.tolist() == list(range(count))


@pytest.mark.parametrize(
    ("bits", "message"),
    [("0" * 10, "length 10.*multiple of 7"), ("", "length 0"), ("0000002", "only 0 and 1")],
)
def test_bad_bit_strings_are_named(bits, message):
    with pytest.raises(ValueError, match=message):
        decode_genome(bits)


@pytest.mark.parametrize("code", range(3))
def test_dropping_dead_gates_keeps_the_kernel(code, qiskit_kernel):
    rng, genome, dropped = np.random.default_rng(code), PaperGenome(3, 12, 4), 0
    designs, X = genome.decode(genome.sample(25, rng)), rng.normal(size=(3, 4))
    for whole in map(designs.circuit, range(25)):
        lean = merged_rotations(without_dead_gates(whole, code)).without_idle_qubits()
        a, b = (
            qiskit_kernel(c.to_qiskit(), X[:, c.features], X[:, c.features], KERNELS[code])
            for c in (whole, lean)
        )
        np.testing.assert_allclose(a, b, atol=1e-12)
        dropped += len(whole) - len(lean)
    assert dropped > 25


@pytest.mark.parametrize(("qubits", "limit"), [(156, 4), (7, 3), (5, 1)])
def test_mutants_round_trip_and_keep_clusters_bounded(qubits, limit):
    rng, genome = np.random.default_rng(0), LayoutGenome(qubits, 6, limit, 5, np.linspace(3, 1, 11), FIDELITY)
    bits = genome.sample(20, rng)
    for _ in range(20):
        bits = mutate(genome, bits, rng)
    assert bits.dtype == bool
    assert np.array_equal(genome.pack(*genome.unpack(bits)), bits)
    headers, genes = genome.unpack(bits)
    # One genome entangles all that it can: data gates, a layer of CX, then data gates again.
    genes[0, :, TYPE] = np.repeat([DATA_RY, ENTANGLE, DATA_RY, DATA_RY, DATA_RY, DATA_RY], qubits)
    genes[0, :, READS] = genes[0, :, SIGN] = 0
    designs = genome.decode(genome.pack(headers, genes))
    assert max(len(cluster) for i in range(20) for cluster in clusters(designs.circuit(i))) == limit


@pytest.mark.parametrize("features", [3, 8, 9, 12])
def test_laid_out_circuits_give_each_feature_its_own_direction(features):
    genome = LayoutGenome(4, 6, 4, features, np.ones(features), FIDELITY)
    assert capacity(genome, 4) == 12
    bits = with_headers(
        genome, lay_out(genome, np.arange(features), 4)[None], np.array([[0, 8]]), relative=False
    )
    X = np.random.default_rng(0).normal(size=(6, features)) / 10
    K = ExactKernel(feature_map=genome.decode(bits).circuit(0).to_qiskit()).evaluate(X)
    distances = ((X[:, None] - X) ** 2).sum(axis=2)
    np.testing.assert_allclose(-np.log(K), distances * 2.0**-7 / features / 4, rtol=0.02, atol=1e-15)
