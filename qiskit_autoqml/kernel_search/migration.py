"""Between the islands and pymoo's population: when the islands run, and which of their maps move over."""

from dataclasses import dataclass, field
from math import inf
from typing import Any

import numpy as np

from qiskit_autoqml.kernel_search.family import Family
from qiskit_autoqml.kernel_search.random_search import RandomSearch
from qiskit_autoqml.kernel_search.terms import TermFamily
from qiskit_autoqml.kernel_search.validation import Validator
from qiskit_autoqml.term_maps.islands import Islands

# Below 8% of the loss of guessing, the task counts as solved. Above 90%, nothing has been found yet.
_SOLVED, _UNEXPLAINED = 0.08, 0.9
# Term maps lead, or are level, if their loss is below the other circuits' times these.
_LEAD, _LEVEL = 0.9, 1.05
# The generations without a gain after which islands rest: usually, and if their maps are level.
_BRIEFLY, _A_WHILE = 3, 5


@dataclass
class Migration:
    """``records`` has the least plain and guarded loss so far, of term maps and then of other circuits.

    ``generations`` counts those in which the islands ran. ``is_timed`` says that the user set ``max_time``.
    """

    family: TermFamily
    islands: Islands
    tuner: Validator
    chance_loss: float
    random_search: RandomSearch | None
    is_timed: bool
    is_due: bool = False
    generations: int = 0
    records: np.ndarray = field(default_factory=lambda: np.full((2, 2), inf))

    def observe(self, family: Family, loss: float, guarded: float) -> None:
        record = self.records[int(family is not self.family)]
        np.minimum(record, (loss, guarded), out=record)

    def may_gain_within(self, generations: float) -> bool:
        return self.islands.stalled_for < min(generations, self._patience)

    def migrants(self, most: int, rng: np.random.Generator) -> np.ndarray:
        """Run the islands, once a generation, and return the best of their new maps with C tuned."""
        is_due, self.is_due = self.is_due, False
        control = self.random_search
        goes_on = self.generations < control.island_generations if control else self.may_gain_within(inf)
        if is_due and goes_on:
            self.generations += 1
            is_new = self.islands.advance(rng, at_random=control is not None)
            if len(maps := self.islands.maps[is_new & (self.islands.fitness > 0)][:most]):
                return self.family.tune(self.family.space.pack(maps), self.tuner)
        return np.empty((0, self.family.num_bits), bool)

    def state(self) -> dict[str, Any]:
        return {"records": self.records.copy(), "generations": self.generations, **self.islands.state()}

    def restore(self, state: dict[str, Any]) -> None:
        self.records, self.generations = np.array(state["records"]), state["generations"]
        self.islands.restore(state)

    @property
    def _patience(self) -> float:
        (loss, guarded), (other_loss, other_guarded) = self.records
        # A hidden map gives no sign of itself until most of it is found, so chance is a reason to go on.
        is_unexplained = other_guarded > _UNEXPLAINED * self.chance_loss
        if guarded < _LEAD * other_guarded or is_unexplained or self.islands.is_periodic:
            patience = inf
        else:
            patience = _A_WHILE if loss < _LEVEL * other_loss else _BRIEFLY
        left = min(loss, other_loss) / (self.chance_loss or 1)
        if self.is_timed and left > _SOLVED:
            return patience
        # Each percent of the loss that is still there to gain is worth a generation.
        return min(patience, max(1, 100 * left))
