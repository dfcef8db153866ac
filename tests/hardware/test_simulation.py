from functools import reduce
from itertools import pairwise

import numpy as np
import pytest
import rustworkx
from qiskit.circuit import ParameterVector, QuantumCircuit
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import Pauli, average_gate_fidelity
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel
from qiskit_ibm_runtime.fake_provider import FakeFez, FakeLimaV2
from scipy.spatial.distance import pdist, squareform

from qiskit_autoqml import BackendKernel, ExactKernel
from qiskit_autoqml.hardware import noisy_tile
from qiskit_autoqml.hardware.program import Cnot, Template
from qiskit_autoqml.hardware.simulation import TileSimulator, split_tiles
from qiskit_autoqml.hardware.sweep import plan_sweep
from qiskit_autoqml.hardware.target import usable_graphs
from qiskit_autoqml.hardware.tiling import Tiler

TRIANGLE = Template(3, (Cnot(0, 1), Cnot(1, 2), Cnot(2, 0)), (2, 0))
LINE = [[0, 1], [2, 1], [2, 3], [4, 3], [4, 5]]


def tiled(backend):
    tiler = Tiler(backend.target, None)
    circuit = tiler.join(tiles := tiler.tiles(TRIANGLE))
    return circuit, tiles, np.random.default_rng(0).uniform(0, 6, (2, circuit.num_parameters))


def aer_probabilities(backend, circuit, values, read):
    """Aer's density matrix for the whole device, with its own noise model."""
    model = NoiseModel.from_backend(backend)
    bound = circuit.assign_parameters(values).remove_final_measurements(inplace=False)
    bound.save_probabilities(read)
    result = AerSimulator(method="density_matrix", noise_model=model).run(bound).result()
    confusion = [model._local_readout_errors[qubit,].probabilities for qubit in read]
    return result.data()["probabilities"] @ reduce(np.kron, confusion[::-1])


@pytest.mark.parametrize(
    "backend",
    [FakeLimaV2(), GenericBackendV2(6, ["rz", "sx", "x", "ecr"], coupling_map=LINE, seed=1)],
    ids=["cx", "directed ecr"],
)
def test_tiles_alone_have_the_noise_that_aer_gives_the_whole_device(backend):
    circuit, tiles, values = tiled(backend)
    noise = noisy_tile.DeviceNoise(backend.target)
    for tile, piece in zip(tiles, split_tiles(circuit, values, renumber=True), strict=True):
        expected = aer_probabilities(backend, circuit, values[1], list(tile.read))
        np.testing.assert_allclose(noise.probabilities(*piece)[1], expected, atol=1e-9)


def test_wide_tiles_get_the_same_noise_through_aer(monkeypatch):
    backend = FakeLimaV2()
    circuit, tiles, values = tiled(backend)
    monkeypatch.setattr(noisy_tile, "MAX_QUBITS", 0)
    monkeypatch.setattr(noisy_tile, "_MAX_DRAWN_QUBITS", 0)
    counts = TileSimulator(backend, 0).sample([(circuit, values)], 100_000)[0].data.tile0.get_int_counts(1)
    expected = aer_probabilities(backend, circuit, values[1], list(tiles[0].read))
    np.testing.assert_allclose([counts[outcome] / 100_000 for outcome in range(4)], expected, atol=0.005)


