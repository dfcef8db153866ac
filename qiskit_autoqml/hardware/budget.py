"""What a run costs, and the limit that it must stay under."""

import math
import sys
import threading
from dataclasses import dataclass
from numbers import Real
from typing import Any

# IBM's rule of thumb for the device time of a job.
SECONDS_PER_JOB = 2.0
SECONDS_PER_EXECUTION = 0.00035
# A fifth of what IBM's Open Plan allows in 28 days.
DEFAULT_SECONDS = 120.0

_spending = threading.Lock()


class BudgetError(ValueError):
    """A run was refused, before its first job, because its ``estimate`` is more than is left."""

    estimate: "Estimate"


def is_instance(thing: Any, module: str, name: str) -> bool:
    """``isinstance`` that does not import ``module``: nothing is an instance of a class not yet loaded."""
    return module in sys.modules and isinstance(thing, getattr(sys.modules[module], name))


def is_aer(backend: Any) -> bool:
    return is_instance(backend, "qiskit_aer.backends.aerbackend", "AerBackend")


def is_fake(backend: Any) -> bool:
    """Whether ``backend`` is a description of a device, to be simulated with the noise that it states."""
    return is_instance(backend, "qiskit.providers.fake_provider", "GenericBackendV2") or is_instance(
        backend, "qiskit_ibm_runtime.fake_provider.fake_backend", "FakeBackendV2"
    )


def is_local(backend: Any) -> bool:
    """Whether ``backend`` is known to simulate on this machine. Anything else counts as billed.

    ``None`` stands for the built-in noiseless simulator.
    """
    basic = is_instance(backend, "qiskit.providers.basic_provider", "BasicSimulator")
    return backend is None or basic or is_aer(backend) or is_fake(backend)


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds < 599.5 else f"{seconds / 60:,.0f} min"


@dataclass(frozen=True, repr=False)
class Estimate:
    """The cost of a run: ``executions`` (circuits times shots), ``jobs`` and ``qpu_seconds``.

    Examples
    --------
    >>> Estimate(100_000, 1) + Estimate(20_000, 1)
    120,000 executions in 2 jobs, about 46 s of device time
    """

    executions: int = 0
    jobs: int = 0

    @property
    def qpu_seconds(self) -> float:
        return SECONDS_PER_JOB * self.jobs + SECONDS_PER_EXECUTION * self.executions

    def __add__(self, other: "Estimate") -> "Estimate":
        if not isinstance(other, Estimate):
            return NotImplemented
        return Estimate(self.executions + other.executions, self.jobs + other.jobs)

    def __radd__(self, other: int) -> "Estimate":
        # sum() starts from 0.
        return self if other == 0 else NotImplemented

    def __sub__(self, other: "Estimate") -> "Estimate":
        return self + other * -1

    def __mul__(self, times: int) -> "Estimate":
        return Estimate(self.executions * int(times), self.jobs * int(times))

    __rmul__ = __mul__

    def __repr__(self) -> str:
        return (
            f"{_counted(self.executions, 'execution')} in {_counted(self.jobs, 'job')}, "
            f"about {_duration(self.qpu_seconds)} of device time"
        )


class Budget:
    """A limit on estimated device time, summed over every run that is given this object.

    Copies made by ``copy.deepcopy`` or scikit-learn's ``clone`` are the same budget.

    Parameters
    ----------
    seconds : float
        The limit. Assign to ``budget.seconds`` to change it later; ``math.inf`` lifts it.

    Attributes
    ----------
    spent : Estimate
        What has been submitted, whether or not it succeeded.
    """

    seconds: float
    spent: Estimate

    def __init__(self, seconds: float = DEFAULT_SECONDS) -> None:
        if isinstance(seconds, bool) or not isinstance(seconds, Real) or not float(seconds) >= 0:
            raise ValueError(
                f"budget must be a Budget or a number of seconds (math.inf for no limit), got {seconds!r}."
            )
        self.seconds = float(seconds)
        self.spent = Estimate()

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
        """The seconds that are left."""
        return max(0.0, self.seconds - self.spent.qpu_seconds)

    def check(self, estimate: Estimate) -> None:
        """Raise a :class:`BudgetError` if ``estimate`` is more than what is left."""
        needed = (self.spent + estimate).qpu_seconds
        if estimate.jobs and needed > self.seconds:
            error = BudgetError(
                f"This run needs {estimate}, but {_duration(self.remaining)} of the budget of "
                f"{_duration(self.seconds)} is left, so it was not submitted. To allow it, pass "
                f"budget={math.ceil(needed)} (seconds); or use fewer rows or shots."
            )
            error.estimate = estimate
            raise error

    def spend(self, estimate: Estimate) -> None:
        """Check and count ``estimate`` in one step, so that threads cannot overdraw."""
        with _spending:
            self.check(estimate)
            self.spent += estimate

    def refund(self, estimate: Estimate) -> None:
        """Take back what was counted but never submitted."""
        with _spending:
            self.spent -= estimate

    def __deepcopy__(self, memo: dict) -> "Budget":
        return self

    def __repr__(self) -> str:
        return f"Budget({self.seconds:g} s, {_duration(self.spent.qpu_seconds)} spent)"
