"""Measuring experiments: within a budget, once only, and without losing what was paid for."""

import math
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from numbers import Integral
from typing import Any, Literal

import numpy as np

from qiskit_autoqml.hardware.backend_kinds import is_local
from qiskit_autoqml.hardware.budget import MOST_SLACK, Budget, Estimate
from qiskit_autoqml.hardware.connection import Connection
from qiskit_autoqml.hardware.dispatch import Call, Dispatcher, JobError
from qiskit_autoqml.hardware.journal import KEY, Journal, default_folder
from qiskit_autoqml.hardware.options import option
from qiskit_autoqml.hardware.plan import MAX_EXECUTIONS, Experiment, Planner, Pub
from qiskit_autoqml.hardware.program import digest
from qiskit_autoqml.hardware.provenance import Provenance, Usage
from qiskit_autoqml.hardware.tariff import Tariff, with_time_limits
from qiskit_autoqml.hardware.tiling import Tiler
from qiskit_autoqml.support.files import PathLike
from qiskit_autoqml.support.messages import Message, Setting, positive_integer

# By experiment name, the keys that an earlier step of a quoted run will have measured.
Pending = Mapping[bytes, np.ndarray]
_NOTHING = Estimate()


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
        journal: PathLike | Journal | Literal[False] | None = None,
        max_executions_per_job: int = MAX_EXECUTIONS,
        sampler_options: dict | None = None,
        retrieve: Callable[[str], Any] | None = None,
        abandon_jobs: Collection[str] | None = (),
    ) -> None:
        self.shots, self.mitigation = positive_integer("shots", shots), bool(mitigation)
        if seed is not None and (not isinstance(seed, Integral) or int(seed) < 0):
            raise ValueError(
                Message(Setting("seed"), f" must be a non-negative integer or None, got {seed!r}.")
            )
        seed = None if seed is None else int(seed)
        connection = Connection(backend, sampler, self.shots, seed, sampler_options, retrieve)
        self.connection: Connection | None = connection
        self.budget = Budget.resolve(budget, billed=connection.billed)
        self._max_executions = positive_integer("max_executions_per_job", max_executions_per_job)

        target = None if connection.backend is None else connection.backend.target
        if tiles is not None:
            tiles = positive_integer("tiles", tiles)
        elif not connection.runs_wide_circuits or target is None or target.build_coupling_map() is None:
            # A simulator gains nothing from tiles, and devices that couple all qubits run gates in turn.
            tiles = 1
        # Aer gives its tensor networks a nominal 63 qubits, though they run any number.
        self._tiler = Tiler(target, tiles, any_width=connection.uses_tensor_networks)

        if journal is None or journal is True:
            # Results are shared between runs only under the name of a device.
            journal = False if is_local(connection.runs_on) else default_folder()
        self.journal = (
            journal if isinstance(journal, Journal) else Journal(None if journal is False else journal)
        )
        self._given_up = {abandon_jobs} if isinstance(abandon_jobs, str) else set(abandon_jobs or ())
        self._dispatcher: Dispatcher | None = None
        self._lock = threading.RLock()
        self.refresh()

    def refresh(self) -> None:
        """Read the options of the sampler and the simulator again, as their owner may have changed them."""
        if (connection := self.connection) is None:
            return
        options = connection.service.options
        if option(options, "execution.meas_type", "classified") != "classified":
            raise ValueError("Kernels are made of counts, so the option meas_type must be 'classified'.")
        calibrates = self.mitigation and not connection.is_noiseless
        tariff = Tariff.of(connection.runs_on, options, self.shots, self._tiler.durations)
        self.planner = Planner(self._tiler, tariff, calibrates, self._max_executions)
        self.place = connection.place
        self._identity = digest(connection.identity(lasting=self.journal.folder is not None), calibrates)

    def name(self, *what: object) -> bytes:
        """The name of an experiment that measures ``what`` on this backend with these options."""
        name = digest(self._identity, *what)
        if self.connection is not None and self.connection.billed:
            former = digest(digest(self.connection.former_identity(), self.planner.mitigation), *what)
            if former != name:
                self.journal.rename(former, name)
        return name

    def known(self, name: bytes, pending: Pending) -> np.ndarray:
        """The keys of an experiment that need not be submitted."""
        return np.concatenate([self.journal.keys(name, self._given_up), pending.get(name, np.empty(0, KEY))])

    def new_items(self, name: bytes, keys: np.ndarray, pending: Pending) -> np.ndarray:
        known = self.known(name, pending)
        return np.flatnonzero(~np.isin(keys, known)) if len(known) else np.arange(len(keys))

    def estimate(self, experiments: list[Experiment]) -> Estimate:
        """The cost of what is neither measured nor under way."""
        return self._rounded(self.job_costs(experiments, {}))

    def estimate_in_turn(
        self, first: list[Experiment], then: Callable[[Pending], list[Experiment]]
    ) -> Estimate:
        """The cost of two runs. ``then`` plans the second, given what the first will have measured."""
        pending = {experiment.name: experiment.keys for experiment in first}
        before, after = self.job_costs(first, {}), self.job_costs(then(pending), pending)
        return self._rounded(after, sum(before, Estimate())) if after else self._rounded(before)

    def _rounded(self, costs: list[Estimate], before: Estimate = _NOTHING) -> Estimate:
        """The sum of ``costs``, with IBM's whole seconds unless they would make the estimate a poor one."""
        total, rounded = before + sum(costs, Estimate()), before + with_time_limits(costs)
        is_ibm = self.connection is not None and self.connection.service.is_ibm
        return rounded if is_ibm and rounded.qpu_seconds <= MOST_SLACK * total.qpu_seconds else total

    def job_costs(self, experiments: list[Experiment], pending: Pending) -> list[Estimate]:
        if self.connection is not None and self._unfinished(experiments):
            # A job that has failed since it was last seen would be paid for again, so ask the service.
            with self._lock, self.journal.exclusive(), suppress(JobError):
                self._connected().resume(self._unfinished(experiments), Call())
        return [*map(self.planner.cost, self._plan(experiments, pending))]

    def check(self, estimate: Estimate, needs: str = "This run needs") -> None:
        """Raise the ``BudgetError`` that spending ``estimate`` would."""
        by_shot = self.connection is not None and self.connection.bills_by_shot
        if self.connection is not None:
            self._connected().settle_finished()
        self.budget.check(estimate, by_shot=by_shot, needs=needs)

    def measure(self, experiments: list[Experiment]) -> tuple[list[np.ndarray], Usage]:
        """For each experiment, its readings, of shape (items, settings, values). Names must differ."""
        with self._lock:
            call = Call()
            if self._unfinished(experiments) or self._plan(experiments, {}):
                self._run(experiments, call)
            found = [self.journal.results(e.name, e.keys) for e in experiments]
            readings = [
                values.reshape(len(e.keys), e.procedure.settings, -1)
                for e, (values, _) in zip(experiments, found, strict=True)
            ]
            return readings, Usage.of(self.place, [sources for _, sources in found], call.sent, self.journal)

    def _run(self, experiments: list[Experiment], call: Call) -> None:
        dispatcher = self._connected()
        try:
            with self.journal.exclusive():
                unfinished = self._unfinished(experiments)
                dispatcher.settle_finished()
                dispatcher.resume(unfinished, call)
                if planned := self._plan(experiments, {}):
                    dispatcher.check([*map(self.planner.cost, planned)])
                    dispatcher.give_up(unfinished)
                    dispatcher.submit(planned, self.planner, call)
            for tag in call.waiting:
                dispatcher.collect(tag, call)
        except KeyboardInterrupt as interrupt:
            if note := dispatcher.stop(call):
                interrupt.add_note(note)
            raise
        dispatcher.report(call)

    def _plan(self, experiments: list[Experiment], pending: Pending) -> list[list[Pub]]:
        return self.planner.jobs([(e, self.new_items(e.name, e.keys, pending)) for e in experiments])

    def _unfinished(self, experiments: list[Experiment]) -> dict[str, str | None]:
        """The tag and id of each uncollected job that holds something wanted."""
        return {tag: id_ for e in experiments for tag, id_ in self.journal.open_jobs(e.name, e.keys).items()}

    def _connected(self) -> Dispatcher:
        if self.connection is None:
            raise ValueError(
                "This copy came from a pickle, which leaves out a billed backend so as to hold no "
                "credentials and escape no budget. Create the kernel again, or call on_backend(backend); "
                "in scikit-learn's searches, use n_jobs=1."
            )
        if self._dispatcher is None:
            self._dispatcher = Dispatcher(self.connection, self.journal, self.budget, self._given_up)
        return self._dispatcher

    def __deepcopy__(self, memo: dict) -> "Runner":
        return self

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self) | {"_lock": None, "_dispatcher": None}
        if self.connection is not None and (self.connection.billed or not is_local(self.connection.backend)):
            state["connection"] = None
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())


