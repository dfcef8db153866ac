import numpy as np
import pytest
from matplotlib.figure import Figure
from qiskit.circuit import Parameter, QuantumCircuit
from qiskit.circuit.library import zz_feature_map
from qiskit_machine_learning.algorithms import QSVC, QSVR
from qiskit_machine_learning.circuit.library import raw_feature_vector
from qiskit_machine_learning.kernels import FidelityStatevectorKernel, TrainableFidelityStatevectorKernel
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import qiskit_autoqml as aq
from qiskit_autoqml.model.adapters import adapted

X = np.random.default_rng(0).random((24, 2))
y = np.array(["a", "b", "c"])[(3 * X[:, 0]).astype(int)]


def trained_kernel():
    circuit, weight = QuantumCircuit(2), Parameter("w")
    circuit.ry(weight, 0)
    circuit.append(zz_feature_map(2).to_gate(), [0, 1])
    kernel = TrainableFidelityStatevectorKernel(feature_map=circuit, training_parameters=[weight])
    kernel.assign_training_parameters([0.7])
    return kernel


KERNELS = {
    "stock": lambda: FidelityStatevectorKernel(feature_map=zz_feature_map(2)),
    "trained": trained_kernel,
    "projected": lambda: aq.ExactKernel(feature_map=zz_feature_map(2), kind="projected", gamma=0.3),
    "overlap": lambda: aq.ExactKernel(feature_map=zz_feature_map(2), kind="overlap"),
}


@pytest.mark.parametrize("kind", KERNELS)
def test_an_adapted_svm_has_the_originals_kernel_and_answers(kind, monkeypatch):
    kernel = KERNELS[kind]()
    models = [QSVC(quantum_kernel=kernel).fit(X, labels) for labels in (y, y == "a")]
    expected, gram = [model.decision_function(X) for model in models], kernel.evaluate(X)
    predicted = (regressor := QSVR(quantum_kernel=kernel).fit(X, X[:, 1])).predict(X)
    # The user's kernel might run on a billed device.
    monkeypatch.setattr(kernel, "evaluate", None)
    for model, decisions in zip(models, expected, strict=True):
        model.kernel = None
        np.testing.assert_allclose(adapted(model).decision_function(X), decisions, atol=1e-8)
    np.testing.assert_allclose(adapted(regressor).predict(X), predicted, atol=1e-8)
    drawn = aq.plot_kernel_matrix(models[0], X, ax=Figure().add_subplot()).images[0].get_array()
    np.testing.assert_allclose(drawn, gram, atol=1e-8)
    figures = aq.kernel_diagnostics(models[0], X, y)
    assert figures["kernel_mean"] == pytest.approx(gram[np.triu_indices(len(X), 1)].mean())
    assert (figures["entanglers_used"], figures["qubits"]) == (4, 2)
    bars = aq.plot_qubit_contributions(models[0], X, ax=Figure().add_subplot()).patches
    assert [bar.get_height() > 0 for bar in bars] == [True, True]


def test_a_pipelines_report_is_of_its_last_steps_inputs(tmp_path):
    model = make_pipeline(MinMaxScaler(), QSVC(quantum_kernel=KERNELS["stock"]())).fit(100 * X, y)
    assert aq.kernel_diagnostics(model, 100 * X, y) == aq.kernel_diagnostics(
        model[1], model[0].transform(100 * X), y
    )
    aq.write_report(model, tmp_path / "r.html", 100 * X, y)
    page = (tmp_path / "r.html").read_text("utf-8")
    assert [words in page for words in ("Kernel matrix", "executions", "The search")] == [True, True, False]


def test_a_qsvc_over_raw_amplitudes(tmp_path):
    circuit, rows = raw_feature_vector(4), np.c_[X, 1 - X]
    circuit.cx(0, 1)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    model = QSVC(quantum_kernel=aq.ExactKernel(feature_map=circuit, kind="projected")).fit(rows, y)
    np.testing.assert_allclose(
        adapted(model).decision_function(rows), model.decision_function(rows), atol=1e-8
    )
    stock = QSVC(quantum_kernel=FidelityStatevectorKernel(feature_map=raw_feature_vector(4))).fit(rows, y)
    expected = ((rows @ rows.T) ** 2)[np.triu_indices(len(X), 1)].mean()
    assert aq.kernel_diagnostics(stock, rows, y)["kernel_mean"] == pytest.approx(expected)
    aq.write_report(stock, tmp_path / "r.html", rows, y)
    assert "Kernel matrix" in (tmp_path / "r.html").read_text("utf-8")


def test_what_cannot_be_adapted_says_why():
    with pytest.raises(NotFittedError):
        aq.kernel_diagnostics(QSVC(quantum_kernel=KERNELS["stock"]()), X, y)
    with pytest.raises(TypeError, match="'precomputed'"):
        aq.kernel_diagnostics(QSVC(quantum_kernel="precomputed").fit(X @ X.T, y), X, y)
    with pytest.raises(TypeError, match="AutoQSVR or EQC, got QSVC"):
        aq.plot_pareto_front(QSVC(quantum_kernel=KERNELS["stock"]()).fit(X, y))
