from itertools import pairwise

import numpy as np
import pytest
import rustworkx
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime.fake_provider import FakeFez, FakeMiami, FakeSherbrooke, FakeTorino

from qiskit_autoqml import BackendKernel
from qiskit_autoqml.hardware.program import Cnot, Template
from qiskit_autoqml.hardware.target import usable_graphs
from qiskit_autoqml.hardware.tiling import Tiler


@pytest.fixture(scope="module")
def fez():
    return FakeFez()


def template(size, pairs):
    return Template(size, tuple(Cnot(*map(int, pair)) for pair in pairs), tuple(range(size)))


def chain(size):
    """Its qubits come in any order, and its gates in two layers."""
    pairs = list(pairwise(np.random.default_rng(size).permutation(size)))
    return template(size, pairs[::2] + pairs[1::2])


def couplers(tile):
    steps = (step for step in tile.circuit.data if len(step.qubits) == 2)
    return [tuple(sorted(tile.qubits[tile.circuit.find_bit(q).index] for q in step.qubits)) for step in steps]


def test_sites_are_disjoint_and_many_and_avoid_bad_parts(fez):
    working, tiler = sorted(usable_graphs(fez.target)[-1].pairs), Tiler(fez.target, None)
    assert 0 < len(working) < len(fez.target["cz"]) / 2
    graph = rustworkx.PyGraph()
    graph.extend_from_edge_list(working)
    good = {tile.qubits[0] for tile in tiler.tiles(chain(1))}
    most_pairs = len(rustworkx.max_weight_matching(graph.subgraph(sorted(good)), max_cardinality=True))
    star, triangle = template(4, [(0, 1), (0, 2), (0, 3)]), template(3, [(0, 1), (1, 2), (2, 0)])
    cases = [(chain(1), 135), (chain(2), 0.9 * most_pairs), (chain(6), 19), (star, 24), (triangle, 35)]
    for shape, least in [*cases, (chain(130), 1)]:
        tiles = tiler.tiles(shape)
        used = [qubit for tile in tiles for qubit in tile.qubits]
        assert len(tiles) >= least
        assert len(set(used)) == shape.num_qubits * len(tiles)
        assert {pair for tile in tiles for pair in couplers(tile)} <= set(working)
        # Only the chain of six needs qubits of up to 8 times the median error, not 5, to fit as often.
        worst = max(fez.target["measure"][qubit,].error for qubit in used)
        assert shape.num_qubits > 6 or worst < (0.065 if shape.num_qubits == 6 else 0.05)


@pytest.mark.parametrize(
    ("device", "sizes"),
    [(FakeFez, [5, 20, 50, 122]), (FakeSherbrooke, [7, 50, 101]), (FakeMiami, [50, 100])],
)
def test_a_chain_that_fits_the_device_gets_no_swap(device, sizes):
    backend = device()
    for size in sizes:
        for tile in Tiler(backend.target, None).tiles(chain(size)):
            assert (len(couplers(tile)), tile.timing.two_qubit_depth) == (size - 1, 2)
            assert set(couplers(tile)) <= usable_graphs(backend.target)[-1].pairs


def test_short_chains_fit_as_often_as_with_swaps_on_the_quietest_qubits_that_allow_it():
    target = FakeTorino().target
    tiles = Tiler(target, None).tiles(chain(6))
    assert [len(couplers(tile)) for tile in tiles] == [5] * 15
    # Fifteen chains that are chosen by their number alone take qubits that misread 18% of the time.
    assert max(target["measure"][qubit,].error for tile in tiles for qubit in tile.qubits) < 0.16


@pytest.mark.parametrize("size", [12, 60, 120])
def test_a_patch_of_the_devices_own_couplers_gets_no_swap(fez, size):
    graph = rustworkx.PyGraph()
    graph.extend_from_edge_list(sorted(usable_graphs(fez.target)[-1].pairs))
    patch = graph.subgraph([qubit for layer in rustworkx.bfs_layers(graph, [87]) for qubit in layer][:size])
    shape = template(size, patch.edge_list())
    assert len(shape.cnots) >= size - 1
    assert len(couplers(Tiler(fez.target, None).tiles(shape)[0])) == len(shape.cnots)


def test_aers_tensor_networks_take_more_than_their_nominal_63_qubits():
    circuit, (x,) = QuantumCircuit(150), ParameterVector("x", 1)
    circuit.ry(x, 0)
    circuit.cx(range(149), range(1, 150))
    circuit.ry(x / 30, range(150))
    backend = AerSimulator(method="matrix_product_state")
    found = BackendKernel(feature_map=circuit, backend=backend, shots=200, seed=0).evaluate([[0.0], [1.0]])
    assert found[0, 1] == pytest.approx(np.cos(1 / 2) ** 2 * np.cos(1 / 60) ** 300, abs=0.1)
    with pytest.raises(ValueError, match=r"no 150 working qubits\. .*matrix_product_state"):
        BackendKernel(feature_map=circuit, backend=AerSimulator(method="statevector")).estimate(
            [[0.0], [1.0]]
        )
