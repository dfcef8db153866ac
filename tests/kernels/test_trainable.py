"""Training parameters and raw feature vectors, against Qiskit Machine Learning's own kernels."""

import pickle

import numpy as np
import pytest
from qiskit.circuit import Parameter, ParameterVector, QuantumCircuit, library
from qiskit_aer import AerSimulator
from qiskit_machine_learning import QiskitMachineLearningError
from qiskit_machine_learning.algorithms import QSVC
from qiskit_machine_learning.circuit.library import raw_feature_vector
from qiskit_machine_learning.kernels import FidelityStatevectorKernel, TrainableFidelityStatevectorKernel
from qiskit_machine_learning.kernels.algorithms import QuantumKernelTrainer
from qiskit_machine_learning.optimizers import SPSA
from qiskit_machine_learning.utils import algorithm_globals
from sklearn.base import clone

from qiskit_autoqml import BackendKernel, ExactKernel

KINDS = ["fidelity", "overlap", "projected"]
rng = np.random.default_rng(0)
X = rng.uniform(0, 2, (12, 2))
y = X[:, 0] > X[:, 1]


def trainable_map():
    """The weights sort on both sides of the features, and one of them scales a feature."""
    first, last, zz = Parameter("a"), ParameterVector("θ", 2), library.zz_feature_map(2, reps=1)
    circuit = QuantumCircuit(2)
    circuit.ry(last[0], 0)
    circuit.compose(zz, inplace=True)
    circuit.rx(first * zz.parameters[1], 1)
    circuit.cry(last[1], 1, 0)
    return circuit, [last[1], first, last[0]]


def trained(kernel, steps):
    algorithm_globals.random_seed = 3
    optimizer = SPSA(maxiter=steps, learning_rate=0.05, perturbation=0.1)
    return QuantumKernelTrainer(kernel, optimizer=optimizer, initial_point=[0.3, 0.8, 1.1]).fit(X, y)


