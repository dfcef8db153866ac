import copy
import pickle

import numpy as np
import pytest
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_aer import AerSimulator
from qiskit_machine_learning.kernels import FidelityQuantumKernel
from sklearn.base import clone
from sklearn.datasets import make_moons

from qiskit_autoqml import AutoQSVC, ExactKernel
from qiskit_autoqml.hardware.budget import Budget, BudgetError
from qiskit_autoqml.kernel_search.sources import BackendSource

X, y = make_moons(32, noise=0.1, random_state=0)
SMALL = {
    "generations": 2,
    "num_qubits": 2,
    "num_layers": 3,
    "population": 4,
    "children": 2,
    "random_state": 0,
}


@pytest.mark.parametrize("kernel", ["overlap", "fidelity"])
def test_the_search_on_aer_agrees_with_the_engine_within_shot_noise(kernel, monkeypatch):
    shots, errors, measure = 4096, [], BackendSource.__call__

    def compared(source, circuit, pool):
        measured = measure(source, circuit, pool)
        exact = ExactKernel(feature_map=circuit.to_qiskit(), kind=kernel).evaluate(pool[:, circuit.features])
        errors.append(np.sqrt(np.mean((measured - exact) ** 2)))
        return measured

    monkeypatch.setattr(BackendSource, "__call__", compared)
    backend = AerSimulator(method="statevector")
    on_aer = AutoQSVC.paper(backend=backend, shots=shots, kernel=kernel, **SMALL).fit(X, y)
    exact = AutoQSVC.paper(kernel=kernel, **SMALL).fit(X, y)
    assert isinstance(on_aer.qsvc_.quantum_kernel, FidelityQuantumKernel)
    assert len(errors) >= 4
    assert 0 < max(errors) < 2 / np.sqrt(shots)
    assert on_aer.history_.search_score[0] == pytest.approx(exact.history_.search_score[0], abs=1 / 8)
    assert np.mean(on_aer.predict(X) == on_aer.select(on_aer.chosen_).predict(X)) > 0.9


def test_the_default_search_runs_on_aer():
    assert AutoQSVC(backend=AerSimulator(), **SMALL).fit(X, y).score(X, y) > 0.8


@pytest.mark.parametrize("make", [AutoQSVC, AutoQSVC.paper])
def test_a_search_over_budget_is_refused_before_its_first_job(make):
    budget = Budget(600)
    with pytest.raises(BudgetError, match="budget="):
        make(backend=AerSimulator(), budget=budget, random_state=0).fit(X, y)
    assert budget.spent.jobs == 0


def test_designing_for_few_shots_prefers_kernels_that_stand_out_from_the_noise():
    data = np.random.default_rng(0).normal(size=(150, 3))
    labels, device = data.sum(axis=1) > 0, GenericBackendV2(5, seed=0)
    ideal, robust = (
        AutoQSVC(generations=2, design_for=target, shots=64, random_state=0).fit(data, labels)
        for target in (None, device)
    )
    assert robust.qsvc_.C < ideal.qsvc_.C
    assert robust.score(data, labels) > 0.9


class AccountBackend:
    name, token = "some_device", "secret-token"


def test_a_real_backend_is_shared_by_copies_and_never_pickled():
    model = AutoQSVC(backend=AccountBackend())
    assert clone(model).backend is copy.deepcopy(model).backend is model.backend
    assert b"secret-token" not in pickle.dumps(model)
    with pytest.raises(ValueError, match="'some_device'; pass the backend itself"):
        pickle.loads(pickle.dumps(model)).fit(X, y)
