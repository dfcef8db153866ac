from unittest.mock import create_autospec

import numpy as np
import pytest
from matplotlib.figure import Figure
from qiskit.circuit import Parameter, QuantumCircuit
from qiskit.circuit.library import zz_feature_map
from qiskit.primitives import BackendSamplerV2
from qiskit.providers import BackendV2
from qiskit_aer import AerSimulator
from qiskit_machine_learning.algorithms import QSVC, QSVR
from qiskit_machine_learning.circuit.library import raw_feature_vector
from qiskit_machine_learning.kernels import (
    BaseKernel,
    FidelityQuantumKernel,
    FidelityStatevectorKernel,
    TrainableFidelityStatevectorKernel,
)
from qiskit_machine_learning.primitives import QMLSampler
from qiskit_machine_learning.state_fidelities import ComputeUncompute
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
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


class Squared(FidelityStatevectorKernel):
    def evaluate(self, x_vec, y_vec=None):
        return super().evaluate(x_vec, y_vec) ** 2


class Wrapped(BaseKernel):
    def __init__(self, inner):
        super().__init__(feature_map=inner.feature_map)
        self.inner = inner

    def evaluate(self, x_vec, y_vec=None):
        return self.inner.evaluate(x_vec, y_vec)


class WithoutMap:
    def evaluate(self, x_vec, y_vec=None):
        return 3 + x_vec @ (x_vec if y_vec is None else y_vec).T


def local_fidelity():
    return FidelityQuantumKernel(
        feature_map=zz_feature_map(2), fidelity=ComputeUncompute(QMLSampler(), local=True)
    )


def amplitudes_and_an_angle():
    circuit = raw_feature_vector(2)
    circuit.ry(Parameter("z"), 0)
    return FidelityStatevectorKernel(feature_map=circuit)


@pytest.mark.parametrize(
    ("make", "has_circuit"),
    [
        (lambda: Squared(feature_map=zz_feature_map(2)), True),
        (local_fidelity, True),
        (WithoutMap, False),
        (amplitudes_and_an_angle, False),
    ],
)
def test_any_other_kernel_gives_its_own_values(make, has_circuit, tmp_path):
    kernel = make()
    rows, labels = np.c_[X, X[:, ::-1]][:8, : getattr(kernel, "num_features", 2)], y[:8]
    model, gram = QSVC(quantum_kernel=kernel).fit(rows, labels), kernel.evaluate(rows)
    drawn = aq.plot_kernel_matrix(model, rows, ax=Figure().add_subplot()).images[0]
    np.testing.assert_allclose(drawn.get_array(), gram, atol=1e-8)
    assert drawn.get_clim()[1] == pytest.approx(gram.max())
    figures = aq.kernel_diagnostics(model, rows, labels)
    assert figures["kernel_mean"] == pytest.approx(gram[np.triu_indices(8, 1)].mean())
    aq.write_report(model, tmp_path / "r.html", rows, labels)
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "Kernel matrix" in page
    assert ("qubits" in figures) == ("The chosen circuit" in page) == has_circuit
    with pytest.raises(ValueError, match="circuits that would measure it"):
        aq.compare_noise(model, rows, labels, AerSimulator())


@pytest.mark.parametrize("kind", ["stock", "projected", "overlap"])
def test_a_custom_kernel_with_the_values_of_ours_is_measured_as_ours(kind):
    kernel = KERNELS[kind]()
    plain, wrapped = (QSVC(quantum_kernel=one).fit(X, y) for one in (kernel, Wrapped(kernel)))
    tables = [aq.compare_noise(model, X, y, AerSimulator(), shots=16, seed=0) for model in (plain, wrapped)]
    assert tables[0].equals(tables[1])


def test_a_precomputed_kernel_is_described_from_its_matrix(tmp_path):
    gram = (kernel := KERNELS["stock"]()).evaluate(X)
    model = QSVC(quantum_kernel="precomputed").fit(gram, y)
    expected = aq.kernel_diagnostics(QSVC(quantum_kernel=kernel).fit(X, y), X, y)
    names = "alignment", "kernel_mean", "concentration"
    assert aq.kernel_diagnostics(model, gram, y) == pytest.approx({name: expected[name] for name in names})
    order = np.argsort(y, kind="stable")
    drawn = aq.plot_kernel_matrix(model, gram, y, ax=Figure().add_subplot()).images[0].get_array()
    np.testing.assert_allclose(drawn, gram[np.ix_(order, order)])
    aq.write_report(model, tmp_path / "r.html", gram, y)
    assert "Kernel matrix" in (tmp_path / "r.html").read_text("utf-8")
    for other in (X, gram[::-1]):
        with pytest.raises(ValueError, match="symmetric 24 x 24"):
            aq.kernel_diagnostics(model, other, y)
    with pytest.raises(ValueError, match="no circuit"):
        aq.circuit_text(model)


def test_a_custom_kernel_that_holds_a_real_backend_is_never_called(tmp_path):
    model = QSVC(quantum_kernel=(kernel := Wrapped(KERNELS["stock"]()))).fit(X, y)
    kernel.inner = ComputeUncompute(BackendSamplerV2(backend=create_autospec(BackendV2, instance=True)))
    for function in (aq.kernel_diagnostics, aq.plot_kernel_matrix):
        with pytest.raises(ValueError, match="may bill"):
            function(model, X, y)
    aq.write_report(model, tmp_path / "r.html", X, y)
    assert "Kernel matrix" not in (tmp_path / "r.html").read_text("utf-8")


def test_a_tuned_qsvc_is_scored_on_one_hot_labels():
    labels = (X[:, 0] > 0.5).astype(int)
    search = GridSearchCV(QSVC(quantum_kernel=KERNELS["projected"]()), {"C": [1, 9]}, cv=2).fit(X, labels)
    table = aq.compare_noise(search, X, np.eye(2)[labels], AerSimulator(), seed=0)
    assert table["ideal"].item() == search.score(X, labels)


def test_what_cannot_be_adapted_says_why():
    with pytest.raises(NotFittedError):
        aq.kernel_diagnostics(QSVC(quantum_kernel=KERNELS["stock"]()), X, y)
    with pytest.raises(TypeError, match="AutoQSVR or EQC, got QSVC"):
        aq.plot_pareto_front(QSVC(quantum_kernel=KERNELS["stock"]()).fit(X, y))
