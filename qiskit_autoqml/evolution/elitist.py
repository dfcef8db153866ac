"""The (1 + lambda) evolution strategy, in one or more independent lineages."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

# How many uniform random numbers decide one child.
DICE = 5
# A fall of the loss by less than this share is no reason to go on.
_WORTHWHILE = 0.01


class Individual(NamedTuple):
    """Selection minimises ``fitness``. ``loss`` and ``score`` say how good it is, and decide when to stop.

    ``genes`` is a sequence of JSON values and arrays.
    """

    genes: Any
    size: int
    fitness: float
    loss: float
    score: float


class Birth(NamedTuple):
    """All that a child depends on, so that any worker computes the same one. A founder has no parent."""

    lineage: int
    parent: Individual | None
    dice: list[float]


class ElitistSearch:
    """Each generation, the best of a parent's ``children`` replaces it if it is fitter.

    ``breed`` turns a list of :class:`Birth` into as many individuals. With ``archiving``, ``archive`` keeps
    the fittest individual of each size that was seen. The history has the means over the lineages, and
    ``champions`` are the parents at the last worthwhile fall of their mean loss. ``first_fitness`` is each
    lineage's before any mutation, and ``first_loss`` their mean loss.
    """

    def __init__(
        self,
        breed: Callable[[list[Birth]], list[Individual]],
        seed: np.random.SeedSequence,
        *,
        children: int,
        lineages: int = 1,
        archiving: bool = False,
        size_name: str = "size",
    ) -> None:
        self.breed, self.children, self.size_name = breed, children, size_name
        self.rng = np.random.default_rng(seed)
        self.parents: list[Any] = [None] * lineages
        self.archiving = archiving
        self.archive: dict[int, Individual] = {}
        self.champions = list(self.parents)
        self.first_fitness: list[float] = []
        self.first_loss: float | None = None
        self.lowest_loss: float | None = None
        self.stalled_for = 0

    def step(self) -> dict[str, float]:
        if self.parents[0] is None:
            self._select(1)
            self.first_fitness = [founder.fitness for founder in self.parents]
            self.first_loss = self.record()["search_loss"]
        self._select(self.children)
        record, self.stalled_for = self.record(), self.stalled_for + 1
        if self.lowest_loss is None or record["search_loss"] < self.lowest_loss * (1 - _WORTHWHILE):
            self.champions, self.lowest_loss, self.stalled_for = list(self.parents), record["search_loss"], 0
        return record

    def record(self) -> dict[str, float]:
        """The parents' row of the history."""
        _, *fields = zip(*self.parents, strict=True)
        size, _, loss, score = (sum(values) / len(self.parents) for values in fields)
        return {"search_score": score, "search_loss": loss, self.size_name: round(size)}

    def is_founder(self, individual: Individual) -> bool:
        return individual.fitness in self.first_fitness

    def _select(self, children: int) -> None:
        dice = iter(self.rng.random((len(self.parents) * children, DICE)).tolist())
        births = [
            Birth(lineage, parent, next(dice))
            for lineage, parent in enumerate(self.parents)
            for _ in range(children)
        ]
        for (lineage, _, _), child in zip(births, self.breed(births), strict=True):
            parent, rival = self.parents[lineage], self.archive.get(child.size)
            if parent is None or child.fitness < parent.fitness:
                self.parents[lineage] = child
            if self.archiving and (rival is None or child.fitness < rival.fitness):
                self.archive[child.size] = child

    def state(self) -> dict[str, Any]:
        return {
            "rng": self.rng.bit_generator.state,
            "parents": [[list(genes), *rest] for genes, *rest in self.parents],
            "champions": [[list(genes), *rest] for genes, *rest in self.champions],
            "archive": [[list(genes), *rest] for genes, *rest in self.archive.values()],
            "first_fitness": self.first_fitness,
            "first_loss": self.first_loss,
            "lowest_loss": self.lowest_loss,
            "stalled_for": self.stalled_for,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.rng.bit_generator.state = state["rng"]
        self.parents = [Individual(*fields) for fields in state["parents"]]
        self.champions = [Individual(*fields) for fields in state["champions"]]
        self.archive = {kept.size: kept for kept in map(Individual._make, state["archive"])}
        # Format 1 did not keep these.
        self.first_fitness, self.first_loss = state.get("first_fitness", []), state.get("first_loss")
        self.lowest_loss, self.stalled_for = state["lowest_loss"], state["stalled_for"]
