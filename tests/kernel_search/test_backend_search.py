import copy
import pickle
import re
import signal

import numpy as np
import pytest
from pymoo.algorithms.moo.moead import MOEAD
from qiskit.circuit.library import real_amplitudes
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime.api.exceptions import RequestsApiError
from qiskit_machine_learning.kernels import FidelityQuantumKernel
from sklearn.base import clone
from sklearn.datasets import make_moons
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from qiskit_autoqml import AutoQSVC, AutoQSVR, ExactKernel, JobError
from qiskit_autoqml.evolution.problem import BitStringProblem
from qiskit_autoqml.hardware.budget import Budget, BudgetError
from qiskit_autoqml.kernel_search.backend_source import BackendSource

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

    def compared(source, circuit, pool, gamma):
        measured = measure(source, circuit, pool, gamma)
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


TINY = {"population": 2, "children": 2, "num_qubits": 2, "n_jobs": 1, "random_state": 0}


@pytest.mark.parametrize(
    ("device", "make", "settings", "reasons"),
    [
        ("sherbrooke", AutoQSVC, {"generations": 3}, ["generations"]),
        (
            "miami",
            AutoQSVC,
            {"generations": 3, "algorithm": MOEAD(np.eye(2), n_neighbors=2)},
            ["generations"],
        ),
        ("miami", AutoQSVR, {"generations": 3, "backend_options": {"journal": False}}, ["generations"]),
        ("miami", AutoQSVC.paper, {"generations": 3, "num_layers": 3}, ["generations"]),
        ("fez", AutoQSVC.paper, {"patience": 2, "num_layers": 3}, ["quote", "stagnation"]),
        ("miami", AutoQSVC, {"patience": 2}, ["quote", "stagnation"]),
        ("fez", AutoQSVC, {}, ["quote"]),
    ],
)
def test_a_search_is_billed_close_to_its_quote_and_a_rerun_nothing(ibm, device, make, settings, reasons):
    model = make(backend=ibm.backend(device), shots=128, **TINY | {"children": 3}, **settings)
    quote = model.estimate_fit(X[:16], y[:16])
    assert not ibm.jobs
    model.set_params(budget=quote.qpu_seconds).fit(X[:16], y[:16]).predict(X[16:])
    assert model.stop_reason_ in reasons
    assert len(model.history_) == settings.get("generations", 1 + settings.get("patience", 6))
    assert model.provenance.count(f"Measured on ibm_{device}") == 2
    assert ibm.bill <= quote.qpu_seconds <= 1.2 * ibm.bill
    assert (ibm.executions <= quote.executions, len(ibm.jobs) <= quote.jobs) == (True, True)
    assert any("generations that it was quoted" in note for note in model.notes_) == (
        model.stop_reason_ == "quote"
    )
    if "backend_options" not in settings:
        paid, history = len(ibm.jobs), model.history_
        assert model.set_params(budget=1e4).fit(X[:16], y[:16]).history_.equals(history)
        assert len(ibm.jobs) == paid


@pytest.mark.parametrize("shots", [1, 200])
def test_a_search_measures_no_more_children_than_asked_for_and_says_if_fewer(ibm, monkeypatch, shots):
    start = BackendSource.start

    def start_and_change_the_price(source, *arguments, **keywords):
        quote = start(source, *arguments, **keywords)
        source.options["shots"] = shots
        return quote

    monkeypatch.setattr(BackendSource, "start", start_and_change_the_price)
    options = {"num_layers": 3, "generations": 3, "backend_options": {"journal": False}, **TINY}
    model = AutoQSVC.paper(backend=ibm.backend("miami"), shots=128, budget=1e4, **options).fit(X[:16], y[:16])
    # The other jobs are the two first circuits and the final model.
    children, notes = len(ibm.jobs) - 3, [note for note in model.notes_ if "quote" in note]
    if shots == 1:
        assert (children, notes) == (4, [])
    else:
        assert notes == [f"To keep to its quote, the search measured {children} children, and not 4."]


