"""Paid results survive failures. The service is a folder of job files, so that it outlives a process."""

import os
import pickle
import signal
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.providers import BackendV2, Options
from qiskit.providers.fake_provider import GenericBackendV2

from qiskit_autoqml.hardware import runner, services
from qiskit_autoqml.hardware.budget import BudgetError
from qiskit_autoqml.hardware.runner import JobError
from qiskit_autoqml.hardware.simulation import TileSimulator
from qiskit_autoqml.kernels.backend import BackendKernel
from qiskit_autoqml.kernels.exact import ExactKernel

X = np.random.default_rng(0).uniform(0, 2, (16, 2))
SHOTS = 500


def feature_map():
    circuit, x = QuantumCircuit(2), ParameterVector("x", 2)
    circuit.ry(x[0], 0)
    circuit.cx(0, 1)
    circuit.rx(x[1], 1)
    return circuit


class Job:
    def __init__(self, service, number):
        self.service, self.number = service, number

    def job_id(self):
        return str(self.number)

    def status(self):
        return self.service.statuses.get(self.number, "DONE")

    def result(self):
        self.service.events.append("result")
        self.service.trouble("result", self.number)
        if self.number in self.service.empty:
            return None
        pubs, seed = pickle.loads((self.service.folder / f"{self.number}.job").read_bytes())
        return TileSimulator(None, seed).sample(pubs, SHOTS)


class Service:
    """A billed sampler whose shots depend only on what it is sent."""

    token = "a-secret-token"

    def __init__(self, folder):
        self.folder, self.statuses, self.empty, self.events = Path(folder), {}, (), []
        self.folder.mkdir(exist_ok=True)
        self.trouble = lambda stage, number: None
        self.token = Service.token

    @property
    def paid(self):
        """A checksum of each job that was accepted, in order."""
        return [pickle.loads(path.read_bytes())[1] for path in sorted(self.folder.glob("*.job"))]

    def run(self, pubs, *, shots):
        number = len(self.paid) + 1
        self.events.append("run")
        self.trouble("run", number)
        seed = zlib.crc32(b"".join(values.tobytes() for _, values in pubs))
        (self.folder / f"{number}.job").write_bytes(pickle.dumps((pubs, seed)))
        self.trouble("accepted", number)
        return Job(self, number)

    def job(self, job_id):
        return Job(self, int(job_id))


class Device(BackendV2):
    """A backend that is not known to be local."""

    max_circuits = None

    def __init__(self, service=None, width=4):
        super().__init__(name="device", backend_version="1")
        line = [pair for q in range(width - 1) for pair in ([q, q + 1], [q + 1, q])]
        self.simulator = GenericBackendV2(width, coupling_map=line, seed=0)
        self.service = service

    @property
    def target(self):
        return self.simulator.target

    @classmethod
    def _default_options(cls):
        return Options()

    def run(self, circuits, **options):
        return self.simulator.run(circuits, **options)


def four_job_kernel(service, journal, width=4, **options):
    return BackendKernel(
        feature_map=feature_map(),
        backend=Device(service, width),
        sampler=service,
        shots=SHOTS,
        method="rows",
        journal=journal,
        max_executions_per_job=22 * SHOTS,
        **options,
    )


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "default_folder", lambda: tmp_path / "cache")
    return tmp_path / "cache"


@pytest.fixture
def service(tmp_path):
    return Service(tmp_path / "service")


@pytest.fixture(scope="module")
def untroubled(tmp_path_factory):
    service = Service(tmp_path_factory.mktemp("untroubled"))
    matrix = four_job_kernel(service, False).evaluate(X)
    assert service.events == ["run"] * 4 + ["result"] * 4
    np.testing.assert_allclose(matrix, ExactKernel(feature_map=feature_map()).evaluate(X), atol=0.08)
    return matrix, service.paid


def fail_at(service, where, error):
    def trouble(*place):
        if place == where:
            raise error

    service.trouble = trouble


