"""The image paper's search: accuracy on one validation split against circuit size."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from qiskit_autoqml.circuits.circuit import Circuit
from qiskit_autoqml.engine.losses import SCORE, SLOPE
from qiskit_autoqml.evolution.multi_objective import MultiObjectiveSearch
from qiskit_autoqml.evolution.nsga2 import ArrayNSGA2
from qiskit_autoqml.evolution.problem import BitStringProblem
from qiskit_autoqml.evolution.variation import cross_or_flip
from qiskit_autoqml.kernel_search.data import SearchData
from qiskit_autoqml.kernel_search.front import Finalist
from qiskit_autoqml.kernel_search.paper_genome import PaperGenome
from qiskit_autoqml.kernel_search.validation import Validator

# libsvm's default, so that the search scores what the fitted model will predict.
_TOLERANCE = 1e-3
# Columns of the values, after the two objectives.
_COMPLEXITY, _ENTANGLERS, _SLOPE = 2, 3, 4


class PaperSearch(BitStringProblem):
    """Maximise the score and minimise ``C + C * score**2``, where ``C = (local gates + 2 CX) / qubits``."""

    def __init__(
        self,
        data: SearchData,
        genome: PaperGenome,
        validation: np.ndarray,
        seeds: np.random.SeedSequence,
        *,
        population: int,
        children: int,
        crossover: float,
        flip: float,
        entangler_weight: float,
        algorithm: Any = None,
        generations: int = 2000,
    ) -> None:
        super().__init__(genome.num_bits)
        self.genome, self.population, self.entangler_weight = genome, population, entangler_weight
        self.crossover, self.flip = crossover, flip
        folds = np.where(validation, 0, -1)[None]
        self.validator = Validator(
            replace(data, widest_cluster=genome.num_qubits), folds, tolerance=_TOLERANCE
        )
        self.seeds, algorithm = seeds, algorithm or ArrayNSGA2(population, children)
        self.strategy = MultiObjectiveSearch(self, algorithm, seeds, generations=generations)

    def first_circuits(self, resumed: np.ndarray | None) -> list[Circuit]:
        """The circuits of the first population, or of the ``resumed`` one."""
        rng = copy.deepcopy(self.strategy.algorithm.random_state)
        designs = self.genome.decode(self.first_genomes(rng) if resumed is None else resumed)
        return [designs.circuit(index) for index in range(len(designs))]

    def first_genomes(self, rng: np.random.Generator) -> np.ndarray:
        return self.genome.sample(self.population, rng)

    def vary(self, first: np.ndarray, second: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return cross_or_flip(first, second, rng, crossover=self.crossover, flip=self.flip)

    def values(self, genomes: np.ndarray) -> np.ndarray:
        designs = self.genome.decode(genomes)
        verdicts = self.validator.verdicts(designs)
        score, complexity = verdicts[:, SCORE], designs.sizes(self.entangler_weight) / designs.num_qubits
        columns = [
            -score,
            complexity * (1 + score**2),
            complexity,
            designs.entanglers,
            verdicts[:, SLOPE],
        ]
        return np.array(columns).T

    def summary(self, values: np.ndarray, best: int) -> dict[str, float]:
        return {
            "search_score": -values[best, 0],
            "complexity": values[best, _COMPLEXITY],
            "mean_cx": values[:, _ENTANGLERS].sum() / len(values),
        }

    def finalists(self) -> tuple[list[Finalist], int]:
        """The front from small to large, and the index of its most accurate circuit."""
        front = self.strategy.front
        front = front[np.argsort(-self.strategy.values[front, 0])]
        designs = self.genome.decode(self.strategy.genomes[front])
        first = set(self.genome.decode(self.first_genomes(np.random.default_rng(self.seeds))).keys())
        origins, finalists = ["random" if key in first else "evolved" for key in designs.keys()], []  # noqa: SIM118
        for index, values in enumerate(self.strategy.values[front].tolist()):
            figures = {"search_score": -values[0], "complexity": values[_COMPLEXITY], "balance": values[1]}
            figures["cost"] = values[_COMPLEXITY]
            if self.genome.has_header:
                figures["components"] = int(designs.components[index])
            finalists.append(Finalist(designs.circuit(index), 1.0, values[_SLOPE], figures, origins[index]))
        return finalists, len(finalists) - 1
