"""Measuring experiments: within a budget, once only, and without losing what was paid for."""

import threading
import uuid
import warnings
from collections.abc import Callable, Collection
from numbers import Integral
from typing import Any, Literal

import numpy as np

from qiskit_autoqml.hardware import jobs
from qiskit_autoqml.hardware.budget import Budget, Estimate, is_local
from qiskit_autoqml.hardware.journal import Journal, default_folder
from qiskit_autoqml.hardware.plan import MAX_EXECUTIONS, Experiment, Planner, Procedure, Pub
from qiskit_autoqml.hardware.program import digest
from qiskit_autoqml.hardware.services import Service, has_failed
from qiskit_autoqml.hardware.tiling import Tiler
from qiskit_autoqml.support.files import PathLike


class JobError(OSError):
    """A job gave no result. The other jobs' results are kept; ``__cause__`` is the sampler's own error."""


def _positive(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name} must be a positive integer, got {value!r}.")
    return int(value)


class Runner:
    """Runs experiments on one backend. :class:`~qiskit_autoqml.BackendKernel` documents the options.

    A deep copy is the same runner, so that clones share the budget and all that was measured. A pickle
    leaves out a billed backend or sampler, which holds credentials, and so can measure nothing new.
    """

    def __init__(
        self,
        backend: Any = None,
        sampler: Any = None,
        *,
        shots: int = 1024,
        seed: int | None = None,
        budget: Budget | float | None = None,
        mitigation: bool = True,
        tiles: int | None = None,
        journal: PathLike | Literal[False] | None = None,
        max_executions_per_job: int = MAX_EXECUTIONS,
        sampler_options: dict | None = None,
        retrieve: Callable[[str], Any] | None = None,
        abandon_jobs: Collection[str] = (),
    ) -> None:
        self.shots = _positive("shots", shots)
        if seed is not None and (not isinstance(seed, Integral) or int(seed) < 0):
            raise ValueError(f"seed must be a non-negative integer or None, got {seed!r}.")
        seed = None if seed is None else int(seed)
        service = Service(backend, sampler, self.shots, seed, dict(sampler_options or {}), retrieve)
        self.service: Service | None = service
        self.budget = Budget.resolve(budget, billed=service.billed)

        target = None if service.backend is None else service.backend.target
        if tiles is not None:
            tiles = _positive("tiles", tiles)
        elif not (service.runs_wide_circuits and target is not None):
            tiles = 1
        elif target.build_coupling_map() is None:
            # A simulator gains nothing from tiles, and devices that couple all qubits run gates in turn.
            tiles = 1
        mitigation = bool(mitigation) and not service.is_noiseless
        limit = _positive("max_executions_per_job", max_executions_per_job)
        self.planner = Planner(Tiler(target, tiles), self.shots, mitigation, limit)

        if journal is None or journal is True:
            # Results are shared between runs only under the name of a device.
            journal = False if is_local(service.runs_on) else default_folder()
        self.journal = Journal(None if journal is False else journal)
        self._identity = digest(service.identity, mitigation)
        self._abandoned = {abandon_jobs} if isinstance(abandon_jobs, str) else set(abandon_jobs)
        self._jobs: dict[str, Any] = {}
        self._lock = threading.RLock()

    def name(self, *what: object) -> bytes:
        """The name of an experiment that measures ``what`` on this backend with these options."""
        return digest(self._identity, *what)

    def circuits(self, name: bytes, keys: np.ndarray, procedure: Procedure) -> int:
        """The circuits that it would take to measure those of the distinct ``keys`` that are new."""
        return self.planner.circuits(procedure, len(self._new_items(name, keys)))

    def estimate(self, experiments: list[Experiment]) -> Estimate:
        """The cost of what is neither measured nor under way."""
        return self.planner.estimate(self._plan(experiments))

    def measure(self, experiments: list[Experiment]) -> list[np.ndarray]:
        """For each experiment, its readings, of shape (items, settings, values). Names must differ."""
        with self._lock:
            failures: list[tuple[str, Exception]] = []
            with self.journal.exclusive():
                waiting = self._earlier_jobs(experiments)
                if planned := self._plan(experiments):
                    self._submit(planned, waiting, failures)
            for tag in waiting:
                self._collect(tag, failures)
            if failures:
                what, error = failures[0]
                others = f" ({len(failures) - 1} more did too)" if len(failures) > 1 else ""
                where = (
                    f"in {self.journal.folder}"
                    if self.journal.folder
                    else "in memory (journal= keeps them on disk)"
                )
                raise JobError(
                    f"{what} failed{others}: {type(error).__name__}: {error}\nFinished results are kept "
                    f"{where}. Repeat the call to wait for jobs still under way and submit only the rest. "
                    "To give up on a job that keeps failing and pay for it again, pass abandon_jobs=[its id]."
                ) from error
            return [
                self.journal.results(e.name, e.keys).reshape(len(e.keys), e.procedure.settings, -1)
                for e in experiments
            ]

    def _plan(self, experiments: list[Experiment]) -> list[list[Pub]]:
        return self.planner.jobs([(e, self._new_items(e.name, e.keys)) for e in experiments])

    def _new_items(self, name: bytes, keys: np.ndarray) -> np.ndarray:
        known = self.journal.keys(name)
        return np.flatnonzero(~np.isin(keys, known)) if len(known) else np.arange(len(keys))

    def _connected(self) -> Service:
        if self.service is None:
            raise ValueError(
                "This copy came from a pickle, which leaves out a billed backend so as to hold no "
                "credentials and escape no budget. Create the kernel again, or call on_backend(backend); "
                "in scikit-learn's searches, use n_jobs=1."
            )
        return self.service

    def _earlier_jobs(self, experiments: list[Experiment]) -> list[str]:
        """The tags of jobs that were submitted before, hold something wanted and can still deliver it."""
        unfinished: dict[str, str | None] = {}
        for experiment in experiments:
            unfinished |= self.journal.open_jobs(experiment.name, experiment.keys)
        for tag, job_id in unfinished.items():
            if job_id in self._abandoned:
                self.journal.abandon(tag)
                continue
            job = self._jobs.pop(tag, None) or self._connected().find(tag, job_id)
            if job is None and job_id is not None and self._connected().billed:
                warnings.warn(
                    f"Job {job_id} of an earlier run cannot be retrieved, so its circuits are submitted "
                    "again. With your own sampler, pass retrieve= a function from job id to job.",
                    RuntimeWarning,
                    stacklevel=2,
                )
            if job is None or has_failed(job):
                self.journal.abandon(tag)
            else:
                self.journal.submitted(tag, str(job.job_id()))
                self._jobs[tag] = job
        return [tag for tag in unfinished if tag in self._jobs]

    def _submit(
        self, planned: list[list[Pub]], waiting: list[str], failures: list[tuple[str, Exception]]
    ) -> None:
        service = self._connected()
        unsent = self.planner.estimate(planned)
        self.budget.spend(unsent)
        try:
            # What the backend cannot run should come to light before anything is paid for.
            for template in {pub.procedure.template for job in planned for pub in job}:
                self.planner.tiler.tiles(template)
            with service.submitting(len(planned)) as submit:
                for number, job in enumerate(planned, 1):
                    cost = self.planner.estimate([job])
                    pubs, manifest = jobs.build(job, self.planner)
                    tag = f"autoqml-{uuid.uuid4().hex}"
                    parts = [(e.name, e.keys[items]) for pub in job for e, items in pub.parts]
                    self.journal.begin(tag, manifest, parts)
                    try:
                        self._jobs[tag] = submit(pubs, tag, cost.qpu_seconds)
                    except Exception as error:
                        # The service may have taken the job all the same; the next run looks for its tag.
                        if service.tags_jobs:
                            unsent -= cost
                        else:
                            self.journal.abandon(tag)
                        if service.is_immediate:
                            raise
                        failures.append((f"Submitting job {number} of {len(planned)}", error))
                        return
                    unsent -= cost
                    self.journal.submitted(tag, str(self._jobs[tag].job_id()))
                    if service.is_immediate:
                        self._collect(tag, failures)
                    else:
                        waiting.append(tag)
        finally:
            self.budget.refund(unsent)

    def _collect(self, tag: str, failures: list[tuple[str, Exception]]) -> None:
        job, result = self._jobs[tag], None
        try:
            result = job.result()
        except Exception as error:
            failures.append((f"Job {job.job_id()}", error))
            if not has_failed(job, error):
                return
        else:
            if result is None:
                failures.append((f"Job {job.job_id()}", ValueError("The result is empty.")))
        if result is None:
            self.journal.abandon(tag)
        else:
            self.journal.finish(tag, jobs.decode(result, self.journal.manifest(tag)))
        del self._jobs[tag]

    def __deepcopy__(self, memo: dict) -> "Runner":
        return self

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in ("_lock", "_jobs")}
        if self.service is not None and (self.service.billed or not is_local(self.service.backend)):
            state["service"] = None
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock(), _jobs={})
