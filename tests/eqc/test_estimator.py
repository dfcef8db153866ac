"""EQC as users meet it."""

import pickle
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pytest
from qiskit.circuit import Parameter, QuantumCircuit
from qiskit.circuit.library import zz_feature_map
from qiskit.primitives import StatevectorEstimator
from qiskit.transpiler import CouplingMap
from qiskit_aer import AerSimulator
from sklearn.base import clone
from sklearn.datasets import load_digits, make_blobs, make_classification, make_moons
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss, recall_score
from sklearn.utils.estimator_checks import check_estimator

from qiskit_autoqml import EQC, load_model, save_model
from qiskit_autoqml.eqc.folds import Folds

X, y = make_blobs(90, 3, centers=3, cluster_std=2.5, random_state=0)
NAMES = np.array(["pear", "apple", "fig"])[y]


def own_map():
    c, a, b = map(Parameter, "cab")
    circuit = QuantumCircuit(2, 2, global_phase=a)
    circuit.h(0)
    circuit.ry(0.3 * c, 1)
    circuit.barrier()
    circuit.crx(a * b / 20, 0, 1)
    return circuit


MODELS = {
    "default": EQC(generations=4, random_state=0),
    "rx": EQC.paper(generations=200, random_state=0),
    "zz": EQC.paper("zz", generations=200, random_state=0),
    "own": EQC.paper(own_map(), generations=200, num_qubits=3, random_state=0),
}


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return clone(MODELS[request.param]).fit(X, NAMES)


@pytest.fixture(params=["default", "rx"])
def unfitted(request):
    return clone(MODELS[request.param])


def assert_matches_qiskit(model, rows):
    pub = (model.circuit_, [[observable] for observable in model.observables_], model.encode(rows))
    expected = StatevectorEstimator().run([pub]).result()[0].data.evs.T
    np.testing.assert_allclose(model.expectation_values(rows), expected, rtol=0, atol=1e-10)
    np.testing.assert_allclose(expected.sum(axis=1), 1, atol=1e-10)
    assert not any(observable.paulis.x.any() for observable in model.observables_)


def assert_same(first, second):
    pd.testing.assert_frame_equal(first.history_, second.history_, check_exact=True)
    pd.testing.assert_frame_equal(first.pareto_front_, second.pareto_front_, check_exact=True)
    np.testing.assert_array_equal(first.predict_proba(X), second.predict_proba(X))


def test_expectation_values_are_qiskits(model):
    assert_matches_qiskit(model, 1.5 * X[:8])
    assert model.classes_.tolist() == ["apple", "fig", "pear"]
    assert (model.predict(X) == model.classes_[model.predict_proba(X).argmax(axis=1)]).all()


