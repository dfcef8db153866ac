"""Quantum rows and their kernels, against Qiskit's states and partial traces."""

import numpy as np
import pandas as pd
import pytest
from qiskit.circuit import QuantumCircuit
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import DensityMatrix, Pauli, Statevector, partial_trace, random_statevector
from qiskit_ibm_runtime.fake_provider import FakeGuadalupeV2

from qiskit_autoqml import BudgetError
from qiskit_autoqml.circuits.lowering import lower
from qiskit_autoqml.features.quantum_rows import StateFeatures
from qiskit_autoqml.hardware.row_circuits import RowSampler
from qiskit_autoqml.kernels.backend_states import BackendStateKernel
from qiskit_autoqml.kernels.quantum_input import is_quantum, quantum_rows
from qiskit_autoqml.kernels.states import StateKernel

CIRCUITS = [random_circuit(3, 2, max_operands=2, seed=seed) for seed in range(5)]
CIRCUITS.append(QuantumCircuit(3, 3))
CIRCUITS[-1].initialize(random_statevector(4, seed=0), [2, 0])
STATES = [Statevector(circuit) for circuit in CIRCUITS]
AMPLITUDES = np.array([state.data for state in STATES])
BASIS = random_circuit(3, 1, max_operands=2, seed=7).compose(random_circuit(3, 1, max_operands=2, seed=8))


def expected_kernel(kind):
    if kind == "fidelity":
        return np.abs(AMPLITUDES.conj() @ AMPLITUDES.T) ** 2
    reduced = np.array(
        [[partial_trace(s.evolve(BASIS), rest).data for rest in ([1, 2], [0, 1])] for s in STATES]
    )
    return np.exp(-0.7 * (np.abs(reduced[:, None] - reduced) ** 2).sum(axis=(2, 3, 4)))


@pytest.mark.parametrize(
    "X",
    [
        CIRCUITS,
        tuple(STATES),
        pd.Series(STATES),
        [*CIRCUITS[:2], *STATES[2:4], *AMPLITUDES[4:]],
        AMPLITUDES * np.exp(1j * np.arange(6))[:, None],
        AMPLITUDES.astype(np.complex64),
        AMPLITUDES[..., None],
        np.asfortranarray(AMPLITUDES),
        AMPLITUDES.tolist(),
        pd.DataFrame(AMPLITUDES),
    ],
)
def test_every_form_and_phase_gives_the_same_rows(X):
    assert is_quantum(X)
    np.testing.assert_allclose(quantum_rows(X), quantum_rows(AMPLITUDES), atol=1e-6)
    assert (quantum_rows(X)[[4, 1]].circuits == [CIRCUITS[4], CIRCUITS[1]]) == (X is CIRCUITS)


@pytest.mark.parametrize(
    ("X", "words"),
    [
        ([*CIRCUITS, QuantumCircuit(2)], "different widths: row 0 has 3 qubits, and row 6 has 2 qubits"),
        ([AMPLITUDES[0], AMPLITUDES[1, :5]], "row 1 has 5 amplitudes"),
        (AMPLITUDES * [[1], [1], [2], [1], [1], [1]], "normalised, and row 2 has norm 2"),
        ([STATES[0], 0 * STATES[1]], "row 1 has norm 0"),
        (AMPLITUDES * np.nan, "NaN"),
        (AMPLITUDES[:, :6], "power of two"),
        (AMPLITUDES[0], r"a row for each state.*shape \(8,\)"),
        (CIRCUITS[0], "one QuantumCircuit"),
        ([DensityMatrix(STATES[0])], "DensityMatrix, and not a state vector"),
        ([random_statevector((2, 4))], "states of qubits"),
        ([CIRCUITS[0], CIRCUITS[1].measure_all(inplace=False)], "Row 1 .* 'measure'"),
    ],
)
def test_bad_rows_are_refused_with_the_cause(X, words):
    with pytest.raises(ValueError, match=words):
        quantum_rows(X)


def test_rows_too_wide_to_hold_are_refused():
    with pytest.raises(MemoryError, match="2 states of 156 qubits"):
        quantum_rows([QuantumCircuit(156)] * 2)


def test_copies_are_grouped_whatever_their_phase_but_an_alphabet_is_not():
    assert quantum_rows(np.vstack([AMPLITUDES, 1j * AMPLITUDES[[3]]])).copy_groups().tolist() == [
        *range(6),
        3,
    ]
    assert len(set(quantum_rows(np.tile(AMPLITUDES, (10, 1))).copy_groups())) == 60


def test_baselines_get_every_local_pauli_expectation():
    labels = {"I" + a + b for a in "IXYZ" for b in "IXYZ"} | {a + b + "I" for a in "IXYZ" for b in "IXYZ"}
    expected = [
        [state.expectation_value(Pauli(label)).real for label in labels - {"III"}] for state in STATES
    ]
    ours = StateFeatures(3).classical(quantum_rows(STATES))
    np.testing.assert_allclose(np.sort(ours), np.sort(expected), atol=1e-10)


@pytest.mark.parametrize("kind", ["fidelity", "projected"])
def test_exact_and_measured_kernels(kind):
    expected, rows = expected_kernel(kind), quantum_rows(CIRCUITS)
    np.testing.assert_allclose(StateKernel(BASIS, kind, [0, 2], 0.7).evaluate(STATES), expected, atol=1e-10)
    kernel = BackendStateKernel(BASIS, kind, [0, 2], 0.7, shots=20_000, seed=0, known_rows=rows)
    cost = kernel.estimate(CIRCUITS)
    assert cost.executions == 20_000 * (15 if kind == "fidelity" else 36)
    np.testing.assert_allclose(measured := kernel.evaluate(CIRCUITS), expected, atol=0.02)
    np.testing.assert_allclose(kernel.record().recompute(), measured)
    np.testing.assert_allclose(kernel.evaluate(CIRCUITS[4:1:-1], rows), expected[4:1:-1], atol=0.02)
    np.testing.assert_allclose(kernel.evaluate(CIRCUITS[:1]), 1)
    assert kernel.budget.spent.executions == cost.executions
    with pytest.raises(ValueError, match="Only rows that are QuantumCircuits"):
        kernel.evaluate(STATES)


def test_a_fake_device_measures_rows_within_a_budget():
    backend, rows = FakeGuadalupeV2(), quantum_rows(CIRCUITS[:3])
    with pytest.raises(BudgetError):
        RowSampler(lower(BASIS), [2, 0], backend, budget=0).probabilities(rows)
    measured = RowSampler(lower(BASIS), [2, 0], backend, shots=4000, seed=0).probabilities(rows)
    np.testing.assert_allclose(
        measured, [s.evolve(BASIS).probabilities([2, 0]) for s in STATES[:3]], atol=0.08
    )
