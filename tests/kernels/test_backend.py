import copy
import io
import pickle

import numpy as np
import pytest
from qiskit import QuantumCircuit, qpy
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import zz_feature_map
from qiskit.primitives import StatevectorSampler
from qiskit.providers.basic_provider import BasicSimulator
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import Statevector
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError, depolarizing_error
from qiskit_aer.primitives import SamplerV2
from qiskit_ibm_runtime.fake_provider import FakeFez, FakeGuadalupeV2, FakeManilaV2, FakeTorino
from qiskit_machine_learning.algorithms import QSVC
from qiskit_machine_learning.kernels import FidelityQuantumKernel
from qiskit_machine_learning.primitives import QMLSampler
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from qiskit_autoqml.hardware.budget import Budget, BudgetError
from qiskit_autoqml.kernels.backend import BackendKernel

WAYS = [
    ("fidelity", "rows"),
    ("fidelity", "pairs"),
    ("overlap", "rows"),
    ("overlap", "pairs"),
    ("projected", "auto"),
]


@pytest.fixture(scope="module")
def fez():
    return FakeFez()


def layered(width, links=()):
    circuit, x = QuantumCircuit(width), ParameterVector("x", width)
    for qubit in range(width):
        circuit.ry(x[qubit], qubit)
    for link in links:
        circuit.cx(*link)
    for qubit in range(width):
        (circuit.rz if qubit % 2 else circuit.rx)(0.7 * x[qubit] + 0.2, qubit)
    return circuit


def ring(width):
    return layered(width, [(qubit, (qubit + 1) % width) for qubit in range(width)])


def mixed():
    """A lone qubit, a triangle that needs routing, an idle qubit and a phase that depends on the data."""
    circuit = QuantumCircuit(5).compose(layered(4, [(0, 3), (3, 2), (2, 0)]))
    circuit.p(circuit.parameters[0] * circuit.parameters[1], 1)
    circuit.h(3)
    return circuit


def rows(count, width, seed=0):
    return np.random.default_rng(seed).uniform(0, 1.5, (count, width))


@pytest.fixture
def oracle(qiskit_kernel):
    return lambda circuit, X, Y=None, *args, **kind: qiskit_kernel(
        circuit, X, X if Y is None else Y, *args, **kind
    )


def rms(difference):
    return np.sqrt(np.mean(difference**2))


class Recorder:
    """A noiseless sampler that runs the full-width circuits as they are."""

    def __init__(self):
        self.jobs = []

    def run(self, pubs, *, shots):
        self.jobs.append(pubs)
        options = {"backend_options": {"method": "matrix_product_state"}}
        return SamplerV2(seed=1000 * len(self.jobs), options=options).run(pubs, shots=shots)


@pytest.mark.parametrize(("kind", "method"), WAYS)
def test_every_way_matches_qiskit(oracle, kind, method):
    backend = AerSimulator.from_backend(FakeGuadalupeV2(), noise_model=None)
    X, Y = rows(5, 4), np.vstack([rows(2, 4, 1), rows(2, 4)])
    kernel = BackendKernel(
        feature_map=mixed(), backend=backend, kind=kind, method=method, gamma=0.6, shots=40_000, seed=0
    )
    np.testing.assert_allclose(kernel.evaluate(X, Y), oracle(mixed(), X, Y, kind, 0.6), atol=0.015)
    np.testing.assert_allclose(kernel.evaluate(Y, X), oracle(mixed(), Y, X, kind, 0.6), atol=0.015)
    matrix = kernel.evaluate(X, X)
    np.testing.assert_allclose(matrix, oracle(mixed(), X, None, kind, 0.6), atol=0.015)
    np.testing.assert_array_equal(matrix, matrix.T)
    np.testing.assert_array_equal(np.diag(matrix), 1)


