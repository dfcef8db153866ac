"""The kernel estimators on rows that are quantum states."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from pymoo.algorithms.moo.sms import SMSEMOA
from qiskit import qpy
from qiskit.circuit import QuantumCircuit
from qiskit.quantum_info import (
    Operator,
    Pauli,
    Statevector,
    partial_trace,
    random_statevector,
    random_unitary,
)
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime.fake_provider import FakeGuadalupeV2
from qiskit_machine_learning.datasets import phase_of_matter_data
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

import qiskit_autoqml as aq
from qiskit_autoqml.circuits.gates import CX, CZ, RX, RY, RZ
from qiskit_autoqml.kernel_search.states.genome import Basis
from qiskit_autoqml.kernel_search.states.observables import with_string
from qiskit_autoqml.kernel_search.states.screening import telling_observables

QUICK = {"generations": 3, "random_state": 0, "n_jobs": 1}


def hidden_qubit(rows, qubits, seed=0):
    """Circuits in which one qubit holds the target, the others are random, and a ladder mixes them all."""
    rng, circuits = np.random.default_rng(seed), []
    angles = rng.uniform(0.6, 1.3, rows) + (np.pi - 1.9) * (np.arange(rows) % 2)
    for angle in angles:
        circuit = QuantumCircuit(qubits)
        for qubit in range(qubits):
            circuit.ry(angle if qubit == 1 else np.arccos(rng.uniform(-1, 1)), qubit)
            circuit.rz(rng.uniform(0, 2 * np.pi), qubit)
        circuit.cx(range(qubits - 1), range(1, qubits))
        circuit.h(1)
        circuit.cz(0, 2)
        circuits.append(circuit)
    return circuits, np.array(["up", "down"])[np.arange(rows) % 2], angles


def amplitudes(circuits):
    return np.array([Statevector(circuit).data for circuit in circuits])


CIRCUITS, LABELS, ANGLES = hidden_qubit(160, 7)
STATES = amplitudes(CIRCUITS)


@pytest.fixture(scope="module")
def model():
    return aq.AutoQSVC(**QUICK).fit(CIRCUITS[:60], LABELS[:60])


def test_the_basis_uncovers_what_neither_plain_kernel_sees(model):
    assert model.kernel_.kind == "projected"
    assert model.score(STATES[60:], LABELS[60:]) > 0.97
    fidelity = model.select(model.pareto_front_["kernel"].tolist().index("fidelity"))
    assert fidelity.score(STATES[60:], LABELS[60:]) < 0.85
    regressor = aq.AutoQSVR(**QUICK).fit(STATES[:60], ANGLES[:60])
    assert regressor.score(CIRCUITS[60:], ANGLES[60:]) > 0.9


def test_each_row_of_the_front_is_libsvm_on_qiskits_kernel():
    model = aq.AutoQSVC(loss="hinge", **QUICK).fit(STATES[:60], LABELS[:60])
    for row, figures in model.pareto_front_.iterrows():
        one = model.select(row)
        states, kernel = [Statevector(state).evolve(one.feature_map_) for state in STATES[:70]], one.kernel_
        K = np.abs(STATES[:70].conj() @ STATES[:70].T) ** 2
        if figures["kernel"] == "projected":
            rest = [[other for other in range(7) if other != qubit] for qubit in kernel.qubits]
            reduced = np.array([[partial_trace(state, traced).data for traced in rest] for state in states])
            K = np.exp(-kernel.gamma * (np.abs(reduced[:, None] - reduced) ** 2).sum(axis=(2, 3, 4)))
        expected = SVC(kernel="precomputed", C=figures["C"]).fit(K[:60, :60], LABELS[:60])
        np.testing.assert_allclose(
            one.decision_function(STATES[60:70]), expected.decision_function(K[60:, :60]), atol=5e-3
        )


def test_tilted_axes_are_found():
    turns = QuantumCircuit(7)
    for qubit in range(7):
        turns.unitary(random_unitary(2, seed=qubit), qubit)
    states = STATES @ Operator(turns).data.T
    assert aq.AutoQSVC(**QUICK).fit(states[:100], LABELS[:100]).score(states[100:], LABELS[100:]) > 0.93


def test_random_labels_get_no_confident_basis():
    rng = np.random.default_rng(0)
    states = np.array([random_statevector(64, seed=rng).data for _ in range(200)])
    model = aq.AutoQSVC(**QUICK).fit(states[:80], LABELS[:80])
    assert model.predict_proba(states[80:]).max(axis=1).mean() < 0.65


@pytest.mark.parametrize("name", ["heisenberg", "haldane", "annni", "cluster"])
def test_phases_of_matter_whatever_the_global_phase(name):
    X, y, X_test, y_test = phase_of_matter_data(40, 24, 4, model=name, seed=0)
    phases = np.exp(2j * np.pi * np.random.default_rng(0).random((40, 1)))
    plain, turned = (aq.AutoQSVC(**QUICK).fit(rows, y) for rows in (X, X * phases))
    assert turned.score(X_test * phases[:24], y_test) >= 0.95
    assert turned.predict_proba(X_test).max(axis=1).mean() > 0.9
    np.testing.assert_allclose(turned.predict_proba(X_test), plain.predict_proba(X_test * 1j), atol=1e-6)


@pytest.mark.parametrize(("qubits", "string"), [(3, (2, 0, 1)), (8, (1, 0, 3, 2, 0, 0, 3, 1)), (11, None)])
def test_screening_finds_a_planted_string(qubits, string):
    string = string or (0, 2, 0, 0, 0, 3, 0, 0, 0, 0, 1)
    rng, signs = np.random.default_rng(0), np.arange(20) % 2
    pauli = Pauli("".join("IXYZ"[letter] for letter in reversed(string))).to_matrix(sparse=True)
    states = rng.normal(size=(20, 2 << qubits)).view(complex)
    states += (1 - 2 * signs[:, None]) * (pauli @ states.T).T
    assert telling_observables(states, signs, np.ones(20)).strings[0] == string


@pytest.mark.parametrize("kinds", [(RX, RY, RZ, CX), (RX, RY, CZ)])
def test_any_string_is_brought_to_one_qubit_and_an_earlier_one_stays(kinds):
    def shows(basis, string):
        pauli = Pauli("".join("IXYZ"[letter] for letter in reversed(string)))
        image = pauli.evolve(basis.circuit(3).to_qiskit(), frame="s")
        support = np.flatnonzero(image.x | image.z)
        return len(support) == 1 and support[0] in basis.measured

    first, extended = with_string(Basis(), (1, 3, 0), kinds), 0
    for string in list(product(range(4), repeat=3))[1:]:
        assert shows(with_string(Basis(), string, kinds), string)
        if (both := with_string(first, string, kinds)) != first:
            assert shows(both, (1, 3, 0)) or not Pauli("IZX").commutes(
                Pauli("".join("IXYZ"[letter] for letter in reversed(string)))
            )
            extended += shows(both, string)
    assert extended >= 30


def test_the_search_resumes_and_does_not_depend_on_workers(model, tmp_path):
    X, y = STATES[:60], LABELS[:60]
    aq.AutoQSVC(generations=1, random_state=0, checkpoint=tmp_path / "run").fit(X * 1j, y)
    with ThreadPoolExecutor(2) as pool:
        resumed = aq.AutoQSVC(**QUICK, checkpoint=tmp_path / "run", executor=pool).fit(X, y)
    pd.testing.assert_frame_equal(resumed.history_, aq.AutoQSVC(**QUICK).fit(X, y).history_)
    with pytest.raises(ValueError, match="different data"):
        resumed.set_params(executor=None).fit(X.conj(), y)


@pytest.mark.parametrize(
    "settings",
    [
        {"kernel": "fidelity"},
        {"kernel": "projected", "gates": ["rz", "sx", "cz"], "cost": "depth"},
        {"kernel": "projected", "max_cluster": 1, "algorithm": SMSEMOA(pop_size=8)},
        {"kernel": "projected", "num_layers": 1, "algorithm": "random", "scoring": "roc_auc"},
        {"design_for": FakeGuadalupeV2()},
    ],
)
def test_settings_are_kept_to(settings):
    model = aq.AutoQSVC(**settings, **QUICK).fit(STATES[:40], LABELS[:40])
    for row, figures in model.pareto_front_.iterrows():
        circuit = model.select(row).feature_map_
        assert figures["kernel"] == settings.get("kernel", figures["kernel"])
        assert set(circuit.count_ops()) <= set(settings.get("gates", ["rx", "ry", "rz", "cx"]))
        assert circuit.depth() <= 1 or not {"num_layers", "max_cluster"} & set(settings)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"kernel": "overlap"}, "global phase"),
        ({"protocol": "paper"}, "paper's protocol"),
        ({"reducer": "pca"}, "used whole"),
        ({"num_qubits": 3}, "7 qubits, more than num_qubits=3"),
        ({"initial_circuits": [QuantumCircuit(7)]}, "initial_circuits"),
        ({"backend": AerSimulator()}, "Only rows that are QuantumCircuits"),
    ],
)
def test_settings_that_cannot_apply_are_refused(settings, words):
    with pytest.raises(ValueError, match=words):
        aq.AutoQSVC(callback=pytest.fail, **settings).fit(STATES[:20], LABELS[:20])


def test_rows_must_be_of_the_fitted_kind(model):
    with pytest.raises(ValueError, match="states of 3 qubits, but this model takes 7"):
        model.predict(hidden_qubit(2, 3)[0])
    with pytest.raises(ValueError, match="normalised"):
        model.predict(np.ones((2, 128)))
    assert model.predict(np.eye(128)[:3]).tolist() == model.predict(np.eye(128)[:3] + 0j).tolist()
    with pytest.raises(ValueError, match="fitted on a table"):
        aq.AutoQSVC(generations=1).fit(STATES[:20, :2].real, LABELS[:20]).predict(STATES[:2, :2])


def test_cross_validation_files_plots_and_the_report(model, tmp_path):
    X, y = CIRCUITS[:60], LABELS[:60]
    assert cross_val_score(aq.AutoQSVC(generations=1, random_state=0), X, y, cv=2).min() > 0.8
    result = aq.evaluate(aq.AutoQSVC(generations=1), X + X[:1], np.r_[y, y[:1]], test=0.3)
    assert result.score > 0.9
    assert "61 rows count as 60" in repr(result)
    aq.write_report(result, tmp_path / "r.html", X, y)
    assert "The projected kernel then compares qubit" in (tmp_path / "r.html").read_text("utf-8")

    aq.save_model(model, tmp_path / "model")
    for copy in (aq.load_model(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(copy.select(0).predict_proba(X), model.select(0).predict_proba(X))
        assert copy.front_.values.circuits == X
    assert np.array_equal(model.to_qsvc().predict(X), model.predict(X))
    aq.export_qpy(model, tmp_path / "c.qpy")
    with open(tmp_path / "c.qpy", "rb") as file:
        assert qpy.load(file)[0].metadata["qubits"] == model.kernel_.qubits
    bars = aq.plot_feature_use(model, X, ax=Figure().add_subplot()).patches
    assert [bar.get_height() > 0.1 for bar in bars] == [True, True, False, False, False, False, False]
    for refused, words in ((aq.export_numpy, "save_model"), (aq.plot_decision_boundary, "no columns")):
        with pytest.raises(ValueError, match=words):
            refused(model, X if refused is aq.plot_decision_boundary else tmp_path / "p.py")


@pytest.mark.parametrize("kernel", ["fidelity", "projected"])
def test_circuits_run_on_a_backend_and_amplitudes_do_not(kernel):
    circuits, y, _ = hidden_qubit(20, 3)
    X, new = circuits[:14], circuits[14:]
    model = aq.AutoQSVC(kernel=kernel, **QUICK).fit(X, y[:14])
    expected = model.decision_function(new)
    for refit in (False, True):
        measured = model.on_backend(AerSimulator(), 8000, seed=0, refit=refit)
        quote = measured.estimate(new)
        np.testing.assert_allclose(measured.decision_function(new), expected, atol=0.25)
        assert 0 < measured.kernel_.budget.spent.executions <= quote.executions
    with pytest.raises(ValueError, match="Only rows that are QuantumCircuits"):
        measured.predict(amplitudes(new))
    assert aq.compare_noise(model, new[:2], y[14:16], FakeGuadalupeV2(), 200, seed=0)["executions"].item() > 0
    fitted_there = aq.AutoQSVC(kernel=kernel, backend=AerSimulator(), shots=8000, **QUICK)
    quote = fitted_there.estimate_fit(X, y[:14])
    np.testing.assert_allclose(fitted_there.fit(X, y[:14]).decision_function(new), expected, atol=0.25)
    assert fitted_there.shared_budget().spent.executions <= quote.executions
    assert "The training kernel: Measured" in fitted_there.provenance

    from_amplitudes = aq.AutoQSVC(kernel=kernel, **QUICK).fit(amplitudes(X), y[:14])
    if kernel == "fidelity":
        with pytest.raises(ValueError, match="fitted on amplitudes"):
            from_amplitudes.on_backend(AerSimulator())
    else:
        measured = from_amplitudes.on_backend(AerSimulator(), 8000, seed=0)
        np.testing.assert_allclose(measured.decision_function(new), expected, atol=0.25)