@pytest.mark.parametrize("same_object", [True, False])
@pytest.mark.parametrize(
    ("error", "status", "lost"),
    [
        ("RuntimeJobFailureError", "ERROR", True),
        ("RuntimeJobMaxTimeoutError", "ERROR", True),
        ("RuntimeInvalidStateError", "CANCELLED", True),
        ("RuntimeJobTimeoutError", "RUNNING", False),
        ("IBMRuntimeError", "DONE", False),
    ],
)
def test_trouble_with_job_3_of_4(service, untroubled, error, status, lost, same_object):
    from qiskit_ibm_runtime import exceptions

    error = getattr(exceptions, error)("no result")
    fail_at(service, ("result", 3), error)
    service.statuses[3] = status
    kernel = four_job_kernel(service, False if same_object else None)
    with pytest.raises(JobError, match=r"(?s)Job 3 failed.*Repeat the call") as caught:
        kernel.evaluate(X)
    assert caught.value.__cause__ is error

    service.trouble = lambda *place: None
    kernel = kernel if same_object else four_job_kernel(service, None)
    assert kernel.estimate(X).jobs == lost
    matrix, paid = untroubled
    np.testing.assert_array_equal(kernel.evaluate(X), matrix)
    assert service.paid == paid + paid[2:3] * lost


@pytest.mark.parametrize("trouble", ["refused", "empty", "interrupted, then cancelled"])
def test_other_trouble(service, untroubled, trouble):
    matrix, paid = untroubled
    if trouble == "refused":
        fail_at(service, ("run", 3), RuntimeError("the queue is full"))
    elif trouble == "empty":
        service.empty = {3}
    else:
        fail_at(service, ("result", 1), KeyboardInterrupt())
    kernel = four_job_kernel(service, None)
    with pytest.raises((JobError, KeyboardInterrupt)):
        kernel.evaluate(X)
    assert kernel.budget.spent.jobs == len(service.paid)
    service.trouble, service.statuses[3] = (
        lambda *place: None,
        "DONE" if trouble == "refused" else "CANCELLED",
    )
    np.testing.assert_array_equal(four_job_kernel(service, None).evaluate(X), matrix)
    assert service.paid == paid + paid[2:3] * (trouble != "refused")


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.parametrize("stage", ["run", "result"])
def test_a_killed_process_pays_for_nothing_twice(service, untroubled, tmp_path, stage):
    child = subprocess.run([sys.executable, __file__, service.folder, tmp_path / "jobs", stage], check=False)
    assert child.returncode == -signal.SIGKILL
    kernel = four_job_kernel(service, tmp_path / "jobs")
    matrix, paid = untroubled
    np.testing.assert_array_equal(kernel.evaluate(X), matrix)
    assert service.paid == paid
    assert kernel.job_ids == ["1", "2", "3", "4"]


