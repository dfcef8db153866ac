import numpy as np
import pytest
import rustworkx
from qiskit import QuantumCircuit
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime.fake_provider import FakeFez, FakeManilaV2

from qiskit_autoqml.hardware.target import check_instructions, coupled_pairs, disjoint_sites, two_qubit_error


def test_pairs_and_typical_error():
    backend = FakeManilaV2()
    assert coupled_pairs(backend) == [(0, 1), (1, 2), (2, 3), (3, 4)]
    assert two_qubit_error(backend) == pytest.approx(
        np.median([p.error for p in backend.target["cx"].values()])
    )
    assert coupled_pairs(AerSimulator()) is None
    assert two_qubit_error(AerSimulator()) == 0


def test_sites_are_disjoint_connected_and_avoid_bad_parts():
    backend = FakeFez()
    working = coupled_pairs(backend)
    assert 0 < len(working) < len(backend.target["cz"]) / 2
    graph = rustworkx.PyGraph()
    graph.extend_from_edge_list(working)
    good = {qubit for (qubit,) in disjoint_sites(backend.target, 1)}
    most_pairs = len(rustworkx.max_weight_matching(graph.subgraph(sorted(good)), max_cardinality=True))
    for size, least in ((1, 135), (2, 0.9 * most_pairs), (6, 15), (130, 1)):
        sites = disjoint_sites(backend.target, size)
        used = [qubit for site in sites for qubit in site]
        assert len(sites) >= least
        assert len(set(used)) == size * len(sites)
        assert all(rustworkx.is_connected(graph.subgraph(site)) for site in sites)
        assert size > 6 or max(backend.target["measure"][qubit,].error for qubit in used) < 0.05


def test_an_instruction_off_the_coupling_map_is_caught():
    circuit = QuantumCircuit(5)
    circuit.cx(0, 4)
    with pytest.raises(ValueError, match=r"'cx' on qubits \(0, 4\)"):
        check_instructions(circuit, FakeManilaV2().target)
