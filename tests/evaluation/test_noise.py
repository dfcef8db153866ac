import numpy as np
import pytest
from qiskit.circuit.library import zz_feature_map
from qiskit_ibm_runtime.fake_provider import FakeGuadalupeV2
from qiskit_machine_learning.algorithms import QSVC
from qiskit_machine_learning.kernels import FidelityStatevectorKernel
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from qiskit_autoqml import EQC, AutoQSVC
from qiskit_autoqml.evaluation.noise import compare_noise
from qiskit_autoqml.hardware.budget import Budget, BudgetError

X, y = load_iris(return_X_y=True)
TEST = X[1::2], y[1::2]


@pytest.fixture(scope="module")
def backend():
    return FakeGuadalupeV2()


@pytest.fixture(scope="module", params=[AutoQSVC, EQC])
def model(request):
    return request.param(random_state=0, generations=3, num_qubits=4, n_jobs=1).fit(X[::2], y[::2])


def test_the_three_scores_are_those_of_the_model_and_its_copies(model, backend):
    table = compare_noise(model, *TEST, backend, shots=16, seed=3, scoring="f1_macro")
    assert table.index.tolist() == [model.chosen_]
    copies = model, model.on_backend(None, 16, seed=3), model.on_backend(backend, 16, seed=3)
    expected = [f1_score(TEST[1], one.predict(TEST[0]), average="macro") for one in copies]
    np.testing.assert_allclose(table[["ideal", "shot_noise", "device_noise"]].iloc[0], expected)


def test_a_front_runs_under_one_budget_that_is_checked_first(model, backend):
    table = compare_noise(model, *TEST, backend, front=True, seed=0)
    assert table.index.equals(model.pareto_front_.index)
    assert table["ideal"].tolist() == [model.select(index).score(*TEST) for index in table.index]
    budget = Budget(table["qpu_seconds"].sum() - 0.1)
    with pytest.raises(BudgetError):
        compare_noise(model, *TEST, backend, front=True, budget=budget)
    assert budget.spent.jobs == 0


def test_a_refit_is_counted_before_it_runs(backend):
    model = AutoQSVC(random_state=0, generations=3, num_qubits=4, n_jobs=1).fit(X[::2], y[::2])
    cost = compare_noise(model, *TEST, backend, refit=True, seed=0)["qpu_seconds"].item()
    budget = Budget(cost - 0.1)
    with pytest.raises(BudgetError):
        compare_noise(model, *TEST, backend, refit=True, budget=budget)
    assert budget.spent.jobs == 0


def test_bad_input_costs_nothing(model, backend):
    budget = Budget(1e6)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        compare_noise(model, X, y[:5], backend, budget=budget)
    with pytest.raises(NotFittedError):
        compare_noise(AutoQSVC(), X, y, backend, budget=budget)
    assert budget.spent.jobs == 0


def test_a_stock_qsvc_is_measured_with_its_own_weights(backend):
    qsvc = QSVC(quantum_kernel=FidelityStatevectorKernel(feature_map=zz_feature_map(2, reps=1)))
    model = make_pipeline(PCA(2), MinMaxScaler(), qsvc).fit(X[::4], y[::4])
    row = compare_noise(model, X[1::8], y[1::8], backend, seed=0).iloc[0]
    assert row["ideal"] == model.score(X[1::8], y[1::8])
    assert row["device_noise"] == pytest.approx(row["ideal"], abs=0.2)
    assert (row["qubits"], row["cx"], row["executions"] > 0) == (2, 2, True)
