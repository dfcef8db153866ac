"""IBM's real client against a service in process, whose bill follows IBM's formula."""

import logging
import math
import shutil
from contextlib import nullcontext, suppress
from pathlib import Path

import numpy as np
import pytest
from qiskit.circuit.library import z_feature_map, zz_feature_map
from qiskit_ibm_runtime import Batch, Sampler, Session
from qiskit_ibm_runtime.api.exceptions import RequestsApiError
from qiskit_ibm_runtime.fake_provider import FakeMiami

from qiskit_autoqml import BackendKernel, Budget, BudgetError, ExactKernel, JobError

FAMILIES = pytest.mark.parametrize(
    "device", ["sherbrooke", "fez", "miami"], ids=["Eagle", "Heron", "Nighthawk"]
)
MAP, X = zz_feature_map(2, reps=1), np.random.default_rng(0).random((6, 2))
THREE_JOBS = {"method": "rows", "tiles": 4, "max_executions_per_job": 7 * 1024}
TWIRLED = {"enable_gates": True, "enable_measure": True}


def kernel_on(backend, **options):
    return BackendKernel(feature_map=MAP, backend=backend, **THREE_JOBS | options)


def assert_right(matrix):
    np.testing.assert_allclose(matrix, ExactKernel(feature_map=MAP).evaluate(X[: len(matrix)]), atol=0.08)


@FAMILIES
@pytest.mark.parametrize(
    "options",
    [
        {"tiles": None, "shots": 2000},
        {"feature_map": zz_feature_map(4, reps=3), "method": "pairs", "shots": 20_000},
        {
            "sampler_options": {
                "twirling": TWIRLED | {"num_randomizations": 8, "shots_per_randomization": 1024}
            }
        },
        {"sampler_options": {"twirling": TWIRLED}, "shots": 100, "feature_map": zz_feature_map(4, reps=1)},
        {"sampler_options": {"execution": {"rep_delay": 0.0005}}, "shots": 20_000},
    ],
    ids=["tiled", "deep", "twirled", "twirled to round numbers", "own delay"],
)
def test_the_estimate_is_just_above_the_bill(ibm, device, options):
    options = {"feature_map": MAP, "tiles": 2, "budget": 1e4} | options
    kernel = BackendKernel(backend=ibm.backend(device), **options)
    rows = np.random.default_rng(0).random((3, kernel.num_features))
    cost = kernel.estimate(rows)
    assert not ibm.jobs
    kernel.evaluate(rows)
    spent = kernel.budget.spent
    assert (cost.executions, cost.jobs) == (spent.executions, spent.jobs) == (ibm.executions, len(ibm.jobs))
    # Without the 2 s a job, which would hide a wrong rate in runs as small as these.
    assert 1 <= (spent.qpu_seconds - 2 * cost.jobs) / (ibm.bill - 2 * cost.jobs) < 1.15
    assert cost.qpu_seconds in (spent.qpu_seconds, math.ceil(ibm.bill))
    assert cost.qpu_seconds < 1.2 * ibm.bill


def test_a_slow_device_is_refused_under_the_default_budget_and_its_fake_quotes_the_same(ibm):
    rows, options = np.random.default_rng(0).random((150, 2)), {"feature_map": MAP}
    assert BackendKernel(**options, backend=ibm.backend("fez")).estimate(rows).qpu_seconds < 40
    with pytest.raises(BudgetError) as refusal:
        BackendKernel(**options, backend=ibm.backend("miami")).evaluate(rows)
    assert not ibm.jobs
    assert refusal.value.estimate == BackendKernel(**options, backend=FakeMiami()).estimate(rows)


