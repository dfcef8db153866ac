"""pymoo's NSGA2 over bit strings, as a :class:`Strategy`."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.core.individual import Individual
from pymoo.core.population import Population
from pymoo.core.problem import Problem
from pymoo.core.termination import NoTermination
from pymoo.util.nds.non_dominated_sorting import NonDominatedSorting

from qiskit_autoqml.support.compiling import compiled

_MATING_ATTEMPTS = 5


class Task(Protocol):
    """What is evolved. The first two columns of the values are minimised; further ones ride along."""

    def first_genomes(self, rng: np.random.Generator) -> np.ndarray: ...

    def vary(self, first: np.ndarray, second: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One child for each pair of parents."""

    def values(self, genomes: np.ndarray) -> np.ndarray: ...

    def summary(self, values: np.ndarray, best: int) -> dict[str, float]:
        """A row of the history, from the population's values and the index of the best."""


@compiled
def _crowding(objectives: np.ndarray, ranks: np.ndarray, order: np.ndarray) -> np.ndarray:
    """NSGA-II's crowding distance for two objectives, given the order by rank and then first objective.

    Repeats of a point get -1, so that they cannot crowd distinct points out.
    """
    distance = np.empty(len(order))
    start = 0
    while start < len(order):
        stop = start
        while stop < len(order) and ranks[order[stop]] == ranks[order[start]]:
            stop += 1
        first, last = order[start], order[stop - 1]
        before = current = -1
        for place in range(start, stop):
            after = order[place]
            if current != -1 and objectives[after, 0] == objectives[current, 0]:
                distance[after] = -1.0
                continue
            distance[after] = np.inf
            if before != -1:
                distance[current] = 0.0
                for axis in range(2):
                    span = objectives[last, axis] - objectives[first, axis]
                    distance[current] += (objectives[after, axis] - objectives[before, axis]) / span
            before, current = current, after
        start = stop
    return distance


class _Algorithm(NSGA2):
    def infill(self) -> Population | None:
        """Offspring, without stamping each with its generation."""
        return self._infill()

    def _set_optimum(self, **_: Any) -> None:
        """The front is read from the arrays; pymoo's scan for it would cost as much as the fitness."""


class Nsga2:
    """(mu + lambda) NSGA-II. It is also pymoo's mating and survival, which it does on whole arrays.

    pymoo's own visit each individual in Python, and would take longer than simulating the circuits.
    ``focus`` is the share of tournaments that the first objective decides alone, and a gain in that
    objective counts against stagnation when it exceeds the fraction ``tolerance``.
    """

    def __init__(
        self, task: Task, *, size: int, children: int, seed: Any, focus: float = 0.0, tolerance: float = 0.0
    ) -> None:
        self.task, self.size, self.focus, self.tolerance = task, size, focus, tolerance
        self.rng = np.random.default_rng(seed)
        self.algorithm = _Algorithm(
            pop_size=size,
            n_offsprings=children,
            mating=_Operator(self._mate),
            survival=_Operator(self._survive),
            eliminate_duplicates=False,
        )
        self.sorting = NonDominatedSorting()
        self.retired: list[Individual] = []
        self.genomes: np.ndarray | None = None
        self.values = self.newborn = np.empty(0)
        self.record, self.stalled_for = float(np.finfo(float).max), 0

    def step(self) -> dict[str, float]:
        if self.genomes is None:
            genomes = _distinct(self.task.first_genomes(self.rng), set())
            self._begin(genomes, self.task.values(genomes))
        elif (infills := self.algorithm.ask()) is not None:
            self.values = np.concatenate([self.values, self.task.values(self.newborn)])
            self.genomes = np.concatenate([self.genomes, self.newborn])
            self.algorithm.tell(infills=infills)
        best = int(np.lexsort(self.values.T[1::-1])[0])
        self.stalled_for += 1
        if self.values[best, 0] < self.record - self.tolerance * abs(self.record):
            self.record, self.stalled_for = float(self.values[best, 0]), 0
        return {**self.task.summary(self.values, best), "front_size": len(self.front)}

    @property
    def front(self) -> np.ndarray:
        """The indices of the non-dominated genomes, one for each point."""
        return np.flatnonzero((self.ranks == 0) & (self.crowding >= 0))

    def state(self) -> dict[str, Any]:
        names = ("genomes", "values", "ranks", "crowding", "record", "stalled_for")
        return {"rng": self.rng.bit_generator.state, **{name: getattr(self, name) for name in names}}

    def restore(self, state: dict[str, Any]) -> None:
        self._begin(state["genomes"], state["values"])
        vars(self).update({name: value for name, value in state.items() if name != "rng"})
        self.rng.bit_generator.state = state["rng"]

    def _begin(self, genomes: np.ndarray, values: np.ndarray) -> None:
        self.genomes, self.values = genomes, values
        problem = Problem(n_var=genomes.shape[1], n_obj=2, vtype=bool)
        self.algorithm.setup(problem, termination=NoTermination())
        self.algorithm.tell(infills=self._population(genomes))

    def _population(self, genomes: np.ndarray) -> Population:
        population = np.empty(len(genomes), object)
        for index, genome in enumerate(genomes):
            # Building an Individual takes ten times as long as reusing one.
            population[index] = individual = self.retired.pop() if self.retired else Individual()
            individual.X = genome
        return population.view(Population)

    def _mate(self, problem: Problem, population: Population, count: int, **_: Any) -> Population:
        assert self.genomes is not None
        seen = set(_keys(self.genomes))
        children = self.genomes[:0]
        for _attempt in range(_MATING_ATTEMPTS):
            # Survival left the genomes in order of rank and crowding, so the lower index wins.
            rivals = self.rng.integers(len(self.genomes), size=(2, 2, count + count // 2))
            parents = rivals.min(axis=0)
            if self.focus:
                leaders = np.argsort(self.values[:, 0], kind="stable")[parents // 3]
                parents = np.where(self.rng.random(parents.shape) < self.focus, leaders, parents)
            born = self.task.vary(self.genomes[parents[0]], self.genomes[parents[1]], self.rng)
            children = np.concatenate([children, _distinct(born, seen)])
            if len(children) >= count:
                break
        self.newborn = children[:count]
        return self._population(self.newborn)

    def _survive(self, problem: Problem, population: Population, **_: Any) -> Population:
        assert self.genomes is not None
        objectives = np.ascontiguousarray(self.values[:, :2])
        ranks = self.sorting.do(objectives, return_rank=True, n_stop_if_ranked=self.size)[1]
        # Among equals the newest comes first, so that the search can drift across plateaus.
        order = np.lexsort((-np.arange(len(ranks)), objectives[:, 0], ranks))
        crowding = _crowding(objectives, ranks, order)
        order = order[np.lexsort((-crowding[order], ranks[order]))]
        kept = order[: self.size]
        self.retired += population[order[self.size :]].tolist()
        self.genomes, self.values = self.genomes[kept], self.values[kept]
        self.ranks, self.crowding = ranks[kept], crowding[kept]
        return population[kept]


class _Operator:
    def __init__(self, do: Callable[..., Population]) -> None:
        self.do = do


def _keys(genomes: np.ndarray) -> list[bytes]:
    packed = np.packbits(genomes, axis=1)
    return packed.view(f"V{packed.shape[1]}").ravel().tolist()


def _distinct(genomes: np.ndarray, seen: set[bytes]) -> np.ndarray:
    """The genomes that are not in ``seen``, which they then join."""
    new = []
    for index, key in enumerate(_keys(genomes)):
        if key not in seen:
            seen.add(key)
            new.append(index)
    return genomes[new]