def test_a_quote_says_when_it_is_only_a_ceiling(ibm):
    model = AutoQSVC(backend=ibm.backend(), generations=30, shots=128, budget=1e4, **TINY)
    whole = model.estimate_fit(X[:16], y[:16])
    quote = model.set_params(patience=2).estimate_fit(X[:16], y[:16])
    assert (quote.qpu_seconds, "ceiling" in repr(whole)) == (whole.qpu_seconds, False)
    assert re.search(r"a ceiling: about \S+ s if the search ends early", repr(quote))
    model.fit(X[:16], y[:16]).predict(X[16:])
    assert model.stop_reason_ == "stagnation"
    assert quote.least_seconds == pytest.approx(ibm.bill, rel=0.5)


def test_max_time_bounds_the_quote_as_it_does_the_device_time(ibm):
    model = AutoQSVC(backend=ibm.backend("miami"), max_time=60, shots=256, **TINY)
    quote = model.estimate_fit(X[:16], y[:16])
    model.set_params(budget=quote.qpu_seconds).fit(X[:16], y[:16]).predict(X[16:])
    assert model.stop_reason_ == "max_time"
    assert ibm.bill <= quote.qpu_seconds < 2 * 60


@pytest.mark.parametrize("kernel", ["fidelity", "projected"])
def test_the_quote_for_quantum_rows_covers_predictions_after_training_is_paid_for(ibm, kernel):
    rng = np.random.default_rng(0)
    rows = [real_amplitudes(2, reps=1).assign_parameters(angles) for angles in 3 * rng.random((40, 4))]
    options = {"kernel": kernel, "generations": 1, "shots": 512, "n_jobs": 1, "random_state": 0}
    model = AutoQSVC(backend=ibm.backend("miami"), budget=1e4, **options)
    # Labels without a pattern make every row a support vector.
    quote = model.estimate_fit(rows[:20], labels := np.arange(20) % 2)
    model.fit(rows[:20], labels)
    trained, rest = ibm.bill, model.estimate_fit(rows[:20], labels)
    model.predict(rows[20:])
    assert ibm.bill <= quote.qpu_seconds
    assert ibm.bill - trained <= rest.qpu_seconds
    assert quote.qpu_seconds <= 1.2 * ibm.bill or quote.least_seconds <= ibm.bill
    assert ("ceiling" in repr(quote)) == (kernel == "fidelity")


def test_a_search_at_its_budget_returns_its_best_model_and_can_still_predict(ibm):
    model = AutoQSVC(backend=ibm.backend(), budget=30, generations=1000, **TINY).fit(X[:22], y[:22])
    assert (model.stop_reason_, len(model.history_) > 1) == ("budget", True)
    assert model.score(X[22:], y[22:]) >= 0.8
    assert model.provenance.count("Measured on ibm_fez") == 2
    assert 15 < ibm.bill <= 30
    assert "The search stopped early, at its budget." in model.notes_


@pytest.mark.parametrize("budget", [55, 60, 65])
def test_a_search_on_a_slow_device_keeps_enough_of_its_budget_to_predict(ibm, budget):
    model, ibm.slowdown = AutoQSVC(backend=ibm.backend("miami"), shots=128, generations=99, **TINY), 2
    model.set_params(budget=budget).fit(X[:16], y[:16]).predict(X[16:])
    assert (model.stop_reason_, model.provenance.count("Measured on")) == ("budget", 2)
    assert ibm.bill <= budget


def test_the_children_of_an_unfinished_generation_are_not_paid_for_in_vain(monkeypatch):
    model = AutoQSVC(backend=AerSimulator(), generations=1, shots=64, **TINY)
    first = model.fit(X, y).shared_budget().spent
    budget, scored = Budget(4 * first.qpu_seconds), []
    evaluate = BitStringProblem._evaluate

    def noting(problem, genomes, out, *arguments, **keywords):
        evaluate(problem, genomes, out, *arguments, **keywords)
        scored.append(np.count_nonzero(out["F"][:, 0] < 1e6))

    monkeypatch.setattr(BitStringProblem, "_evaluate", noting)
    model.set_params(budget=budget, generations=2, children=200).fit(X, y)
    assert (model.stop_reason_, len(model.history_)) == ("budget", 2)
    # The final model is one more job.
    assert 4 < budget.spent.jobs - 1 <= sum(scored) < 100
    assert model.pareto_front_["search_loss"].max() < 10


