"""What a device result says of itself, and that unmitigated results are raw."""

import re
from datetime import UTC, datetime
from itertools import combinations

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import z_feature_map, zz_feature_map
from qiskit.quantum_info import Statevector
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, depolarizing_error
from qiskit_ibm_runtime.fake_provider import FakeGuadalupeV2

from qiskit_autoqml import BackendKernel, DeviceRecord

MAP, X = zz_feature_map(2, reps=1), np.random.default_rng(0).random((30, 2))
WAYS = [
    {"method": "rows"},
    {"method": "rows", "mitigation": False},
    {"method": "pairs", "shots": 64},
    {"method": "textbook"},
    {"kind": "overlap", "method": "rows"},
    {"kind": "overlap", "method": "pairs"},
    {"kind": "projected", "gamma": 0.5},
    {"known_rows": X[:4]},
]


@pytest.fixture(scope="module")
def device():
    return FakeGuadalupeV2()


def noisy_aer(rate):
    model = NoiseModel()
    model.add_all_qubit_quantum_error(depolarizing_error(rate, 2), "cx")
    return AerSimulator(noise_model=model, method="density_matrix")


def depolarised(fidelities, cx_gates, rate=0.08):
    """Two-qubit depolarising commutes with every gate on two qubits."""
    return 0.25 + (fidelities - 0.25) * (1 - rate) ** cx_gates


@pytest.mark.parametrize(("method", "count"), [("auto", 4), ("auto", 24), ("rows", 4), ("textbook", 4)])
def test_unmitigated_entries_keep_all_the_noise_whatever_the_row_count(qiskit_kernel, method, count):
    kernel = BackendKernel(
        feature_map=MAP, backend=noisy_aer(0.08), mitigation=False, method=method, shots=3000, seed=0
    )
    upper = np.triu_indices(4, 1)
    # The map's last CX cannot change a fidelity, so only the textbook experiment runs it.
    expected = depolarised(qiskit_kernel(MAP, X[:4], X[:4]), 4 if method == "textbook" else 2)
    np.testing.assert_allclose(kernel.evaluate(X[:count])[upper], expected[upper], atol=0.03)
    assert "corrected: nothing" in kernel.provenance


@pytest.mark.parametrize("kind", ["fidelity", "overlap", "projected"])
@pytest.mark.parametrize("known", [False, True])
def test_unfitted_rows_are_right_without_noise(qiskit_kernel, kind, known):
    circuit, rows = zz_feature_map(3, reps=1), np.random.default_rng(0).random((5, 3))
    options = {"method": "rows", "mitigation": False, "known_rows": rows[2:] if known else None}
    kernel = BackendKernel(feature_map=circuit, kind=kind, shots=20_000, seed=0, **options)
    expected = qiskit_kernel(circuit, rows[:2], rows[2:], kind)
    np.testing.assert_allclose(kernel.evaluate(rows[:2], rows[2:]), expected, atol=0.02)


def test_unmitigated_bloch_vectors_are_not_stretched():
    circuit, (x,) = QuantumCircuit(1), ParameterVector("x", 1)
    circuit.ry(x, 0)
    model = NoiseModel()
    model.add_all_qubit_readout_error([[0.9, 0.1], [0.1, 0.9]])
    options = {"backend": AerSimulator(noise_model=model), "shots": 20_000, "seed": 0, "mitigation": False}
    found = BackendKernel(feature_map=circuit, kind="projected", **options).evaluate([[0], [np.pi]])
    assert found[0, 1] == pytest.approx(np.exp(-2 * 0.8**2), abs=0.01)


@pytest.mark.parametrize("method", ["rows", "pairs"])
def test_the_raw_matrix_has_the_noise_that_the_corrected_one_lacks(qiskit_kernel, method):
    kernel = BackendKernel(feature_map=MAP, backend=noisy_aer(0.08), method=method, shots=8000, seed=0)
    kernel.evaluate(X[:2], X[2:5])
    record, exact = kernel.record(), qiskit_kernel(MAP, X[:2], X[2:5])
    np.testing.assert_allclose(record.corrected, exact, atol=0.03)
    np.testing.assert_allclose(record.raw, depolarised(exact, 2), atol=0.02)


@pytest.mark.parametrize("options", WAYS, ids=lambda way: " ".join(map(str, way)) + str(way.get("method")))
def test_a_saved_record_gives_the_matrix_again_from_its_counts(device, options, tmp_path):
    kernel = BackendKernel(feature_map=MAP, backend=device, seed=0, **options)
    kernel.evaluate(X[20:22])
    kernel.evaluate(X[2:6])
    for number, sides in enumerate([(X[:8],), (X[7:10], X[:4])]):
        matrix = kernel.evaluate(*sides)
        kernel.record().save(tmp_path / str(number))
        record = DeviceRecord.load(tmp_path / str(number))
        np.testing.assert_array_equal(record.corrected, matrix)
        np.testing.assert_array_equal(record.recompute(), matrix)
        np.testing.assert_array_equal(record.x, sides[0])
        assert record.provenance == kernel.provenance
    record._content["jobs"][-1]["counts"][0][3][::2] += 50
    assert not np.allclose(record.recompute(), matrix)
    with pytest.raises(FileExistsError):
        record.save(tmp_path / "0")


