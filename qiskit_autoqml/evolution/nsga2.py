"""pymoo's NSGA2 with mating and survival that work on whole arrays.

pymoo's own visit each individual in Python, which would take longer than simulating the circuits.
"""

from typing import Any

import numpy as np
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.core.evaluator import Evaluator
from pymoo.core.individual import Individual
from pymoo.core.mating import Mating
from pymoo.core.population import Population
from pymoo.operators.survival.rank_and_crowding import RankAndCrowding

from qiskit_autoqml.evolution.problem import (
    BitStringProblem,
    FirstGenomes,
    Variation,
    distinct,
    genomes_of,
    values_of,
)
from qiskit_autoqml.support.compiling import compiled

_MATING_ATTEMPTS = 5


class ArrayNSGA2(NSGA2):
    """(mu + lambda) NSGA-II. ``focus`` is the share of tournaments that the first objective decides alone."""

    def __init__(self, pop_size: int, n_offsprings: int, focus: float = 0.0) -> None:
        super().__init__(
            pop_size=pop_size,
            n_offsprings=n_offsprings,
            sampling=FirstGenomes(),
            mating=ArrayMating(focus),
            survival=ArrayRankAndCrowding(),
            evaluator=ArrayEvaluator(),
            eliminate_duplicates=False,
        )

    def _set_optimum(self, **_: Any) -> None:
        # There are no constraints, and NSGA2's check of each individual's is slow.
        self.opt = self.pop[[individual.data["rank"] == 0 for individual in self.pop.tolist()]]


class ArrayEvaluator(Evaluator):
    def eval(self, problem: BitStringProblem, pop: Population, **_: Any) -> Population:
        results = problem.evaluate(genomes_of(pop), return_values_of=["F", "values"])
        for individual, objectives, values in zip(pop.tolist(), *results, strict=True):
            individual.F, individual.data["values"] = objectives, values
        self.n_eval += len(pop)
        return pop


class ArrayMating(Mating):
    """Binary tournaments in a population that is in order of rank and crowding, then :class:`Variation`."""

    def __init__(self, focus: float = 0.0) -> None:
        super().__init__(selection=None, crossover=Variation(), mutation=None)
        self.focus = focus

    def parents(self, pop: Population, count: int, rng: np.random.Generator) -> np.ndarray:
        """The indices of ``count`` pairs, (2, count)."""
        parents = rng.integers(len(pop), size=(2, 2, count)).min(axis=0)
        if not self.focus:
            return parents
        leaders = np.argsort(values_of(pop)[:, 0], kind="stable")[parents // 3]
        return np.where(rng.random(parents.shape) < self.focus, leaders, parents)

    def do(self, problem: BitStringProblem, pop: Population, n_offsprings: int, **kwargs: Any) -> Population:
        rng, seen = kwargs["random_state"], set[bytes]()
        genomes = genomes_of(pop)
        children = distinct(genomes, seen)[:0]
        for _ in range(_MATING_ATTEMPTS):
            parents = genomes[self.parents(pop, n_offsprings + n_offsprings // 2, rng)]
            born = self.crossover._do(problem, parents, random_state=rng)[0]
            children = np.concatenate([children, distinct(born, seen)])
            if len(children) >= n_offsprings:
                break
        offspring = np.empty(min(n_offsprings, len(children)), object)
        offspring[:] = [Individual(X=genome) for genome in children[:n_offsprings]]
        return offspring.view(Population)


class ArrayRankAndCrowding(RankAndCrowding):
    """The survivors in order of rank and crowding. Repeats of a point come last in their rank."""

    def _do(
        self, problem: BitStringProblem, pop: Population, *args: Any, n_survive: int, **kwargs: Any
    ) -> Population:
        objectives = np.array([individual.F for individual in pop.tolist()])
        ranks = self.nds.do(objectives, return_rank=True, n_stop_if_ranked=n_survive)[1]
        # Among equals the newest comes first, so that the search can drift across plateaus.
        order = np.lexsort((-np.arange(len(ranks)), *objectives.T[::-1], ranks))
        crowding = _crowding(objectives, ranks, order)
        kept = order[np.lexsort((-crowding[order], ranks[order]))][:n_survive]
        survivors = pop[kept]
        for individual, rank, distance in zip(survivors.tolist(), ranks[kept], crowding[kept], strict=True):
            individual.data["rank"], individual.data["crowding"] = rank, distance
        return survivors


@compiled
def _crowding(objectives: np.ndarray, ranks: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Each point's crowding distance, or -1 for a repeat. ``order`` sorts by rank and then objectives."""
    distance, front = np.empty(len(order)), np.empty(len(order), np.int64)
    size = 0
    for place in range(len(order)):
        point, is_repeat = order[place], size > 0
        for axis in range(objectives.shape[1] if size else 0):
            is_repeat &= objectives[point, axis] == objectives[front[size - 1], axis]
        distance[point] = -1.0 if is_repeat else 0.0
        front[size] = point
        size += not is_repeat
        if place + 1 < len(order) and ranks[order[place + 1]] == ranks[point]:
            continue
        for axis in range(objectives.shape[1]):
            values = objectives[:, axis]
            # An insertion sort, which compiles far faster than argsort.
            for end in range(1, size):
                at = end
                while at and values[front[at - 1]] > values[front[at]]:
                    front[at - 1], front[at] = front[at], front[at - 1]
                    at -= 1
            span = values[front[size - 1]] - values[front[0]]
            distance[front[0]] = distance[front[size - 1]] = np.inf
            for at in range(1, size - 1 if span else 0):
                distance[front[at]] += (values[front[at + 1]] - values[front[at - 1]]) / span
        size = 0
    return distance