def test_a_rerun_may_ask_for_other_rows_on_a_changed_device(service, untroubled):
    fail_at(service, ("result", 1), KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        four_job_kernel(service, None).evaluate(X)
    service.trouble = lambda *place: None
    found = four_job_kernel(service, None, width=6, budget=0, seed=5).evaluate(X[5:1:-1], X[8:])
    np.testing.assert_allclose(found, untroubled[0][5:1:-1, 8:], atol=1e-3)


def test_a_job_that_cannot_be_retrieved_is_not_resubmitted_in_silence(service):
    fail_at(service, ("result", 4), KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        four_job_kernel(service, None).evaluate(X)

    def offline(job_id):
        raise ConnectionError

    with pytest.raises(ConnectionError):
        four_job_kernel(service, None, retrieve=offline).evaluate(X)
    assert len(service.paid) == 4
    with pytest.warns(RuntimeWarning, match="Job 4 of an earlier run"):
        four_job_kernel(service, None, retrieve={}.__getitem__).evaluate(X)
    assert len(service.paid) == 5


def test_a_job_that_never_delivers_can_be_abandoned(service, untroubled):
    fail_at(service, ("result", 3), RuntimeError("unreadable"))
    for _ in range(2):
        with pytest.raises(JobError, match="abandon_jobs"):
            four_job_kernel(service, None).evaluate(X)
    assert len(service.paid) == 4
    np.testing.assert_array_equal(
        four_job_kernel(service, None, abandon_jobs=["3"]).evaluate(X), untroubled[0]
    )
    assert len(service.paid) == 5


def test_two_runs_at_once_pay_once(service, untroubled):
    with ThreadPoolExecutor(2) as pool:
        for matrix in pool.map(
            lambda kernel: kernel.evaluate(X), [four_job_kernel(service, None) for _ in "ab"]
        ):
            np.testing.assert_array_equal(matrix, untroubled[0])
    assert service.paid == untroubled[1]


def test_the_default_budget_refuses_before_the_first_job(service, cache_folder):
    rows = np.random.default_rng(0).random((200, 2))
    for where in ({"sampler": service}, {"backend": Device()}):
        kernel = BackendKernel(feature_map=feature_map(), **where)
        cost = kernel.estimate(rows)
        assert not cache_folder.exists()
        with pytest.raises(BudgetError, match=f"{cost.executions:,} executions.*pass budget="):
            kernel.evaluate(rows)
    assert service.events == []


def test_a_journal_that_cannot_be_written_stops_the_run_before_it_costs(service, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="job journal"):
        four_job_kernel(service, tmp_path / "file" / "jobs").evaluate(X)
    assert service.events == []


def test_no_credential_is_stored_and_a_pickle_cannot_spend(service, cache_folder):
    kernel = four_job_kernel(service, None)
    matrix = kernel.evaluate(X)
    stored = [pickle.dumps(kernel), repr(kernel).encode(), *map(Path.read_bytes, cache_folder.iterdir())]
    assert not any(Service.token.encode() in contents for contents in stored)
    copy = pickle.loads(stored[0])
    np.testing.assert_array_equal(copy.evaluate(X), matrix)
    with pytest.raises(ValueError, match="on_backend"):
        copy.evaluate(X + 1)


def test_any_other_backend_runs_through_its_own_run_method():
    found = BackendKernel(feature_map=feature_map(), backend=Device(), shots=4000).evaluate(X[:3])
    np.testing.assert_allclose(found, ExactKernel(feature_map=feature_map()).evaluate(X[:3]), atol=0.06)


def test_ibm_sampler_in_a_batch_and_recovery_by_tag(monkeypatch):
    """The runtime's own Sampler and Batch, in their local mode."""
    from qiskit_ibm_runtime import Batch
    from qiskit_ibm_runtime.executor_sampler import Sampler

    class Account(dict):
        def jobs(self, job_tags, limit):
            return [self[tag] for tag in job_tags if tag in self]

    account, modes, run = Account(), [], Sampler.run

    def accept_but_lose_the_second_reply(sampler, pubs, shots):
        own_tag, tag = sampler.options.environment.job_tags
        assert (own_tag, sampler.options.max_execution_time > 60) == ("mine", True)
        modes.append(type(sampler.mode))
        account[tag] = run(sampler, pubs, shots=shots)
        if len(account) == 2:
            raise ConnectionError
        return account[tag]

    monkeypatch.setattr(services, "_is_ibm", lambda backend: True)
    monkeypatch.setattr(Sampler, "run", accept_but_lose_the_second_reply)
    kernel = BackendKernel(
        feature_map=feature_map(),
        backend=Device(account),
        method="rows",
        max_executions_per_job=12 * 1024,
        sampler_options={"environment": {"job_tags": ["mine"]}},
    )
    with pytest.raises(JobError, match="Submitting job 2 of 3"):
        kernel.evaluate(X[:6])
    found = kernel.evaluate(X[:6])
    assert modes == [Batch, Batch, type(None)]
    assert kernel.budget.spent.jobs == 3
    np.testing.assert_allclose(found, ExactKernel(feature_map=feature_map()).evaluate(X[:6]), atol=0.08)


if __name__ == "__main__":
    folder, journal, stage = sys.argv[1:]
    doomed = Service(folder)
    doomed.trouble = lambda *place: place == (stage, 3) and os.kill(os.getpid(), signal.SIGKILL)
    four_job_kernel(doomed, journal).evaluate(X)
