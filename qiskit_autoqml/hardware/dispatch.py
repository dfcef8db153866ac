"""A job's life: sent within the budget, found again after a failure, collected, or cancelled on Ctrl-C."""

import json
import logging
import uuid
from contextlib import suppress
from dataclasses import astuple, dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any

from qiskit_autoqml.hardware import jobs
from qiskit_autoqml.hardware.budget import Budget, Estimate
from qiskit_autoqml.hardware.connection import Connection
from qiskit_autoqml.hardware.journal import Journal
from qiskit_autoqml.hardware.options import option
from qiskit_autoqml.hardware.plan import Planner, Pub
from qiskit_autoqml.hardware.services import Order, Submit, status_name
from qiskit_autoqml.hardware.tariff import time_limits, with_time_limits
from qiskit_autoqml.support.messages import Message, Setting

logger = logging.getLogger("qiskit_autoqml.jobs")
_TIME_LIMIT_ERROR = "RuntimeJobMaxTimeoutError"
# qiskit-ibm-runtime's errors for a job that will never have a result.
_FINAL_ERRORS = {"RuntimeJobFailureError", _TIME_LIMIT_ERROR, "RuntimeInvalidStateError"}
# The id of a job of many tasks lists them all, so messages name such a job by our tag.
_LONGEST_ID = 80


class JobError(OSError):
    """A job gave no result. The other jobs' results are kept; ``__cause__`` is the sampler's own error."""


def _kinds(error: BaseException) -> set[str]:
    return {kind.__name__ for kind in type(error).__mro__}


def _status(job: Any) -> str | None:
    try:
        return status_name(job)
    except Exception:
        return None


def _usage(job: Any) -> float | None:
    """The seconds that IBM reports for a job, if it does."""
    try:
        return float(job.usage(partial=True))
    except Exception:
        return None


def _has_failed(job: Any, error: BaseException | None = None) -> bool:
    """Whether ``job`` is known to be over with no result. If in doubt it is kept: it may be paid for."""
    if error is not None and (_FINAL_ERRORS & _kinds(error) or not hasattr(job, "status")):
        return True
    return _status(job) in ("ERROR", "CANCELLED")


def _may_have_arrived(error: BaseException | None) -> bool:
    """Whether a submission failed on the way, so that the service may have the job, or was refused."""
    if error is None or isinstance(error, ConnectionRefusedError):
        return False
    code = getattr(error, "status_code", None)
    return (
        isinstance(error, OSError | json.JSONDecodeError)
        or any("Timeout" in kind or "Connection" in kind for kind in _kinds(error))
        or (isinstance(code, int) and not 400 <= code < 500)
        or _may_have_arrived(error.__cause__ or error.__context__)
    )


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@dataclass
class Call:
    """The tags of the jobs that one call sent and that it still waits for, and what went wrong."""

    sent: list[str] = field(default_factory=list)
    waiting: list[str] = field(default_factory=list)
    failures: list[tuple[str, Exception]] = field(default_factory=list)