@pytest.mark.parametrize("seed", range(8))
def test_a_sweep_gives_each_qubit_the_marginal_of_aers_density_matrix(seed):
    random, backend = np.random.default_rng(seed), GenericBackendV2(7, ["rz", "sx", "x", "cz"], seed=seed)
    pairs = [Cnot(*random.choice(7, 2, replace=False).tolist()) for _ in range(3 + seed)]
    measured = random.permutation(7)[: 2 + seed % 6].tolist()
    circuit = Template(7, tuple(pairs), tuple(measured)).to_qiskit()
    values = random.uniform(0, 6, (2, circuit.num_parameters))
    noise = noisy_tile.DeviceNoise(backend.target)
    expected = aer_probabilities(backend, circuit, values[1], measured)
    np.testing.assert_allclose(noise.probabilities(circuit, [*range(7)], values)[1], expected, atol=1e-9)
    ones = [expected[np.arange(len(expected)) >> bit & 1 == 1].sum() for bit in range(len(measured))]
    np.testing.assert_allclose(noise.marginals(circuit, [*range(7)], values)[1], ones, atol=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_shots_drawn_in_a_sweep_have_the_joint_distribution_of_aers_density_matrix(seed):
    random, backend = np.random.default_rng(seed), GenericBackendV2(6, ["rz", "sx", "x", "cz"], seed=seed)
    pairs = [Cnot(*pair) for pair in pairwise(random.permutation(6).tolist())]
    measured = random.permutation(6)[: 3 + seed].tolist()
    circuit = Template(6, (*pairs[::2], *pairs[1::2]), tuple(measured)).to_qiskit()
    values = random.uniform(0, 6, (2, circuit.num_parameters))
    bits = noisy_tile.DeviceNoise(backend.target).shots(circuit, [*range(6)], values, 50_000, random)[1]
    found = np.bincount(bits @ 2 ** np.arange(len(measured)), minlength=2 ** len(measured)) / len(bits)
    np.testing.assert_allclose(found, aer_probabilities(backend, circuit, values[1], measured), atol=0.008)


def test_noise_for_matrix_product_states_has_no_kraus_operators_and_the_stated_errors():
    target, circuit = FakeLimaV2().target, QuantumCircuit(2)
    assert target.qubit_properties[0].t2 > target.qubit_properties[0].t1
    circuit.cx(0, 1)
    model = noisy_tile.DeviceNoise(target).aer_model(circuit, [0, 1], as_mixture=True)
    error = model._local_quantum_errors["cx"][0, 1]
    assert not any("kraus" in part.count_ops() for part in error.circuits)
    assert 1 - average_gate_fidelity(error) == pytest.approx(target["cx"][0, 1].error)


@pytest.mark.parametrize("ladder", [False, True])
def test_a_long_chain_keeps_few_qubits_in_play_in_any_numbering(ladder):
    pairs = list(pairwise(np.random.default_rng(0).permutation(150).tolist()))
    layer = pairs if ladder else pairs[::2] + pairs[1::2]
    sweep = plan_sweep(2 * layer + [(qubit,) for qubit in range(150)], range(150))
    assert max(sweep.widths) <= (3 if ladder else 5)


def shallow_map(pairs):
    width = 1 + max(map(max, pairs))
    circuit, x = QuantumCircuit(width), ParameterVector("x", 3)
    for qubit in range(width):
        circuit.ry(1 + x[qubit % 3], qubit)
    for a, b in pairs:
        circuit.rzz(x[a % 3], a, b)
    return circuit


def aer_bloch_vectors(circuit, row):
    bound = circuit.assign_parameters(row)
    for qubit in range(circuit.num_qubits):
        bound.save_density_matrix([qubit], label=str(qubit))
    states = AerSimulator(method="matrix_product_state").run(bound).result().data()
    return [states[str(q)].expectation_value(Pauli(p)).real for q in range(circuit.num_qubits) for p in "XYZ"]


@pytest.mark.parametrize("shape", ["chain", "lattice"])
def test_a_wide_projected_kernel_runs_on_a_noisy_fake_backend(shape):
    fez = FakeFez()
    graph = rustworkx.PyGraph()
    graph.extend_from_edge_list(sorted(usable_graphs(fez.target)[-1].pairs))
    patch = graph.subgraph([qubit for layer in rustworkx.bfs_layers(graph, [87]) for qubit in layer][:40])
    patch = patch if shape == "lattice" else rustworkx.generators.path_graph(70)
    colours = rustworkx.graph_bipartite_edge_color(patch)
    circuit = shallow_map([patch.get_edge_endpoints_by_index(e) for e in sorted(colours, key=colours.get)])
    X = np.random.default_rng(0).uniform(0, 1, (4, 3))
    expected = np.exp(-0.05 * pdist([aer_bloch_vectors(circuit, row) for row in X], "sqeuclidean"))
    errors = []
    for mitigation in (True, False):
        options = {"kind": "projected", "gamma": 0.1, "shots": 4000, "seed": 0, "mitigation": mitigation}
        found = BackendKernel(feature_map=circuit, backend=fez, **options).evaluate(X)
        errors.append(abs(squareform(found, checks=False) - expected).max())
    assert errors[0] < min(0.015, errors[1] / 2)
    kernel = BackendKernel(feature_map=circuit, backend=fez, known_rows=X, **options | {"mitigation": True})
    np.testing.assert_allclose(kernel.evaluate(X[:1], X)[0, 1:], expected[:3], atol=0.015)
    assert "simulated exactly: the states of 4 support vectors;" in kernel.provenance


def test_a_map_that_swaps_make_too_entangled_is_refused_with_the_reason_and_a_way_that_works():
    pairs = [(qubit, (qubit + 1) % 41) for qubit in [*range(0, 41, 2), *range(1, 41, 2)]]
    options, X = {"feature_map": shallow_map(pairs), "backend": FakeFez(), "seed": 0}, np.eye(3)[:2] / 10
    kernel = BackendKernel(**options)
    with pytest.raises(MemoryError, match=r"couplers of fake_fez, and SWAPs add \d+ two.*kind='projected'"):
        kernel.evaluate(X)
    assert kernel.budget.spent.jobs == 0
    vectors = BackendKernel(**options, kind="projected").bloch_vectors(X[:1]).ravel()
    assert np.corrcoef(vectors, aer_bloch_vectors(options["feature_map"], X[0]))[0, 1] > 0.95


def test_a_wide_fidelity_kernel_runs_as_matrix_product_states_and_a_deep_one_is_refused():
    order = np.random.default_rng(0).permutation(48).tolist()
    circuit, X = shallow_map(list(pairwise(order))), np.array([[0, 0, 0], [0.1, 0, 0.2]])
    overlap = circuit.assign_parameters(X[0]).compose(circuit.assign_parameters(X[1]).inverse())
    overlap.save_amplitudes_squared([0])
    expected = AerSimulator(method="matrix_product_state").run(overlap).result().data()["amplitudes_squared"]
    found = BackendKernel(feature_map=circuit, shots=2000, seed=0).evaluate(X)
    assert found[0, 1] == pytest.approx(expected[0], abs=0.04)
    with pytest.raises(MemoryError, match="48 deeply entangled qubits"):
        BackendKernel(feature_map=shallow_map(20 * list(pairwise(order))), kind="projected").evaluate(X)


def test_a_wide_fidelity_kernel_runs_on_a_noisy_fake_backend(monkeypatch):
    pairs = list(pairwise(range(30)))
    circuit, X = shallow_map(pairs[::2] + pairs[1::2]), np.array([[0, 0, 0], [0.2, 0, 0.3]])
    # Aer takes minutes for these shots.
    monkeypatch.delattr(TileSimulator, "_on_aer")
    found = BackendKernel(feature_map=circuit, backend=FakeFez(), shots=4000, seed=0).evaluate(X)
    np.testing.assert_allclose(found, ExactKernel(feature_map=circuit).evaluate(X), atol=0.05)


def test_aers_matrix_product_states_take_a_chain_in_any_numbering():
    pairs = list(pairwise(np.random.default_rng(0).permutation(70).tolist()))
    circuit, X = shallow_map(pairs), np.array([[1.0, 1, 1]])
    # In the order of their numbers, the qubits would need far larger bonds than these.
    backend = AerSimulator(method="matrix_product_state", matrix_product_state_max_bond_dimension=2)
    kernel = BackendKernel(feature_map=circuit, kind="projected", backend=backend, shots=500, seed=0)
    assert (kernel.bloch_vectors(X) - ExactKernel(feature_map=circuit).bloch_vectors(X)).std() < 0.04
