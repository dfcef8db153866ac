import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime.fake_provider import FakeManilaV2

from qiskit_autoqml.hardware.target import check_instructions, two_qubit_error, usable_graphs


def test_pairs_and_typical_error():
    backend = FakeManilaV2()
    assert sorted(usable_graphs(backend.target)[-1].pairs) == [(0, 1), (1, 2), (2, 3), (3, 4)]
    assert two_qubit_error(backend) == pytest.approx(
        np.median([p.error for p in backend.target["cx"].values()])
    )
    assert not usable_graphs(AerSimulator().target)
    assert two_qubit_error(AerSimulator()) == 0


def test_an_instruction_off_the_coupling_map_is_caught():
    circuit = QuantumCircuit(5)
    circuit.cx(0, 4)
    with pytest.raises(ValueError, match=r"'cx' on qubits \(0, 4\)"):
        check_instructions(circuit, FakeManilaV2().target)