class Measurer:
    """What a kernel or a sampler on a backend can tell: its spending, and how its results came about."""

    runner: Runner
    last_run: Provenance | None = None
    # The latest matrix of some rows against themselves, as in an SVM's ``fit``.
    training_run: Provenance | None = None

    @property
    def budget(self) -> Budget:
        """The limit; ``budget.spent`` is what has been submitted under it."""
        return self.runner.budget

    @property
    def job_ids(self) -> list[str]:
        """The id of every job in the journal, oldest first."""
        return self.runner.journal.job_ids()

    @property
    def provenance(self) -> str:
        """A sentence on the latest result: what was measured, simulated, corrected and reused, and when."""
        return str(self.last_run or f"Nothing has been measured on {self.runner.place} yet.")


def mitigates(mitigation: bool | None, method: str, methods: Sequence[str] = ("auto", "textbook")) -> bool:
    """Whether to correct noise: as ``mitigation`` says, or else for every ``method`` but the textbook's."""
    if method not in methods:
        raise ValueError(f"method must be one of {', '.join(map(repr, methods))}; got {method!r}.")
    return method != "textbook" if mitigation is None else bool(mitigation)


def shots_for(precision: float | None, shots: int) -> int:
    """The shots that bring a fidelity's shot noise down to ``precision``, or ``shots`` without one."""
    if precision is not None and not 0 < precision < 1:
        raise ValueError(f"precision must lie between 0 and 1, got {precision!r}.")
    return shots if precision is None else math.ceil((0.5 / precision) ** 2)