TROUBLES = {
    "offline": lambda ibm: ibm.fail("before", "GET", ".*", ConnectionError()),
    "no batch": lambda ibm: ibm.fail("before", "POST", "/sessions", RequestsApiError("Down", 500)),
    "refused": lambda ibm: ibm.fail("before", "POST", "/jobs", RequestsApiError("Too many", 429), skip=1),
    "lost request": lambda ibm: ibm.fail("before", "POST", "/jobs", RequestsApiError("Timeout"), skip=1),
    "lost reply": lambda ibm: ibm.fail("after", "POST", "/jobs", RequestsApiError("Timeout"), skip=1),
    "lost result": lambda ibm: ibm.fail("before", "GET", ".*/results", ConnectionError(), skip=1),
    "batch stays open": lambda ibm: ibm.fail("before", "PATCH", "/sessions/.*", ConnectionError()),
    "failed job": lambda ibm: ibm.fates.extend(["Completed", "Failed"]),
}


@pytest.mark.parametrize(
    ("trouble", "device"),
    [(trouble, ["sherbrooke", "fez", "miami"][i % 3]) for i, trouble in enumerate(TROUBLES)],
)
def test_after_trouble_the_budget_counts_what_is_billed_and_a_repeat_pays_only_the_rest(ibm, trouble, device):
    kernel = kernel_on(ibm.backend(device), budget=200)
    TROUBLES[trouble](ibm)
    try:
        kernel.evaluate(X)
    except JobError:
        assert kernel.budget.spent.executions == ibm.executions
    else:
        assert trouble in ("lost reply", "batch stays open")
    quoted = kernel.budget.spent + kernel.estimate(X)
    assert_right(kernel.evaluate(X))
    assert len(ibm.jobs) == 3 + (trouble == "failed job")
    spent = kernel.budget.spent
    assert (spent.executions, spent.jobs) == (quoted.executions, quoted.jobs)
    assert ibm.bill <= spent.qpu_seconds <= quoted.qpu_seconds < 1.06 * ibm.bill


@FAMILIES
@pytest.mark.parametrize("trouble", ["every job fails", "the device is five times slower"])
def test_repeating_a_doomed_call_never_bills_past_the_budget(ibm, device, trouble):
    kernel = kernel_on(ibm.backend(device))
    kernel.budget.seconds = 2.5 * kernel.estimate(X).qpu_seconds
    ibm.fates, ibm.slowdown = (["Failed"] * 99, 1) if trouble == "every job fails" else ([], 5)
    with pytest.raises(JobError, match="Repeat the call" if ibm.fates else "more room"):
        kernel.evaluate(X)
    for _ in range(3):
        with pytest.raises((JobError, BudgetError)) as last:
            kernel.evaluate(X)
    assert last.type is BudgetError
    assert ibm.bill <= kernel.budget.spent.qpu_seconds <= kernel.budget.seconds


@pytest.mark.parametrize("slowdown", [1, 1.2, 5])
@pytest.mark.parametrize(("shots", "jobs"), [(6000, 1), (6000, 3), (150, 1), (150, 3)])
def test_a_budget_that_equals_the_estimate_suffices_and_is_never_passed(ibm, shots, jobs, slowdown):
    most, ibm.slowdown = (7 if jobs == 3 else 99) * shots, slowdown
    kernel = kernel_on(ibm.backend("miami"), shots=shots, max_executions_per_job=most)
    kernel.budget.seconds = kernel.estimate(X).qpu_seconds
    with suppress(JobError) if slowdown > 1 else nullcontext():
        kernel.evaluate(X)
    assert len(ibm.jobs) == jobs
    assert ibm.bill <= sum(job["cost"] for job in ibm.jobs.values()) <= kernel.budget.seconds


def test_a_run_of_two_seconds_and_a_bit_needs_a_budget_of_three(ibm):
    kernel = BackendKernel(feature_map=MAP, backend=ibm.backend(), shots=64)
    kernel.budget.seconds = estimate = kernel.estimate(X).qpu_seconds
    with pytest.raises(BudgetError, match=r"whole seconds.*budget=3 "):
        kernel.evaluate(X)
    kernel.budget.seconds = 3
    kernel.evaluate(X)
    assert ibm.bill <= estimate < 1.01 * ibm.bill


