"""A family of circuits in the default search, and the usual way to evolve one."""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from qiskit_autoqml.eqc.breeding import breeding
from qiskit_autoqml.eqc.front import TunedCircuit
from qiskit_autoqml.evolution.elitist import Birth, ElitistSearch, Individual
from qiskit_autoqml.support.deadline import Deadline

Record = dict[str, float]


class EQCFamily(Protocol):
    """``record`` is its row of the history, and ``None`` while it has no circuit."""

    @property
    def record(self) -> Record | None: ...

    @property
    def stalled_for(self) -> int: ...

    def patience(self, rival_loss: float) -> int:
        """For how many generations it should go on without a gain, given the other families' lowest loss."""

    def step(self, rival_loss: float, is_extra: bool) -> None:
        """Run a generation. It is extra if the user has asked for more than the family's own patience."""

    def finalists(self, deadline: Deadline) -> Iterator[TunedCircuit]:
        """The family's best circuit first, and then smaller ones."""

    def state(self) -> dict[str, Any]: ...

    def restore(self, state: dict[str, Any]) -> None: ...


class Breeder(Protocol):
    """Makes and scores the children of its ``lineages``, on any worker."""

    lineages: int
    patience: int

    def child(self, birth: Birth) -> Individual: ...

    def finalists(self, search: ElitistSearch, deadline: Deadline) -> Iterator[TunedCircuit]: ...


class _WithoutHeredity:
    """A random search: each child is one mutation away from a new first circuit, and not from its parent."""

    def __init__(self, breeder: Breeder) -> None:
        self.breeder = breeder

    def child(self, birth: Birth) -> Individual:
        fresh = self.breeder.child(Birth(birth.lineage, None, birth.dice[::-1]))
        return self.breeder.child(birth._replace(parent=fresh)) if birth.parent else fresh


class Lineages:
    """The family that a breeder's children make under elitist selection."""

    def __init__(
        self,
        breeder: Breeder,
        seed: np.random.SeedSequence,
        children: int,
        threads: int,
        executor: Any,
        at_random: bool,
    ) -> None:
        self.breeder = breeder
        breed = breeding(_WithoutHeredity(breeder) if at_random else breeder, threads, executor)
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

    def step(self, rival_loss: float, is_extra: bool) -> None:
        self.record = self.search.step()

    def finalists(self, deadline: Deadline) -> Iterator[TunedCircuit]:
        return self.breeder.finalists(self.search, deadline)

    def state(self) -> dict[str, Any]:
        return {"record": self.record, "search": self.record and self.search.state()}

    def restore(self, state: dict[str, Any]) -> None:
        self.record = state["record"]
        if self.record:
            self.search.restore(state["search"])
