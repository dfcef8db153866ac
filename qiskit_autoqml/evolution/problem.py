"""A search over bit strings as a pymoo problem, and the operators that give it to any algorithm."""

from typing import Any

import numpy as np
from pymoo.core.crossover import Crossover
from pymoo.core.population import Population
from pymoo.core.problem import Problem
from pymoo.core.sampling import Sampling
from pymoo.util.nds.non_dominated_sorting import NonDominatedSorting


class BitStringProblem(Problem):
    """What is evolved. A subclass says how genomes are made, varied and scored, a generation at a time."""

    def __init__(self, num_bits: int, num_objectives: int = 2) -> None:
        super().__init__(n_var=num_bits, n_obj=num_objectives, vtype=bool)

    def first_genomes(self, rng: np.random.Generator) -> np.ndarray:
        raise NotImplementedError

    def vary(self, first: np.ndarray, second: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One child for each pair of parents."""
        raise NotImplementedError

    def values(self, genomes: np.ndarray) -> np.ndarray:
        """A row for each genome: the objectives to minimise, then any figures to keep with it."""
        raise NotImplementedError

    def summary(self, values: np.ndarray, best: int) -> dict[str, float]:
        """A row of the history, from the population's values and the index of the best."""
        raise NotImplementedError

    def start_generation(self) -> None:
        """Called before each generation's children are asked for."""

    @property
    def is_exploring(self) -> bool:
        """Whether work outside the population may yet bring a gain, so that the search has not stagnated."""
        return False

    def state(self) -> dict[str, Any]:
        """What the problem has learnt beside the population, as JSON values and arrays."""
        return {}

    def restore(self, state: dict[str, Any]) -> None:
        """Continue from :meth:`state`."""

    def _evaluate(self, X: np.ndarray, out: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        out["values"] = self.values(X.astype(bool, copy=False))
        out["F"] = out["values"][:, : self.n_obj]


class FirstGenomes(Sampling):
    """The problem's distinct first genomes. With ``exact_size``, cut or varied to the size asked for."""

    def __init__(self, exact_size: bool = False) -> None:
        super().__init__()
        self.exact_size = exact_size

    def _do(self, problem: BitStringProblem, n_samples: int, *args: Any, **kwargs: Any) -> np.ndarray:
        rng = kwargs["random_state"]
        drawn = problem.first_genomes(rng)
        genomes = np.array(list(dict(zip(keys_of(drawn), drawn, strict=True)).values()))
        if not self.exact_size:
            return genomes
        if (missing := n_samples - len(genomes)) > 0:
            parents = genomes[rng.integers(len(genomes), size=(2, missing))]
            return np.concatenate([genomes, problem.vary(parents[0], parents[1], rng)])
        objectives = problem.evaluate(genomes)
        ranks = NonDominatedSorting().do(objectives, return_rank=True)[1]
        return genomes[np.lexsort((objectives[:, 0], ranks))[:n_samples]]


class Variation(Crossover):
    """The problem's own variation, which crosses or mutates each child, as one operator."""

    def __init__(self) -> None:
        super().__init__(n_parents=2, n_offsprings=1, prob=1.0)

    def _do(self, problem: BitStringProblem, X: np.ndarray, *args: Any, **kwargs: Any) -> np.ndarray:
        return problem.vary(X[0], X[1], kwargs["random_state"])[None]


def genomes_of(population: Population) -> np.ndarray:
    """``population.get("X")`` in a third of the time."""
    return np.array([individual.X for individual in population.tolist()], bool)


def values_of(population: Population) -> np.ndarray:
    return np.array([individual.data["values"] for individual in population.tolist()])


def bytes_of_each(rows: np.ndarray) -> list[bytes]:
    """``[row.tobytes() for row in rows]`` in one call."""
    return np.ascontiguousarray(rows).ravel().view(f"V{rows[:1].nbytes or 1}").tolist()


def keys_of(genomes: np.ndarray) -> list[bytes]:
    return bytes_of_each(np.packbits(genomes, axis=1))
