"""What a run costs, and the limit that it must stay under."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

from qiskit_autoqml.hardware.backend_kinds import is_local
from qiskit_autoqml.support.messages import Message, Setting, counted

# IBM's overhead for a job, and its rule of thumb for a backend that states no durations.
SECONDS_PER_JOB = 2.0
SECONDS_PER_EXECUTION = 0.00035
# A fifth of what IBM's Open Plan allows in 28 days.
DEFAULT_SECONDS = 120.0
# With an estimate's 5% margin, this factor is 20% above the bill.
MOST_SLACK = 1.14

_spending = threading.RLock()


class BudgetError(ValueError):
    """A run was refused, before its first job, because its ``estimate`` is more than is left."""

    estimate: "Estimate"


def _duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds < 599.5 else f"{seconds / 60:,.0f} min"


@dataclass(frozen=True, repr=False, init=False)
class Estimate:
    """The cost of a run: ``executions`` (circuits times shots), ``jobs`` and ``qpu_seconds``.

    Without ``qpu_seconds``, a job takes 2 s and an execution 0.35 ms.

    Examples
    --------
    >>> Estimate(100_000, 1) + Estimate(20_000, 1)
    120,000 executions in 2 jobs, about 46 s of device time
    """

    executions: int
    jobs: int
    qpu_seconds: float

    def __init__(self, executions: int = 0, jobs: int = 0, qpu_seconds: float | None = None) -> None:
        if qpu_seconds is None:
            qpu_seconds = SECONDS_PER_JOB * jobs + SECONDS_PER_EXECUTION * executions
        # Whole microseconds, so that a sum does not depend on its order.
        vars(self).update(executions=executions, jobs=jobs, qpu_seconds=round(qpu_seconds, 6))

    def __add__(self, other: "Estimate") -> "Estimate":
        if not isinstance(other, Estimate):
            return NotImplemented
        return Estimate(
            self.executions + other.executions, self.jobs + other.jobs, self.qpu_seconds + other.qpu_seconds
        )

    def __radd__(self, other: int) -> "Estimate":
        # sum() starts from 0.
        return self if other == 0 else NotImplemented

    def __sub__(self, other: "Estimate") -> "Estimate":
        return self + other * -1

    def __mul__(self, times: int) -> "Estimate":
        return Estimate(self.executions * int(times), self.jobs * int(times), self.qpu_seconds * int(times))

    __rmul__ = __mul__

    def __repr__(self) -> str:
        return (
            f"{counted(self.executions, 'execution')} in {counted(self.jobs, 'job')}, "
            f"about {_duration(self.qpu_seconds)} of device time"
        )


class Ceiling(Estimate):
    """An estimate that the bill may fall far short of, down to about ``least_seconds``."""

    least_seconds: float
    reason: str

    def __init__(self, most: Estimate, least_seconds: float, reason: str) -> None:
        vars(self).update(vars(most), least_seconds=least_seconds, reason=reason)

    def __repr__(self) -> str:
        return f"{super().__repr__()} (a ceiling: about {_duration(self.least_seconds)} if {self.reason})"


def quoted(most: Estimate, savings: dict[str, float]) -> Estimate:
    """``most``, as a :class:`Ceiling` if the seconds that these events would save make it 20% too high."""
    least = most.qpu_seconds - sum(savings.values())
    if most.qpu_seconds <= MOST_SLACK * least:
        return most
    reasons = [event for event, seconds in savings.items() if seconds > 0.2 * sum(savings.values())]
    return Ceiling(most, least, " and ".join(reasons))


def _limit(value: Any, problem: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not float(value) >= 0:
        raise ValueError(f"{problem} (math.inf for no limit), got {value!r}.")
    return float(value)


class Budget:
    """A limit on device time, executions or both, summed over every run that is given this object.

    Copies made by ``copy.deepcopy`` or scikit-learn's ``clone`` are the same budget. Assign to
    ``budget.seconds`` or ``budget.executions`` to change a limit later; ``math.inf`` lifts it.

    Parameters
    ----------
    seconds : float, optional
        The limit on device time: 120 by default, or none if only ``executions`` is given.
    executions : int, optional
        The limit on circuits times shots. A billed backend that is not IBM's runs nothing without it.

    Attributes
    ----------
    spent : Estimate
        What has been submitted, whether or not it succeeded.
    """

    seconds: float
    executions: float | None
    spent: Estimate

    def __init__(self, seconds: float | None = None, *, executions: float | None = None) -> None:
        if seconds is None:
            seconds = DEFAULT_SECONDS if executions is None else math.inf
        self.seconds = _limit(seconds, "budget must be a Budget or a number of seconds")
        self.executions = None if executions is None else _limit(executions, "executions must be a number")
        self.spent = Estimate()
        self._by_job: dict[str, Estimate] = {}
        self._estimates: dict[str, Estimate] = {}
        # What each job under way could take beyond its estimate, before its time limit stops it.
        self._held: dict[str, float] = {}

    @classmethod
    def for_backend(cls, backend: Any, budget: "Budget | float | None" = None) -> "Budget":
        """The budget that a ``budget=`` argument means. ``None`` is unlimited only on a local simulator."""
        return cls.resolve(budget, billed=not is_local(backend))

    @classmethod
    def resolve(cls, budget: "Budget | float | None", *, billed: bool) -> "Budget":
        if budget is None:
            return cls(DEFAULT_SECONDS if billed else math.inf)
        return budget if isinstance(budget, Budget) else cls(budget)

    @property
    def remaining(self) -> float:
        """The seconds that are left, if every job under way runs to its time limit."""
        return max(0.0, self.seconds - self._committed.qpu_seconds)

    @property
    def _committed(self) -> Estimate:
        with _spending:
            return self.spent + Estimate(0, 0, sum(self._held.values()))

    def expected(self, estimate: Estimate) -> Estimate:
        """``estimate`` on a device that overruns it as much as it has the estimates of earlier jobs."""
        with _spending:
            ran = [(cost, self._estimates[tag]) for tag, cost in self._by_job.items() if cost.jobs]
        billed, estimated = (sum(costs[side].qpu_seconds for costs in ran) for side in (0, 1))
        slowness = billed / estimated if estimated else 1
        return Estimate(estimate.executions, estimate.jobs, slowness * estimate.qpu_seconds)

    def held_jobs(self) -> dict[str, Estimate]:
        """By tag, the estimate of each job that is counted at its time limit until it is settled."""
        with _spending:
            return {tag: self._by_job[tag] for tag in self._held}

    def allows(self, estimate: Estimate) -> bool:
        """Whether ``estimate`` fits in what is left."""
        needed = self._committed + estimate
        enough_executions = self.executions is None or needed.executions <= self.executions
        return not estimate.jobs or (needed.qpu_seconds <= self.seconds and enough_executions)

    def check(self, estimate: Estimate, *, by_shot: bool = False, needs: str = "This run needs") -> None:
        """Raise a :class:`BudgetError` if ``estimate`` is more than what is left.

        With ``by_shot``, seconds do not bound the bill, so a limit on executions must have been set.
        """
        needed = self._committed + estimate
        if estimate.jobs and by_shot and self.executions is None:
            text = Message(
                f"{needs} {counted(estimate.executions, 'execution')} (circuits times shots) on a backend "
                "that may bill for each, where a limit in seconds does not bound the price, so it was not "
                f"submitted. Check your provider's price, and to allow it, pass "
                f"budget=Budget(executions={needed.executions})."
            )
        elif self.allows(estimate):
            return
        elif needed.qpu_seconds > self.seconds:
            held = " beside the time limits of uncollected jobs" * bool(self._held)
            text = Message(
                f"{needs} {estimate}, but {_duration(self.remaining)} of the budget of "
                f"{_duration(self.seconds)} is left{held}, so it was not submitted. To allow it, pass ",
                Setting("budget", math.ceil(needed.qpu_seconds)),
                " (seconds) or more; or use fewer rows or shots.",
            )
        else:
            text = Message(
                f"{needs} {counted(estimate.executions, 'execution')}, and {self.spent.executions:,} of the "
                f"budget of {self.executions:,.0f} are spent, so it was not submitted. To allow it, give "
                "the budget ",
                Setting("executions", needed.executions),
                " or more; or use fewer rows or shots.",
            )
        error = BudgetError(text)
        error.estimate = estimate
        raise error

    def open_jobs(self, costs: dict[str, Estimate], limits_within: Callable[[float], list[int]]) -> list[int]:
        """Count jobs by their tags, and return their time limits, in one step that no thread can split.

        ``limits_within`` shares out the seconds that remain, or raises if the jobs do not fit.
        """
        with _spending:
            limits = limits_within(self.remaining)
            self._estimates |= costs
            self._by_job |= dict.fromkeys(costs, Estimate())
            for (tag, cost), limit in zip(costs.items(), limits, strict=True):
                self.settle(tag, cost, limit)
            return limits

    def settle(self, tag: str, cost: Estimate, time_limit: float = 0) -> None:
        """Count a job at ``cost`` in place of what it was counted at. Other budgets' jobs are ignored.

        A job that is still under way has a ``time_limit``, which no other job may then count on.
        """
        with _spending:
            if tag in self._by_job:
                self.spent += cost - self._by_job[tag]
                self._by_job[tag] = cost
                self._held.pop(tag, None)
                if time_limit > cost.qpu_seconds:
                    self._held[tag] = time_limit - cost.qpu_seconds

    def __deepcopy__(self, memo: dict) -> "Budget":
        return self

    def __repr__(self) -> str:
        text = f"{self.seconds:g} s, {_duration(self.spent.qpu_seconds)} spent"
        if self.executions is not None:
            text += f"; {self.executions:,.0f} executions, {self.spent.executions:,} spent"
        return f"Budget({text})"