def test_the_record_holds_what_the_service_got(ibm, tmp_path):
    kernel = BackendKernel(feature_map=MAP, backend=ibm.backend(), tiles=3, shots=4000, method="pairs")
    with pytest.raises(ValueError, match="no record"):
        kernel.record()
    kernel.evaluate(X[:4])
    kernel.record().save(tmp_path / "record")
    assert b"a-secret-token" not in (tmp_path / "record").read_bytes()
    (job,) = DeviceRecord.load(tmp_path / "record").jobs
    assert (job.job_id, job.backend, job.shots, job.reported_seconds) == ("job1", "ibm_fez", 4000, ibm.bill)
    assert abs(datetime.fromisoformat(job.submitted) - datetime.now(UTC)).total_seconds() < 600
    assert [pub.purpose for pub in job.pubs] == ["experiment", "readout calibration"]
    for pub, item in zip(job.pubs, ibm.jobs["job1"]["decoded"].items, strict=True):
        assert [(s.name, s.qubits) for s in pub.circuit.data] == [
            (s.name, s.qubits) for s in item.circuit.data
        ]
        np.testing.assert_array_equal(pub.parameter_values, item.circuit_arguments)
    pub, tile = job.pubs[0], QuantumCircuit(2)
    bound = pub.circuit.assign_parameters(pub.parameter_values[1])
    for step in bound.data:
        qubits = [bound.find_bit(qubit).index for qubit in step.qubits]
        if qubits[0] in pub.layouts[2] and step.name != "measure":
            tile.append(step.operation, [pub.layouts[2].index(qubit) for qubit in qubits])
    counts = pub.counts.get_counts(1, tile=2)
    found = [counts.get(bits, 0) / 4000 for bits in ("00", "01", "10", "11")]
    np.testing.assert_allclose(found, Statevector(tile).probabilities(), atol=0.03)


def test_the_size_of_the_psd_repair_is_reported():
    kernel = BackendKernel(feature_map=MAP, method="pairs", shots=32, seed=0)
    matrix, record = kernel.evaluate(X), kernel.record()
    assert np.linalg.eigvalsh(record.raw).min() < -0.1
    assert record.psd_repair == pytest.approx(np.linalg.norm(matrix - record.raw))
    assert f"a change of {record.psd_repair:.2g}" in kernel.provenance


def test_the_textbook_experiment_is_the_share_of_all_zeros_for_every_pair(device, qiskit_kernel):
    circuit = QuantumCircuit(14).compose(z_feature_map(12, reps=1))
    circuit.cx(0, 1)
    rows = np.random.default_rng(0).random((4, 12)) / 5
    kernel = BackendKernel(feature_map=circuit, backend=device, method="textbook", known_rows=rows, seed=0)
    matrix = kernel.evaluate(rows, rows)
    ((pub,),) = [job.pubs for job in kernel.record().jobs]
    zeros = [pub.counts.get_counts(run)["0" * 12] / 1024 for run in range(6)]
    np.testing.assert_allclose(sorted(zeros), sorted(matrix[pair] for pair in combinations(range(4), 2)))
    assert pub.circuit.num_nonlocal_gates() == 2
    assert re.search("compute-uncompute.*simulated exactly: nothing; corrected: nothing", kernel.provenance)
    noiseless = BackendKernel(feature_map=circuit, method="textbook", shots=10_000, seed=0).evaluate(rows)
    np.testing.assert_allclose(noiseless, qiskit_kernel(circuit, rows, rows), atol=0.015)


def test_the_sentence_says_what_was_measured_simulated_corrected_and_reused(ibm, device):
    kernel = BackendKernel(feature_map=z_feature_map(2), backend=ibm.backend(), known_rows=X[20:], shots=100)
    assert kernel.provenance == "Nothing has been measured on ibm_fez yet."
    kernel.evaluate(X[:3], X[20:])
    kernel.evaluate(X[:4], X[20:])
    assert re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d", "DATE", kernel.provenance) == (
        "Measured on ibm_fez: the state of each of 4 rows, fitted to a few bases, on 2 separate clusters of "
        "qubits, with 100 shots and no two-qubit gate, in 1 job (job2) sent DATE UTC; simulated exactly: the "
        "states of 10 support vectors; corrected: readout error, mixed states (by fitting pure ones); "
        "reused: 75% of the measurements, from 1 job (job1) sent DATE UTC."
    )
    kernel = BackendKernel(feature_map=MAP, backend=device, method="pairs")
    kernel.evaluate(X[:3])
    assert "fake_guadalupe (a noisy simulation, not a device)" in kernel.provenance
    assert "up to 2 two-qubit gates" in kernel.provenance
    assert "readout error, depolarising noise" in kernel.provenance