def test_the_time_limit_of_an_uncollected_job_is_not_given_to_another(ibm):
    kernel, ibm.slowdown = kernel_on(ibm.backend(), budget=30), 99
    ibm.fail("before", "GET", "/jobs/job1", ConnectionError(), times=99)
    with pytest.raises(JobError):
        kernel.evaluate(X[:2])
    with pytest.raises(BudgetError, match="uncollected jobs"):
        kernel.evaluate(X[2:4])
    assert ibm.bill == 30


def test_an_uncollected_job_that_is_over_frees_its_time_limit(ibm):
    kernel = kernel_on(ibm.backend(), budget=30)
    ibm.fail("before", "GET", "/jobs/job1/results", ConnectionError(), times=99)
    with pytest.raises(JobError):
        kernel.evaluate(X[:2])
    assert kernel.budget.remaining < 1
    kernel.evaluate(X[2:4])
    assert ibm.bill <= kernel.budget.spent.qpu_seconds < 1.06 * ibm.bill


def test_usage_above_the_estimate_is_what_counts(ibm):
    kernel, ibm.slowdown = kernel_on(ibm.backend()), 1.5
    assert_right(kernel.evaluate(X))
    assert kernel.budget.spent.qpu_seconds == pytest.approx(ibm.bill)


def test_a_time_limit_that_would_stop_a_job_is_refused_before_it_is_paid_for(ibm):
    kernel = kernel_on(ibm.backend("miami"), sampler_options={"max_execution_time": 10})
    with pytest.raises(ValueError, match="max_execution_time=10 would stop it"):
        kernel.evaluate(X)
    assert (ibm.jobs, kernel.budget.spent.jobs) == ({}, 0)


@pytest.mark.parametrize("own_sampler", [False, True])
def test_a_reply_lost_in_an_outage_is_recovered_by_a_later_run(ibm, own_sampler):
    backend = ibm.backend()
    sampler = Sampler(backend, {"environment": {"job_tags": ["mine"]}}) if own_sampler else None

    def outage(when, method, url):
        if len(ibm.jobs) == 2:
            raise RequestsApiError("Timeout")

    ibm.hook, first = outage, kernel_on(backend, sampler=sampler)
    with pytest.raises(JobError, match="Submitting job 2 of 3"):
        first.evaluate(X)
    assert first.budget.spent.jobs == 2
    with pytest.raises(JobError, match="Nothing was submitted"):
        kernel_on(backend, sampler=sampler).evaluate(X)
    ibm.hook = lambda *request: None
    assert_right(kernel_on(backend, sampler=sampler).evaluate(X))
    assert len(ibm.jobs) == 3
    if own_sampler:
        assert (sampler.options.environment.job_tags, sampler.options.max_execution_time) == (["mine"], None)
        assert all(job["tags"][0] == "mine" and job["cost"] < 120 for job in ibm.jobs.values())


def test_only_options_that_change_the_results_are_paid_for_again(ibm):
    backend = ibm.backend()
    kernel_on(backend).evaluate(X[:2])
    free = [
        {"environment": {"job_tags": ["paper"], "log_level": "INFO"}},
        {"max_execution_time": 500, "default_shots": 7},
        {"twirling": {"enable_gates": False, "num_randomizations": 4}, "execution": {"rep_delay": 0.00025}},
    ]
    paid = [
        {"twirling": TWIRLED},
        {"dynamical_decoupling": {"enable": True}},
        {"execution": {"rep_delay": 1e-4}},
    ]
    for options in free + paid:
        for way in ({"sampler_options": options}, {"sampler": Sampler(backend, options)}):
            assert kernel_on(backend, **way).estimate(X[:2]).jobs == (options in paid)


def test_a_sampler_that_starts_twirling_later_is_priced_for_it(ibm):
    sampler = Sampler(ibm.backend())
    kernel = BackendKernel(feature_map=MAP, sampler=sampler)
    plain = kernel.estimate(X)
    sampler.options.twirling = TWIRLED | {"num_randomizations": 8, "shots_per_randomization": 1024}
    assert kernel.estimate(X).executions == 8 * plain.executions


