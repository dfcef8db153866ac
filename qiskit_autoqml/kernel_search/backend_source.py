"""A search's Gram matrices from a backend, within its quote and its budget."""

import logging
import signal
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.evolution.interrupt import DeferredInterrupt
from qiskit_autoqml.evolution.run import SearchStopped
from qiskit_autoqml.hardware.budget import Budget, BudgetError, Estimate, quoted
from qiskit_autoqml.kernel_search.front import KernelFront
from qiskit_autoqml.kernel_search.on_device import Refit
from qiskit_autoqml.kernel_search.quote import Extent, Quote

_WHY_NOT = {
    "budget": "Too little of the budget was left to train and predict on the backend",
    "interrupted": "Nothing was submitted after Ctrl-C",
}


class BackendSource:
    """Measures kernels on one pool of rows. ``options`` are ``BackendKernel``'s.

    If it ``remembers``, a circuit that is scored again, on other folds, is not measured again.
    """

    def __init__(self, budget: Budget, seed: int, *, remembers: bool, **options: Any) -> None:
        self.budget, self.seed, self.remembers, self.options = budget, seed, remembers, options
        self._grams: dict[tuple, np.ndarray] = {}
        self._unmeasured_first: set[tuple] = set()
        self._is_measuring = self._is_interrupted = False

    def __call__(self, circuit: Circuit, pool: np.ndarray, gamma: float) -> np.ndarray:
        assert gamma == 1, "A search on a backend does not tune gamma."
        if (key := _key(circuit)) in self._grams:
            return self._grams[key]
        kernel, rows, quote = self._kernel(circuit), pool[:, circuit.features], self._quote
        price = None if key in self._unmeasured_first else quote.affordable_price(circuit)
        cost, reserve = kernel.price({}, rows)[0], quote.reserve_with(price) if price else quote.reserve
        with self._spending(cost + reserve if cost.jobs else cost):
            gram = kernel.evaluate(rows).astype(np.float32)
        self._unmeasured_first.discard(key)
        if price:
            quote.charge(price)
        return self._grams.setdefault(key, gram) if self.remembers else gram

    def start(self, first: list[Circuit], pool: np.ndarray, *rows: np.ndarray, extent: Extent) -> Quote:
        """Quote the search, and refuse it unless its ``first`` circuits and a model fit the budget."""
        distinct = {_key(circuit): circuit for circuit in first}
        self._unmeasured_first, first = set(distinct), [*distinct.values()]
        self._quote = quote = Quote(self._kernel, first, pool, *rows, extent=extent)
        least = quote.first + quote.reserve
        _check(self._kernel(first[0]).runner, least, quote.total, "One generation and a model need")
        if self.remembers:
            # The final choice looks at these again, even in a resumed search, and must find them paid for.
            for circuit in first:
                self(circuit, pool, 1.0)
        return quote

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
        to_train, to_predict = kernel.estimate(rows), kernel.most_to_predict(rows)
        saving = 0.75 * to_predict.qpu_seconds * (kernel.kind == "fidelity")
        most = quoted(to_train + to_predict, {"a quarter of the rows are support vectors": saving})
        _check(kernel.runner, to_train + to_predict, most, "Training and predicting need")

    def trained(
        self, front: KernelFront, index: int, notes: list[str], kernel: Any = None
    ) -> tuple[KernelFront, Any] | None:
        """The front with circuit ``index`` trained on the backend, and its kernel; or a note on why not."""
        circuit, needed = front.finalists[index].circuit, Estimate()
        refit = Refit(replace(front, chosen=index), kernel or self._kernel(circuit))
        if kernel is None and refit.kernel.estimate(refit.rows).jobs:
            # Training should not be paid for if the predictions would then be refused.
            needed = self._quote.price(circuit).model
        try:
            with self._spending(needed):
                return refit.front, refit.kernel
        except SearchStopped as stop:
            notes.append(
                f"{_WHY_NOT[stop.reason]}, so the chosen circuit's SVM was trained by exact simulation, and "
                "predicts that way. on_backend(backend, refit=True) measures it."
            )
            return None

    @contextmanager
    def _spending(self, needed: Estimate) -> Iterator[None]:
        """Stop the search on Ctrl-C, or if the budget has less left than is ``needed``."""
        try:
            self._is_measuring = True
            if self._is_interrupted:
                raise KeyboardInterrupt
            self.budget.check(self.budget.expected(needed))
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


def _check(runner: Any, least: Estimate, most: Estimate, needs: str) -> None:
    """Refuse a fit for which ``least`` is too much. The error's estimate is the quote, ``most``."""
    try:
        runner.check(least, f"The search may take up to {most}. {needs}")
    except BudgetError as error:
        error.estimate = most
        raise


def _key(circuit: Circuit) -> tuple:
    return circuit.gates.tobytes(), circuit.angles.tobytes(), circuit.formulas
