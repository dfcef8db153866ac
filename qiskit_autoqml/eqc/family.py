"""A family of circuits in the default search, and the usual way to evolve one."""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from qiskit_autoqml.eqc.breeding import breeding
from qiskit_autoqml.eqc.deadline import Deadline
from qiskit_autoqml.eqc.front import Finalist
from qiskit_autoqml.evolution.elitist import Birth, ElitistSearch, Individual

Record = dict[str, float]


class Family(Protocol):
    """``record`` is its row of the history, and ``None`` while it has no circuit."""

    @property
    def record(self) -> Record | None: ...

    @property
    def stalled_for(self) -> int: ...

    def patience(self, rival_loss: float) -> int:
        """For how many generations it should go on without a gain, given the other families' lowest loss."""

    def step(self, rival_loss: float) -> None: ...

    def finalists(self, deadline: Deadline) -> Iterator[Finalist]:
        """The family's best circuit first, and then smaller ones."""

    def state(self) -> dict[str, Any]: ...

    def restore(self, state: dict[str, Any]) -> None: ...


class Breeder(Protocol):
    """Makes and scores the children of so many ``lineages``, on any worker."""

    lineages: int
    patience: int

    def child(self, birth: Birth) -> Individual: ...

    def finalists(self, search: ElitistSearch, deadline: Deadline) -> Iterator[Finalist]: ...


class Lineages:
    """The family that a breeder's children make under elitist selection."""

    def __init__(
        self, breeder: Breeder, seed: np.random.SeedSequence, children: int, threads: int, executor: Any
    ) -> None:
        self.breeder = breeder
        breed = breeding(breeder, threads, executor)
        self.search = ElitistSearch(
            breed, seed, children=children, lineages=breeder.lineages, size_name="gates"
        )
        self.record: Record | None = None

    @property
    def stalled_for(self) -> int:
        return self.search.stalled_for

    def patience(self, rival_loss: float) -> int:
        is_behind = self.record is not None and rival_loss < self.record["search_loss"]
        return max(min(4, self.breeder.patience), self.breeder.patience // (1 + is_behind))

    def step(self, rival_loss: float) -> None:
        self.record = self.search.step()

    def finalists(self, deadline: Deadline) -> Iterator[Finalist]:
        return self.breeder.finalists(self.search, deadline)

    def state(self) -> dict[str, Any]:
        return {"record": self.record, "search": self.record and self.search.state()}

    def restore(self, state: dict[str, Any]) -> None:
        self.record = state["record"]
        if self.record:
            self.search.restore(state["search"])