@pytest.mark.parametrize("mode", [None, Session, Batch])
def test_jobs_go_into_the_callers_session_or_else_into_one_batch(ibm, mode):
    backend = ibm.backend()
    if mode is None:
        kernel_on(backend).evaluate(X)
        expected = "batch-0"
    else:
        with mode(backend) as session:
            kernel_on(backend).evaluate(X)
            kernel_on(ibm.backend()).evaluate(X[:2] + 1)
            kernel_on(ibm.backend("miami")).evaluate(X[:2])
        expected = session.session_id
        assert ibm.jobs.pop("job5")["session_id"] != expected
    assert {job["session_id"] for job in ibm.jobs.values()} == {expected}


def test_ctrl_c_cancels_queued_jobs_and_names_those_that_are_still_billed(ibm, caplog):
    kernel, ibm.fates = kernel_on(ibm.backend()), ["Running", "Queued", "Queued"]
    ibm.fail("before", "GET", "/jobs/job1", KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt) as stop, caplog.at_level(logging.INFO, "qiskit_autoqml"):
        kernel.evaluate(X)
    assert [message.split()[2] for message in caplog.messages[-3:]] == ["job1", "job2", "job3"]
    (note,) = stop.value.__notes__
    assert "at no cost: job2, job3." in note
    assert "to collect: job1." in note
    assert kernel.budget.spent.jobs == 1
    ibm.jobs["job1"]["state"] = {"status": "Completed"}
    assert_right(kernel.evaluate(X))
    assert ibm.bill <= kernel.budget.spent.qpu_seconds < 1.06 * ibm.bill
    assert kernel.budget.spent.jobs == 3


def test_a_job_that_the_service_has_lost_is_paid_for_again_only_if_abandoned(ibm):
    backend = ibm.backend()
    ibm.fail("before", "GET", ".*/results", ConnectionError())
    with pytest.raises(JobError):
        kernel_on(backend).evaluate(X[:2])
    ibm.fail("before", "GET", "/jobs/job1", RequestsApiError("Not found", 404), times=99)
    with pytest.raises(JobError, match=r"abandon_jobs=\['job1'\]"):
        kernel_on(backend).evaluate(X[:2])
    again = kernel_on(backend, abandon_jobs=["job1"])
    assert (len(ibm.jobs), again.estimate(X[:2]).jobs) == (1, 1)
    assert_right(again.evaluate(X[:2]))
    assert kernel_on(backend).estimate(X[:2]).jobs == 0


def test_qubits_without_a_calibration_come_last(ibm):
    def forget(properties):
        for qubit in range(0, 40):
            properties["qubits"][qubit] = [
                p for p in properties["qubits"][qubit] if p["name"] != "readout_error"
            ]
        for gate in properties["gates"]:
            if set(gate["qubits"]) & set(range(40, 80)):
                gate["parameters"] = [p for p in gate["parameters"] if p["name"] != "gate_error"]

    ibm.edit_properties = forget
    for circuit in (MAP, z_feature_map(2)):
        kernel = BackendKernel(feature_map=circuit, backend=ibm.backend(), shots=16)
        kernel.evaluate(X)
        layouts = [layout for job in kernel.record().jobs for pub in job.pubs for layout in pub.layouts]
        assert len(layouts) > 20
        assert min(map(min, layouts)) >= 80


def test_a_journal_of_release_0_1_is_not_paid_for_again(ibm, tmp_path):
    """Release 0.1 wrote it on a mock: three rows without options, and three with a job tag."""
    shutil.copy(Path(__file__).with_name("release_0_1_journal.sqlite"), tmp_path / "journal-1.sqlite")
    backend, tagged = ibm.backend(), {"sampler_options": {"environment": {"job_tags": ["mine"]}}}
    assert_right(kernel_on(backend, journal=tmp_path, budget=0).evaluate(X[:3]))
    kernel = kernel_on(backend, journal=tmp_path, budget=Budget(0), **tagged)
    assert_right(matrix := kernel.evaluate(X))
    assert "release 0.1" in kernel.provenance
    assert kernel.record().raw is None
    np.testing.assert_array_equal(kernel.record().recompute(), matrix)