def test_each_row_of_the_front_is_a_working_model(model):
    front, before = model.pareto_front_, model.predict_proba(X)
    assert len(front) > 1
    assert (np.diff(front.gates) > 0).all()
    assert (np.diff(front.search_loss) < 0).all()
    assert front.index[front.chosen].tolist() == [model.chosen_]
    for index in (0, len(front) // 2, -1):
        other, row = model.select(index), front.iloc[index]
        assert_matches_qiskit(other, X[:2])
        assert (other.circuit_.size(), other.circuit_.depth()) == (row.gates, row.depth)
        # The default's search score is cross-validated, and the paper's is on the training rows.
        slack = 0.1 if model.protocol == "default" else 1e-9
        assert other.score(X, NAMES) == pytest.approx(row.search_score, abs=slack)
        assert other.pareto_front_.chosen.iloc[index]
    np.testing.assert_array_equal(model.predict_proba(X), before)
    with pytest.raises(IndexError, match="pareto_front_ has rows"):
        model.select(len(front))


def test_saved_and_pickled_models_are_the_same(model, tmp_path):
    save_model(model, tmp_path / "model.aqml")
    for restored in (load_model(tmp_path / "model.aqml"), pickle.loads(pickle.dumps(model))):
        assert_same(restored, model)
        assert restored.observables_ == model.observables_


def test_a_backend_measures_the_same_probabilities(model):
    there = model.on_backend(AerSimulator(), shots=4096, seed=0)
    assert there.estimate(X[:10]).executions >= 10 * 4096
    assert 0 < np.abs(there.expectation_values(X[:10]) - model.expectation_values(X[:10])).max() < 0.04
    with pytest.raises(ValueError, match="original model"):
        there.select(0)
    with pytest.raises(ValueError, match="original model"):
        there.fit(X, y)
    with pytest.raises(ValueError, match="on_backend"):
        model.estimate(X)


def test_the_papers_loss_is_the_cross_entropy_and_never_rises():
    weights = np.linspace(1, 3, len(y))
    model = EQC.paper(generations=300, random_state=0).fit(X, y, weights)
    losses = model.history_.search_loss
    assert np.diff(losses).max() < 1e-8
    assert losses.iloc[-1] == pytest.approx(log_loss(y, model.predict_proba(X), sample_weight=weights))
    assert model.history_.gates.iloc[-1] == model.circuit_.size()
    assert set(model.circuit_.count_ops()) <= {"rx", "ry", "rz", "rxx", "ryy", "rzz"}


def test_the_papers_maps_read_what_the_paper_says():
    angles = EQC.paper(generations=1).fit(X, y).encode(X)
    np.testing.assert_allclose(
        angles, 2 * np.pi * 89 / 90 * (X - X.min(axis=0)) / np.ptp(X, axis=0), atol=1e-12
    )
    flags = EQC.paper(generations=1).fit((y == 0)[:, None] * 1.0, y == 0)
    np.testing.assert_allclose(flags.encode([[0], [1], [5]]).ravel(), [0, np.pi, np.pi])
    model, stock = EQC.paper("zz", generations=1).fit(X, y), zz_feature_map(3)
    np.testing.assert_array_equal(model.encode(X), X)
    assert [step.name for step in model.circuit_.data[: stock.size()]] == [step.name for step in stock.data]


def test_mutation_rates_decide_the_moves():
    model = EQC.paper(generations=50, mutation_rates={"modify": 1}, random_state=0).fit(X, y)
    assert set(model.history_.gates) == {4}


def test_the_default_learns_a_curved_boundary_and_stops_by_itself():
    rows, labels = make_moons(1200, noise=0.15, random_state=0)
    model = EQC(random_state=0).fit(rows[:200], labels[:200])
    assert model.score(rows[200:], labels[200:]) > 0.96
    assert model.stop_reason_ == "stagnation"
    assert model.circuit_.size() <= 40


def test_the_default_finds_an_interaction_among_noise():
    rows = np.random.default_rng(0).normal(size=(1400, 8))
    labels = rows[:, 2] * rows[:, 5] > 0
    assert EQC(random_state=0).fit(rows[:400], labels[:400]).score(rows[400:], labels[400:]) > 0.9


@pytest.mark.parametrize(
    "model",
    [
        EQC(generations=2, random_state=0),
        EQC(generations=2, reducer=PCA(5), random_state=0),
        EQC.paper(generations=500, random_state=0),
        EQC.paper(generations=500, reducer=PCA(9), num_qubits=3, random_state=0),
    ],
)
def test_images_go_through_the_reducers(model):
    digits = load_digits(n_class=3)
    model = clone(model).fit(digits.images[:200], digits.target[:200])
    assert model.score(digits.images[200:], digits.target[200:]) > (
        0.6 if model.protocol == "paper" else 0.85
    )
    assert_matches_qiskit(model, digits.images[:2])


def test_tables_with_text_and_gaps(unfitted):
    table = pd.DataFrame({"size": np.where(np.arange(90) % 9, X[:, 0], np.nan), "kind": NAMES})
    model = unfitted.fit(table, y)
    assert model.score(table, y) > 0.6
    assert_matches_qiskit(model, table[:3])


@pytest.mark.parametrize("rows", [np.ones((12, 2)), np.tile([[0.0, 0], [0, 1], [1, 1], [1, 0]], (3, 1))])
def test_constant_and_repeated_rows(unfitted, rows):
    assert_matches_qiskit(unfitted.fit(rows, np.arange(12) % 2), rows[:4])


@pytest.mark.parametrize("edges", [[(2, 0)], CouplingMap([(0, 2), (2, 0), (3, 2)])])
def test_two_qubit_gates_stay_on_the_coupling_map(edges):
    circuit = EQC.paper(generations=300, coupling_map=edges, random_state=0).fit(X, y).circuit_
    pairs = {tuple(circuit.find_bit(q).index for q in step.qubits) for step in circuit.data}
    assert {pair for pair in pairs if len(pair) == 2} == {(0, 2)}


def test_num_qubits_is_the_width_of_the_circuit(unfitted):
    for width in (2, 5):
        assert unfitted.set_params(num_qubits=width).fit(X, y).circuit_.num_qubits == width
        assert_matches_qiskit(unfitted, X[:2])


def test_class_weights_move_the_boundary():
    rows, labels = make_classification(
        2400, 4, weights=[0.9], class_sep=0.5, n_clusters_per_class=1, random_state=0
    )
    plain, balanced = (
        recall_score(
            labels[400:],
            EQC(generations=2, class_weight=w, random_state=0)
            .fit(rows[:400], labels[:400])
            .predict(rows[400:]),
        )
        for w in (None, "balanced")
    )
    assert balanced > plain + 0.1


def test_a_group_is_never_on_both_sides_of_a_split():
    groups = np.arange(90) // 5
    folds = Folds.split(y, np.ones(90), groups, 1000, 1000, np.random.default_rng(0))
    for training, validation in zip(folds.training, folds.validation, strict=True):
        assert len(training.y) + len(validation.y) == 90
        assert not set(groups[training.columns]) & set(groups[validation.columns])


def test_a_class_of_one_row_is_trained_on_but_not_validated():
    model = EQC(generations=1).fit(X, np.r_[3, y[1:]])
    assert model.predict_proba(X).shape == (90, 4)
    assert "Class 3 is too small to split" in model.notes_[0]
    with pytest.raises(ValueError, match="too small to split"):
        model.fit(X[:3], [0, 1, 2])


def test_many_rows_are_searched_on_a_subset_and_predicted_in_constant_memory():
    rows, labels = make_moons(30_000, noise=0.1, random_state=0)
    model = EQC(generations=2, random_state=0).fit(rows, labels)
    assert "20,000 of the" in model.notes_[0]
    many = np.tile(rows, (20, 1))
    tracemalloc.start()
    predicted = model.predict(many)
    extra = tracemalloc.get_traced_memory()[1] - predicted.nbytes
    tracemalloc.stop()
    assert extra < many.nbytes / 2
    assert (predicted[-30_000:] == labels).mean() > 0.85


def test_threads_and_executors_change_nothing(unfitted):
    # Enough rows and qubits for threads to be used.
    rows, labels = make_blobs(600, 3, centers=3, cluster_std=3, random_state=0)
    unfitted.set_params(generations=3 if unfitted.protocol == "default" else 40, num_qubits=6)
    alone = clone(unfitted).set_params(n_jobs=1).fit(rows, labels)
    assert_same(clone(unfitted).set_params(n_jobs=3).fit(rows, labels), alone)
    for executor in (ThreadPoolExecutor(2), ProcessPoolExecutor(1, get_context("spawn"))):
        with executor:
            assert_same(clone(unfitted).set_params(executor=executor).fit(rows, labels), alone)


def test_a_resumed_or_extended_search_ends_as_an_unbroken_one(unfitted, tmp_path):
    whole, half = clone(unfitted).fit(X, y), unfitted.generations // 2
    stopping = clone(unfitted).set_params(
        checkpoint=tmp_path / "run", callback=lambda row: row["generation"] == half
    )
    assert (stopping.fit(X, y).stop_reason_, len(stopping.history_)) == ("callback", half)
    assert_same(clone(unfitted).set_params(checkpoint=tmp_path / "run").fit(X, y), whole)
    with pytest.raises(ValueError, match="different data"):
        clone(stopping).fit(X + 1, y)

    save_model(unfitted.set_params(generations=half, warm_start=True).fit(X, y), tmp_path / "half.aqml")
    for started in (unfitted, load_model(tmp_path / "half.aqml")):
        assert_same(started.set_params(generations=2 * half).fit(X, y), whole)


def test_max_time_and_the_progress_bar(unfitted, capsys):
    unfitted.set_params(max_time=1e-9, verbose=True).fit(X, y)
    assert (unfitted.stop_reason_, len(unfitted.history_)) == ("max_time", 1)
    assert "generation 1, within the time limit" in capsys.readouterr().err


def test_torch_follows_the_compiled_search(unfitted):
    device = pytest.importorskip("torch").device("cpu")
    unfitted.set_params(**({"generations": 1, "children": 1} if unfitted.protocol == "default" else {}))
    compiled, through_torch = clone(unfitted).fit(X, y), unfitted.set_params(device=device).fit(X, y)
    np.testing.assert_allclose(through_torch.history_, compiled.history_, atol=1e-4)
    if unfitted.protocol == "default":
        # The history may follow a family that runs on the CPU either way.
        deep = [one.progress_.state["families"]["deep"]["record"] for one in (compiled, through_torch)]
        assert deep[0] == pytest.approx(deep[1], abs=1e-3)
    assert_matches_qiskit(through_torch, X[:4])


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (EQC(num_qubits=1), ValueError, "3 classes need at least 2 qubits, and the circuit has 1"),
        (EQC.paper(reducer=PCA(1)), ValueError, "3 classes need at least 2 qubits.*num_qubits=2"),
        (EQC.paper(num_qubits=5000), MemoryError, "5000 qubits needs .* GiB"),
        (EQC(num_qubits=0), ValueError, "num_qubits"),
        (EQC(children=0), ValueError, "children"),
        (EQC(sharpness=99), ValueError, "sharpness"),
        (EQC(feature_map="zz"), ValueError, r"EQC.paper\(feature_map"),
        (EQC.paper(sharpness=2), ValueError, "sharpness does not apply"),
        (EQC.paper("ry"), ValueError, "'rx', 'zz' or a QuantumCircuit"),
        (EQC.paper(QuantumCircuit(2)), ValueError, "no parameters"),
        (EQC.paper(zz_feature_map(2)), ValueError, "2 parameters, but there are 3 features"),
        (EQC.paper(zz_feature_map(3), num_qubits=2), ValueError, "feature map has 3 qubits"),
        (EQC.paper(zz_feature_map(3).measure_all(inplace=False)), ValueError, "must be unitary"),
        (EQC.paper(num_qubits=2, reducer=None), ValueError, "num_qubits is 2, but there are 3"),
        (EQC.paper(mutation_rates={"swap": 1}), ValueError, "mutation_rates must be"),
        (EQC.paper(mutation_rates={"insert": 0}), ValueError, "not all zero"),
        (EQC(coupling_map=[(1, 1)]), ValueError, "pairs of different qubits"),
        (EQC(coupling_map=AerSimulator()), ValueError, "backend.coupling_map"),
        (EQC.paper(coupling_map=CouplingMap.from_line(2)), ValueError, "needs 3 qubits.*has 2"),
    ],
)
def test_impossible_settings_are_refused(model, error, message):
    with pytest.raises(error, match=message):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
def test_scikit_learns_checks_pass():
    check_estimator(EQC(generations=1, children=1))
