"""The transformer's columns against Statevector, on the engine and on backends."""

import numpy as np
import pandas as pd
import pytest
from qiskit.circuit import QuantumCircuit, library
from qiskit.quantum_info import Pauli, Statevector
from qiskit_ibm_runtime.fake_provider import FakeGuadalupeV2
from qiskit_machine_learning.circuit.library import raw_feature_vector
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from qiskit_autoqml import BackendKernel, BudgetError, ExactKernel, ProjectedFeatures

X = np.random.default_rng(0).uniform(0, 2, (12, 2))
# Fixed gates at the end, a qubit that reads nothing and an idle one: none of them changes a kernel.
CIRCUIT = QuantumCircuit(4).compose(library.zz_feature_map(2, reps=1), [3, 0])
CIRCUIT.rx(0.7, 0)
CIRCUIT.ry(1.0, 1)
STATES = [Statevector(CIRCUIT.assign_parameters(row)) for row in X]
EXPECTED = np.real([[s.expectation_value(Pauli(p), [q]) for p in "XYZ" for q in range(4)] for s in STATES])


def test_columns_are_the_named_expectations_and_give_the_projected_kernel():
    transformer = ProjectedFeatures(CIRCUIT).set_output(transform="pandas")
    table = transformer.fit_transform(pd.DataFrame(X, columns=["a", "b"]))
    np.testing.assert_allclose(table, EXPECTED, atol=1e-12)
    assert list(table.columns[3:5]) == ["X3", "Y0"]
    kernel = ExactKernel(feature_map=CIRCUIT, kind="projected", gamma=0.8)
    np.testing.assert_allclose(rbf_kernel(table, gamma=0.4), kernel.evaluate(X), atol=1e-12)
    with pytest.raises(ValueError, match="same order"):
        transformer.transform(pd.DataFrame(X, columns=["b", "a"]))
    with pytest.raises(ValueError, match="has 2 parameters"):
        transformer.fit(X[:, :1])


@pytest.mark.parametrize("kind", [ExactKernel, BackendKernel])
def test_any_kind_of_kernel_lends_its_circuit(kind):
    options = {"shots": 8000, "seed": 0} if kind is BackendKernel else {}
    kernel = kind(feature_map=CIRCUIT, kind="overlap", **options)
    np.testing.assert_allclose(ProjectedFeatures(kernel).fit_transform(X[:2]), EXPECTED[:2], atol=0.04)


def test_a_backend_measures_each_row_once_within_one_budget():
    fitted = ProjectedFeatures(CIRCUIT).fit(X)
    measured = fitted.on_backend(FakeGuadalupeV2(), shots=4000, seed=0)
    quote = measured.estimate(X)
    np.testing.assert_allclose(measured.transform(X), EXPECTED, atol=0.1)
    assert "Bloch vectors of each of 12 rows" in measured.kernel_.provenance
    cross_val_score(make_pipeline(measured, SVC()), X, np.arange(12) % 2, cv=2, error_score="raise")
    assert measured.kernel_.budget.spent.executions == quote.executions > 0
    with pytest.raises(BudgetError):
        fitted.on_backend(FakeGuadalupeV2(), budget=0.01).transform(X)
    with pytest.raises(ValueError, match="on_backend"):
        fitted.estimate(X)


@pytest.mark.parametrize("kind", [ExactKernel, BackendKernel])
def test_training_the_kernel_again_leaves_a_fitted_transformer_alone(kind):
    kernel = kind(feature_map=CIRCUIT, training_parameters=CIRCUIT.parameters[:1])
    kernel.assign_training_parameters([X[0, 0]])
    transformer = ProjectedFeatures(kernel).fit(X[:1, 1:])
    kernel.assign_training_parameters([X[0, 0] + 1])
    for fitted in (transformer, transformer.on_backend(seed=0)):
        np.testing.assert_allclose(fitted.transform(X[:1, 1:]), EXPECTED[:1], atol=0.15)


def test_amplitudes_of_any_magnitude_give_the_same_columns():
    columns = ProjectedFeatures(raw_feature_vector(2)).fit_transform(np.outer([1, 1e200, 1e-200], [3, 4]))
    np.testing.assert_allclose(columns, [[0.96, 0, -0.28]] * 3, atol=1e-12)
