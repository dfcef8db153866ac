"""What only evolution can do."""

import numpy as np
import pytest
from pymoo.algorithms.moo.moead import MOEAD
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.algorithms.moo.nsga3 import NSGA3
from pymoo.algorithms.moo.sms import SMSEMOA
from pymoo.operators.crossover.pntx import TwoPointCrossover
from pymoo.operators.mutation.bitflip import BitflipMutation
from pymoo.operators.sampling.rnd import BinaryRandomSampling
from pymoo.util.ref_dirs import get_reference_directions
from qiskit.circuit import ParameterVector, QuantumCircuit
from qiskit_machine_learning.algorithms import QSVC
from qiskit_machine_learning.kernels import FidelityStatevectorKernel
from sklearn.base import clone

from qiskit_autoqml import AutoQSVC, AutoQSVR, ablate


@pytest.fixture(scope="module")
def hidden(labelled_by):
    """A map that is in no library, on three of six columns."""
    x, circuit = ParameterVector("x", 3), QuantumCircuit(3)
    circuit.h(range(3))
    circuit.rz(2 * x[0], 0)
    circuit.ry(x[1], 1)
    circuit.rz(x[2], 2)
    circuit.ryy(x[0] * x[1], 0, 1)
    circuit.rzz((np.pi - x[1]) * (np.pi - x[2]), 1, 2)
    X, y = labelled_by(circuit, [4, 0, 2], 6, 500)
    return X[:300], y[:300], X[300:], y[300:]


@pytest.fixture(scope="module")
def found(hidden):
    return AutoQSVC(generations=8, n_jobs=1, random_state=0).fit(*hidden[:2])


def test_evolution_finds_a_hidden_map_that_the_first_population_lacks(hidden, found):
    first = AutoQSVC(generations=1, random_state=0).fit(*hidden[:2])
    assert first.score(*hidden[2:]) < 0.8
    assert "did not improve" in first.notes_[-1]
    assert "evolved" not in set(first.pareto_front_["origin"])
    assert found.score(*hidden[2:]) > 0.95
    assert "Evolution improved" in found.notes_[-1]
    chosen = found.pareto_front_.iloc[found.chosen_]
    assert (chosen["origin"], chosen["features"]) == ("evolved", 3)
    assert chosen["depth"] == found.feature_map_.depth()


def test_a_stock_kernel_takes_the_found_map(hidden, found):
    X, y, X_test, _ = hidden
    kernel = FidelityStatevectorKernel(feature_map=found.feature_map_)
    stock = QSVC(quantum_kernel=kernel, C=found.pareto_front_["C"][found.chosen_]).fit(found.encode(X), y)
    np.testing.assert_array_equal(stock.predict(found.encode(X_test[:40])), found.predict(X_test[:40]))


def test_the_islands_resume_exactly_on_any_number_of_threads(hidden, found, tmp_path):
    for generations in (3, 8):
        resumed = AutoQSVC(generations=generations, n_jobs=2, checkpoint=tmp_path / "c", random_state=0)
        resumed.fit(*hidden[:2])
    assert resumed.history_.equals(found.history_)
    assert resumed.pareto_front_.equals(found.pareto_front_)


def test_random_search_gets_the_full_searchs_generations_and_screening(hidden, found):
    control = clone(found).set_params(**found.ablations()["random search"]).fit(*hidden[:2])
    screened = [model.progress_.state["problem"]["generations"] for model in (control, found)]
    assert len(control.history_) == len(found.history_) == 8
    # The task is solved, so the islands rest before the search ends.
    assert 0 < screened[0] == screened[1] < 7
    assert "evolved" not in set(control.pareto_front_["origin"])


@pytest.mark.parametrize(
    ("algorithm", "children"),
    [
        (NSGA2(pop_size=70), 70),
        (NSGA2(pop_size=20, n_offsprings=5), 5),
        (MOEAD(get_reference_directions("das-dennis", 2, n_partitions=11), n_neighbors=3), 12),
    ],
)
def test_random_search_draws_as_many_children_as_a_stock_algorithm(hidden, algorithm, children):
    model = AutoQSVC(algorithm=algorithm, generations=1, families=["terms"], random_state=0)
    assert model.fit(hidden[0][:40], hidden[1][:40]).ablations()["random search"]["children"] == children


def test_the_choice_is_never_dominated(found):
    front = found.pareto_front_
    assert front["cost"].is_monotonic_increasing
    assert front["guarded_loss"].is_monotonic_decreasing


def test_a_regressor_finds_a_wave_along_a_weighted_sum():
    X = np.random.default_rng(0).normal(size=(400, 5)) * [1, 10, 100, 1, 1]
    y = np.sin(3 * X[:, 0] - 0.25 * X[:, 1] + 0.02 * X[:, 2])
    model = AutoQSVR(generations=8, random_state=0).fit(X[:200], y[:200])
    assert model.score(X[200:], y[200:]) > 0.9
    assert model.feature_map_.num_qubits <= 2


@pytest.mark.parametrize(
    "algorithm",
    [
        NSGA2(pop_size=20),
        SMSEMOA(pop_size=20),
        NSGA3(get_reference_directions("das-dennis", 2, n_partitions=19)),
    ],
    ids=lambda algorithm: type(algorithm).__name__,
)
def test_stock_algorithms_run_the_search(hidden, algorithm):
    model = AutoQSVC(algorithm=algorithm, generations=8, families=["terms"], random_state=0).fit(*hidden[:2])
    assert model.score(*hidden[2:]) > 0.95


def test_stock_bit_operators_run_the_search(hidden):
    operators = {
        "sampling": BinaryRandomSampling(),
        "crossover": TwoPointCrossover(),
        "mutation": BitflipMutation(),
    }
    model = AutoQSVC(algorithm=NSGA2(pop_size=16, **operators), generations=3, random_state=0)
    assert model.fit(hidden[0][:60], hidden[1][:60]).history_["guarded_loss"].is_monotonic_decreasing


def test_ablate_shows_what_evolution_and_entanglement_add(hidden):
    X, y = np.concatenate(hidden[::2]), np.concatenate(hidden[1::2])
    result = ablate(AutoQSVC(generations=8, random_state=0), X, y, test=np.arange(500) >= 300, seeds=1)
    table = result.table
    assert table.index.tolist() == [
        *("full search", "no evolution", "random search", "no entanglers"),
        *("no linear map", "best library map", "tuned RBF SVC"),
    ]
    behind = ["no evolution", "no entanglers", "best library map", "tuned RBF SVC"]
    assert (table.loc[behind, "high"] < table.loc["full search", "low"]).all()
    assert all(name in result.verdict for name in behind)
    assert table.loc["no entanglers", "cx"] == 0
    assert "no evolution" in repr(result)
