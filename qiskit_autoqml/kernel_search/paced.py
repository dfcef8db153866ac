"""Evolution on a backend, where a generation measures the children that its share of the quote pays for."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pymoo.core.evaluator import Evaluator
from pymoo.core.population import Population

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.evolution.multi_objective import MultiObjectiveSearch, brood_size
from qiskit_autoqml.evolution.run import SearchStopped
from qiskit_autoqml.kernel_search.quote import Quote, TooDear
from qiskit_autoqml.support.messages import Message, Setting

# pymoo's crowding distances need finite objectives.
_WORST = 1e12
# A generation gives up when this many children in a row are either known or too dear.
_MOST_TRIES = 64


class _OneByOne(Evaluator):
    """Scores each child that can be paid for, and ranks the others last. ``stop`` ends the search."""

    def __init__(self) -> None:
        super().__init__()
        self.stop: SearchStopped | None = None
        self.has_left_out = False

    def _eval(self, problem: Any, pop: Population, wanted: Any, **kwargs: Any) -> None:
        scored, unscored = list[Any](), list[Any]()
        for individual in pop:
            try:
                super()._eval(problem, Population.create(individual), wanted, **kwargs)
            except (TooDear, SearchStopped) as refusal:
                self.stop = refusal if isinstance(refusal, SearchStopped) else self.stop
                self.has_left_out |= isinstance(refusal, TooDear)
                unscored.append(individual)
            else:
                scored.append(individual)
        if self.stop is not None and not scored:
            raise self.stop
        for individual in unscored:
            values = np.zeros_like((scored or kwargs["algorithm"].pop)[0].get("values"))
            values[: problem.n_obj] = _WORST
            individual.set_by_dict(F=values[: problem.n_obj], values=values)


class PacedSearch:
    """A :class:`Strategy` that runs ``search`` within ``quote``, after the generations that are ``done``.

    When the quote's last generation is over, the search stops for the reason that ``ending`` gives.
    ``choice`` gives the circuit that would be the model, where that is known before the end.
    """

    def __init__(
        self,
        search: MultiObjectiveSearch,
        quote: Quote,
        done: int,
        ending: Callable[[int], str | None],
        choice: Callable[[], Circuit] | None,
    ) -> None:
        self.search, self.quote, self._ending, self._choice = search, quote, ending, choice
        self._generations_left, self.stalled_for = quote.broods + (not done), 0
        search.algorithm.evaluator = self._evaluator = _OneByOne()

    def step(self) -> dict[str, float]:
        is_first, record = not self.search.algorithm.is_initialized, self.search.record
        self.quote.start_generation(self._generations_left)
        row, tries = self._brood(), 0
        while not is_first and self.quote.has_room and tries < _MOST_TRIES and not self._evaluator.stop:
            paid = self.quote.paid_for
            try:
                row = self._brood()
            except SearchStopped:
                break
            tries = tries + brood_size(self.search.algorithm) if self.quote.paid_for == paid else 0
        self._generations_left -= 1
        self.stalled_for = 0 if self.search.record < record else self.stalled_for + 1
        return row

    def _brood(self) -> dict[str, float]:
        row = self.search.step()
        if self._choice is not None:
            # What was kept for dearer circuits that have lost goes to the children.
            self.quote.reserve = self.quote.price(self._choice()).model
        return row

    @property
    def stop_reason(self) -> str | None:
        if self._evaluator.stop is not None:
            return self._evaluator.stop.reason
        return self._ending(self.stalled_for) if self._generations_left <= 0 else None

    def notes(self, stop_reason: str) -> list[str]:
        """Where the quote or the budget made the search shorter or smaller than its settings say."""
        if stop_reason == "budget":
            return [Message("The search stopped early, at its ", Setting("budget"), ".")]
        notes, paid, asked = list[str](), self.quote.paid_for, self.quote.asked_for
        if self._evaluator.has_left_out and paid < asked and stop_reason != "interrupted":
            notes.append(f"To keep to its quote, the search measured {paid:,} children, and not {asked:,}.")
        if stop_reason == "quote":
            why = "The search stopped after the generations that it was quoted, and had not stagnated. Set "
            notes.append(Message(why, Setting("generations"), " for a longer one."))
        return notes

    def state(self) -> dict[str, Any]:
        return self.search.state() | {"stalled_for": self.stalled_for}

    def restore(self, state: dict[str, Any]) -> None:
        self.search.restore(state)
        self.stalled_for = state["stalled_for"]
