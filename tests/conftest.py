"""Oracles that use only Qiskit, shared by the tests."""

import numpy as np
import pytest
from qiskit.quantum_info import Statevector, partial_trace


def _qiskit_kernel(circuit, X, Y, kind="fidelity", gamma=1.0):
    left, right = ([Statevector(circuit.assign_parameters(row)) for row in rows] for rows in (X, Y))
    if kind == "projected":
        qubits = range(circuit.num_qubits)
        a, b = (
            np.array([[partial_trace(s, [o for o in qubits if o != q]).data for q in qubits] for s in side])
            for side in (left, right)
        )
        return np.exp(-gamma * (np.abs(a[:, None] - b[None]) ** 2).sum(axis=(2, 3, 4)))
    overlap = np.array([s.data for s in left]).conj() @ np.array([s.data for s in right]).T
    return overlap.real if kind == "overlap" else np.abs(overlap) ** 2


@pytest.fixture
def qiskit_kernel():
    return _qiskit_kernel


@pytest.fixture
def ibm(tmp_path, monkeypatch):
    """IBM's service in process, with a journal of its own in place of the user's."""
    from .ibm_service import IBMMock

    monkeypatch.setattr("qiskit_autoqml.hardware.runner.default_folder", lambda: tmp_path / "journal")
    with IBMMock().installed() as mock:
        yield mock
