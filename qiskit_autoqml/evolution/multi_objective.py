"""Any of pymoo's multi-objective algorithms as a :class:`Strategy` that can be saved and continued."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from pymoo.algorithms.base.genetic import GeneticAlgorithm
from pymoo.core.duplicate import DefaultDuplicateElimination
from pymoo.core.mating import Mating
from pymoo.core.population import Population
from pymoo.operators.crossover.sbx import SBX
from pymoo.operators.mutation.nom import NoMutation
from pymoo.operators.mutation.pm import PM
from pymoo.operators.sampling.lhs import LHS
from pymoo.operators.sampling.rnd import FloatRandomSampling
from pymoo.termination.max_gen import MaximumGenerationTermination
from pymoo.util.archive import MultiObjectiveArchive

from qiskit_autoqml.evolution.pareto import ranked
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
    if not isinstance(algorithm.mating, Mating):
        reason = (
            f" cannot be {type(algorithm).__name__}, which varies real numbers. Circuits are bit strings."
        )
        raise ValueError(Message(Setting("algorithm"), reason))


def for_bit_strings(algorithm: GeneticAlgorithm) -> GeneticAlgorithm:
    """A copy in which pymoo's default operators, which are for real numbers, give way to the problem's."""
    algorithm = copy.deepcopy(algorithm)
    if isinstance(algorithm.initialization.sampling, FloatRandomSampling | LHS):
        algorithm.initialization.sampling = FirstGenomes(exact_size=True)
    if isinstance(algorithm.mating.crossover, SBX):
        algorithm.mating.crossover = Variation()
    if isinstance(algorithm.mating.mutation, PM):
        algorithm.mating.mutation = NoMutation()
    # Some algorithms, such as MOEA/D and RVEA, let their best genomes go.
    same_point = DefaultDuplicateElimination(func=lambda population: population.get("F"))
    algorithm.archive = MultiObjectiveArchive(None, None, duplicate_elimination=same_point)
    return algorithm


def brood_size(algorithm: GeneticAlgorithm) -> int:
    return algorithm.n_offsprings or algorithm.pop_size


class MultiObjectiveSearch:
    """Runs ``algorithm`` on ``problem``. The genomes are its population, and its archive if it has one.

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
        front = self._front(values)
        best = int(front[0])
        self._stalled_for += 1
        if values[best, 0] < self.record - self.tolerance * abs(self.record):
            self.record, self._stalled_for = float(values[best, 0]), 0
        return {**self.problem.summary(values, best), "front_size": len(front)}

    @property
    def stalled_for(self) -> int:
        return 0 if self.problem.is_exploring else self._stalled_for

    @property
    def genomes(self) -> np.ndarray:
        return genomes_of(self._kept)

    @property
    def values(self) -> np.ndarray:
        return values_of(self._kept)

    @property
    def front(self) -> np.ndarray:
        """The indices of the non-dominated genomes, one for each point."""
        return np.sort(self._front(self.values))

    def state(self) -> dict[str, Any]:
        # C-TAEA calls its second population "da".
        archives = {name: getattr(self.algorithm, name, None) for name in ("archive", "da")}
        return {
            "rng": self.algorithm.random_state.bit_generator.state,
            **_saved(self.algorithm.pop),
            "archives": {name: _saved(kept) for name, kept in archives.items() if kept is not None},
            "record": self.record,
            "stalled_for": self._stalled_for,
            "problem": self.problem.state(),
            "algorithm": {path: vars(owner)[name] for path, owner, name in _memory(self.algorithm)},
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.algorithm.start_time = 0.0
        self.algorithm.tell(infills=(population := self._population(state)))
        # Starting up ranked the population afresh. Put back the order and ranks that it had.
        self.algorithm.pop = population.set(**state.get("individuals", {}))
        for name, saved in state.get("archives", {}).items():
            kept = self._population(saved).set(**saved["individuals"])
            setattr(self.algorithm, name, self.algorithm.archive[:0].add(kept) if name == "archive" else kept)
        for path, value in state.get("algorithm", {}).items():
            *owners, name = path.split(".")
            owner = self.algorithm
            for step in owners:
                owner = vars(owner)[step]
            vars(owner)[name] = value
        self.algorithm.random_state.bit_generator.state = state["rng"]
        self.problem.restore(state.get("problem", {}))
        self.record, self._stalled_for = state["record"], state["stalled_for"]

    @property
    def _kept(self) -> Population:
        population, archive = self.algorithm.pop, self.algorithm.archive
        return population if archive is None else Population.merge(population, archive)

    def _population(self, saved: dict[str, Any]) -> Population:
        values = saved["values"]
        return Population.new(X=saved["genomes"], F=values[:, : self.problem.n_obj], values=values)

    def _front(self, values: np.ndarray) -> np.ndarray:
        """One index for each non-dominated point, from the best in the first objective."""
        order, ranks, crowding = ranked(values[:, : self.problem.n_obj])
        return order[((ranks == 0) & (crowding >= 0))[order]]


def _saved(population: Population) -> dict[str, Any]:
    individuals = {
        name: column
        for name in population[0].data
        if name != "values" and (column := population.get(name)).dtype.kind in "if"
    }
    return {"genomes": genomes_of(population), "values": values_of(population), "individuals": individuals}


def _memory(owner: Any, prefix: str = "") -> Iterator[tuple[str, Any, str]]:
    """Where an algorithm and its survival keep what they have learnt, such as NSGA-III's ideal point."""
    for name, value in vars(owner).items():
        if name == "n_iter" or (type(value) is np.ndarray and value.dtype.kind == "f"):
            yield prefix + name, owner, name
        elif name in ("survival", "norm") and hasattr(value, "__dict__"):
            yield from _memory(value, f"{prefix}{name}.")