class Dispatcher:
    """Keeps the journal and the budget true to what the service has been sent."""

    def __init__(self, connection: Connection, journal: Journal, budget: Budget, given_up: set[str]) -> None:
        self.connection, self.service = connection, connection.service
        self.journal, self.budget, self.given_up = journal, budget, given_up
        self._jobs: dict[str, Any] = {}
        self._cancelled: set[str] = set()

    def resume(self, unfinished: dict[str, str | None], call: Call) -> None:
        """Look up earlier jobs, by tag and id. Those that will never deliver are forgotten."""
        for tag, job_id in unfinished.items():
            if {tag, job_id} & self.given_up:
                continue
            job = self._jobs.pop(tag, None) or self._find(tag, job_id)
            if job is None:
                self._forget(tag)
            elif _has_failed(job):
                self._charge_usage(tag, job)
                self.journal.abandon(tag)
            else:
                is_over = _status(job) == "DONE"
                limit = 0 if is_over else self.journal.facts(tag).get("time_limit", 0)
                self.budget.settle(tag, self._cost(tag), limit)
                self._adopt(tag, job)
                call.waiting.append(tag)

    def give_up(self, unfinished: dict[str, str | None]) -> None:
        """Forget the jobs that the user has abandoned, and cancel them so as not to pay twice."""
        for tag, job_id in unfinished.items():
            if {tag, job_id} & self.given_up:
                with suppress(Exception):
                    (self._jobs.pop(tag, None) or self.service.find(tag, job_id)).cancel()
                self.journal.abandon(tag)

    def settle_finished(self) -> None:
        """Free the time limits of jobs that are over, though an interrupted call left them uncollected."""
        for tag, cost in self.budget.held_jobs().items():
            with suppress(Exception):
                job = self.service.find(tag, None)
                usage = _usage(job)
                # A job that failed may have run to its time limit.
                if _status(job) == "DONE" or (_has_failed(job) and usage is not None):
                    seconds = max(usage or 0, cost.qpu_seconds)
                    self.budget.settle(tag, Estimate(cost.executions, cost.jobs, seconds))

    def check(self, costs: list[Estimate]) -> None:
        """Raise a ``BudgetError`` unless the budget covers these jobs, and IBM's time limits for them."""
        total = sum(costs, Estimate())
        self.budget.check(total, by_shot=self.connection.bills_by_shot)
        if self.service.is_ibm:
            needs = "IBM limits a job's time in whole seconds, so this run needs"
            self.budget.check(with_time_limits(costs), needs=needs)

    def submit(self, planned: list[list[Pub]], planner: Planner, call: Call) -> None:
        costs = {f"autoqml-{uuid.uuid4().hex}": planner.cost(job) for job in planned}
        # What the backend cannot run should come to light before anything is paid for.
        for template in {pub.procedure.template for job in planned[1:] for pub in job}:
            planner.tiler.join(planner.tiler.tiles(template)[:1])
        limits = self.budget.open_jobs(costs, partial(self._time_limits, [*costs.values()]))
        what = "Connecting to the backend"
        try:
            with self.service.submitting(len(planned)) as submit:
                for job, (tag, cost), limit in zip(planned, costs.items(), limits, strict=True):
                    # A failure to build or journal the job is ours, and no reason to repeat the call.
                    what = ""
                    order = self._begin(tag, job, planner, cost, limit)
                    call.sent.append(tag)
                    what = f"Submitting job {len(call.sent)} of {len(planned)}"
                    self._send(submit, order, call)
        except Exception as error:
            if not what or self.service.is_immediate:
                raise
            call.failures.append((what, error))
        finally:
            for tag in costs.keys() - call.sent:
                self.budget.settle(tag, Estimate())

    def collect(self, tag: str, call: Call) -> None:
        job, facts, counts = self._jobs[tag], self.journal.facts(tag), None
        what, least = f"Job {self._handle(tag)}", 0
        try:
            counts = self.service.counts(job, facts["manifest"])
        except Exception as error:
            if _TIME_LIMIT_ERROR in _kinds(error) and (least := facts.get("time_limit", 0)):
                what += f", estimated at {self._cost(tag).qpu_seconds:.0f} s and allowed {least} s,"
            call.failures.append((what, error))
            if not _has_failed(job, error):
                return
        else:
            if counts is None:
                call.failures.append((what, ValueError("The result is empty.")))
        usage = self._charge_usage(tag, job, least)
        if counts is None:
            self.journal.abandon(tag)
        else:
            readings = jobs.decode(counts, facts["manifest"])
            self.journal.finish(tag, readings, counts, {"collected": _now(), "reported_seconds": usage})
        del self._jobs[tag]

    def report(self, call: Call) -> None:
        """Raise a :class:`JobError` if anything went wrong."""
        if not call.failures:
            return
        what, error = call.failures[0]
        others = f" ({len(call.failures) - 1} more did too)" if len(call.failures) > 1 else ""
        where = f"in {self.journal.folder}" if self.journal.folder else "in memory only"
        text = f"{what} failed{others}: {type(error).__name__}: {error}\nFinished results are kept {where}. "
        if _TIME_LIMIT_ERROR in _kinds(error):
            advice = "The device was slower than its own figures say. A repeat would be stopped too, unless "
            raise JobError(Message(text, advice, Setting("budget"), " leaves it more room.")) from error
        text += "Repeat the call to wait for jobs still under way and submit only the rest."
        if stuck := [self._handle(tag) for tag in call.waiting if tag in self._jobs]:
            advice = " To give up on a job that keeps failing and pay for it again, pass "
            text = Message(text, advice, Setting("abandon_jobs", stuck[:1]), ".")
        raise JobError(text) from error

    def stop(self, call: Call) -> str | None:
        """After Ctrl-C: cancel the jobs that have not started, and say what becomes of each."""
        if not self.connection.billed:
            return None
        cancelled, running, unknown = list[str](), list[str](), list[str]()
        for tag in dict.fromkeys(call.waiting + call.sent):
            if not self.journal.is_open(tag):
                continue
            job = self._jobs.get(tag)
            with suppress(Exception):
                job = job or self.service.find(tag, self.journal.facts(tag)["job_id"])
                self._adopt(tag, job)
            if job is None:
                unknown.append(self._handle(tag))
            else:
                (cancelled if self._cancel(tag, job) else running).append(self._handle(tag))
        outcomes = {
            "Cancelled in the queue, at no cost": cancelled,
            "Started, so still billed; repeat the call to collect": running,
            "Interrupted while being sent, so possibly billed; repeat the call to find out": unknown,
        }
        return " ".join(f"{text}: {', '.join(ids)}." for text, ids in outcomes.items() if ids) or None

    def _cancel(self, tag: str, job: Any) -> bool:
        if _status(job) not in ("INITIALIZING", "VALIDATING", "QUEUED"):
            return False
        try:
            job.cancel()
        except Exception:
            return False
        # It stays open in the journal: it may have started just now, and the next call asks the service.
        del self._jobs[tag]
        self._cancelled.add(tag)
        self.budget.settle(tag, Estimate())
        return True

    def _time_limits(self, costs: list[Estimate], available: float) -> list[int]:
        """The seconds after which the service stops each job, or 0 if it does not."""
        self.check(costs)
        if not self.service.is_ibm:
            return [0] * len(costs)
        options = self.service.options
        most = option(options, "max_execution_time", option(options, "environment.max_execution_time"))
        return time_limits(costs, available, most)

    def _begin(self, tag: str, job: list[Pub], planner: Planner, cost: Estimate, limit: int) -> Order:
        pubs, manifest = jobs.build(job, planner)
        parts = [(experiment.name, experiment.keys[items]) for pub in job for experiment, items in pub.parts]
        facts = {"backend": self.connection.place, "shots": planner.tariff.shots, "submitted": _now()}
        self.journal.begin(tag, pubs, manifest, parts, facts | {"cost": astuple(cost), "time_limit": limit})
        return Order(pubs, manifest, tag, limit, partial(self.journal.submitted, tag))

    def _send(self, submit: Submit, order: Order, call: Call) -> None:
        tag = order.tag
        try:
            job = submit(order)
        except Exception as error:
            if (job := self._after_failed_send(tag, error)) is None:
                raise
        self._adopt(tag, job)
        if self.connection.billed:
            logger.info("Submitted job %s to %s: %s.", job.job_id(), self.connection.place, self._cost(tag))
        if self.service.is_immediate:
            self.collect(tag, call)
        else:
            call.waiting.append(tag)

    def _after_failed_send(self, tag: str, error: Exception) -> Any:
        """The job, if the service took it all the same. It stays charged only while that is in doubt."""
        is_partly_sent = self.journal.facts(tag)["job_id"] is not None
        in_doubt = self.connection.billed and (is_partly_sent or _may_have_arrived(error))
        if self.service.is_ibm:
            with suppress(Exception):
                if (job := self.service.find(tag, None)) is not None:
                    return job
                # The service's list may lag, so the entry stays, and the next call looks again.
                self.budget.settle(tag, Estimate())
                return None
        if not in_doubt:
            self._forget(tag)
        return None

    def _find(self, tag: str, job_id: str | None) -> Any:
        """An earlier job, or ``None`` if it is certain that nothing of it is paid for."""
        cause = None
        try:
            job = self.service.find(tag, job_id)
            if job is not None or (job_id is None and self.service.is_ibm):
                return job
        except Exception as error:
            cause = error
        if not self.connection.billed or (cause is None and tag in self._cancelled):
            return None
        if cause is not None:
            reason = (
                f"looking for it failed ({type(cause).__name__}: {cause}). Repeat the call if that may pass"
            )
        elif job_id is None:
            reason = "its submission was cut short before an id came back. Look for it in your account"
        elif job_id.endswith("..."):
            reason = f"only some of its tasks were accepted: {job_id}"
        else:
            reason = f"this backend has no way to fetch {job_id}. Pass retrieve= a function from id to job"
        handle = self._handle(tag)
        raise JobError(
            Message(
                f"Job {handle} of an earlier run may be paid for, but cannot be collected: {reason}. Nothing "
                "was submitted. To give up on it and pay for its circuits again, pass ",
                Setting("abandon_jobs", [handle]),
                ".",
            )
        ) from cause

    def _adopt(self, tag: str, job: Any) -> None:
        self.journal.submitted(tag, str(job.job_id()))
        self._jobs[tag] = job

    def _forget(self, tag: str) -> None:
        self.journal.abandon(tag)
        self.budget.settle(tag, Estimate())

    def _charge_usage(self, tag: str, job: Any, least: float = 0) -> float | None:
        """Count a job that is over, at its estimate or more, and return the seconds that IBM reports."""
        usage, cost = _usage(job) if self.service.is_ibm else None, self._cost(tag)
        seconds = max(usage or 0, least, 0 if tag in self._cancelled else cost.qpu_seconds)
        self.budget.settle(tag, Estimate(cost.executions, 1, seconds) if seconds else Estimate())
        return usage

    def _cost(self, tag: str) -> Estimate:
        return Estimate(*self.journal.facts(tag).get("cost", ()))

    def _handle(self, tag: str) -> str:
        """What the user may call a job, as in ``abandon_jobs``."""
        job_id = self.journal.facts(tag)["job_id"]
        return job_id if job_id and len(job_id) <= _LONGEST_ID else tag