@pytest.mark.parametrize("method", ["rows", "pairs"])
def test_submitted_circuits_are_valid_tiled_and_right_at_full_width(oracle, fez, method):
    sampler, X = Recorder(), rows(4, 4)
    options = {"method": method, "shots": 256, "budget": Budget(executions=10**5)}
    kernel = BackendKernel(feature_map=mixed(), backend=fez, sampler=sampler, **options)
    cost = kernel.estimate(X)
    assert sampler.jobs == []
    assert rms(kernel.evaluate(X) - oracle(mixed(), X)) < 0.03
    pubs = [pub for job in sampler.jobs for pub in job]
    assert (cost.jobs, cost.executions) == (1, 256 * sum(len(values) for _, values in pubs))
    for circuit, values in pubs:
        assert (circuit.num_qubits, values.shape[1]) == (156, circuit.num_parameters)
        assert len(circuit.cregs) > 20
        for step in circuit.data:
            assert fez.target.instruction_supported(
                step.name, tuple(circuit.find_bit(q).index for q in step.qubits)
            )
        qpy.dump(circuit, file := io.BytesIO())
        assert qpy.load(io.BytesIO(file.getvalue()))[0] == circuit


@pytest.mark.parametrize(
    "where",
    [
        lambda: {},
        lambda: {"backend": AerSimulator(method="statevector")},
        lambda: {"backend": AerSimulator(method="matrix_product_state"), "tiles": 3},
        lambda: {"backend": BasicSimulator()},
        lambda: {"backend": GenericBackendV2(4, ["rx", "ry", "cz"], seed=0)},
        lambda: {"backend": GenericBackendV2(4, noise_info=False)},
        lambda: {"sampler": SamplerV2(seed=1)},
        lambda: {"sampler": SamplerV2.from_backend(FakeManilaV2(), seed=1)},
        lambda: {"sampler": StatevectorSampler(seed=np.random.default_rng(0))},
        lambda: {"sampler": QMLSampler()},
    ],
)
def test_backends_and_samplers(oracle, where):
    circuit, X = zz_feature_map(2, reps=1), rows(3, 2)
    kernel = BackendKernel(feature_map=circuit, shots=4000, seed=0, **where())
    assert isinstance(kernel, FidelityQuantumKernel)
    assert kernel.budget.seconds == np.inf
    np.testing.assert_allclose(kernel.evaluate(X), oracle(circuit, X), atol=0.05)


@pytest.mark.parametrize("circuit", [layered(6), ring(6)], ids=["product", "entangled"])
def test_a_twentieth_of_the_executions_for_no_more_error(oracle, fez, circuit):
    X = rows(190, 6)
    exact = oracle(circuit, X)
    kernel = BackendKernel(feature_map=circuit, backend=fez, seed=0)
    error = rms(kernel.evaluate(X) - exact)
    # The shots at which a noiseless compute-uncompute would have this error, which includes device noise.
    stock_shots = np.mean(exact * (1 - exact)) / error**2
    assert 190 * 189 / 2 * stock_shots > 20 * kernel.budget.spent.executions


@pytest.mark.parametrize(("kind", "method"), WAYS)
def test_mitigation_at_least_halves_the_error_of_a_users_noise_model(oracle, kind, method):
    noise = NoiseModel()
    noise.add_all_qubit_quantum_error(depolarizing_error(0.03, 2), "cx")
    noise.add_all_qubit_readout_error(ReadoutError([[0.97, 0.03], [0.09, 0.91]]))
    circuit, X = layered(2, [(0, 1)]), rows(4, 2)
    options = {"feature_map": circuit, "backend": AerSimulator(noise_model=noise), "kind": kind, "seed": 0}
    raw = BackendKernel(**options, method=method if kind == "projected" else "pairs", mitigation=False)
    mitigated = BackendKernel(**options, method=method, shots=8000)
    exact = oracle(circuit, X, kind=kind)
    assert rms(mitigated.evaluate(X) - exact) < rms(raw.evaluate(X) - exact) / 2


def test_wide_clusters_go_by_pairs(oracle):
    circuit, X = ring(9), rows(4, 9) / 2
    found = BackendKernel(feature_map=circuit, backend=AerSimulator(), shots=10_000, seed=0).evaluate(X)
    np.testing.assert_allclose(found, oracle(circuit, X), atol=0.02)
    with pytest.raises(ValueError, match="up to 6 qubits; this map entangles 9"):
        BackendKernel(feature_map=circuit, method="rows")
    with pytest.raises(ValueError, match="entangles 9 qubits"):
        BackendKernel(feature_map=circuit, backend=FakeManilaV2()).estimate(X)


