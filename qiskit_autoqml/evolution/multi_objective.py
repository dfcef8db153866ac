"""Any of pymoo's multi-objective algorithms as a :class:`Strategy` that can be saved and continued."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from pymoo.algorithms.base.genetic import GeneticAlgorithm
from pymoo.core.population import Population
from pymoo.operators.crossover.sbx import SBX
from pymoo.operators.mutation.nom import NoMutation
from pymoo.operators.mutation.pm import PM
from pymoo.operators.sampling.rnd import FloatRandomSampling
from pymoo.termination.max_gen import MaximumGenerationTermination
from pymoo.util.nds.non_dominated_sorting import find_non_dominated

from qiskit_autoqml.evolution.problem import BitStringProblem, FirstGenomes, Variation, genomes_of, values_of
from qiskit_autoqml.support.messages import Message, Setting


def check_algorithm(algorithm: Any) -> None:
    module = next((kind.__module__ for kind in type(algorithm).__mro__ if "pymoo" in kind.__module__), "")
    if not isinstance(algorithm, GeneticAlgorithm) or ".soo." in module:
        raise ValueError(
            Message(
                Setting("algorithm"),
                " must be one of pymoo's multi-objective genetic algorithms, such as NSGA2(), "
                f"NSGA3(ref_dirs) or SMSEMOA(); got {algorithm!r}.",
            )
        )


def for_bit_strings(algorithm: GeneticAlgorithm) -> GeneticAlgorithm:
    """A copy in which pymoo's default operators, which are for real numbers, give way to the problem's."""
    algorithm = copy.deepcopy(algorithm)
    if isinstance(algorithm.initialization.sampling, FloatRandomSampling):
        algorithm.initialization.sampling = FirstGenomes(exact_size=True)
    if isinstance(algorithm.mating.crossover, SBX):
        algorithm.mating.crossover = Variation()
    if isinstance(algorithm.mating.mutation, PM):
        algorithm.mating.mutation = NoMutation()
    return algorithm


class MultiObjectiveSearch:
    """Runs ``algorithm`` on ``problem``. The population is the algorithm's own.

    A gain in the first objective counts against stagnation when it exceeds the fraction ``tolerance``.
    The caller decides when to stop; ``generations`` is for algorithms that follow a schedule, as RVEA does.
    """

    def __init__(
        self,
        problem: BitStringProblem,
        algorithm: GeneticAlgorithm,
        seed: Any,
        *,
        generations: int = 2000,
        tolerance: float = 0.0,
    ) -> None:
        self.problem, self.tolerance = problem, tolerance
        termination = MaximumGenerationTermination(generations)
        self.algorithm = algorithm.setup(problem, termination=termination, seed=seed)
        self.record, self._stalled_for = float(np.finfo(float).max), 0

    def step(self) -> dict[str, float]:
        generation = self.algorithm.n_iter
        self.problem.start_generation()
        # MOEA/D takes one child at a time.
        while self.algorithm.n_iter == generation:
            self.algorithm.next()
        values = self.values
        best = int(np.lexsort(values.T[self.problem.n_obj - 1 :: -1])[0])
        self._stalled_for += 1
        if values[best, 0] < self.record - self.tolerance * abs(self.record):
            self.record, self._stalled_for = float(values[best, 0]), 0
        return {**self.problem.summary(values, best), "front_size": len(self._front(values))}

    @property
    def stop_reason(self) -> str | None:
        return self.problem.stop_reason

    @property
    def stalled_for(self) -> int:
        return 0 if self.problem.is_exploring else self._stalled_for

    @property
    def genomes(self) -> np.ndarray:
        return genomes_of(self.algorithm.pop)

    @property
    def values(self) -> np.ndarray:
        return values_of(self.algorithm.pop)

    @property
    def front(self) -> np.ndarray:
        """The indices of the non-dominated genomes, one for each point."""
        return self._front(self.values)

    def state(self) -> dict[str, Any]:
        population = self.algorithm.pop
        return {
            "rng": self.algorithm.random_state.bit_generator.state,
            "genomes": self.genomes,
            "values": self.values,
            "record": self.record,
            "stalled_for": self._stalled_for,
            "problem": self.problem.state(),
            "individuals": {
                name: column
                for name in population[0].data
                if name != "values" and (column := population.get(name)).dtype.kind in "if"
            },
            "algorithm": {path: vars(owner)[name] for path, owner, name in _memory(self.algorithm)},
        }

    def restore(self, state: dict[str, Any]) -> None:
        values = state["values"]
        population = Population.new(X=state["genomes"], F=values[:, : self.problem.n_obj], values=values)
        self.algorithm.start_time = 0.0
        self.algorithm.tell(infills=population)
        # Starting up ranked the population afresh. Put back the order and ranks that it had.
        self.algorithm.pop = population.set(**state.get("individuals", {}))
        for path, value in state.get("algorithm", {}).items():
            *owners, name = path.split(".")
            owner = self.algorithm
            for step in owners:
                owner = vars(owner)[step]
            vars(owner)[name] = value
        self.algorithm.random_state.bit_generator.state = state["rng"]
        self.problem.restore(state.get("problem", {}))
        self.record, self._stalled_for = state["record"], state["stalled_for"]

    def _front(self, values: np.ndarray) -> np.ndarray:
        objectives = np.ascontiguousarray(values[:, : self.problem.n_obj])
        front = find_non_dominated(objectives)
        first = {
            point: index
            for index, point in zip(front[::-1], map(bytes, objectives[front[::-1]]), strict=True)
        }
        return np.sort(np.fromiter(first.values(), np.int64))


def _memory(owner: Any, prefix: str = "") -> Iterator[tuple[str, Any, str]]:
    """Where an algorithm and its survival keep what they have learnt, such as NSGA-III's ideal point."""
    for name, value in vars(owner).items():
        if name == "n_iter" or (type(value) is np.ndarray and value.dtype.kind == "f"):
            yield prefix + name, owner, name
        elif name in ("survival", "norm") and hasattr(value, "__dict__"):
            yield from _memory(value, f"{prefix}{name}.")
