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
    ``champions`` are the parents at the last worthwhile fall of their mean loss.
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
        self.lowest_loss: float | None = None
        self.stalled_for = 0

    def step(self) -> dict[str, float]:
        if self.parents[0] is None:
            self._select(1)
        self._select(self.children)
        _, size, _, loss, score = zip(*self.parents, strict=True)
        count, self.stalled_for = len(self.parents), self.stalled_for + 1
        mean_loss = sum(loss) / count
        if self.lowest_loss is None or mean_loss < self.lowest_loss * (1 - _WORTHWHILE):
            self.champions, self.lowest_loss, self.stalled_for = list(self.parents), mean_loss, 0
        return {
            "search_score": sum(score) / count,
            "search_loss": mean_loss,
            self.size_name: round(sum(size) / count),
        }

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
            "lowest_loss": self.lowest_loss,
            "stalled_for": self.stalled_for,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.rng.bit_generator.state = state["rng"]
        self.parents = [Individual(*fields) for fields in state["parents"]]
        self.champions = [Individual(*fields) for fields in state["champions"]]
        self.archive = {kept.size: kept for kept in map(Individual._make, state["archive"])}
        self.lowest_loss, self.stalled_for = state["lowest_loss"], state["stalled_for"]