def test_the_cheaper_way_is_chosen():
    def circuits(count, method):
        kernel = BackendKernel(feature_map=ring(3), method=method, shots=1)
        return kernel.estimate(rows(count, 3)).executions

    assert circuits(5, "auto") == circuits(5, "pairs") == 10
    assert circuits(100, "auto") == circuits(100, "rows") == 1200


def test_training_matrices_are_positive_semidefinite():
    for method in ("rows", "pairs"):
        matrix = BackendKernel(feature_map=ring(3), method=method, shots=32, seed=0).evaluate(rows(30, 3))
        assert np.linalg.eigvalsh(matrix).min() > -1e-10
    raw = BackendKernel(feature_map=ring(3), method="pairs", shots=32, seed=0, enforce_psd=False)
    assert np.linalg.eigvalsh(raw.evaluate(rows(30, 3))).min() < -0.1


@pytest.mark.parametrize("method", ["rows", "pairs"])
def test_nothing_is_measured_twice(method):
    kernel, X = BackendKernel(feature_map=mixed(), method=method, enforce_psd=False), rows(8, 4)
    assert kernel.estimate(np.vstack([X, X])) == kernel.estimate(X)
    matrix, spent = kernel.evaluate(X), kernel.budget.spent
    for same in (kernel, copy.deepcopy(kernel), pickle.loads(pickle.dumps(kernel))):
        np.testing.assert_allclose(same.evaluate(X[::-1], X[2:5]), matrix[::-1, 2:5], atol=1e-3)
        assert same.budget.spent == spent


def test_equal_clusters_have_independent_errors():
    circuit, (x,) = QuantumCircuit(16), ParameterVector("x", 1)
    circuit.ry(x / 4, range(16))
    X = rows(60, 1)
    exact = np.cos((X - X.T) / 8) ** 32
    found = BackendKernel(feature_map=circuit, seed=0).evaluate(X)
    assert rms(found - exact) < 1.5 * np.sqrt(np.mean(exact * (1 - exact)) / 1024)


@pytest.mark.parametrize("known", [False, True])
@pytest.mark.parametrize("kind", ["fidelity", "projected"])
def test_shot_noise_does_not_add_up_to_a_bias_on_a_wide_map(kind, known):
    circuit, X, Y = QuantumCircuit(156), rows(20, 156) / 6, rows(20, 156, 1) / 6
    for qubit, parameter in enumerate(ParameterVector("x", 156)):
        circuit.ry(parameter, qubit)
    lost = np.sin((X[:, None] - Y) / 2) ** 2
    exact = np.prod(1 - lost, axis=2) if kind == "fidelity" else np.exp(-2 * lost.sum(axis=2))
    kernel = BackendKernel(feature_map=circuit, kind=kind, seed=0, known_rows=Y if known else None)
    assert abs(np.mean(kernel.evaluate(X, Y) - exact)) < 0.005
    assert np.linalg.eigvalsh(kernel.evaluate(X)).min() > -1e-10


@pytest.mark.parametrize("kind", ["fidelity", "overlap", "projected"])
def test_known_rows_are_not_measured(oracle, kind):
    X, known = rows(3, 4), rows(20, 4, 1)
    options = {"feature_map": mixed(), "kind": kind, "shots": 40_000, "seed": 0}
    kernel = BackendKernel(**options, known_rows=known)
    assert kernel.estimate(X, known) == BackendKernel(**options, method="rows").estimate(X)
    for left in (X, X[:1], known[:]):
        np.testing.assert_allclose(
            kernel.evaluate(left, known), oracle(mixed(), left, known, kind), atol=0.015
        )