def test_children_dearer_than_the_quote_allows_are_not_measured(monkeypatch):
    start = BackendSource.start

    def start_and_raise_the_price(source, *arguments, **keywords):
        quote = start(source, *arguments, **keywords)
        source.options["shots"] *= 1000
        return quote

    model = AutoQSVC(backend=AerSimulator(), generations=1, shots=64, **TINY)
    first = model.fit(X, y).shared_budget().spent
    monkeypatch.setattr(BackendSource, "start", start_and_raise_the_price)
    model.set_params(generations=3, budget=Budget(2 * first.qpu_seconds)).fit(X, y)
    assert (len(model.history_), model.budget.spent.jobs) == (3, first.jobs - 1)
    assert isinstance(model.kernel_, ExactKernel)
    assert "trained by exact simulation" in model.notes_[-1]


def test_clones_share_one_budget(ibm):
    model = AutoQSVC(backend=ibm.backend(), budget=45, generations=1, **TINY)
    with pytest.warns(FitFailedWarning, match="BudgetError"):
        scores = cross_val_score(make_pipeline(StandardScaler(), model), X, y, cv=8)
    assert np.isfinite(scores[:2]).all()
    assert ibm.bill <= model.shared_budget().spent.qpu_seconds <= 45
    default = AutoQSVC(backend=model.backend)
    assert clone(default).shared_budget() is copy.deepcopy(default).shared_budget()
    assert default.shared_budget().seconds == 120


def test_ctrl_c_cancels_the_queued_job_and_keeps_the_best_circuit(ibm, caplog):
    def queue_and_interrupt(record):
        ibm.fates = ["Queued"]
        queued = f"/jobs/job{len(ibm.jobs) + 1}"

        def hook(*request):
            if request == ("before", "GET", queued):
                ibm.hook = lambda *request: None
                signal.raise_signal(signal.SIGINT)

        ibm.hook = hook

    model = AutoQSVC(backend=ibm.backend(), generations=50, callback=queue_and_interrupt, **TINY)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    *_, last = ibm.jobs.values()
    assert last["state"] == {"status": "Cancelled"}
    assert f"at no cost: {last['id']}" in caplog.text
    assert (model.stop_reason_, model.score(X, y) > 0.8) == ("interrupted", True)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_search_resumes_within_its_quote_after_ctrl_c_during_a_job(ibm):
    def hook(*request):
        if request == ("after", "POST", "/jobs") and len(ibm.jobs) == 4:
            signal.raise_signal(signal.SIGINT)

    model = AutoQSVC(backend=ibm.backend(), generations=4, shots=128, **TINY)
    quote, ibm.hook = model.estimate_fit(X[:16], y[:16]).qpu_seconds, hook
    with pytest.raises(KeyboardInterrupt):
        model.set_params(budget=quote).fit(X[:16], y[:16])
    model.fit(X[:16], y[:16]).predict(X[16:])
    assert (model.stop_reason_, ibm.bill <= quote) == ("generations", True)


def test_a_rerun_pays_only_for_a_job_that_is_abandoned(ibm, tmp_path):
    options = {"backend": ibm.backend(), "generations": 1, "backend_options": {"journal": tmp_path}, **TINY}
    ibm.fail("before", "GET", "/jobs/job2.*", RequestsApiError("Not found", 404), times=99)
    for _ in range(2):
        with pytest.raises(JobError, match=r"abandon_jobs=\['job2'\]"):
            AutoQSVC(**options).fit(X, y)
    assert len(ibm.jobs) == 2
    AutoQSVC(abandon_jobs=["job2"], **options).fit(X, y)
    paid = len(ibm.jobs)
    assert AutoQSVC(**options).fit(X, y).score(X, y) > 0.8
    assert len(ibm.jobs) == paid
    with pytest.raises(ValueError, match=r"backend_options takes .*; got sampler"):
        AutoQSVC(**options | {"backend_options": {"sampler": None}}).fit(X, y)


@pytest.mark.parametrize("make", [AutoQSVC, AutoQSVC.paper])
def test_a_search_that_stopped_at_its_budget_resumes_with_a_larger_one(make, tmp_path):
    settings = {"backend": AerSimulator(), "shots": 64, "num_layers": 2, "checkpoint": tmp_path / "search"}
    model = make(generations=1, **settings, **TINY)
    model.set_params(budget=model.estimate_fit(X, y).qpu_seconds, generations=1000).fit(X, y)
    assert model.stop_reason_ == "budget"
    done = len(model.history_)
    assert len(make(generations=done + 1, **settings, **TINY).fit(X, y).history_) == done + 1
