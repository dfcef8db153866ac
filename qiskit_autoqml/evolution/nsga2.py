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

from qiskit_autoqml.evolution.pareto import ranked
from qiskit_autoqml.evolution.problem import (
    BitStringProblem,
    FirstGenomes,
    Variation,
    genomes_of,
    keys_of,
    values_of,
)

_MATING_ATTEMPTS = 5
_BLANK = vars(Individual())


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
        rng, genomes = kwargs["random_state"], genomes_of(pop)
        present, children = set(keys_of(genomes)), dict[bytes, np.ndarray]()
        for _ in range(_MATING_ATTEMPTS):
            parents = genomes[self.parents(pop, n_offsprings + n_offsprings // 2, rng)]
            born = self.crossover._do(problem, parents, random_state=rng)[0]
            children |= {key: born[index] for index, key in enumerate(keys_of(born)) if key not in present}
            if len(children) >= n_offsprings:
                break
        count = min(n_offsprings, len(children))
        return np.fromiter(map(_individual, children.values()), np.object_, count).view(Population)


def _individual(genome: np.ndarray) -> Individual:
    """``Individual(X=genome)`` in a fifth of the time, by sharing the empty arrays and the settings."""
    individual = object.__new__(Individual)
    individual.__dict__ = _BLANK.copy()
    individual.X, individual.data, individual.evaluated = genome, {}, set()
    return individual


class ArrayRankAndCrowding(RankAndCrowding):
    """The survivors in order of rank and crowding. Repeats of a point come last in their rank."""

    def _do(
        self, problem: BitStringProblem, pop: Population, *args: Any, n_survive: int, **kwargs: Any
    ) -> Population:
        # Among equals the newest comes first, so that the search can drift across plateaus.
        pop = pop[::-1]
        order, ranks, crowding = ranked(np.array([individual.F for individual in pop.tolist()]))
        kept = order[np.lexsort((-crowding[order], ranks[order]))[:n_survive]]
        survivors = pop[kept]
        figures = ranks[kept].tolist(), crowding[kept].tolist()
        for individual, rank, distance in zip(survivors.tolist(), *figures, strict=True):
            individual.data["rank"], individual.data["crowding"] = rank, distance
        return survivors
