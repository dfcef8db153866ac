"""A search's Gram matrices from a backend, within its quote and its budget."""

import logging
import math
import signal
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple
from typing import Any, NamedTuple

import numpy as np

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.evolution.interrupt import DeferredInterrupt
from qiskit_autoqml.evolution.run import SearchStopped
from qiskit_autoqml.hardware.budget import Budget, BudgetError, Estimate
from qiskit_autoqml.kernel_search.front import KernelFront

# An open-ended search on a billed backend may spend what this many generations of average first circuits
# would. Children reuse their parents' clusters, so that buys more generations, but seldom enough to stagnate.
_ALLOWED_GENERATIONS = 3
_WHY_NOT = {
    "budget": "Too little of the budget was left to train and predict on the backend",
    "quote": "Too little of the quote was left to train and predict on the backend",
    "interrupted": "Nothing was submitted after Ctrl-C",
}


class Schedule(NamedTuple):
    """A search's length. It is open-ended if the user set no length and no rule for stopping."""

    children: int
    done: int
    generations: int
    is_open_ended: bool

    def children_until(self, generation: int) -> int:
        return self.children * max(0, generation - max(1, self.done))


class BackendSource:
    """Measures kernels on one pool of rows. ``options`` are ``BackendKernel``'s.

    If it ``remembers``, a circuit that is scored again, on other folds, is not measured again.
    Circuits that are not bred yet have no known cost, so the quote prices them like the first ones. The
    search stops sooner than exceed that, which makes the quote a bound.
    """

    # The budget, the job queue and the credentials are in this process.
    runs_in_main_process = True

    def __init__(self, budget: Budget, seed: int, *, remembers: bool, **options: Any) -> None:
        self.budget, self.seed, self.remembers, self.options = budget, seed, remembers, options
        self._grams: dict[tuple, np.ndarray] = {}
        self._left_of_quote = self._reserve = Estimate()
        self._charged: set[str] = set()
        self._first: set[tuple] = set()
        self._scale = 1
        self._is_measuring = self._is_interrupted = False

    def __call__(self, circuit: Circuit, pool: np.ndarray, gamma: float) -> np.ndarray:
        assert gamma == 1, "A search on a backend does not tune gamma."
        if (key := _key(circuit)) in self._grams:
            return self._grams[key]
        kernel, rows = self._kernel(circuit), pool[:, circuit.features]
        reserve = self._reserve
        if key not in self._first:
            # Any child may become the model, which must then still be able to train and predict.
            as_model = 2 * self._scale * self._kernel(circuit, journal=False).estimate(rows)
            reserve = _most([reserve, as_model])
        with self._spending(kernel.estimate(rows), reserve):
            gram = kernel.evaluate(rows).astype(np.float32)
        self._reserve = reserve
        # Jobs of an earlier run count too, so that a rerun stops where that one did and pays nothing more.
        for job in kernel.last_run.usage.jobs:
            if job["tag"] not in self._charged:
                self._charged.add(job["tag"])
                self._left_of_quote -= Estimate(*job.get("cost", ()))
        return self._grams.setdefault(key, gram) if self.remembers else gram

    def start(self, first: list[Circuit], pool: np.ndarray, training_rows: int, schedule: Schedule) -> None:
        """Price the search, and refuse it unless its ``first`` circuits and a final model are affordable."""
        first = list({_key(circuit): circuit for circuit in first}.values())

        def costs(**options: Any) -> list[Estimate]:
            return [self._kernel(one, **options).estimate(pool[:, one.features]) for one in first]

        afresh, scale = costs(journal=False), math.ceil(training_rows / len(pool))
        self._first, self._scale = set(map(_key, first)), scale
        runner, total = self._kernel(first[0]).runner, sum(afresh, Estimate())
        costliest = _most(afresh)
        median = sorted(afresh, key=lambda cost: cost.qpu_seconds)[len(afresh) // 2]
        # The final model measures every training row, and then needs as much again to predict.
        self._reserve = 2 * scale * min(costliest, 3 * median, key=lambda cost: cost.qpu_seconds)
        if schedule.is_open_ended and runner.connection.billed:
            share = schedule.children_until(1 + _ALLOWED_GENERATIONS) / len(afresh)
            children = _allowance(total, share, by_shot=runner.connection.bills_by_shot) + self._reserve
        else:
            children = (schedule.children_until(schedule.generations) + 3 * scale) * costliest
        self._left_of_quote = total + children
        if not self.budget.allows(least := total + self._reserve):
            # The journal may hold an earlier run's results.
            least = sum(costs(), self._reserve)
        self._check(runner, least, "One generation and a model need")
        if self.remembers:
            # The final choice looks at these again, even in a resumed search, and must find them paid for.
            for circuit in first:
                self(circuit, pool, 1.0)

    @contextmanager
    def interruptible(self, interrupt: DeferredInterrupt) -> Iterator[None]:
        """Let the first Ctrl-C, which a search only notes, also cancel the job that may queue for hours."""
        interrupt.defer()
        previous: Any = signal.getsignal(signal.SIGINT)
        is_handled = threading.current_thread() is threading.main_thread() and callable(previous)

        def handle(*arguments: Any) -> None:
            previous(*arguments)
            self._is_interrupted = True
            if self._is_measuring:
                raise KeyboardInterrupt

        if is_handled:
            signal.signal(signal.SIGINT, handle)
        try:
            yield
        except SearchStopped as stop:
            # It came too early to leave a model.
            raise stop.__cause__ or stop from None
        finally:
            if is_handled:
                signal.signal(signal.SIGINT, previous)

    def start_training(self, kernel: Any, rows: Any) -> None:
        """Like :meth:`start`, where the search was on the engine and only ``kernel`` is to be measured."""
        cost = kernel.estimate(rows)
        # A fidelity measures each pair of training rows once, but new rows against every one of them.
        self._left_of_quote = cost * (4 if kernel.kind == "fidelity" else 2)
        self._check(kernel.runner, 2 * cost, "Training and predicting need")

    def trained(
        self, front: KernelFront, index: int, notes: list[str], kernel: Any = None
    ) -> tuple[KernelFront, Any] | None:
        """The front with circuit ``index`` trained on the backend, and its kernel; or a note on why not."""
        kernel = kernel or self._kernel(front.finalists[index].circuit)
        try:
            with self._spending(cost := kernel.estimate(front.training_rows(index)), cost):
                return front.trained(index, kernel), kernel
        except SearchStopped as stop:
            notes.append(
                f"{_WHY_NOT[stop.reason]}, so the chosen circuit's SVM was trained by exact simulation, and "
                "predicts that way. on_backend(backend, refit=True) measures it."
            )
            return None

    def _check(self, runner: Any, least: Estimate, needs: str) -> None:
        try:
            runner.check(least, f"The search may take up to {self._left_of_quote}. {needs}")
        except BudgetError as error:
            error.estimate = self._left_of_quote
            raise

    @contextmanager
    def _spending(self, cost: Estimate, reserve: Estimate) -> Iterator[None]:
        """Stop the search on Ctrl-C, or if ``cost`` would leave less than ``reserve``."""
        try:
            self._is_measuring = True
            if self._is_interrupted:
                raise KeyboardInterrupt
            if cost.jobs:
                self.budget.check(cost + reserve)
                if min(astuple(self._left_of_quote - cost - reserve)) < 0:
                    raise SearchStopped("quote")
            yield
        except BudgetError as error:
            raise SearchStopped("budget") from error
        except KeyboardInterrupt as interrupt:
            if not self._is_interrupted:
                raise
            for note in vars(interrupt).pop("__notes__", ()):
                logging.getLogger("qiskit_autoqml.jobs").warning(note)
            raise SearchStopped("interrupted") from interrupt
        finally:
            self._is_measuring = False

    def _kernel(self, circuit: Circuit, **options: Any) -> Any:
        from qiskit_autoqml.kernels.backend import BackendKernel

        # Seeded by the circuit, so that a resumed search draws the same shots.
        seed = zlib.crc32(circuit.gates.tobytes() + circuit.angles.tobytes(), self.seed % 2**32)
        options = {**self.options, **options, "seed": seed, "budget": self.budget}
        return BackendKernel(feature_map=circuit.to_qiskit(), **options)


def _most(costs: list[Estimate]) -> Estimate:
    return Estimate(*map(max, *map(astuple, [Estimate(), *costs])))


def _allowance(cost: Estimate, times: float, *, by_shot: bool) -> Estimate:
    """``times`` the ``cost`` in the unit that is billed, with room in the others so that they seldom bind."""
    executions, seconds = (1, 3) if by_shot else (2, 1)
    return Estimate(
        math.ceil(executions * times * cost.executions),
        math.ceil(3 * times * cost.jobs),
        seconds * times * cost.qpu_seconds,
    )


def _key(circuit: Circuit) -> tuple:
    return circuit.gates.tobytes(), circuit.angles.tobytes(), circuit.formulas