def test_a_grid_search_over_a_stock_qsvc_pays_once_from_one_budget():
    X = rows(60, 2)
    y, budget = X[:, 0] > 0.75, Budget(1000)
    kernel = BackendKernel(feature_map=layered(2), backend=AerSimulator(), budget=budget, seed=0)
    once = kernel.estimate(X).executions
    search = GridSearchCV(QSVC(quantum_kernel=kernel), {"C": [1, 10]}, cv=2).fit(X, y)
    assert search.best_score_ > 0.9
    assert budget.spent.executions == once
    budget.seconds = 0
    with pytest.raises(BudgetError):
        clone(QSVC(quantum_kernel=kernel)).fit(X + 1, y)


def test_jobs_stay_under_the_limit_and_the_estimate_is_exact(oracle):
    sampler, X = Recorder(), rows(7, 4)
    options = {"shots": 100, "max_executions_per_job": 900, "budget": Budget(executions=10**5)}
    kernel = BackendKernel(feature_map=mixed(), backend=FakeGuadalupeV2(), sampler=sampler, **options)
    cost = kernel.estimate(X)
    assert rms(kernel.evaluate(X) - oracle(mixed(), X)) < 0.06
    sizes = [100 * sum(len(values) for _, values in job) for job in sampler.jobs]
    assert len(sizes) == cost.jobs > 2
    assert sum(sizes) == cost.executions
    assert max(sizes) <= 900


def test_maps_and_rows_that_need_no_measurement():
    constant = QuantumCircuit(2)
    constant.h(0)
    constant.cx(0, 1)
    kernel = BackendKernel(feature_map=constant, backend=AerSimulator(), budget=0)
    np.testing.assert_array_equal(kernel.evaluate(np.zeros((3, 0)), np.zeros((2, 0))), np.ones((3, 2)))
    kernel = BackendKernel(feature_map=ring(3), budget=0)
    assert kernel.evaluate([0.1, 0.2, 0.3]) == [[1]]
    assert kernel.evaluate(np.zeros((0, 3)), rows(2, 3)).shape == (0, 2)


def test_seeds_repeat_and_precision_sets_the_shots():
    first, again, other = (BackendKernel(feature_map=ring(4), seed=s).evaluate(rows(4, 4)) for s in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)
    assert BackendKernel(feature_map=ring(2), precision=0.01).shots == 2500


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shots": 0}, "shots must be"),
        ({"shots": 10.5}, "shots must be"),
        ({"shots": 10**7}, "fewer shots"),
        ({"tiles": 0}, "tiles must be"),
        ({"seed": -1}, "seed must be"),
        ({"precision": 0}, "precision must"),
        ({"method": "swap"}, "method must be"),
        ({"method": "pairs", "kind": "projected"}, "row by row"),
        ({"backend": "ibm_fez"}, "BackendV2"),
        ({"backend": AerSimulator}, r"pass an instance, AerSimulator\(\)"),
        ({"backend": StatevectorSampler()}, "goes in sampler="),
        ({"sampler": AerSimulator()}, "goes in backend="),
        ({"backend": GenericBackendV2(3, ["x", "cx"])}, "universal gate set"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        BackendKernel(feature_map=ring(2), **options).evaluate(rows(2, 2))


@pytest.mark.parametrize("known", [False, True])
def test_the_error_of_fitted_states_does_not_lower_their_fidelities(known, monkeypatch):
    circuit, x = QuantumCircuit(6), ParameterVector("x", 6)
    for qubit in range(6):
        circuit.ry(x[qubit], qubit)
    circuit.cx(range(5), range(1, 6))
    circuit.rx(x[0], range(6))
    X = np.random.default_rng(0).random((40, 6))
    kernel = BackendKernel(
        feature_map=circuit, backend=FakeTorino(), seed=0, known_rows=X[20:] if known else None
    )
    states = np.array([Statevector(circuit.assign_parameters(row)).data for row in X])
    exact = abs(states[:20].conj() @ states[20:].T) ** 2
    bias = np.mean(kernel.evaluate(X[:20], X[20:]) - exact)
    assert "bias from shot noise" in kernel.provenance
    assert np.linalg.eigvalsh(kernel.evaluate(X[:20])).min() > -1e-10
    monkeypatch.setattr("qiskit_autoqml.kernels.backend_matrix._SHRUNK_QUBITS", 7)
    assert abs(bias) < -np.mean(kernel.evaluate(X[:20], X[20:]) - exact) / 2
