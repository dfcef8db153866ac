"""What a search on a backend costs, fixed before its first job and shared out among its generations."""

import math
from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import astuple
from typing import Any, NamedTuple

import numpy as np

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.hardware.budget import Estimate

# IBM's time limits are whole seconds, so the last job needs up to one more.
_ROUNDING = Estimate(0, 0, 1)


class TooDear(Exception):
    """A child would cost more than its generation has left."""


class Price(NamedTuple):
    """The cost of a circuit's kernel and of training and predicting with it, and what the kernel measures."""

    kernel: Estimate
    model: Estimate
    measured: Mapping[bytes, np.ndarray]


class Quote:
    """The price of the ``first`` circuits, an allowance for ``children`` and a reserve for the final model.

    A child's price is unknown until it is bred, and ranges from nothing to several first circuits. So the
    quote fixes the spending and not the children: each generation measures as many as its share pays for.

    ``kernel_of`` makes a circuit's ``BackendKernel``. The search scores the rows ``pool``, and the model is
    trained on ``training`` and predicts as many rows as ``everything`` has. ``novelty`` is the part of a
    typical child that a journal does not hold already.
    """

    def __init__(
        self,
        kernel_of: Callable[..., Any],
        first: list[Circuit],
        pool: np.ndarray,
        training: np.ndarray,
        everything: np.ndarray,
        *,
        children: int,
        novelty: float,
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
        for circuit in first:
            # An earlier run may have paid for it.
            self.first += kernel_of(circuit).price(self._measured, pool[:, circuit.features])[0]
            afresh += (price := self.price(circuit)).kernel
            self.charge(price)
        # Only a device's measurements serve other circuits. A simulator is seeded for each.
        novelty = novelty if self._has_journal and runner.connection.billed else 1
        allowance = novelty * children * self._billed(afresh) / len(first)
        self._left = _most(self.reserve, self._in_all_units(allowance + self._billed(self.reserve), afresh))
        self.total = self.first + self._left

    def price(self, circuit: Circuit) -> Price:
        """The price after this search's own measurements, so that a rerun takes the same course for free."""
        kernel = self._kernel_of(circuit, journal=False)
        pool, training, new = (rows[:, circuit.features] for rows in self._rows)
        cost, measured = kernel.price(self._measured, pool)
        known = ChainMap(measured := measured if self._has_journal else {}, self._measured)
        to_train, trained = kernel.price(known, training)
        to_predict, _ = kernel.price(known.new_child(trained), new, training)
        return Price(cost, to_train + to_predict + _ROUNDING, measured)

    def affordable_price(self, child: Circuit) -> Price:
        """The child's price, if the generation can pay that and the quote can pay for it as the model."""
        try:
            price = self.price(child)
        except MemoryError as error:
            raise TooDear from error
        spare = self._left - price.kernel - self.reserve_with(price)
        if min(astuple(spare)) < 0 or self._billed(spare) < self._kept_back:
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

    @property
    def _spare(self) -> float:
        """What children may still take, in the unit that is billed."""
        return self._billed(self._left - self.reserve)

    @property
    def has_room(self) -> bool:
        """Whether this generation may be able to pay for another child."""
        return self._spare - self._kept_back >= self._cheapest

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
