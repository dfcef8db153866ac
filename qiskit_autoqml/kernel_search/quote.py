"""What a search on a backend costs, fixed before its first job and shared out among its generations."""

import math
from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import astuple
from typing import Any, NamedTuple

import numpy as np

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.hardware.budget import SECONDS_PER_JOB, Estimate, quoted

# IBM's time limits are whole seconds, so the last job needs up to one more.
_ROUNDING = Estimate(0, 0, 1)
_FEW_SUPPORT_VECTORS = slice(None, None, 4)


class TooDear(Exception):
    """A child would cost more than its generation has left."""


class Price(NamedTuple):
    """The cost of a circuit's kernel and of training and predicting with it, and what the kernel measures."""

    kernel: Estimate
    model: Estimate
    measured: Mapping[bytes, np.ndarray]


class Extent(NamedTuple):
    """A search of ``broods`` generations of ``children``, which may end after the ``fewest`` of them.

    ``novelty`` is the part of an average first circuit's executions that a typical child takes on a device.
    """

    broods: int
    fewest: int
    children: int
    novelty: float
    max_time: float | None


class Quote:
    """The price of the ``first`` circuits, an allowance for children and a reserve for the final model.

    A child's price is unknown until it is bred, and ranges from nothing to several first circuits. So a
    generation measures as many as its share of the allowance pays for, up to the number that was asked for.

    ``kernel_of`` makes a circuit's ``BackendKernel``. The search scores the rows ``pool``, and the model is
    trained on ``training`` and predicts as many rows as ``everything`` has.
    """

    def __init__(
        self,
        kernel_of: Callable[..., Any],
        first: list[Circuit],
        pool: np.ndarray,
        training: np.ndarray,
        everything: np.ndarray,
        *,
        extent: Extent,
    ) -> None:
        runner = kernel_of(first[0]).runner
        self._kernel_of, self._by_shot = kernel_of, runner.connection.bills_by_shot
        # Kernels see each other's measurements only in a journal on disk.
        self._has_journal = runner.journal.folder is not None
        # Rows that repeat as the given ones do, but that no journal holds.
        self._rows = pool, training, everything + 1e-6 * (everything.mean(axis=0, dtype=float) - everything)
        self._measured: dict[bytes, np.ndarray] = {}
        self.first = afresh = self.reserve = self._left = Estimate()
        self.paid_for, self._cheapest, self._kept_back = 0, math.inf, 0.0
        models = []
        for circuit in first:
            # An earlier run may have paid for it.
            self.first += kernel_of(circuit).price(self._measured, pool[:, circuit.features])[0]
            afresh += (price := self.price(circuit)).kernel
            self.charge(price)
            models.append(price.model.qpu_seconds)
        # A simulator is seeded for each circuit, so that none shares measurements, and costs nothing.
        novelty = extent.novelty if runner.connection.billed else 1
        share, self.broods = extent.children * self._of_a_child(afresh, len(first), novelty), extent.broods
        if extent.max_time is not None and runner.connection.service.is_ibm and share:
            # Jobs run one after another, so a search takes at least as long as the device time it is billed.
            in_time = math.ceil(max(0, extent.max_time - self.first.qpu_seconds) / share)
            self.broods = min(self.broods, in_time)
        allowance = self._in_all_units(self.broods * share + self._billed(self.reserve), afresh)
        self._left = _most(self.reserve, allowance)
        self.paid_for, self._children, self.asked_for = 0, extent.children, 0

        bred = min(1, extent.fewest / self.broods) if self.broods else 1
        for_children = (self._left - self.reserve).qpu_seconds
        least_model = self.price(first[np.argmin(models)], _FEW_SUPPORT_VECTORS).model
        savings = {
            "the search ends early": (1 - bred) * for_children,
            "children are cheap": bred * (novelty - extent.novelty) * for_children,
            "no child fits what is left": min(for_children, afresh.qpu_seconds / len(first)) / 2,
            "the final model is a cheap one": (self.reserve - least_model).qpu_seconds,
        }
        self.total = quoted(self.first + self._left, savings)

    def price(self, circuit: Circuit, support: slice = slice(None)) -> Price:
        """The price after this search's own measurements, so that a rerun takes the same course for free."""
        kernel = self._kernel_of(circuit, journal=False)
        pool, training, new = (rows[:, circuit.features] for rows in self._rows)
        cost, measured = kernel.price(self._measured, pool)
        known = ChainMap(measured := measured if self._has_journal else {}, self._measured)
        to_train, trained = kernel.price(known, training)
        to_predict, _ = kernel.price(known.new_child(trained), new, training[support])
        return Price(cost, to_train + to_predict + _ROUNDING, measured)

    def affordable_price(self, child: Circuit) -> Price:
        """The child's price, if the generation can pay that and the quote can pay for it as the model."""
        try:
            price = self.price(child)
        except MemoryError as error:
            raise TooDear from error
        spare = self._left - price.kernel - self.reserve_with(price)
        is_surplus = price.kernel.jobs and self.paid_for >= self.asked_for
        if is_surplus or min(astuple(spare)) < 0 or self._billed(spare) < self._kept_back:
            raise TooDear
        return price

    def reserve_with(self, price: Price) -> Estimate:
        """Any circuit that is scored may become the model."""
        return _most(self.reserve, price.model)

    def charge(self, price: Price) -> None:
        self._left, self.reserve = self._left - price.kernel, self.reserve_with(price)
        self._measured |= price.measured
        if price.kernel.jobs:
            self.paid_for += 1
            self._cheapest = min(self._cheapest, self._billed(price.kernel))

    def start_generation(self, generations_left: int) -> None:
        """Give it an even share of what is left. What it does not spend goes to the later ones."""
        self._kept_back = self._spare * (1 - 1 / generations_left)
        self.asked_for = self._children * (self.broods - generations_left + 1)

    @property
    def _spare(self) -> float:
        """What children may still take, in the unit that is billed."""
        return self._billed(self._left - self.reserve)

    @property
    def has_room(self) -> bool:
        """Whether this generation may be able to pay for another child."""
        return self.paid_for < self.asked_for and self._spare - self._kept_back >= self._cheapest

    def _of_a_child(self, first: Estimate, count: int, novelty: float) -> float:
        """The allowance for one. It needs a job of its own, however much it shares with its parents."""
        overhead = self._billed(Estimate(0, first.jobs, SECONDS_PER_JOB * first.jobs))
        typical = (overhead + novelty * (self._billed(first) - overhead)) / count
        return max(typical, self._cheapest) if first.jobs else 0

    def _billed(self, cost: Estimate) -> float:
        return cost.executions if self._by_shot else cost.qpu_seconds

    def _in_all_units(self, billed: float, typical: Estimate) -> Estimate:
        """So much in the unit that is billed, with room in the others so that they seldom bind."""
        times, jobs = billed / (self._billed(typical) or 1), math.ceil(2 * billed / self._cheapest)
        if self._by_shot:
            return Estimate(math.ceil(billed), jobs, 3 * times * typical.qpu_seconds)
        return Estimate(math.ceil(2 * times * typical.executions), jobs, billed)


def _most(*costs: Estimate) -> Estimate:
    return Estimate(*map(max, *map(astuple, costs)))
