"""Paid results survive failures. The service is a folder of job files, so that it outlives a process."""

import math
import os
import pickle
import signal
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.primitives import BackendSamplerV2
from qiskit.providers import BackendV2, Options
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, depolarizing_error
from qiskit_aer.primitives import SamplerV2

from qiskit_autoqml.hardware import runner
from qiskit_autoqml.hardware.budget import Budget, BudgetError
from qiskit_autoqml.hardware.dispatch import JobError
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


class Provider(Device):
    """Takes three circuits a task, returns counts but no single shots, and can fetch its tasks."""

    max_circuits = 3

    def __init__(self):
        super().__init__()
        self.tasks, self.accepts, self.is_down = {}, math.inf, False

    def run(self, circuits, shots):
        if len(self.tasks) >= self.accepts:
            raise RuntimeError("over quota")
        assert len(circuits) <= self.max_circuits
        done, name = self.simulator.run(circuits, shots=shots).result(), f"task{len(self.tasks)}"

        def result():
            if self.is_down:
                raise ConnectionError
            return done

        self.tasks[name] = SimpleNamespace(job_id=lambda: name, status=lambda: "DONE", result=result)
        return self.tasks[name]

    def retrieve_job(self, name):
        return self.tasks[name]


def four_job_kernel(service, journal, width=4, **options):
    return BackendKernel(
        feature_map=feature_map(),
        backend=Device(service, width),
        sampler=service,
        shots=SHOTS,
        method="rows",
        journal=journal,
        max_executions_per_job=22 * SHOTS,
        **{"budget": Budget(executions=10**6), **options},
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
    with pytest.raises(JobError, match=r"(?s)Job 3.* failed.*(Repeat the call|A repeat)") as caught:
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
    if stage == "run":
        # This sampler cannot say whether it got the third job, so only the user can decide to send it again.
        with pytest.raises(JobError, match="before an id came back") as doubt:
            kernel.evaluate(X)
        kernel = four_job_kernel(service, tmp_path / "jobs", abandon_jobs=doubt.value.args[0].parts[1].value)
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


def test_a_job_that_cannot_be_retrieved_is_not_resubmitted_unasked(service):
    fail_at(service, ("result", 4), KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        four_job_kernel(service, None).evaluate(X)

    def offline(job_id):
        raise ConnectionError

    for retrieve in (offline, {}.__getitem__, {}.get):
        with pytest.raises(
            JobError, match="Job 4 of an earlier run may be paid for, but cannot be collected"
        ):
            four_job_kernel(service, None, retrieve=retrieve).evaluate(X)
    assert len(service.paid) == 4


def test_a_lost_reply_from_another_sampler_is_not_paid_for_again_unasked(service, untroubled):
    fail_at(service, ("accepted", 2), TimeoutError())
    kernel = four_job_kernel(service, None)
    with pytest.raises(JobError, match="Submitting job 2 of 4"):
        kernel.evaluate(X)
    with pytest.raises(JobError, match="before an id came back") as refusal:
        kernel.evaluate(X)
    assert kernel.budget.spent.jobs == len(service.paid) == 2
    (tag,) = refusal.value.args[0].parts[1].value
    np.testing.assert_array_equal(
        four_job_kernel(service, None, abandon_jobs=[tag]).evaluate(X), untroubled[0]
    )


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


def test_a_backend_that_may_bill_by_the_shot_needs_a_limit_in_executions(service):
    device = Provider()
    for where in ({"sampler": service}, {"backend": device}, {"sampler": BackendSamplerV2(backend=device)}):
        cost = BackendKernel(feature_map=feature_map(), **where).estimate(X[:2])
        for budget in (None, 1e9, math.inf, Budget(executions=cost.executions - 1)):
            with pytest.raises(BudgetError, match=rf"executions={cost.executions}\b"):
                BackendKernel(feature_map=feature_map(), budget=budget, **where).evaluate(X[:2])
    assert (service.events, device.tasks) == ([], {})


def test_an_estimate_leaves_no_trace(service, cache_folder):
    assert four_job_kernel(service, None).estimate(X).jobs == 4
    assert not cache_folder.exists()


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


def on_provider(device, own_sampler=False, **options):
    where = {"sampler": BackendSamplerV2(backend=device)} if own_sampler else {"backend": device}
    budget = Budget(executions=10**5)
    return BackendKernel(feature_map=feature_map(), shots=4000, budget=budget, **where, **options)


@pytest.mark.parametrize("own_sampler", [False, True])
def test_a_providers_paid_tasks_are_collected_by_a_later_run(own_sampler):
    device = Provider()
    device.is_down = True
    with pytest.raises(JobError, match=r"task0,task1,.*,task5 failed"):
        on_provider(device, own_sampler).evaluate(X[:3])
    device.is_down = False
    found = on_provider(device, own_sampler).evaluate(X[:3])
    assert len(device.tasks) == 6
    np.testing.assert_allclose(found, ExactKernel(feature_map=feature_map()).evaluate(X[:3]), atol=0.06)


@pytest.mark.parametrize("trouble", ["no way to fetch", "only some of its tasks"])
def test_a_providers_tasks_that_cannot_be_collected_are_not_sent_again_unasked(trouble):
    device = Provider()
    if trouble == "no way to fetch":
        device.is_down, device.retrieve_job = True, None
    else:
        device.accepts = 2
    with pytest.raises(JobError):
        on_provider(device).evaluate(X[:3])
    paid, device.is_down, device.accepts = len(device.tasks), False, math.inf
    with pytest.raises(JobError, match=f"cannot be collected: .*{trouble}") as refusal:
        on_provider(device).evaluate(X[:3])
    assert len(device.tasks) == paid
    on_provider(device, abandon_jobs=refusal.value.args[0].parts[1].value).evaluate(X[:3])
    assert len(device.tasks) == paid + 6


def test_a_journal_tells_simulators_apart_by_their_noise(tmp_path):
    def noisy(rate):
        model = NoiseModel()
        model.add_all_qubit_quantum_error(depolarizing_error(rate, 2), "cx")
        return model

    ways = [
        lambda level: {"backend": AerSimulator(noise_model=noisy(0.05 * level))},
        lambda level: {"sampler": SamplerV2(options={"run_options": {"noise_model": noisy(0.05 * level)}})},
        lambda level: {"backend": GenericBackendV2(2, seed=level)},
    ]
    for way in ways:
        first, same, other = (
            BackendKernel(feature_map=feature_map(), journal=tmp_path, shots=8, **way(level))
            for level in (1, 1, 2)
        )
        first.evaluate(X[:2])
        assert (same.estimate(X[:2]).jobs, other.estimate(X[:2]).jobs) == (0, 1)
    kernel = BackendKernel(feature_map=feature_map(), shots=8, **ways[0](1))
    kernel.evaluate(X[:2])
    kernel.backend.set_options(noise_model=noisy(0.2))
    assert kernel.estimate(X[:2]).jobs == 1


if __name__ == "__main__":
    folder, journal, stage = sys.argv[1:]
    doomed = Service(folder)
    doomed.trouble = lambda *place: place == (stage, 3) and os.kill(os.getpid(), signal.SIGKILL)
    four_job_kernel(doomed, journal).evaluate(X)