def test_the_stock_trainer_reaches_the_same_parameters():
    circuit, weights = trainable_map()
    ours, stock = (
        trained(kind(feature_map=circuit, training_parameters=weights), 6)
        for kind in (ExactKernel, TrainableFidelityStatevectorKernel)
    )
    assert np.abs(ours.optimal_point - [0.3, 0.8, 1.1]).max() > 0.05
    np.testing.assert_allclose(ours.optimal_point, stock.optimal_point, atol=1e-6)
    expected = QSVC(quantum_kernel=stock.quantum_kernel).fit(X, y).decision_function(X[:4])
    for model in (clone(QSVC(quantum_kernel=ours.quantum_kernel)), pickle.loads(pickle.dumps(ours))):
        model = QSVC(quantum_kernel=model.quantum_kernel).fit(X, y)
        np.testing.assert_allclose(model.decision_function(X[:4]), expected, atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kernel_follows_its_weights(kind, qiskit_kernel):
    circuit, weights = trainable_map()
    settings = {"feature_map": circuit, "training_parameters": weights, "kind": kind}
    exact, measured = ExactKernel(**settings), BackendKernel(**settings, shots=20_000, seed=0)
    for values in ([0.3, 0.8, 1.1], [2.0, -1.5, 0.1]):
        bound = circuit.assign_parameters(dict(zip(weights, values, strict=True)))
        expected = qiskit_kernel(bound, X[:3], X[2:5], kind)
        for kernel, error in ((exact, 1e-12), (measured, 0.04)):
            kernel.assign_training_parameters(values)
            np.testing.assert_allclose(kernel.evaluate(X[:3], X[2:5]), expected, atol=error)
            assert kernel.bound_feature_map == bound


def test_a_backend_kernel_trains_and_pays_for_each_set_of_weights_once():
    circuit, weights = trainable_map()
    settings = {"feature_map": circuit, "training_parameters": weights}
    kernel = BackendKernel(**settings, backend=AerSimulator(), shots=8000, seed=0)
    expected = trained(ExactKernel(**settings), 2).optimal_point
    np.testing.assert_allclose(trained(kernel, 2).optimal_point, expected, atol=0.05)
    assert kernel.estimate(X).executions == 0
    kernel.assign_training_parameters([1, 1, 1])
    assert kernel.estimate(X).executions > 0


@pytest.mark.parametrize("kind", [ExactKernel, BackendKernel])
def test_bad_weights_are_named(kind):
    circuit, weights = trainable_map()
    with pytest.raises(ValueError, match="parameter b is not in the feature map"):
        kind(feature_map=circuit, training_parameters=[Parameter("b")])
    with pytest.raises(ValueError, match="twice"):
        kind(feature_map=circuit, training_parameters=weights * 2)
    kernel = kind(feature_map=circuit, training_parameters=weights)
    with pytest.raises(QiskitMachineLearningError, match="has not been bound"):
        kernel.evaluate(X)
    kernel.assign_training_parameters([0, np.nan, 0])
    with pytest.raises(ValueError, match="must be finite"):
        kernel.evaluate(X)


def two_blocks_and_gates():
    circuit, z = QuantumCircuit(5), ParameterVector("z", 3)
    circuit.h(4)
    circuit.append(raw_feature_vector(4), [3, 0])
    circuit.compose(raw_feature_vector(2).assign_parameters([2 * z[0], 0.5]), [1], inplace=True)
    circuit.cp(z[1] * z[2], 3, 4)
    circuit.cx(1, 2)
    circuit.rxx(z[0], 0, 1)
    return circuit


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("circuit", [raw_feature_vector(2), raw_feature_vector(8), two_blocks_and_gates()])
def test_raw_feature_vectors_match_statevector(circuit, kind, qiskit_kernel):
    rows = np.random.default_rng(1).normal(size=(7, circuit.num_parameters)).astype(complex)
    rows[:, :2] += 1j * rows[::-1, :2]
    kernel = ExactKernel(feature_map=circuit, kind=kind, gamma=0.6)
    for values in (rows, rows.real):
        expected = qiskit_kernel(circuit, values[:3], values, kind, 0.6)
        np.testing.assert_allclose(kernel.evaluate(values[:3], values), expected, atol=1e-12)
        np.testing.assert_allclose(kernel.evaluate(values)[:3], expected, atol=1e-12)
    assert kernel.evaluate(rows[:0], rows).shape == (0, 7)


def test_raw_feature_vectors_work_in_a_qsvc_and_with_weights(qiskit_kernel):
    raw, rows = raw_feature_vector(4), np.hstack([X, X**2])
    ours, stock = (
        QSVC(quantum_kernel=kind(feature_map=raw)).fit(rows, y).decision_function(rows)
        for kind in (ExactKernel, FidelityStatevectorKernel)
    )
    np.testing.assert_allclose(ours, stock, atol=1e-6)
    ansatz = library.real_amplitudes(2, reps=1)
    kernel = ExactKernel(
        feature_map=raw.compose(ansatz), training_parameters=ansatz.parameters, kind="projected"
    )
    kernel.assign_training_parameters([0.1, 0.9, 0.4, 2])
    expected = qiskit_kernel(kernel.bound_feature_map, rows, rows, "projected")
    np.testing.assert_allclose(kernel.evaluate(rows), expected, atol=1e-12)


def test_bad_raw_feature_vectors_are_named():
    with pytest.raises(ValueError, match="row 1 are all zero"):
        ExactKernel(feature_map=raw_feature_vector(2)).evaluate([[1, 0], [0, 0]])
    with pytest.raises(ValueError, match="must come before"):
        ExactKernel(feature_map=library.real_amplitudes(1).compose(raw_feature_vector(2)))
    with pytest.raises(ValueError, match="angle is complex"):
        ExactKernel(feature_map=two_blocks_and_gates()).evaluate(np.full((1, 7), 1j))
    with pytest.raises(ValueError, match=r"raw_feature_vector.*ExactKernel"):
        BackendKernel(feature_map=raw_feature_vector(2))
